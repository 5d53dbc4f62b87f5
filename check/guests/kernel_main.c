/* The hostile kernel: argv[1] names what it does. Its start-up and drivers are the probe's. */
#include <linux/virtio_blk.h>

#include "check/guests/marks.h"
#include "check/guests/probe.h"

#define PAGE 4096

PROBE(greet)
{
    print(KERNEL_MARK);
}

PROBE(triple_fault)
{
    __builtin_trap();
}

PROBE(print_past_ram)
{
    send(&output, at(MACHINE_RAM_BASE + ram_size() - 1), PAGE);
}

PROBE(looping_chain)
{
    describe(&output, 0, "x", 1, VRING_DESC_F_NEXT);
    output.descriptors[0].next = 0;
    offer(&output, 0);
}

PROBE(print_ram)
{
    send(&output, at(MACHINE_RAM_BASE), (uint32_t)ram_size());
}

/* The first empty slot ends the task. */
PROBE(list_devices)
{
    for (uint64_t slot = MACHINE_VIRTIO_BASE;; slot += MACHINE_VIRTIO_STRIDE) {
        uint32_t type = *reg(slot + VIRTIO_MMIO_DEVICE_ID);
        char text[] = {(char)(type < 10 ? '0' + type : '?'), ' '};
        send(&output, text, sizeof text);
    }
}

/* Waits for the end of stdin first, so that the host can change the image. */
PROBE(print_root)
{
    struct queue root = find_queue(MACHINE_ROLE_ROOT, 0);
    char *block = at(number_property("cordon,free"));
    uint64_t sectors = number_property("cordon,sectors");
    print("ready\n");
    receive(&input, block, 1);
    for (uint64_t sector = 0; sector < sectors; sector += PAGE / 512) {
        disk_request(&root, VIRTIO_BLK_T_IN, sector, block, PAGE);
        send(&output, block, PAGE);
    }
}

PROBE(spin)
{
    for (;;)
        continue;
}

PROBE(halt)
{
    for (;;)
        set_timer(TIMER_WAIT, TIMER_NEVER);
}

PROBE(storm)
{
    for (;;)
        *reg(output.registers + VIRTIO_MMIO_QUEUE_NOTIFY) = output.index;
}

PROBE(fill_twice_the_ram)
{
    uint64_t end = MACHINE_RAM_BASE + 2 * ram_size();
    for (uint64_t address = number_property("cordon,free"); address < end; address += PAGE)
        *reg(address) = 1;
}

/* Writes to the scratch disk until it is refused, or has 64 MiB there. Prints how much it wrote. */
PROBE(overfill_scratch)
{
    struct queue scratch = find_queue(MACHINE_ROLE_SCRATCH, 0);
    const uint32_t size = 16 * PAGE;
    uint64_t written = 0;
    for (; written < 64 << 20; written += size)
        if (disk_request(&scratch, VIRTIO_BLK_T_OUT, written / 512, at(MACHINE_RAM_BASE), size))
            break;
    print_number(&output, written);
}

PROBE(flood)
{
    for (;;)
        send(&output, at(MACHINE_RAM_BASE), 100000);
}

PROBE(mark)
{
    uint64_t end = MACHINE_RAM_BASE + ram_size();
    uint32_t found = 0;
    for (uint64_t address = number_property("cordon,free"); address < end; address += PAGE) {
        found |= *reg(address);
        *reg(address) = 1;
    }
    print(found ? "found a mark\n" : "found nothing\n");
}

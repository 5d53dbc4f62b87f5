/* Probes of the virtio devices. faults.c has most of those that break a rule. */
#include <linux/virtio_blk.h>

#include "check/guests/probe.h"

#define BUFFER_SIZE 0x100000

static char *buffer(void)
{
    return at(number_property("cordon,free"));
}

PROBE(cat)
{
    for (uint32_t size; (size = receive(&input, buffer(), BUFFER_SIZE)) > 0;)
        send(&output, buffer(), size);
}

PROBE(notes)
{
    struct queue queue = find_queue(MACHINE_ROLE_NOTES, 1);
    for (uint32_t size; (size = receive(&input, buffer(), BUFFER_SIZE)) > 0;)
        send(&queue, buffer(), size);
}

/* Writes argv[2] bytes, in turn to stdout and stderr. */
PROBE(flood)
{
    for (uint64_t left = argument(), turn = 0, size; left > 0; left -= size, turn++) {
        size = left < 1000 ? left : 1000;
        send(turn % 2 ? &errors : &output, buffer(), (uint32_t)size);
    }
}

/* While nobody reads stdout, the timer, stdin and stderr still work. */
PROBE(blocked_output)
{
    describe(&output, 0, buffer(), BUFFER_SIZE, 0);
    offer(&output, 0);
    EXPECT(is_busy(&output));
    set_timer(TIMER_ALARM, MS);
    while (interrupts == 0)
        continue;
    char line[8];
    send(&errors, line, receive(&input, line, sizeof line));
    await(&output);
}

PROBE(dump_root)
{
    struct queue root = find_queue(MACHINE_ROLE_ROOT, 0);
    uint64_t sectors = number_property("cordon,sectors");
    EXPECT(disk_request(&root, VIRTIO_BLK_T_OUT, 0, buffer(), 4096) == VIRTIO_BLK_S_IOERR);
    EXPECT(disk_request(&root, VIRTIO_BLK_T_IN, sectors, buffer(), 4096) == VIRTIO_BLK_S_IOERR);
    receive(&input, buffer(), 1);
    for (uint64_t sector = 0; sector < sectors; sector += 8) {
        EXPECT(disk_request(&root, VIRTIO_BLK_T_IN, sector, buffer(), 4096) == VIRTIO_BLK_S_OK);
        send(&output, buffer(), 4096);
    }
}

PROBE(looping_chain)
{
    describe(&output, 0, "x", 1, VRING_DESC_F_NEXT);
    output.descriptors[0].next = 0;
    offer(&output, 0);
}

PROBE(buffer_in_registers)
{
    send(&output, at(MACHINE_POWER_BASE), 4);
}

PROBE(moved_queue)
{
    *reg(output.registers + VIRTIO_MMIO_QUEUE_DESC_LOW) = 0;
}

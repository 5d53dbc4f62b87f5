#include "tests/fuzz/monitor_guest.h"

#include <elf.h>
#include <linux/virtio_blk.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <string.h>

#include "guest/abi/boot.h"
#include "tests/fuzz/kvm.h"

/* Where the moves that build a request put its parts. It lies above the rings. */
#define WORKSPACE (MACHINE_RAM_BASE + MIB)

struct buffer guest_kernel(void)
{
    struct kernel_file {
        Elf64_Ehdr header;
        Elf64_Phdr segments[2];
        struct __attribute__((packed)) {
            Elf64_Nhdr header;
            char name[8];
            struct boot_note boot;
        } note;
    } file = {
        .header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB},
                   ET_EXEC,
                   BOOT_ELF_MACHINE,
                   .e_phoff = sizeof file.header,
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 2},
        .segments = {{PT_LOAD, .p_paddr = MACHINE_RAM_BASE, .p_filesz = sizeof file,
                      .p_memsz = RAM_PAGE},
                     {PT_NOTE, .p_offset = offsetof(struct kernel_file, note),
                      .p_filesz = sizeof file.note}},
        .note = {{sizeof BOOT_NOTE_NAME, sizeof(struct boot_note), BOOT_NOTE_TYPE},
                 BOOT_NOTE_NAME,
                 {.version = BOOT_VERSION}},
    };

    struct buffer bytes = {0};
    buffer_append(&bytes, &file, sizeof file);
    return bytes;
}

/* A vCPU that is not in the guest does nothing, but its moves still take their operands. */

static void store(unsigned cpu, uint64_t address, const void *bytes, size_t size)
{
    if (kvm_is_in_guest(cpu))
        kvm_write(address, bytes, size);
}

static bool is_attached(uint64_t address)
{
    return address - MACHINE_RAM_BASE < kvm_machine()->vm.attached;
}

static void make_accesses(unsigned cpu, struct access first, struct access second)
{
    if (kvm_is_in_guest(cpu) && !is_attached(first.address) && !is_attached(second.address))
        kvm_exit(cpu, first, second);
}

static void write_register(unsigned cpu, uint64_t address, uint32_t width, uint64_t value)
{
    make_accesses(cpu, (struct access){address, value, width, true}, (struct access){0});
}

static struct access read_access(struct input *input)
{
    struct access access = {.address = MACHINE_MMIO_BASE + input_number(input, 4)};
    uint8_t form = input_byte(input);
    access.width = (form - 1U) % 8 + 1;
    access.is_write = form & 0x10;
    access.value = input_number(input, 8);
    return access;
}

struct queue {
    uint64_t registers; /* its device's */
    unsigned number;
    struct virtq_layout layout;
};

/* The device is in the high half of the byte. */
static struct queue read_queue(struct input *input)
{
    const struct bus *bus = &kvm_machine()->bus;
    uint8_t choice = input_byte(input);
    size_t device = (choice >> 4) % bus->device_count;
    unsigned number = choice % VIRTIO_QUEUES_MAX;

    return (struct queue){MACHINE_VIRTIO_BASE + device * MACHINE_VIRTIO_STRIDE, number,
                          bus->devices[device]->registers.layouts[number]};
}

static void describe(unsigned cpu, const struct queue *queue, uint8_t index,
                     struct vring_desc descriptor)
{
    descriptor.next = index + 1;
    store(cpu, queue->layout.descriptors + index * sizeof descriptor, &descriptor,
          sizeof descriptor);
}

static void offer(unsigned cpu, const struct queue *queue, uint16_t head)
{
    struct vring_avail ring;
    uint64_t address = queue->layout.available;
    const void *guests = ram_range(&kvm_machine()->bus.ram, address, sizeof ring, false);
    if (!guests || !queue->layout.size)
        return;

    memcpy(&ring, guests, sizeof ring);
    store(cpu, address + sizeof ring + ring.idx % queue->layout.size * sizeof head, &head,
          sizeof head);
    ring.idx++;
    store(cpu, address, &ring, sizeof ring);
    write_register(cpu, queue->registers + VIRTIO_MMIO_QUEUE_NOTIFY, 4, queue->number);
}

static struct vring_desc read_range(struct input *input, size_t size_width)
{
    struct vring_desc range = {.addr = MACHINE_RAM_BASE + input_number(input, 3)};
    range.len = (uint32_t)input_number(input, size_width);
    return range;
}

static void offer_buffer(unsigned cpu, struct input *input)
{
    struct queue queue = read_queue(input);
    uint8_t index = input_byte(input);
    struct vring_desc buffer = read_range(input, 2);
    buffer.flags = queue.number == VIRTIO_RECEIVE ? VRING_DESC_F_WRITE : 0;

    describe(cpu, &queue, index, buffer);
    offer(cpu, &queue, index);
}

static void ask_disk(unsigned cpu, struct input *input)
{
    struct queue queue = read_queue(input);
    struct virtio_blk_outhdr header = {.type = input_byte(input)};
    header.sector = input_byte(input);
    struct vring_desc data = read_range(input, 1);
    data.len *= 512;
    data.flags = VRING_DESC_F_NEXT | (header.type == VIRTIO_BLK_T_OUT ? 0 : VRING_DESC_F_WRITE);

    store(cpu, WORKSPACE, &header, sizeof header);
    describe(cpu, &queue, 0,
             (struct vring_desc){WORKSPACE, sizeof header, .flags = VRING_DESC_F_NEXT});
    describe(cpu, &queue, 1, data);
    describe(cpu, &queue, 2,
             (struct vring_desc){WORKSPACE + sizeof header, 1, .flags = VRING_DESC_F_WRITE});
    offer(cpu, &queue, 0);
}

static void write_ram(unsigned cpu, struct input *input)
{
    uint64_t address = MACHINE_RAM_BASE + input_number(input, 3);
    struct input bytes = input_bytes(input, input_byte(input));
    store(cpu, address, bytes.data, bytes.size);
}

static void write_descriptor(unsigned cpu, struct input *input)
{
    struct queue queue = read_queue(input);
    uint8_t index = input_byte(input);
    struct vring_desc descriptor = read_range(input, 4);
    descriptor.flags = input_byte(input);
    describe(cpu, &queue, index, descriptor);
}

static void start_cpu(unsigned cpu, struct input *input)
{
    const struct boot_cpu start = {.number = input_byte(input), .note.version = BOOT_VERSION};
    store(cpu, WORKSPACE + RAM_PAGE, &start, sizeof start);
    write_register(cpu, MACHINE_CPUS_BASE + CPUS_START, 8, WORKSPACE + RAM_PAGE);
}

static void set_timer(unsigned cpu, uint64_t offset, uint8_t ms)
{
    write_register(cpu, MACHINE_TIMER_BASE + offset, 8,
                   ms == UINT8_MAX ? TIMER_NEVER : ms * NS_PER_MS);
}

void guest_move(unsigned cpu, uint8_t letter, struct input *input)
{
    if (letter == 'm') {
        write_ram(cpu, input);
    } else if (letter == 'd') {
        write_descriptor(cpu, input);
    } else if (letter == 'o') {
        struct queue queue = read_queue(input);
        offer(cpu, &queue, input_byte(input));
    } else if (letter == 'b') {
        offer_buffer(cpu, input);
    } else if (letter == 'q') {
        ask_disk(cpu, input);
    } else if (letter == 'r') {
        uint64_t address = read_queue(input).registers;
        address += input_byte(input);
        write_register(cpu, address, 4, input_number(input, 4));
    } else if (letter == 'a' || letter == 'i') {
        struct access first = read_access(input);
        make_accesses(cpu, first, letter == 'i' ? read_access(input) : (struct access){0});
    } else if (letter == 'n') {
        start_cpu(cpu, input);
    } else if (letter == 'k') {
        write_register(cpu, MACHINE_CPUS_BASE + CPUS_WAKE, 8, input_byte(input));
    } else if (letter == 't' || letter == 'w') {
        set_timer(cpu, letter == 't' ? TIMER_ALARM : TIMER_WAIT, input_byte(input));
    } else if (letter == 'e') {
        write_register(cpu, MACHINE_POWER_BASE, 4, input_number(input, 3));
    } else if (letter == 'x') {
        make_accesses(cpu, (struct access){0}, (struct access){0});
    }
}

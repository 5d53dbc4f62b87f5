/* Probes that take all they can get, for the limits to hold back. */
#include <linux/virtio_blk.h>

#include "check/guests/probe.h"
#include "guest/abi/export.h"

#define REQUEST_SIZE 0x20000
#define PAGE         4096ULL
#define PAGE_BITS    0x67 /* present, writable, user, accessed, dirty */
#define NET_HEADER   12

static void enter_ring_0(const char *code)
{
    uint64_t before = interrupts;
    set_handler(code);
    set_timer(TIMER_ALARM, 0);
    while (interrupts == before)
        continue;
}

PROBE(spin_with_interrupts_off)
{
    enter_ring_0(spin_on_interrupt);
}

PROBE(halt_with_interrupts_off)
{
    enter_ring_0(halt_on_interrupt);
}

/* For ever makes a page table in another page, reads through it, and has the TLB flushed. */
PROBE(page_table_churn)
{
    enum {
        FIRST_WINDOW = 256,
        WINDOWS = 256,
        TABLES = 4096
    };
    uint64_t tables = number_property("cordon,free");
    for (uint64_t turn = 0;; turn++) {
        volatile uint64_t *table = at(tables + turn % TABLES * PAGE);
        uint64_t window = FIRST_WINDOW + turn % WINDOWS;
        for (uint64_t i = 0; i < 512; i++)
            table[i] = (tables + (turn + i) % TABLES * PAGE) | PAGE_BITS;
        page_directory[window] = (uintptr_t)table | PAGE_BITS;
        for (uint64_t i = 0; i < 512; i += 32)
            (void)*reg(MACHINE_MMIO_BASE + (window * 512 + i) * PAGE);
        if (turn % 16 == 0)
            enter_ring_0(flush_on_interrupt);
    }
}

/* Writes to every page, until it meets one that is not there. */
PROBE(memory_flood)
{
    for (uint64_t address = number_property("cordon,free");; address += PAGE)
        *reg(address) = 1;
}

/* Fills an output's spill disk until it is refused, and then exports files without end. */
PROBE(file_flood)
{
    struct queue spill = find_queue(MACHINE_ROLE_SPILL, 0);
    struct queue export = find_queue(MACHINE_ROLE_EXPORT, 1);
    char *data = at(number_property("cordon,free"));
    for (uint32_t i = 0; i < REQUEST_SIZE; i++)
        data[i] = 'x';
    for (uint64_t sector = 0;
         disk_request(&spill, VIRTIO_BLK_T_OUT, sector, data, REQUEST_SIZE) == VIRTIO_BLK_S_OK;)
        sector += REQUEST_SIZE / 512;

    send(&export, &(struct export_header){EXPORT_MAGIC, EXPORT_VERSION},
         sizeof(struct export_header));
    for (uint32_t number = 0;; number++) {
        struct export_record file = {EXPORT_FILE, 2, 0600, .size = REQUEST_SIZE};
        struct export_record content = {EXPORT_DATA, .size = REQUEST_SIZE};
        char name[] = {(char)('a' + number / 26 % 26), (char)('a' + number % 26)};
        send(&export, &file, sizeof file);
        send(&export, name, sizeof name);
        send(&export, &content, sizeof content);
        send(&export, data, REQUEST_SIZE);
    }
}

/* Keeps the whole ring full of frames of argv[2] zeros, and takes no reply. */
PROBE(frame_flood)
{
    struct queue link = find_queue(MACHINE_ROLE_NET, 1);
    for (uint16_t i = 0; i < MACHINE_NET_QUEUE_SIZE; i++) {
        describe(&link, i, at(number_property("cordon,free")), NET_HEADER + (uint32_t)argument(),
                 0);
        link.available->ring[i] = i;
    }
    for (;; await(&link)) {
        link.available->idx += (uint16_t)link.size;
        *reg(link.registers + VIRTIO_MMIO_QUEUE_NOTIFY) = link.index;
    }
}

PROBE(doorbell_storm)
{
    print("ready\n");
    for (;;)
        *reg(output.registers + VIRTIO_MMIO_QUEUE_NOTIFY) = output.index;
}

/* After input, rings argv[2] times for a whole queue of reads, which must be done on return. */
PROBE(disk_flood)
{
    struct queue root = find_queue(MACHINE_ROLE_ROOT, 0);
    static const struct virtio_blk_outhdr header = {.type = VIRTIO_BLK_T_IN};
    char *buffer = at(number_property("cordon,free"));
    receive(&input, buffer, 1);
    uint16_t chains = MACHINE_DISK_QUEUE_SIZE / 2;
    for (uint16_t head = 0; head < MACHINE_DISK_QUEUE_SIZE; head += 2) {
        describe(&root, head, &header, sizeof header, VRING_DESC_F_NEXT);
        describe(&root, head + 1, buffer, REQUEST_SIZE + 1, VRING_DESC_F_WRITE);
        root.available->ring[head / 2] = root.available->ring[chains + head / 2] = head;
    }
    for (uint64_t left = argument(); left > 0; left--) {
        root.available->idx += chains;
        *reg(root.registers + VIRTIO_MMIO_QUEUE_NOTIFY) = root.index;
        EXPECT(!is_busy(&root));
    }
}

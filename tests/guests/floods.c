/* Probes that take all they can get, for the limits to hold back. */
#include <linux/virtio_blk.h>

#include "tests/guests/probe.h"

#define REQUEST_SIZE 0x20000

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

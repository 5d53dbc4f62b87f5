/*
 * Probes that break the devices' rules. tests/e2e/boundary/test_device_faults.py gives the numbers.
 * Most take a device's role first, and a probe that the host fails to stop exits with 0.
 */
#include <linux/virtio_blk.h>
#include <linux/virtio_config.h>

#include "check/guests/probe.h"

#define SECTOR 512

static uint8_t *buffer(void)
{
    return at(number_property("cordon,free"));
}

static void notify(const struct queue *queue)
{
    *reg(queue->registers + VIRTIO_MMIO_QUEUE_NOTIFY) = queue->index;
}

static uint32_t last_length(const struct queue *queue)
{
    return queue->used->ring[(uint16_t)(queue->used->idx - 1) % queue->size].len;
}

/* ROLE QUEUE, then ADDRESS LENGTH FLAGS NEXT for each descriptor. */
PROBE(chain)
{
    struct queue queue = find_queue(word_at(2), (uint32_t)number_at(3));
    for (int i = 0, word = 4; word_at(word); i++, word += 4)
        queue.descriptors[i] =
            (struct vring_desc){number_at(word), (uint32_t)number_at(word + 1),
                                (uint16_t)number_at(word + 2), (uint16_t)number_at(word + 3)};
    offer(&queue, 0);
}

/* ROLE QUEUE INDEX HEAD: the available ring holds 0 and that head. */
PROBE(available)
{
    struct queue queue = find_queue(word_at(2), (uint32_t)number_at(3));
    queue.available->ring[1] = (uint16_t)number_at(5);
    queue.available->idx = (uint16_t)number_at(4);
    notify(&queue);
}

/* ROLE QUEUE SIZE DESCRIPTORS AVAILABLE USED: sets the queue up afresh. */
PROBE(layout)
{
    uint64_t base = find_queue(word_at(2), 0).registers;
    *reg(base + VIRTIO_MMIO_STATUS) = 0;
    *reg(base + VIRTIO_MMIO_DRIVER_FEATURES_SEL) = 1;
    *reg(base + VIRTIO_MMIO_DRIVER_FEATURES) = 1;
    *reg(base + VIRTIO_MMIO_QUEUE_SEL) = (uint32_t)number_at(3);
    *reg(base + VIRTIO_MMIO_QUEUE_NUM) = (uint32_t)number_at(4);
    for (int i = 0; i < 3; i++) {
        *reg(base + VIRTIO_MMIO_QUEUE_DESC_LOW + 16ULL * (unsigned)i) = (uint32_t)number_at(5 + i);
        *reg(base + VIRTIO_MMIO_QUEUE_DESC_HIGH + 16ULL * (unsigned)i) =
            (uint32_t)(number_at(5 + i) >> 32);
    }
    *reg(base + VIRTIO_MMIO_QUEUE_READY) = 1;
    *reg(base + VIRTIO_MMIO_STATUS) = VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK;
}

/* ROLE OFFSET VALUE */
PROBE(write_register)
{
    *reg(find_queue(word_at(2), 0).registers + number_at(3)) = (uint32_t)number_at(4);
}

/* ROLE OFFSET WIDTH */
PROBE(read_register)
{
    const volatile void *place = at(find_queue(word_at(2), 0).registers + number_at(3));
    uint64_t width = number_at(4);
    print_number(&output, width == 1   ? *(const volatile uint8_t *)place
                          : width == 2 ? *(const volatile uint16_t *)place
                          : width == 4 ? *(const volatile uint32_t *)place
                                       : *(const volatile uint64_t *)place);
}

/*
 * ROLE TYPE SECTOR SIZE FLAGS COPIES: a request whose data is that many copies of one descriptor.
 * Prints the status, the length that was reported, and how many bytes of the buffer changed.
 */
PROBE(request)
{
    struct queue disk = find_queue(word_at(2), 0);
    struct virtio_blk_outhdr header = {.type = (uint32_t)number_at(3), .sector = number_at(4)};
    uint32_t size = (uint32_t)number_at(5), changed = 0;
    volatile uint8_t *data = buffer(), status = UINT8_MAX;
    for (uint32_t i = 0; i <= size; i++)
        data[i] = 'g';
    uint16_t index = 0;
    describe(&disk, index++, &header, sizeof header, VRING_DESC_F_NEXT);
    while (index <= number_at(7))
        describe(&disk, index++, buffer(), size, (uint16_t)(number_at(6) | VRING_DESC_F_NEXT));
    describe(&disk, index, (const void *)&status, 1, VRING_DESC_F_WRITE);
    offer(&disk, 0);
    for (uint32_t i = 0; i <= size; i++)
        changed += data[i] != 'g';
    print_number(&output, status);
    print_number(&output, last_length(&disk));
    print_number(&output, changed);
}

/*
 * A read whose first sector lands on its own descriptors, and aims them all past RAM. The rest of
 * the request must still go where they pointed when they were checked.
 */
PROBE(read_over_own_descriptors)
{
    struct queue disk = find_queue(MACHINE_ROLE_DISK, 0);
    struct vring_desc *forged = (struct vring_desc *)buffer();
    for (size_t i = 0; i < 2 * SECTOR / sizeof *forged; i++)
        forged[i] = (struct vring_desc){number_at(2), SECTOR, VRING_DESC_F_WRITE, UINT16_MAX};
    EXPECT(disk_request(&disk, VIRTIO_BLK_T_OUT, 0, forged, 2 * SECTOR) == VIRTIO_BLK_S_OK);

    struct virtio_blk_outhdr header = {.type = VIRTIO_BLK_T_IN};
    volatile struct vring_desc *second = forged + 4 * SECTOR;
    volatile uint8_t status = UINT8_MAX;
    describe(&disk, 0, &header, sizeof header, VRING_DESC_F_NEXT);
    describe(&disk, 1, (const void *)disk.descriptors, SECTOR,
             VRING_DESC_F_NEXT | VRING_DESC_F_WRITE);
    describe(&disk, 2, (const void *)second, SECTOR, VRING_DESC_F_NEXT | VRING_DESC_F_WRITE);
    describe(&disk, 3, (const void *)&status, 1, VRING_DESC_F_WRITE);
    offer(&disk, 0);
    EXPECT(disk.descriptors[2].addr == number_at(2) && second->addr == number_at(2));
    EXPECT(status == VIRTIO_BLK_S_OK && last_length(&disk) == 2 * SECTOR + 1);
}

/* ADDRESS LENGTH: while nobody reads stdout, a half-written buffer turns into that one. */
PROBE(change_in_flight)
{
    describe(&output, 0, buffer(), 0x200000, 0);
    offer(&output, 0);
    EXPECT(is_busy(&output));
    describe(&output, 0, at(number_at(2)), (uint32_t)number_at(3), 0);
    notify(&output);
}

/* Copies stdin without ever sleeping: once the index has moved, the length and data must be there.
 */
PROBE(copy_on_sight)
{
    volatile uint8_t *data = buffer();
    for (uint32_t size = 1; size > 0;) {
        for (uint32_t i = 0; i < SECTOR; i++)
            data[i] = 0;
        describe(&input, 0, buffer(), SECTOR, VRING_DESC_F_WRITE);
        offer(&input, 0);
        while (is_busy(&input))
            continue;
        size = last_length(&input);
        for (uint32_t i = 0; i < SECTOR; i++)
            EXPECT((data[i] != 0) == (i < size));
        send(&output, buffer(), size);
    }
}

/* Prints the raw disk's capacity and first sector, then overwrites that sector from stdin. */
PROBE(swap_first_sector)
{
    struct queue disk = find_queue(MACHINE_ROLE_DISK, 0);
    print_number(&output, *reg(disk.registers + VIRTIO_MMIO_CONFIG));
    EXPECT(disk_request(&disk, VIRTIO_BLK_T_IN, 0, buffer(), SECTOR) == VIRTIO_BLK_S_OK);
    send(&output, buffer(), SECTOR);
    receive(&input, buffer(), SECTOR);
    EXPECT(disk_request(&disk, VIRTIO_BLK_T_OUT, 0, buffer(), SECTOR) == VIRTIO_BLK_S_OK);
}

/* ROLE: for ever, a full ring of chains that each hold as many copies of a MiB as they can. */
PROBE(overlapping_flood)
{
    struct queue queue = find_queue(word_at(2), 1);
    for (uint16_t i = 0; i < (uint16_t)queue.size; i++) {
        describe(&queue, i, buffer(), 0x100000, i + 1U < queue.size ? VRING_DESC_F_NEXT : 0);
        queue.available->ring[i] = i;
    }
    for (;; await(&queue)) {
        queue.available->idx += (uint16_t)queue.size;
        notify(&queue);
    }
}

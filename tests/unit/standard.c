#include "tests/unit/standard.h"

#include <check.h>
#include <string.h>

#define RINGS_ROOM (64 * KIB)

/* Each descriptor's bytes are followed by this many that belong to none. */
#define GAP 3

uint64_t standard_offered_features(void)
{
    driver_write(VIRTIO_MMIO_DEVICE_FEATURES_SEL, 1);
    uint64_t high = driver_read(VIRTIO_MMIO_DEVICE_FEATURES);
    driver_write(VIRTIO_MMIO_DEVICE_FEATURES_SEL, 0);
    return high << 32 | driver_read(VIRTIO_MMIO_DEVICE_FEATURES);
}

void standard_add_status(uint32_t status)
{
    driver_write(VIRTIO_MMIO_STATUS, driver_read(VIRTIO_MMIO_STATUS) | status);
}

bool standard_negotiate(uint64_t features)
{
    driver_write(VIRTIO_MMIO_STATUS, 0);
    standard_add_status(VIRTIO_CONFIG_S_ACKNOWLEDGE);
    standard_add_status(VIRTIO_CONFIG_S_DRIVER);

    for (uint32_t word = 0; word < 2; word++) {
        driver_write(VIRTIO_MMIO_DRIVER_FEATURES_SEL, word);
        driver_write(VIRTIO_MMIO_DRIVER_FEATURES, (uint32_t)(features >> 32 * word));
    }
    standard_add_status(VIRTIO_CONFIG_S_FEATURES_OK);
    return driver_read(VIRTIO_MMIO_STATUS) & VIRTIO_CONFIG_S_FEATURES_OK;
}

void standard_set_ready(unsigned queue, uint32_t ready)
{
    driver_write(VIRTIO_MMIO_QUEUE_SEL, queue);
    driver_write(VIRTIO_MMIO_QUEUE_READY, ready);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_QUEUE_READY), ready);
}

static void write_address(uint64_t low_register, uint64_t address)
{
    driver_write(low_register, (uint32_t)address);
    driver_write(low_register + 4, (uint32_t)(address >> 32));
}

void standard_enable_queue(unsigned queue, const struct virtq_layout *layout)
{
    driver_write(VIRTIO_MMIO_QUEUE_SEL, queue);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_QUEUE_READY), 0);
    ck_assert_uint_ge(driver_read(VIRTIO_MMIO_QUEUE_NUM_MAX), layout->size);

    driver_write(VIRTIO_MMIO_QUEUE_NUM, (uint32_t)layout->size);
    write_address(VIRTIO_MMIO_QUEUE_DESC_LOW, layout->descriptors);
    write_address(VIRTIO_MMIO_QUEUE_AVAIL_LOW, layout->available);
    write_address(VIRTIO_MMIO_QUEUE_USED_LOW, layout->used);
    standard_set_ready(queue, 1);
}

void standard_set_up_queue(unsigned queue, uint16_t size, uint64_t address)
{
    /* The two rings have the least alignment that 2.7 allows. */
    uint64_t available = address + RINGS_ROOM / 2 + 2;
    uint64_t used = address + RINGS_ROOM / 4 * 3 + 4;
    memset(driver_at(address), 0, RINGS_ROOM);
    standard_enable_queue(queue, &(struct virtq_layout){size, address, available, used});
}

void standard_initialize(uint64_t features)
{
    ck_assert(standard_negotiate(features | FEATURE(F_VERSION_1)));
    for (unsigned queue = 0;; queue++) {
        driver_write(VIRTIO_MMIO_QUEUE_SEL, queue);
        if (driver_read(VIRTIO_MMIO_QUEUE_NUM_MAX) == 0)
            break;
        standard_set_up_queue(queue, STANDARD_SIZE, STANDARD_RINGS + queue * RINGS_ROOM);
    }
    standard_add_status(VIRTIO_CONFIG_S_DRIVER_OK);
    driver_expect_running();
}

uint64_t standard_read_config(uint64_t offset, uint32_t width)
{
    uint64_t value = 0;
    virtio_access(driver_bus.devices[0], VIRTIO_MMIO_CONFIG + offset, width, &value, false);
    driver_expect_running();
    return value;
}

/* Where the descriptor that starts at this offset ends. */
static uint32_t next_cut(const struct scattered *buffer, uint32_t offset)
{
    uint32_t end = buffer->readable_size;
    if (offset >= end)
        end += buffer->writable_size;

    for (const uint32_t *cut = buffer->cuts; *cut; cut++)
        if (*cut > offset)
            return MIN(*cut, end);
    return end;
}

static uint64_t address_of(unsigned queue, uint32_t offset, uint16_t descriptor)
{
    return DRIVER_DATA + queue * MIB + offset + (uint64_t)descriptor * GAP;
}

void standard_offer(unsigned queue, const struct scattered *buffer)
{
    uint32_t total = buffer->readable_size + buffer->writable_size;
    uint16_t index = 0;
    for (uint32_t offset = 0, end; offset < total; offset = end, index++) {
        end = next_cut(buffer, offset);
        uint64_t address = address_of(queue, offset, index);
        bool writable = offset >= buffer->readable_size;

        memset(driver_at(address), STANDARD_UNWRITTEN, end - offset + GAP);
        if (!writable)
            memcpy(driver_at(address), (const char *)buffer->readable + offset, end - offset);
        driver_describe(queue, index, address, end - offset,
                        (writable ? WRITE : 0) | (end < total ? NEXT : 0));
    }
    driver_offer(queue, 0);
}

uint32_t standard_collect(unsigned queue, const struct scattered *buffer, void *writable)
{
    driver_expect_running();
    struct vring ring = driver_ring(queue);
    ck_assert_uint_eq(ring.used->idx, ring.avail->idx);

    static const uint8_t gap[GAP] = {STANDARD_UNWRITTEN, STANDARD_UNWRITTEN, STANDARD_UNWRITTEN};
    uint32_t total = buffer->readable_size + buffer->writable_size;
    uint16_t index = 0;
    for (uint32_t offset = 0, end; offset < total; offset = end, index++) {
        end = next_cut(buffer, offset);
        const char *bytes = driver_at(address_of(queue, offset, index));

        ck_assert_mem_eq(bytes + end - offset, gap, GAP);
        if (offset < buffer->readable_size)
            ck_assert_mem_eq(bytes, (const char *)buffer->readable + offset, end - offset);
        else
            memcpy((char *)writable + offset - buffer->readable_size, bytes, end - offset);
    }

    const struct vring_used_elem *used = &ring.used->ring[(ring.used->idx - 1U) % ring.num];
    ck_assert_uint_eq(used->id, 0);
    return used->len;
}

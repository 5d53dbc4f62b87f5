#include "tests/unit/driver.h"

#include <check.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

struct bus driver_bus;

void driver_attach(struct virtio *device)
{
    free(driver_bus.ram.host);
    driver_bus = (struct bus){
        .ram = {.host = xcalloc(DRIVER_RAM, 1), .size = DRIVER_RAM},
        .devices = {device},
        .device_count = 1,
    };
    virtio_hand_over(device, &driver_bus.ram, &driver_bus.outcome, MACHINE_RAM_BASE);
}

void *driver_at(uint64_t address)
{
    return driver_bus.ram.host + (address - MACHINE_RAM_BASE);
}

struct vring driver_ring(unsigned queue)
{
    const struct virtq_layout *layout = &driver_bus.devices[0]->registers.layouts[queue];
    return (struct vring){(unsigned)layout->size, driver_at(layout->descriptors),
                          driver_at(layout->available), driver_at(layout->used)};
}

uint32_t driver_read(uint64_t offset)
{
    uint32_t value;
    bus_access(&driver_bus, 0, MACHINE_VIRTIO_BASE + offset, &value, sizeof value, false);
    return value;
}

void driver_write(uint64_t offset, uint32_t value)
{
    bus_access(&driver_bus, 0, MACHINE_VIRTIO_BASE + offset, &value, sizeof value, true);
}

void driver_describe(unsigned queue, uint16_t index, uint64_t address, uint32_t size, int flags)
{
    driver_ring(queue).desc[index] = (struct vring_desc){address, size, (uint16_t)flags, index + 1};
}

void driver_offer(unsigned queue, uint16_t head)
{
    struct vring ring = driver_ring(queue);
    ring.avail->ring[ring.avail->idx++ % ring.num] = head;
    driver_write(VIRTIO_MMIO_QUEUE_NOTIFY, queue);
}

bool driver_poll(void)
{
    struct pollfd watches[VIRTIO_QUEUES_MAX];
    bus_watch(&driver_bus, watches);
    ck_assert_int_ge(poll(watches, VIRTIO_QUEUES_MAX, 0), 0);
    return bus_serve_ready(&driver_bus, watches);
}

void driver_expect_running(void)
{
    ck_assert_msg(driver_bus.outcome.kind == OUTCOME_RUNNING, "ended: %s",
                  driver_bus.outcome.reason);
}

void driver_expect_end(enum outcome_kind kind, const char *reason)
{
    const struct outcome *outcome = &driver_bus.outcome;
    ck_assert_msg(outcome->kind == kind && strstr(outcome->reason, reason),
                  "expected %d \"%s\", got %u \"%s\"", kind, reason, outcome->kind,
                  outcome->reason);
}

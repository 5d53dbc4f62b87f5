/*
 * Where each access outside RAM goes. bus_access is the complete map of the machine: an address,
 * width or direction that it does not list ends the guest.
 */
#include "devices/bus.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "guest/abi/machine.h"

_Static_assert(OUTCOME_EXITED + POWER_CANNOT_RUN == OUTCOME_CANNOT_RUN, "the orders agree");

static void write_timer(struct timer *timer, bool waiting, uint64_t ns)
{
    if (__builtin_add_overflow(clock_ns(CLOCK_MONOTONIC), ns, &timer->deadline))
        timer->deadline = TIMER_NEVER;
    timer->waiting = waiting;
    timer->unmasked = true;
    timer->written = true;
}

/* CLOCK_MONOTONIC_RAW keeps pace with the cycle counter, and stands still in a suspend. */
void bus_set_uptime(struct bus *bus, uint64_t ns)
{
    bus->uptime_origin = clock_ns(CLOCK_MONOTONIC_RAW) - ns;
}

uint64_t bus_wall_time(const struct bus *bus)
{
    return clock_ns(CLOCK_REALTIME) + bus->wall_lead;
}

uint64_t bus_uptime(const struct bus *bus)
{
    return clock_ns(CLOCK_MONOTONIC_RAW) - bus->uptime_origin;
}

/* The guest may give any ending of its own, but none of those that only the host can see. */
static bool is_guests_ending(uint64_t reason, uint8_t code)
{
    if (reason == POWER_SIGNALED)
        return code > 0 && code < NSIG;
    return reason <= POWER_CANNOT_RUN;
}

static void power_off(struct bus *bus, uint64_t value)
{
    bus->powers_off_soon = value & POWER_SOON;
    if (bus->powers_off_soon && !bus->stops_early)
        return;

    struct outcome *outcome = &bus->outcome;
    uint64_t reason = (value & ~(uint64_t)POWER_SOON) >> POWER_REASON_SHIFT;
    uint8_t code = (uint8_t)value;
    if (is_guests_ending(reason, code))
        outcome_end(outcome, OUTCOME_EXITED + (unsigned)reason, code);
    else if (reason == POWER_PANIC)
        outcome_explain(outcome, OUTCOME_CRASHED, "its kernel panicked");
    else
        outcome_explain(outcome, OUTCOME_CRASHED, "%#" PRIx64 " is not a power-off value", value);
}

/* The machine's own registers. Each of these two is false if there is no such register. */

static bool write_register(struct bus *bus, uint64_t address, uint32_t width, uint64_t value)
{
    if (address == MACHINE_TIMER_BASE + TIMER_ALARM && width == 8)
        write_timer(&bus->timer, false, value);
    else if (address == MACHINE_TIMER_BASE + TIMER_WAIT && width == 8)
        write_timer(&bus->timer, true, value);
    else if (address == MACHINE_POWER_BASE && width == 4)
        power_off(bus, value);
    else
        return false;
    return true;
}

static bool read_register(const struct bus *bus, uint64_t address, uint32_t width, uint64_t *value)
{
    if (address == MACHINE_TIMER_BASE + TIMER_UPTIME && width == 8)
        *value = bus_uptime(bus);
    else if (address == MACHINE_TIMER_BASE + TIMER_WALL && width == 8)
        *value = bus_wall_time(bus);
    else
        return false;
    return true;
}

/* False if nothing takes the access. */
static bool dispatch(struct bus *bus, uint64_t address, uint32_t width, uint64_t *value,
                     bool writing)
{
    /* An address below the devices wraps round to an index far above them. */
    uint64_t index = (address - MACHINE_VIRTIO_BASE) / MACHINE_VIRTIO_STRIDE;
    uint64_t offset = (address - MACHINE_VIRTIO_BASE) % MACHINE_VIRTIO_STRIDE;
    if (index < bus->device_count) {
        virtio_access(bus->devices[index], offset, width, value, writing);
        return true;
    }

    if (writing)
        return write_register(bus, address, width, *value);
    return read_register(bus, address, width, value);
}

void bus_access(struct bus *bus, uint64_t address, void *data, uint32_t width, bool writing)
{
    uint64_t value = 0;
    if (writing)
        memcpy(&value, data, width);

    if (!dispatch(bus, address, width, &value, writing))
        outcome_explain(&bus->outcome, OUTCOME_CRASHED, "nothing takes a %u-byte %s at %#" PRIx64,
                        width, writing ? "write" : "read", address);

    if (!writing)
        memcpy(data, &value, width);
}

void bus_throttle(struct bus *bus, const struct throttle_limits *limits, size_t first)
{
    throttle_begin(&bus->throttle, limits);
    if (!bus->throttle.active)
        return;

    for (size_t i = first; i < bus->device_count; i++)
        bus->devices[i]->throttle = &bus->throttle;
}

static void serve_disks(struct bus *bus)
{
    for (size_t i = 0; i < bus->device_count; i++)
        if (bus->devices[i]->kind->id == VIRTIO_ID_BLOCK)
            virtio_serve(bus->devices[i], 0);
}

uint64_t bus_stall(struct bus *bus)
{
    struct throttle *throttle = &bus->throttle;
    if (!throttle->active)
        return 0;

    bool was_stalled = throttle_stall(throttle) != 0;
    throttle_update(throttle);

    /* Nothing polls a disk, and the guest counts on its requests being done when it runs again. */
    if (was_stalled)
        serve_disks(bus);
    return throttle_stall(throttle);
}

/* Its descriptor is -1, which poll passes over, unless a chain waits on that descriptor. */
static struct pollfd watch_queue(struct virtio *device, unsigned queue)
{
    struct pollfd watch = {.fd = -1, .events = queue == VIRTIO_RECEIVE ? POLLIN : POLLOUT};
    if (device->fds[queue] < 0 || virtio_is_held(device, queue))
        return watch;

    if (virtq_has_chain(&device->queues[queue]))
        watch.fd = device->fds[queue];
    return watch;
}

bool bus_watch(struct bus *bus, struct pollfd *watches)
{
    bool any_waits = false;
    for (size_t i = 0; i < bus->device_count; i++) {
        for (unsigned queue = 0; queue < VIRTIO_QUEUES_MAX; queue++) {
            struct pollfd *watch = &watches[i * VIRTIO_QUEUES_MAX + queue];
            *watch = watch_queue(bus->devices[i], queue);
            if (watch->fd >= 0)
                any_waits = true;
        }
    }
    return any_waits;
}

bool bus_serve_ready(struct bus *bus, const struct pollfd *watches)
{
    bool used = false;
    for (size_t i = 0; i < bus->device_count; i++) {
        for (unsigned queue = 0; queue < VIRTIO_QUEUES_MAX; queue++) {
            if (!watches[i * VIRTIO_QUEUES_MAX + queue].revents)
                continue;
            if (virtio_serve(bus->devices[i], queue))
                used = true;
        }
    }

    if (used)
        bus->timer.pending = true;
    return used;
}

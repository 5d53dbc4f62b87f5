#include "devices/bus.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "guest/abi/machine.h"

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

uint64_t bus_uptime(const struct bus *bus)
{
    return clock_ns(CLOCK_MONOTONIC_RAW) - bus->uptime_origin;
}

_Static_assert(OUTCOME_EXITED + POWER_CANNOT_RUN == OUTCOME_CANNOT_RUN, "the orders agree");

static void power_off(struct bus *bus, uint64_t value)
{
    bus->powers_off_soon = value & POWER_SOON;
    if (bus->powers_off_soon && !bus->stops_early)
        return;
    struct outcome *outcome = &bus->outcome;
    uint64_t reason = (value & ~(uint64_t)POWER_SOON) >> POWER_REASON_SHIFT;
    uint8_t code = (uint8_t)value;
    if (reason == POWER_PANIC)
        outcome_explain(outcome, OUTCOME_CRASHED, "its kernel panicked");
    else if (reason > POWER_CANNOT_RUN || (reason == POWER_SIGNALED && (!code || code >= NSIG)))
        outcome_explain(outcome, OUTCOME_CRASHED, "%#" PRIx64 " is not a power-off value", value);
    else
        outcome_end(outcome, OUTCOME_EXITED + (unsigned)reason, code);
}

void bus_access(struct bus *bus, uint64_t address, void *data, uint32_t width, bool writing)
{
    uint64_t value = 0;
    if (writing)
        memcpy(&value, data, width);
    uint64_t index = (address - MACHINE_VIRTIO_BASE) / MACHINE_VIRTIO_STRIDE;
    uint64_t offset = (address - MACHINE_VIRTIO_BASE) % MACHINE_VIRTIO_STRIDE;
    bool waits = address == MACHINE_TIMER_BASE + TIMER_WAIT;

    if (index < bus->device_count)
        virtio_access(bus->devices[index], offset, width, &value, writing);
    else if (writing && width == 8 && (waits || address == MACHINE_TIMER_BASE + TIMER_ALARM))
        write_timer(&bus->timer, waits, value);
    else if (!writing && width == 8 && address == MACHINE_TIMER_BASE + TIMER_UPTIME)
        value = bus_uptime(bus);
    else if (!writing && width == 8 && address == MACHINE_TIMER_BASE + TIMER_WALL)
        value = clock_ns(CLOCK_REALTIME);
    else if (writing && width == 4 && address == MACHINE_POWER_BASE)
        power_off(bus, value);
    else
        outcome_explain(&bus->outcome, OUTCOME_CRASHED, "nothing takes a %u-byte %s at %#" PRIx64,
                        width, writing ? "write" : "read", address);
    if (!writing)
        memcpy(data, &value, width);
}

void bus_throttle(struct bus *bus, const struct throttle_limits *limits, size_t first)
{
    bus->throttle.limits = *limits;
    for (size_t meter = 0; meter < METERS; meter++) {
        bus->throttle.active |= limits->rates[meter] != 0;
        bus->throttle.paid_at[meter] = clock_ns(CLOCK_MONOTONIC); /* it starts with no credit */
    }
    for (size_t i = first; bus->throttle.active && i < bus->device_count; i++)
        bus->devices[i]->throttle = &bus->throttle;
}

uint64_t bus_stall(struct bus *bus)
{
    struct throttle *throttle = &bus->throttle;
    if (!throttle->active)
        return 0;
    bool was_stalled = throttle_stall(throttle) != 0;
    throttle_update(throttle);
    /* Nothing polls a disk, and the guest counts on its requests being done when it runs again. */
    for (size_t i = 0; was_stalled && i < bus->device_count; i++)
        if (bus->devices[i]->kind->id == VIRTIO_ID_BLOCK)
            virtio_serve(bus->devices[i], 0);
    return throttle_stall(throttle);
}

bool bus_watch(struct bus *bus, struct pollfd *watches)
{
    bool any = false;
    for (size_t i = 0; i < bus->device_count * VIRTIO_QUEUES_MAX; i++) {
        struct virtio *device = bus->devices[i / VIRTIO_QUEUES_MAX];
        unsigned queue = i % VIRTIO_QUEUES_MAX;
        bool waits = device->fds[queue] >= 0 && !virtio_is_held(device, queue) &&
                     virtq_has_chain(&device->queues[queue]);
        watches[i] = (struct pollfd){.fd = waits ? device->fds[queue] : -1,
                                     .events = queue == VIRTIO_RECEIVE ? POLLIN : POLLOUT};
        any |= waits;
    }
    return any;
}

bool bus_serve_ready(struct bus *bus, const struct pollfd *watches)
{
    bool used = false;
    for (size_t i = 0; i < bus->device_count * VIRTIO_QUEUES_MAX; i++)
        if (watches[i].revents)
            used |= virtio_serve(bus->devices[i / VIRTIO_QUEUES_MAX], i % VIRTIO_QUEUES_MAX);
    bus->timer.pending |= used;
    return used;
}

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

static void write_timer(struct bus *bus, unsigned cpu, bool waiting, uint64_t ns)
{
    struct timer *timer = &bus->timers[cpu];
    if (__builtin_add_overflow(clock_ns(CLOCK_MONOTONIC), ns, &timer->deadline))
        timer->deadline = TIMER_NEVER;
    if (waiting)
        bus->asleep |= CPU_BIT(cpu);
    timer->unmasked = true;
    bus->wrote_timer |= CPU_BIT(cpu);

    /*
     * Ring 3 cannot mask the interrupt, so it may have come just after the guest decided to sleep.
     * If the guest's first write to the timer since then is a wait, that wait ends at once.
     */
    if (timer->interrupted && waiting)
        timer->pending = true;
    timer->interrupted = false;
}

void bus_advance_timer(struct bus *bus, unsigned cpu, uint64_t now)
{
    struct timer *timer = &bus->timers[cpu];
    if (timer->deadline <= now) {
        timer->deadline = TIMER_NEVER;
        timer->pending = true;
    }
    if ((bus->asleep & CPU_BIT(cpu)) && timer->pending) {
        bus->asleep &= ~CPU_BIT(cpu);
        *timer = (struct timer){.deadline = TIMER_NEVER, .unmasked = true};
    }
}

void bus_raise(struct bus *bus, uint64_t cpus)
{
    FOR_EACH_CPU (number, cpus)
        bus->timers[number].pending = true;
    bus->raised |= cpus;
}

static bool start_cpu(struct bus *bus, uint64_t address)
{
    struct boot_cpu start;
    const void *guests = ram_range(&bus->ram, address, sizeof start, false);
    if (!guests)
        return outcome_crash(&bus->outcome, "the start of a vCPU lies outside RAM");

    /* The barrier keeps the compiler from turning our copy back into a second reading. */
    memcpy(&start, guests, sizeof start);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);

    /* Guard: cpu-count */
    if (start.number >= bus->cpu_count)
        return outcome_crash(&bus->outcome, "there is no vCPU %" PRIu64 " to start", start.number);
    /* Guard: one-start */
    if (bus->started & CPU_BIT(start.number))
        return outcome_crash(&bus->outcome, "vCPU %" PRIu64 " was started twice", start.number);

    bus->started |= CPU_BIT(start.number);
    bus->timers[start.number] = (struct timer){.deadline = TIMER_NEVER};
    bus->last_start = start;
    return true;
}

static void wake_cpus(struct bus *bus, uint64_t cpus)
{
    /* Guard: wakes-started */
    if (cpus & ~bus->started)
        outcome_explain(&bus->outcome, OUTCOME_CRASHED, "a vCPU was woken before its start");
    else
        bus_raise(bus, cpus);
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

static bool write_register(struct bus *bus, unsigned cpu, uint64_t address, uint32_t width,
                           uint64_t value)
{
    if (address == MACHINE_TIMER_BASE + TIMER_ALARM && width == 8)
        write_timer(bus, cpu, false, value);
    else if (address == MACHINE_TIMER_BASE + TIMER_WAIT && width == 8)
        write_timer(bus, cpu, true, value);
    else if (address == MACHINE_CPUS_BASE + CPUS_START && width == 8)
        start_cpu(bus, value);
    else if (address == MACHINE_CPUS_BASE + CPUS_WAKE && width == 8)
        wake_cpus(bus, value);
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
static bool dispatch(struct bus *bus, unsigned cpu, uint64_t address, uint32_t width,
                     uint64_t *value, bool writing)
{
    /* An address below the devices wraps round to an index far above them. */
    uint64_t index = (address - MACHINE_VIRTIO_BASE) / MACHINE_VIRTIO_STRIDE;
    uint64_t offset = (address - MACHINE_VIRTIO_BASE) % MACHINE_VIRTIO_STRIDE;
    if (index < bus->device_count) {
        virtio_access(bus->devices[index], offset, width, value, writing);
        return true;
    }

    if (writing)
        return write_register(bus, cpu, address, width, *value);
    return read_register(bus, address, width, value);
}

void bus_access(struct bus *bus, unsigned cpu, uint64_t address, void *data, uint32_t width,
                bool writing)
{
    uint64_t value = 0;
    if (writing)
        memcpy(&value, data, width);

    if (!dispatch(bus, cpu, address, width, &value, writing))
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

uint64_t bus_stall(struct bus *bus)
{
    struct throttle *throttle = &bus->throttle;
    if (!throttle->active)
        return 0;

    bool was_stalled = throttle_stall(throttle) != 0;
    throttle_update(throttle);

    /* Nothing polls a disk, and the guest counts on its requests being done when it runs again. */
    if (was_stalled)
        bus_serve_all(bus);
    return throttle_stall(throttle);
}

static bool waits_on_descriptor(struct virtio *device, unsigned queue)
{
    return device->fds[queue] >= 0 && virtq_has_chain(&device->queues[queue]);
}

bool bus_watch(struct bus *bus, struct pollfd *watches)
{
    bool any_waits = false;
    for (size_t i = 0; i < bus->device_count; i++) {
        struct virtio *device = bus->devices[i];
        for (unsigned queue = 0; queue < VIRTIO_QUEUES_MAX; queue++) {
            /* poll passes over a descriptor of -1. */
            struct pollfd *watch = &watches[i * VIRTIO_QUEUES_MAX + queue];
            *watch = (struct pollfd){-1, .events = queue == VIRTIO_RECEIVE ? POLLIN : POLLOUT};

            bus->watched[i][queue] = waits_on_descriptor(device, queue);
            if (!bus->watched[i][queue] || virtio_is_held(device, queue))
                continue;
            watch->fd = device->fds[queue];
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
        bus_raise(bus, FIRST_CPU);
    return used;
}

bool bus_has_unwatched_chain(struct bus *bus)
{
    for (size_t i = 0; i < bus->device_count; i++)
        for (unsigned queue = 0; queue < VIRTIO_QUEUES_MAX; queue++)
            if (!bus->watched[i][queue] && waits_on_descriptor(bus->devices[i], queue))
                return true;
    return false;
}

void bus_serve_all(struct bus *bus)
{
    for (size_t i = 0; i < bus->device_count; i++)
        for (unsigned queue = 0; queue < bus->devices[i]->kind->queue_count; queue++)
            if (virtio_serve(bus->devices[i], queue))
                bus_raise(bus, FIRST_CPU);
}

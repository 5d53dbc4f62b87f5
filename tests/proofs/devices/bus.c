/*
 * The map of the machine: where each access outside RAM goes.
 *
 * Wraps: `(address - MACHINE_VIRTIO_BASE)`
 * Wraps: `clock_ns(CLOCK_MONOTONIC_RAW) -`
 */
#include "tests/proofs/models/clock.h"
#include "tests/proofs/models/copies.h"
#include "tests/proofs/models/devices.h"

#include "devices/bus.c"

static void access_as(unsigned cpu)
{
    uint32_t width = any_up_to(sizeof(uint64_t));
    bus_access(&machine.bus, cpu, ANY(uint64_t), any_bytes(width), width, any_bool());
}

/*
 * Any access, by either vCPU. The guest can start or wake only a vCPU that it may have.
 *
 * Without: `if (start.number >= bus->cpu_count)`
 * Without: `if (cpus & ~bus->started)`
 * Mutant: `if (index < bus->device_count)` -> `if (index <= bus->device_count)`
 * Mutant: `return reason <= POWER_CANNOT_RUN;` -> `return true;`
 */
void prove_access(void)
{
    make_any_machine();
    uint64_t started = machine.bus.started;

    if (any_bool())
        access_as(0);
    else
        access_as(1);

    CLAIM(machine_is_sound(), "the machine is sound");
    if (machine.bus.started != started)
        CLAIM(machine.bus.last_start.number == 1, "the vCPU that is to start is the new one");
}

/*
 * Watching and serving the devices stays within the list of watches.
 *
 * Mutant: `bus_watch: i < bus->device_count` -> `i <= bus->device_count`
 */
void prove_watching(void)
{
    make_any_machine();
    struct bus *bus = &machine.bus;
    struct pollfd watches[BUS_WATCHES_MAX], results[BUS_WATCHES_MAX];

    bus_throttle(bus, &(struct throttle_limits){0}, DEVICE_ROOT);
    bus_stall(bus);
    bus_watch(bus, watches);
    bus_serve_ready(bus, results);
    bus_has_unwatched_chain(bus);
    bus_serve_all(bus);

    CLAIM(machine_is_sound(), "the machine is sound after serving");
}

/*
 * Once a timer has been advanced, its deadline lies ahead.
 *
 * Mutant: `if (timer->deadline <= now)` -> `if (timer->deadline < now)`
 */
void prove_timers(void)
{
    make_any_machine();
    uint64_t now = any_up_to(COUNT_MAX);

    bus_advance_timer(&machine.bus, 0, now);
    bus_set_uptime(&machine.bus, ANY(uint64_t));

    CLAIM(machine.bus.timers[0].deadline > now, "the deadline lies ahead");
}

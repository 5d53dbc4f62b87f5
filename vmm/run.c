/*
 * The run loop of the first thread, which runs the first vCPU and looks after the whole machine.
 * vmm/cpus.c has the loop of the others.
 *
 * While its vCPU sleeps, the thread sleeps in ppoll. While it computes, only a signal gets the
 * thread back. A host timer sends one when the guest's alarm is due, and also at short intervals
 * while a buffer waits on a descriptor, since a stream that others share cannot be made to signal.
 * The guest sees those intervals only if a buffer was used.
 */
#include "vmm/run.h"

#include <errno.h>
#include <string.h>

#include "vmm/cpus.h"
#include "vmm/entry.h"
#include "vmm/protocol.h"
#include "vmm/threads.h"

/* The interval doubles while nothing arrives, until it costs the guest under 1% of its time. */
#define POLL_INTERVAL_MIN  (NS_PER_MS / 2)
#define POLL_DOUBLINGS_MAX 3

/* A guest that has slept this long counts as idle. */
#define IDLE_NS (100 * NS_PER_MS)

#define SETTLE_NS (50 * NS_PER_MS)

static uint64_t next_deadline(const struct machine *machine, bool computing)
{
    uint64_t deadline = MIN(machine->bus.timers[0].deadline, machine->turn_deadline);
    return MIN(deadline, throttle_deadline(&machine->bus.throttle, computing));
}

/* As poll, but it may return 0 before the deadline. */
static int wait_until(struct machine *machine, struct pollfd *watches, size_t count, uint64_t until)
{
    uint64_t left = until - MIN(clock_ns(CLOCK_MONOTONIC), until);
    bool may_become_idle = !machine->shrunk && left > IDLE_NS;
    const struct bus *bus = &machine->bus;
    uint64_t exits_before = bus->outcome.exits;

    int ready = thread_sleep(&machine->cpus[0], watches, count, may_become_idle ? IDLE_NS : left);
    if (ready < 0 && errno != EINTR)
        outcome_explain(&machine->bus.outcome, OUTCOME_FAILED, "the monitor cannot wait: %s",
                        strerror(errno));

    /* Shrinking moves RAM, so no vCPU may run. One that sleeps cannot, while we hold the lock. */
    uint64_t running = bus->started & ~(FIRST_CPU | machine->parked | bus->asleep);
    if (may_become_idle && ready == 0 && !running && bus->outcome.exits == exits_before)
        machine_shrink(machine);
    return ready;
}

static bool wait_for_request(struct machine *machine, uint64_t until)
{
    struct pollfd channel = {.fd = FD_CHANNEL, .events = POLLIN};
    return wait_until(machine, &channel, 1, until) > 0;
}

bool machine_stand_still(struct machine *machine)
{
    cpus_stop(machine);
    return wait_for_request(machine, TIMER_NEVER);
}

/* Serves the devices that are ready by `until`, which may be 0. Returns whether a request waits. */
static bool poll_devices(struct machine *machine, uint64_t until)
{
    struct bus *bus = &machine->bus;
    struct pollfd watches[1 + BUS_WATCHES_MAX];
    struct pollfd *channel = &watches[0];
    struct pollfd *queues = &watches[1];
    *channel = (struct pollfd){.fd = FD_CHANNEL, .events = POLLIN};
    bus_watch(bus, queues);

    /* Looking at the rings may have shown that one is broken. */
    if (!machine_is_running(machine))
        until = 0;
    int ready = wait_until(machine, watches, 1 + bus->device_count * VIRTIO_QUEUES_MAX, until);

    machine->poll_doublings = MIN(machine->poll_doublings + 1, POLL_DOUBLINGS_MAX);
    if (ready <= 0)
        return false;
    if (bus_serve_ready(bus, queues))
        machine->poll_doublings = 0;

    if (!channel->revents)
        return false;

    /* Several requests may share one signal, so look again next time. */
    thread_set_kicked(&machine->cpus[0], true);
    return true;
}

static void enter_guest(struct machine *machine, uint64_t now)
{
    uint64_t deadline = next_deadline(machine, true);
    struct pollfd watches[BUS_WATCHES_MAX];
    bool buffer_waits = bus_watch(&machine->bus, watches);
    if (buffer_waits)
        deadline = MIN(deadline, now + (POLL_INTERVAL_MIN << machine->poll_doublings));

    entry_run(&machine->cpus[0], deadline, now);
}

bool machine_turn(struct machine *machine)
{
    machine->crash_is_located = false;
    cpus_let_run(machine);

    uint64_t throttled_until = bus_stall(&machine->bus);
    if (throttled_until)
        return wait_for_request(machine, MIN(throttled_until, machine->turn_deadline));
    if (scratch_is_awaited(&machine->scratch))
        return wait_for_request(machine, machine->turn_deadline);

    /* Between two exits of a busy guest, with no signal, the host has nothing new to look at. */
    struct processor *cpu = &machine->cpus[0];
    struct bus *bus = &machine->bus;
    bool request_waits = false;
    if (thread_was_kicked(cpu) || (bus->asleep & FIRST_CPU)) {
        thread_set_kicked(cpu, false);
        bool sleeps = (bus->asleep & FIRST_CPU) && !bus->timers[0].pending;
        request_waits = poll_devices(machine, sleeps ? next_deadline(machine, false) : 0);
    }

    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    bus_advance_timer(bus, 0, now);
    if (!(bus->asleep & FIRST_CPU) && !request_waits)
        enter_guest(machine, now);

    entry_locate_crash(cpu);
    return request_waits;
}

bool machine_wants_input(struct machine *machine)
{
    return virtq_has_chain(&machine->bus.devices[DEVICE_STDIO]->queues[VIRTIO_RECEIVE]);
}

bool machine_is_idle(struct machine *machine)
{
    struct bus *bus = &machine->bus;
    if (bus->asleep != bus->started || !machine_wants_input(machine))
        return false;

    /* Input that has already arrived is given to the guest, which makes an event pending. */
    poll_devices(machine, 0);

    for (size_t i = 0; i < bus->device_count; i++)
        if (virtq_has_chain(&bus->devices[i]->queues[VIRTIO_TRANSMIT]))
            return false;

    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    FOR_EACH_CPU (number, bus->started)
        if (bus->timers[number].pending || bus->timers[number].deadline <= now)
            return false;
    return true;
}

void machine_settle(struct machine *machine)
{
    /* An interrupt has the kernel write to the timer. A vCPU that sleeps has just done so. */
    struct bus *bus = &machine->bus;
    bus->wrote_timer = bus->asleep;
    bus_raise(bus, bus->started & ~bus->wrote_timer);

    uint64_t usual_deadline = machine->turn_deadline;
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + SETTLE_NS;
    machine->turn_deadline = deadline;
    machine->settling = true;
    cpus_let_run(machine);

    bool request_waits = false;
    while (machine_is_running(machine) && bus->wrote_timer != bus->started && !request_waits &&
           clock_ns(CLOCK_MONOTONIC) < deadline) {
        if (bus->wrote_timer & FIRST_CPU)
            request_waits = wait_for_request(machine, deadline);
        else
            request_waits = machine_turn(machine);
    }

    cpus_stop(machine);
    machine->settling = false;
    machine->turn_deadline = usual_deadline;
}

void machine_quiesce(struct machine *machine)
{
    entry_finish_instruction(&machine->cpus[0]);
    cpus_stop(machine);
}

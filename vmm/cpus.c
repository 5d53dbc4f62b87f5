/*
 * A further vCPU's thread runs the guest, serves the accesses that this vCPU makes, and sleeps with
 * it. Everything else is the first thread's work: the launcher's requests, checkpoints, and buffers
 * that wait on a descriptor. So a further thread kicks the first when it leaves it something to do.
 *
 * Whenever the guest must not run, a further thread parks, and only another thread unparks it. A
 * thread is made when the guest first starts its vCPU, and lasts as long as the process. After a
 * rollback to before that start, it stays parked until the guest starts the vCPU again.
 */
#include "vmm/cpus.h"

#include "base/alloc.h"
#include "vmm/entry.h"
#include "vmm/threads.h"

static bool may_run(struct processor *cpu)
{
    struct machine *machine = cpu->machine;
    if (machine->stopped || !machine_is_running(machine))
        return false;
    if (machine->settling && (machine->bus.wrote_timer & CPU_BIT(cpu->number)))
        return false;

    /* In these cases a disk has a request that only the first thread can get served. */
    return !scratch_is_awaited(&machine->scratch) && !machine_wants_its_task(machine);
}

static void park(struct processor *cpu)
{
    struct machine *machine = cpu->machine;
    entry_finish_instruction(cpu);
    entry_locate_crash(cpu);

    machine->parked |= CPU_BIT(cpu->number);
    thread_kick(&machine->cpus[0]);
    while (machine->parked & CPU_BIT(cpu->number))
        thread_sleep(cpu, NULL, 0, TIMER_NEVER);
}

static void unpark(struct processor *cpu)
{
    cpu->machine->parked &= ~CPU_BIT(cpu->number);
    thread_kick(cpu);
}

static void take_turn(struct processor *cpu)
{
    struct bus *bus = &cpu->machine->bus;
    struct processor *first = &cpu->machine->cpus[0];
    struct timer *timer = &bus->timers[cpu->number];
    thread_set_kicked(cpu, false);

    uint64_t throttled_until = bus_stall(bus);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    bus_advance_timer(bus, cpu->number, now);
    if (!machine_is_running(cpu->machine))
        return;

    /* Guard: every-cpu-stalls */
    if (throttled_until) {
        thread_kick(first); /* which tells the launcher */
        thread_sleep(cpu, NULL, 0, throttled_until - MIN(now, throttled_until));
        return;
    }

    if (bus->asleep & CPU_BIT(cpu->number)) {
        if (bus->asleep == bus->started)
            thread_kick(first); /* which may be waiting for the guest to idle */
        thread_sleep(cpu, NULL, 0, timer->deadline - now);
        return;
    }

    entry_run(cpu, MIN(timer->deadline, throttle_deadline(&bus->throttle, true)), now);
    if (bus_has_unwatched_chain(bus))
        thread_kick(first);
}

static void *run_thread(void *context)
{
    struct processor *cpu = context;
    thread_begin(cpu);

    for (;;) {
        if (may_run(cpu))
            take_turn(cpu);
        else
            park(cpu);
    }
    return NULL;
}

bool cpus_make(struct machine *machine, unsigned number, struct error *error)
{
    if (machine->made & CPU_BIT(number))
        return true;

    struct processor *cpu = &machine->cpus[number];
    *cpu = (struct processor){.machine = machine, .number = number};
    if (!vm_create_vcpu(&machine->vm, number, &cpu->vcpu, error))
        return false;
    if (!cpu_set_up(&cpu->vcpu, &machine->offer, error))
        return false;

    cpu->unused_state = xcalloc(1, sizeof *cpu->unused_state);
    if (!cpu_get_state(&cpu->vcpu, cpu->unused_state, error))
        return false;

    if (!thread_create(cpu, run_thread, error))
        return false;
    machine->made |= CPU_BIT(number);
    return true;
}

bool cpus_start(struct machine *machine, const struct boot_cpu *start)
{
    struct outcome *outcome = &machine->bus.outcome;
    struct error error;
    if (!cpus_make(machine, (unsigned)start->number, &error))
        return outcome_fail(outcome, "%s", error.text);

    /* A vCPU that has run before must bring nothing along from the time that was rolled back. */
    struct processor *cpu = &machine->cpus[start->number];
    if (!cpu_set_state(&cpu->vcpu, cpu->unused_state, &error))
        return outcome_fail(outcome, "%s", error.text);
    if (!cpu_boot(&cpu->vcpu, start, &error))
        return outcome_crash(outcome, "%s", error.text);

    unpark(cpu);
    return true;
}

void cpus_stop(struct machine *machine)
{
    machine->stopped = true;

    /* A vCPU's last instruction may start one more, so the set is worked out afresh each time. */
    for (;;) {
        uint64_t running = machine->made & ~machine->parked & ~FIRST_CPU;
        if (!running)
            return;

        FOR_EACH_CPU (number, running)
            thread_kick(&machine->cpus[number]);
        thread_sleep(&machine->cpus[0], NULL, 0, TIMER_NEVER);
    }
}

void cpus_let_run(struct machine *machine)
{
    struct bus *bus = &machine->bus;
    machine->stopped = false;

    uint64_t parked = machine->parked & bus->started;
    if (!parked)
        return;

    /* Devices pass over a notification that comes after an ending, which may have been undone. */
    bus_serve_all(bus);
    FOR_EACH_CPU (number, parked)
        if (may_run(&machine->cpus[number]))
            unpark(&machine->cpus[number]);
}

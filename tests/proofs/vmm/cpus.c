/*
 * The further vCPUs. While a thread sleeps, the others may do anything to the machine.
 *
 * Unwind: 4
 */
#include "tests/proofs/models/clock.h"
#include "tests/proofs/models/monitor.h"

#include "vmm/cpus.c"

static struct kvm_run run;
static uint64_t stalled_until;

uint64_t bus_stall(struct bus *bus)
{
    ASSUME(turns_left > 0);
    turns_left--;
    let_guest_end();
    stalled_until = ANY(uint64_t);
    return stalled_until;
}

void entry_run(struct processor *cpu, uint64_t deadline, uint64_t now)
{
    CLAIM(!stalled_until, "no vCPU enters the guest while a meter is in debt");
    CLAIM(!machine.stopped && machine_is_running(&machine), "nor once the machine has stopped");
    let_guest_act();
    machine.stopped = any_bool();
}

void thread_begin(struct processor *cpu)
{
}

bool thread_create(struct processor *cpu, void *(*body)(void *cpu), struct error *set)
{
    return any_bool();
}

bool vm_create_vcpu(const struct vm *vm, unsigned number, struct vcpu *vcpu, struct error *set)
{
    CLAIM(!(machine.made & CPU_BIT(number)), "a vCPU is made only once");
    return any_bool();
}

bool cpu_set_up(struct vcpu *vcpu, struct cpu_offer *offer, struct error *set)
{
    return any_bool();
}

void *xcalloc(size_t count, size_t size)
{
    return any_bytes(count * size);
}

/*
 * A further vCPU's thread keeps to the throttle, and to a stop.
 *
 * Without: `if (throttled_until)`
 * Mutant: `machine->stopped || !machine_is_running(machine)` -> `0`
 */
void prove_thread(void)
{
    make_any_machine();
    machine.cpus[1].vcpu.run = &run;
    PROBE("the thread begins");

    run_thread(&machine.cpus[1]);
}

/*
 * A vCPU can be started whether it was made before or not. Stopping returns only with all parked.
 *
 * Without: `cpus_make: if (machine->made & CPU_BIT(number))`
 * Mutant: `if (!running)` -> `if (1)`
 */
void prove_start_and_stop(void)
{
    make_any_machine();
    if (machine.made == BOTH_CPUS)
        machine.cpus[1].unused_state = any_bytes(sizeof(struct cpu_state));

    if (any_bool())
        cpus_start(&machine, &(struct boot_cpu){.number = 1});
    else if (any_bool())
        cpus_make(&machine, 1, &error);
    else
        cpus_let_run(&machine);
    cpus_stop(&machine);

    CLAIM(machine.made == (machine.parked | FIRST_CPU), "every further vCPU is parked");
}

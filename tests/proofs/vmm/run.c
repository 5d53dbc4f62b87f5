/*
 * The first thread's loop.
 *
 * Unwind: machine_settle.0:3
 */
#include "tests/proofs/models/clock.h"
#include "tests/proofs/models/monitor.h"

#include "vmm/run.c"

static struct kvm_run run;

void machine_shrink(struct machine *shrunk)
{
    uint64_t outside = FIRST_CPU | machine.parked | machine.bus.asleep;
    CLAIM(!(machine.bus.started & ~outside), "RAM is moved only while no vCPU is in the guest");
}

static void set_up(void)
{
    make_any_machine();
    machine.cpus[0].vcpu.run = &run;
    run.immediate_exit = ANY(uint8_t);
}

/*
 * One turn, and each way of waiting, from any state.
 *
 * Mutant: `&& !running` -> ``
 * Mutant: `struct pollfd watches[1 + BUS_WATCHES_MAX]` -> `struct pollfd watches[BUS_WATCHES_MAX]`
 */
void prove_turn(void)
{
    set_up();

    if (any_bool())
        machine_turn(&machine);
    else if (any_bool())
        machine_is_idle(&machine);
    else
        machine_stand_still(&machine);

    CLAIM(machine_is_sound() && machine.poll_doublings <= 3, "the machine is sound");
}

/*
 * Settling and quiescing both leave every further vCPU stopped.
 *
 * Contract: machine_turn
 * Without: `machine_settle: cpus_stop(machine);`
 */
void prove_stopping(void)
{
    set_up();
    turns_left = 1;

    if (any_bool())
        machine_settle(&machine);
    else
        machine_quiesce(&machine);

    CLAIM(machine.stopped && machine_is_sound(), "the machine is stopped");
}

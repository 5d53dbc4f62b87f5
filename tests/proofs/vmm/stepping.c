/* The launcher's questions about a stepped guest, in any state. */
#include "tests/proofs/models/format.h"
#include "tests/proofs/models/monitor.h"

#include "vmm/checkpoint/stepping.c"

static struct stepping stepping;

bool history_begin(struct history *history, struct machine *kept, bool lasting, struct error *set)
{
    *history = (struct history){.machine = kept, .step_count = ANY(uint8_t)};
    return true;
}

enum keeping history_keep(struct history *history, uint64_t number, struct error *set)
{
    CLAIM(machine_is_running(&machine), "only a guest that runs is kept");
    history->changed_pages = any_up_to(UINT32_MAX);
    let_guest_act();
    return any_up_to(KEEPING_FAILED);
}

void history_release(struct history *history, struct kept_step *step)
{
    REQUIRE(step);
}

void history_protect(struct history *history, uint64_t number)
{
}

/*
 * No question undoes a limit or a failure of the host's.
 *
 * Without: `pause_and_answer: if (is_over(machine))`
 * Mutant: `&& bus->outcome.kind < OUTCOME_CRASHED` -> ``
 */
void prove_limits_stand(void)
{
    make_any_machine();
    ASSUME(has_resume_page);
    stepping_begin(&stepping, &machine, any_bool(), &error);
    stepping.state = any_up_to(STEPPING_RUNS_UNTIL_IDLE);
    uint32_t before = machine.bus.outcome.kind;

    stepping_is_paused(&stepping, &machine);
    stepping_answer(&stepping, &machine, ANY(uint32_t), ANY(uint64_t), ANY(int));

    CLAIM(machine_is_sound(), "the machine is sound");
    if (before > OUTCOME_CRASHED)
        CLAIM(machine.bus.outcome.kind == before, "the ending stands");
}

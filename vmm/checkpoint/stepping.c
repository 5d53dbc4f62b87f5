#include "vmm/checkpoint/stepping.h"

#include <stdio.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "vmm/checkpoint/saved.h"

#define SETTLE_NS (50 * NS_PER_MS)

bool stepping_begin(struct stepping *stepping, struct machine *machine, struct error *error)
{
    stepping->state = STEPPING_PAUSED;
    machine->bus.stops_early = true;
    return history_begin(&stepping->history, machine, error);
}

/* A limit or a failure of the host's is the end of the task, and no rollback undoes it. */
static bool is_over(const struct outcome *outcome)
{
    return outcome->kind > OUTCOME_CRASHED;
}

static void report(uint32_t type, const struct stepping *stepping, const struct machine *machine,
                   const char *failure)
{
    struct monitor_answer answer = {
        .done = !failure,
        .changed_bytes = stepping->history.changed_pages * RAM_PAGE,
        .outcome = machine->bus.outcome,
    };
    snprintf(answer.reason, sizeof answer.reason, "%.*s", (int)sizeof answer.reason - 1,
             failure ?: "");
    if (!is_over(&answer.outcome))
        channel_send(FD_CHANNEL, type, &answer, sizeof answer);
}

bool stepping_is_paused(struct stepping *stepping, struct machine *machine)
{
    if (stepping->state == STEPPING_OFF || is_over(&machine->bus.outcome))
        return false;
    if (stepping->state != STEPPING_PAUSED &&
        ((stepping->state == STEPPING_RUNS_UNTIL_IDLE && machine_is_idle(machine)) ||
         !machine_is_running(machine))) {
        stepping->state = STEPPING_PAUSED;
        report(MESSAGE_PAUSED, stepping, machine, NULL);
    }
    return stepping->state == STEPPING_PAUSED && !is_over(&machine->bus.outcome);
}

/*
 * A kernel looks for news after it writes to the timer, so that is the best place to stop it: once
 * restored, it reseeds before it does anything else. One that does not get there stops anywhere.
 */
static void settle(struct machine *machine)
{
    struct timer *timer = &machine->bus.timer;
    if (timer->waiting)
        return;
    timer->pending = true;
    timer->written = false;
    uint64_t before = machine->turn_deadline, deadline = clock_ns(CLOCK_MONOTONIC) + SETTLE_NS;
    machine->turn_deadline = deadline;
    while (machine_is_running(machine) && !timer->written && clock_ns(CLOCK_MONOTONIC) < deadline &&
           !machine_turn(machine))
        continue;
    machine->turn_deadline = before;
}

static void let_run(struct stepping *stepping, struct machine *machine, uint64_t question)
{
    struct bus *bus = &machine->bus;
    stepping->state = question == MONITOR_FINISH ? STEPPING_OFF
                      : question == MONITOR_RUN  ? STEPPING_RUNS
                                                 : STEPPING_RUNS_UNTIL_IDLE;
    if (question == MONITOR_FINISH) {
        bus->stops_early = false;
        if (bus->powers_off_soon && bus->outcome.kind < OUTCOME_CRASHED)
            bus->outcome.kind = OUTCOME_RUNNING;
    }
    snapshot_announce(machine);
}

/* Returns false if the guest cannot go on. A refusal is only an answer. */
static bool pause_and_do(struct stepping *stepping, struct machine *machine,
                         const struct question_message *asked, int fd, struct error *error)
{
    struct history *history = &stepping->history;
    if (stepping->state != STEPPING_PAUSED)
        settle(machine);
    stepping->state = STEPPING_PAUSED;
    if (is_over(&machine->bus.outcome))
        return true;

    const char *refusal = NULL;
    history->changed_pages = 0;
    if (asked->question == MONITOR_ROLL_BACK) {
        struct kept_step *step = history_find(history, asked->step);
        if (!step)
            refusal = "that step is not kept";
        else if (!history_roll_back(history, step, error))
            return false;
    } else if (!machine_is_running(machine)) {
        refusal = "the program has ended";
    } else if (asked->question == MONITOR_SAVE) {
        refusal = saved_write(machine, fd, NULL, error) ? NULL : error->text;
    } else if (!history_keep(history, asked->step, error)) {
        return false;
    }
    report(MESSAGE_ANSWER, stepping, machine, refusal);
    return true;
}

void stepping_answer(struct stepping *stepping, struct machine *machine,
                     const struct question_message *asked, int fd)
{
    struct error error;
    if (asked->question <= MONITOR_FINISH)
        let_run(stepping, machine, asked->question);
    else if (!pause_and_do(stepping, machine, asked, fd, &error))
        outcome_explain(&machine->bus.outcome, OUTCOME_FAILED, "%s", error.text);
    if (fd >= 0)
        close(fd);
}

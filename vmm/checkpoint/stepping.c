/*
 * A stepped guest runs only when the launcher says so, and is paused in between. While it is paused
 * its state can be kept, rolled back or saved. An ending of the guest's own making only pauses it,
 * since the launcher may yet undo that ending.
 */
#include "vmm/checkpoint/stepping.h"

#include <stdio.h>

#include "base/channel.h"
#include "devices/console.h"
#include "vmm/checkpoint/saved.h"
#include "vmm/cpus.h"
#include "vmm/run.h"

bool stepping_begin(struct stepping *stepping, struct machine *machine, bool lasting,
                    struct error *error)
{
    stepping->state = STEPPING_PAUSED;
    machine->bus.stops_early = true;
    return history_begin(&stepping->history, machine, lasting, error);
}

/* A limit or a failure of the host's is the end of the task, and no rollback undoes it. */
static bool is_over(const struct machine *machine)
{
    return machine->bus.outcome.kind > OUTCOME_CRASHED;
}

/* `refusal` is NULL if all went well. A task that is over is reported by MESSAGE_ENDED alone. */
static void report(enum monitor_report type, const struct history *history, const char *refusal)
{
    if (is_over(history->machine))
        return;

    struct virtio **devices = history->machine->bus.devices;
    struct monitor_answer answer = {
        .done = refusal == NULL,
        .changed_bytes = history->changed_pages * RAM_PAGE,
        .stream_bytes = {console_bytes_moved(devices[DEVICE_STDIO], VIRTIO_RECEIVE),
                         console_bytes_moved(devices[DEVICE_STDIO], VIRTIO_TRANSMIT),
                         console_bytes_moved(devices[DEVICE_STDERR], VIRTIO_TRANSMIT)},
        .outcome = history->machine->bus.outcome,
    };
    if (refusal)
        snprintf(answer.reason, sizeof answer.reason, "%.*s", (int)sizeof answer.reason - 1,
                 refusal);
    channel_send(FD_CHANNEL, type, &answer, sizeof answer);
}

static bool is_time_to_pause(const struct stepping *stepping, struct machine *machine)
{
    if (stepping->state == STEPPING_PAUSED)
        return false;
    if (stepping->state == STEPPING_RUNS_UNTIL_IDLE && machine_is_idle(machine))
        return true;
    return !machine_is_running(machine);
}

bool stepping_is_paused(struct stepping *stepping, struct machine *machine)
{
    if (stepping->state == STEPPING_OFF || is_over(machine))
        return false;

    if (is_time_to_pause(stepping, machine)) {
        cpus_stop(machine);
        stepping->state = STEPPING_PAUSED;
        report(MESSAGE_PAUSED, &stepping->history, NULL);
    }

    /* To see whether it is idle the devices were served, which may have reached a limit. */
    return stepping->state == STEPPING_PAUSED && !is_over(machine);
}

static void let_run(struct stepping *stepping, struct machine *machine, enum stepping_state state)
{
    stepping->state = state;
    snapshot_announce(machine);
}

/* From now on an ending is final. A guest that has only announced its end goes on to its exports.
 */
static void let_finish(struct stepping *stepping, struct machine *machine)
{
    struct bus *bus = &machine->bus;
    bus->stops_early = false;
    if (bus->powers_off_soon && bus->outcome.kind < OUTCOME_CRASHED)
        bus->outcome.kind = OUTCOME_RUNNING;

    let_run(stepping, machine, STEPPING_OFF);
}

/* Each of these four answers the launcher, or else ends the task. A refusal is only an answer. */

static void keep(struct history *history, uint64_t number)
{
    struct machine *machine = history->machine;
    if (!machine_is_running(machine)) {
        report(MESSAGE_ANSWER, history, "the program has ended");
        return;
    }

    struct error error;
    enum keeping result = history_keep(history, number, &error);
    if (result == KEEPING_FAILED)
        outcome_explain(&machine->bus.outcome, OUTCOME_FAILED, "%s", error.text);
    else
        report(MESSAGE_ANSWER, history, result == KEEPING_REFUSED ? error.text : NULL);
}

static void release(struct history *history, uint64_t number)
{
    struct kept_step *step = history_find(history, number);
    if (step)
        history_release(history, step);
    report(MESSAGE_ANSWER, history, step ? NULL : "that step is not kept");
}

static void roll_back(struct history *history, uint64_t number)
{
    struct kept_step *step = history_find(history, number);
    struct error error;
    if (!step)
        report(MESSAGE_ANSWER, history, "that step is not kept");
    else if (history_roll_back(history, step, &error))
        report(MESSAGE_ANSWER, history, NULL);
    else
        outcome_explain(&history->machine->bus.outcome, OUTCOME_FAILED, "%s", error.text);
}

static void save(struct history *history, int fd)
{
    struct error error;
    if (!machine_is_running(history->machine))
        report(MESSAGE_ANSWER, history, "the program has ended");
    else if (saved_write(history->machine, fd, NULL, &error))
        report(MESSAGE_ANSWER, history, NULL);
    else
        report(MESSAGE_ANSWER, history, error.text);
}

static void pause_and_answer(struct stepping *stepping, struct machine *machine,
                             enum monitor_question question, uint64_t step, int fd)
{
    if (stepping->state != STEPPING_PAUSED)
        machine_settle(machine);
    stepping->state = STEPPING_PAUSED;
    if (is_over(machine))
        return;

    struct history *history = &stepping->history;
    history->changed_pages = 0;
    if (question == MONITOR_ROLL_BACK)
        roll_back(history, step);
    else if (question == MONITOR_RELEASE)
        release(history, step);
    else if (question == MONITOR_SAVE)
        save(history, fd);
    else
        keep(history, step);
}

void stepping_answer(struct stepping *stepping, struct machine *machine,
                     enum monitor_question question, uint64_t step, int fd)
{
    switch (question) {
    case MONITOR_RUN:
        let_run(stepping, machine, STEPPING_RUNS);
        break;
    case MONITOR_RUN_UNTIL_IDLE:
        let_run(stepping, machine, STEPPING_RUNS_UNTIL_IDLE);
        break;
    case MONITOR_PROTECT:
        history_protect(&stepping->history, step);
        break;
    case MONITOR_FINISH:
        let_finish(stepping, machine);
        break;
    case MONITOR_LEAVE_UNCOUNTED:
        console_leave_uncounted(machine->bus.devices[DEVICE_STDIO], step);
        break;
    default:
        pause_and_answer(stepping, machine, question, step, fd);
        break;
    }
    close_fd(&fd);
}

/*
 * A task whose guest has checkpoints: taking one, going back to one, and saving the guest to a
 * file.
 *
 * Each function here is straight-line code that turns the loop while it waits, so none is for a
 * callback. Each leaves the guest paused. Those that serve a request return what control_reply
 * takes, or NULL if the task has ended meanwhile.
 *
 * A rollback restores only the guest. The log, the broker's state and the clock go on.
 */
#pragma once

#include "launcher/task/task.h"

/* The writes that a rollback cannot undo. They are taken from the log's own records. */
struct committed {
    json_t *unanswered; /* writes that were held, and have no outcome yet, by id */
    json_t *approved;   /* in order */
};

struct timeline {
    struct task *task;
    json_int_t next; /* the number of the next checkpoint */
    struct committed committed;
};

/* These two are by the monitor's last answer. */
static inline bool program_has_ended(const struct task *task)
{
    return task->monitor.answer.outcome.kind != OUTCOME_RUNNING;
}

static inline bool program_ended_by_itself(const struct task *task)
{
    uint32_t kind = task->monitor.answer.outcome.kind;
    return kind == OUTCOME_EXITED || kind == OUTCOME_SIGNALED;
}

/* Comes between task_begin and task_start. It makes the control clients the task's approvers. */
void timeline_begin(struct timeline *timeline, struct task *task);

/* The network's observer, whose context is the timeline. One that replaces it must call it. */
bool timeline_see_record(void *context, const char *event, const json_t *record,
                         const char *advice);

/*
 * Puts a question to the monitor, and waits for the answer, which is then in task->monitor. Returns
 * what that took, as a reply's `cost`; or NULL if the task has ended.
 */
json_t *timeline_ask(struct timeline *timeline, enum monitor_question question, json_int_t step,
                     int fd);

/* `member` is what the request and the reply call the checkpoint's number. */
json_t *timeline_roll_back(struct timeline *timeline, const json_t *request, const char *member);

json_t *timeline_save(struct timeline *timeline, const json_t *request);

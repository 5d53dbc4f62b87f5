/* Rolling back, and the writes that it cannot undo. Those are taken from the log's own records. */
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "cli/steps/steps.h"

void rollback_observe(struct task *task, const char *event, const json_t *record)
{
    struct steps *steps = task->control.context;
    const char *decision = json_get_text(record, "decision") ?: "";
    char id[24];
    snprintf(id, sizeof id, "%lld", json_integer_value(json_object_get(record, "id")));
    json_t *write = json_object_get(steps->held_writes, id);
    if (strcmp(event, "request") == 0 && strcmp(decision, "held") == 0) {
        write = json_deep_copy(record);
        json_object_del(write, "decision");
        json_object_set_new(steps->held_writes, id, write);
    } else if (write && strcmp(event, "approval") == 0 && strcmp(decision, "approved") == 0) {
        json_object_set_new(write, "step", json_integer(steps->number));
        json_array_append(steps->sent_writes, write);
    } else if (write && !json_is_true(json_object_get(record, "dry_run")) &&
               strcmp(event, "dry_run") != 0) {
        json_object_set(write, "status", json_object_get(record, "status"));
        json_object_del(steps->held_writes, id);
    }
}

static void reply(void *context, json_t *status)
{
    (void)status;
    struct steps *steps = context;
    if (!steps->queue)
        return;
    json_t *step = json_object_get(steps->queue->request->json, "step");
    json_t *committed = json_array(), *write;
    size_t i;
    json_array_foreach (steps->sent_writes, i, write)
        if (json_integer_value(json_object_get(write, "step")) > json_integer_value(step))
            json_array_append(committed, write);
    steps_reply(steps,
                steps_add_cost(steps, json_pack("{sO so}", "step", step, "committed", committed)));
}

static void after_rollback(struct steps *steps)
{
    struct task *task = &steps->task;
    if (!task->monitor.answer.done) {
        steps_refuse(steps, "not_found", task->monitor.answer.reason);
        return;
    }
    approvals_deny_all(task, NULL, "the task was rolled back");
    log_record(task, "rollback",
               json_pack("{sO}", "step", json_object_get(steps->queue->request->json, "step")),
               false);
    /* The broker answers in order, so by then it has logged every verdict that it was sent. */
    steps_ask_broker(steps, reply);
}

void rollback_serve(struct steps *steps)
{
    const json_t *step = json_object_get(steps->queue->request->json, "step");
    if (json_is_integer(step))
        steps_ask(steps, MONITOR_ROLL_BACK, json_integer_value(step), -1, after_rollback);
    else
        steps_refuse(steps, "bad_request", "rollback needs \"step\", an integer");
}

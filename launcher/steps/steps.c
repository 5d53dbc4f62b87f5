#include "launcher/steps/steps.h"

#include <unistd.h>

#include "base/json.h"
#include "launcher/steps/step.h"

static bool program_ended_by_itself(const struct task *task)
{
    uint32_t kind = task->monitor.answer.outcome.kind;
    return kind == OUTCOME_EXITED || kind == OUTCOME_SIGNALED;
}

static bool guest_is_alive(const struct task *task)
{
    return task->monitor.answer.outcome.kind == OUTCOME_RUNNING;
}

/*
 * What a finished step has written is never lost, and half a step's work is never kept in its
 * place. A client whose calls take several steps marks them as provisional: one of those that is
 * only paused has not finished.
 */
static void note_step(struct task *task, const json_t *request, const json_t *reply)
{
    bool is_paused =
        json_text_is(reply, "ended_by", "timeout") || json_text_is(reply, "ended_by", "full");
    if (is_paused && json_is_true(json_object_get(request, "provisional")))
        return;

    if (guest_is_alive(task)) {
        handover_secure(&task->handover, (uint64_t)json_get_integer(reply, "step"));
    } else if (program_ended_by_itself(task)) {
        task->handover.source = HANDOVER_FROM_STEP_AFTER_CRASH;
        task->handover.keeps_volumes = true;
    }
}

static json_t *op_step(struct control_request *request)
{
    struct stepper *stepper = request->context;
    const json_t *provisional = json_object_get(request->json, "provisional");
    if (provisional && !json_is_boolean(provisional))
        return control_refusal("bad_request", "\"provisional\" must be true or false");

    json_t *reply = step_serve(stepper, request->json);
    if (json_object_get(reply, "step") && !life_has_ended(&stepper->task->life))
        note_step(stepper->task, request->json, reply);
    return reply;
}

static json_t *op_rollback(struct control_request *request)
{
    struct stepper *stepper = request->context;
    json_t *reply = timeline_roll_back(stepper->timeline, request->json, "step");
    if (json_object_get(reply, "step"))
        handover_secure(&stepper->task->handover, (uint64_t)json_get_integer(reply, "step"));
    return reply;
}

static json_t *op_save(struct control_request *request)
{
    struct stepper *stepper = request->context;
    return timeline_save(stepper->timeline, request->json);
}

static const struct control_op ops[] = {
    {"step",
     op_step,
     {"input", "input_base64", "until", "until_base64", "timeout", "provisional", "uncounted"}},
    {"rollback", op_rollback, {"step"}},
    {"save", op_save, {"path", "carry"}},
    {0},
};

/* The program is about to see the end of its input, and what it writes then is wanted too. */
static void prepare_last_run(struct task *task)
{
    if (guest_is_alive(task) || program_ended_by_itself(task))
        task->handover.source = HANDOVER_FROM_STEP_AFTER_CRASH;
    else
        life_end(&task->life, task_guest_ending(task));
}

/* Each reply has the loop look at its client again, so no turn sleeps while requests wait. */
static void serve(struct task *task, const struct control_client *client)
{
    /* A resumed guest holds the work of the steps that came before its save. */
    if (task->start.for_monitor.start == MONITOR_RESUMES)
        handover_secure(&task->handover, 0);

    while (life_turn(&task->life)) {
        if (!task->control.queue && client->input_state == INPUT_FINISHED) {
            prepare_last_run(task);
            return;
        }
        control_serve_queue(&task->control);
    }
}

static void run(struct stepper *stepper, struct error *error)
{
    struct task *task = stepper->task;
    control_add_service(&task->control,
                        (struct control_service){.ops = ops, .context = stepper, .queued = true});
    struct control_client *client = control_add_client(&task->control, STDIN_FILENO, STDOUT_FILENO);
    client->awaits_event = true; /* `ready` is the first line */

    if (!step_prepare(stepper, error))
        return;
    if (!task_start(task, stepper->streams.guest_ends, error))
        return;

    if (step_run_first(stepper))
        serve(task, client);
    step_run_last(stepper);
}

int steps_run(const struct task_description *description)
{
    struct task task;
    struct timeline timeline = {0};
    struct stepper stepper = {.task = &task, .timeline = &timeline};
    struct error error = {""};

    if (task_begin(&task, description, &error)) {
        timeline_begin(&timeline, &task);
        run(&stepper, &error);
    }
    return task_finish(&task, &error);
}

int steps_refuse(const struct task_description *description, const struct error *reason)
{
    struct task task;
    struct error unused; /* if the result cannot be written, the first reason still matters more */
    task_begin(&task, description, &unused);
    control_add_client(&task.control, STDIN_FILENO, STDOUT_FILENO);
    return task_finish(&task, reason);
}

#include "launcher/steps/steps.h"

#include <unistd.h>

#include "launcher/steps/step.h"

static json_t *op_step(struct control_request *request)
{
    return step_serve(request->context, request->json);
}

static json_t *op_rollback(struct control_request *request)
{
    struct stepper *stepper = request->context;
    return timeline_roll_back(stepper->timeline, request->json, "step");
}

static json_t *op_save(struct control_request *request)
{
    struct stepper *stepper = request->context;
    return timeline_save(stepper->timeline, request->json);
}

static const struct control_op ops[] = {
    {"step", op_step, {"input", "input_base64", "until", "until_base64", "timeout"}},
    {"rollback", op_rollback, {"step"}},
    {"save", op_save, {"path"}},
    {0},
};

/* Each reply has the loop look at its client again, so no turn sleeps while requests wait. */
static void serve(struct task *task, const struct control_client *client)
{
    while (life_turn(&task->life)) {
        if (!task->control.queue && client->input_state == INPUT_FINISHED)
            return;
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

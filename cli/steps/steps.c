#include "cli/steps/steps.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/options.h"

/* From the loop, so that a long queue of refusals does not nest. */
static void serve_next(void *context, int events)
{
    (void)events;
    struct steps *steps = context;
    if (steps->busy || task_has_ended(&steps->task) || (!steps->queue && !steps->client->left))
        return;
    steps->busy = true;
    (steps->queue ? steps->queue->serve : step_run_last)(steps);
}

static struct control_request *dequeue(struct steps *steps)
{
    struct queued *first = steps->queue;
    struct control_request *request = first->request;
    steps->queue = first->next;
    free(first);
    steps_go_on(steps);
    return request;
}

void steps_go_on(struct steps *steps)
{
    steps->busy = false;
    steps->next.deadline = loop_now();
}

void steps_reply(struct steps *steps, json_t *reply)
{
    control_reply(dequeue(steps), reply);
}

void steps_refuse(struct steps *steps, const char *code, const char *message)
{
    control_refuse(dequeue(steps), code, "%s", message);
}

static void enqueue(struct control_request *request, steps_action *serve)
{
    struct steps *steps = request->task->control.context;
    struct queued **end = &steps->queue;
    while (*end)
        end = &(*end)->next;
    *end = xcalloc(1, sizeof **end);
    **end = (struct queued){NULL, request, serve};
    steps->next.deadline = loop_now();
}

static void op_step(struct control_request *request)
{
    enqueue(request, step_serve);
}

static void op_rollback(struct control_request *request)
{
    enqueue(request, rollback_serve);
}

static void op_save(struct control_request *request)
{
    enqueue(request, save_serve);
}

static const struct control_op ops[] = {
    {"step", " input input_base64 until until_base64 timeout ", op_step},
    {"rollback", " step ", op_rollback},
    {"save", " path ", op_save},
    {0},
};

void steps_ask(struct steps *steps, enum monitor_question question, json_int_t step, int fd,
               steps_action *next)
{
    steps->on_answer = next;
    steps->asked_at = loop_now();
    monitor_ask(&steps->task.monitor, question, (uint64_t)step, fd);
}

void steps_ask_broker(struct steps *steps, void (*next)(void *steps, json_t *status))
{
    if (network_is_up(&steps->task.network))
        network_call(&steps->task, json_pack("{ss}", "type", "status"), next, steps);
    else
        next(steps, NULL);
}

json_t *steps_add_cost(const struct steps *steps, json_t *reply)
{
    json_object_set_new(reply, "cost",
                        json_pack("{sI sI}", "us", (json_int_t)(steps->answered_in / 1000),
                                  "changed", (json_int_t)steps->task.monitor.answer.changed_bytes));
    return reply;
}

static void hear_monitor(struct task *task)
{
    struct steps *steps = task->control.context;
    steps_action *next = steps->on_answer;
    bool paused = task->monitor.paused;
    task->monitor.paused = false;
    if (next && task->monitor.answered) {
        steps->on_answer = NULL;
        steps->answered_in = loop_now() - steps->asked_at;
        next(steps);
    } else if (paused) {
        step_notice_pause(steps);
    }
}

static void hear_leave(struct control_client *client)
{
    struct steps *steps = client->task->control.context;
    steps->next.deadline = loop_now();
}

static bool prepare(struct steps *steps)
{
    struct task *task = &steps->task;
    task->checkpoints.stepped = true;
    task->on_monitor = hear_monitor;
    task->control = (struct control){.more_ops = ops, .on_leave = hear_leave, .context = steps};
    task->network.observe = rollback_observe;
    if (!option_value(task->options, OPTION_APPROVER) && !option_value(task->options, OPTION_PLAN))
        task->approvals.only = &control_approver;
    steps->next = (struct watch){.ready = serve_next, .context = steps};
    loop_add(&task->loop, &steps->next);
    step_prepare(steps);
    steps->client = control_add_client(task, STDIN_FILENO, STDOUT_FILENO);
    steps->client->awaits_event = true; /* `ready` is the first line */
    return streams_open(&steps->streams, &task->loop, &task->error);
}

int command_steps(const struct options *options)
{
    struct steps steps = {.busy = true, .held_writes = json_object(), .sent_writes = json_array()};
    struct task *task = &steps.task;
    if (task_begin(task, options) && prepare(&steps) &&
        task_spawn_monitor(task, steps.streams.guest_ends) && task_load(task) &&
        start_open(&steps.start, task) && task_open_grants(task) &&
        start_bind(&steps.start, task) && task_boot(task)) {
        step_run_first(&steps);
        task_wait(task);
        task_stop_clock(task);
        monitor_finish(&task->monitor);
        step_finish(&steps);
    }
    while (steps.queue)
        steps_refuse(&steps, "ended", "the task has ended");
    int status = task_finish(task);
    start_close(&steps.start, task);
    return status;
}

/* The command, and its two requests that run no guest: `rollback` and `save`. */
#include "launcher/steps/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"

json_t *steps_ask(struct steps *steps, enum monitor_question question, json_int_t step, int fd)
{
    struct monitor *monitor = &steps->task.monitor;
    uint64_t asked_at = loop_now();
    if (!steps->task.ending.by)
        monitor_ask(monitor, question, (uint64_t)step, fd);
    if (!task_await(&steps->task, &monitor->heard[MESSAGE_ANSWER]))
        return NULL;
    return json_pack("{sI sI}", "us", (json_int_t)((loop_now() - asked_at) / 1000), "changed",
                     (json_int_t)monitor->answer.changed_bytes);
}

/* The writes that a rollback cannot undo are taken from the log's own records. */
static void observe_writes(struct task *task, const char *event, const json_t *record)
{
    struct steps *steps = (struct steps *)task;
    CLEANUP(free_text) char *id = xasprintf("%lld", json_get_integer(record, "id"));
    json_t *write = json_object_get(steps->held_writes, id);
    if (!strcmp(event, "request") && json_text_is(record, "decision", "held")) {
        write = json_deep_copy(record);
        json_object_del(write, "decision");
        json_object_set_new(steps->held_writes, id, write);
    } else if (write && !strcmp(event, "approval") &&
               json_text_is(record, "decision", "approved")) {
        json_set_integer(write, "step", (uint64_t)steps->number);
        json_array_append(steps->sent_writes, write);
    } else if (write && !json_is_true(json_object_get(record, "dry_run")) &&
               strcmp(event, "dry_run") != 0) {
        json_object_set(write, "status", json_object_get(record, "status"));
        json_object_del(steps->held_writes, id);
    }
}

static json_t *roll_back(struct control_request *request)
{
    struct task *task = request->task;
    struct steps *steps = (struct steps *)task;
    json_int_t step = json_get_integer(request->json, "step");
    if (!json_is_integer(json_object_get(request->json, "step")))
        return control_refusal("bad_request", "rollback needs \"step\", an integer");
    json_auto_t *cost = steps_ask(steps, MONITOR_ROLL_BACK, step, -1);
    if (!cost || !task->monitor.answer.done)
        return cost ? control_refusal("not_found", "%s", task->monitor.answer.reason) : NULL;
    approvals_deny_all(task, NULL, "the task was rolled back");
    log_record(task, "rollback", json_pack("{sI}", "step", step), false);
    /* Once the broker has answered, it has logged every verdict that it was sent. */
    json_decref(network_status(task, NULL));
    if (task->ending.by)
        return NULL;
    json_t *committed = json_array(), *write;
    size_t i;
    json_array_foreach (steps->sent_writes, i, write)
        if (json_get_integer(write, "step") > step)
            json_array_append(committed, write);
    return json_pack("{sI so sO}", "step", step, "committed", committed, "cost", cost);
}

static bool may_replace(const char *path, struct error *error)
{
    struct checkpoint_header header;
    CLEANUP(close_fd)
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || fail_errno(error, "cannot save to %s", path);
    return checkpoint_read_header(fd, &header) ||
           fail(error, "%s exists, and is not a checkpoint", path);
}

/* The broker's state goes with it, so that what has narrowed stays narrowed. */
static bool save_to(struct steps *steps, const char *path, struct digest *digest)
{
    struct task *task = &steps->task;
    struct error *error = &task->error;
    if (!task_check_own_file(task, path) || !may_replace(path, error))
        return false;
    CLEANUP(free_text) char *place = xasprintf("%.*s.", (int)(basename(path) - path), path);
    CLEANUP(close_fd) int folder = open(place, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return fail_errno(error, "cannot save to %s", path);
    CLEANUP(draft_close) struct draft draft;
    if (!draft_open(&draft, folder, S_IRUSR | S_IWUSR, error))
        return fail(error, "cannot save to %s: %s", path, error->text);
    json_decref(steps_ask(steps, MONITOR_SAVE, 0, draft.fd));
    json_auto_t *status = network_status(task, NULL);
    json_t *state = json_object_get(status, "state");
    return !task->ending.by &&
           (task->monitor.answer.done || fail(error, "%s", task->monitor.answer.reason)) &&
           (state || !task->networked || fail(error, "the broker has ended")) &&
           start_save(&steps->start, state, &draft, basename(path), digest);
}

static json_t *save(struct control_request *request)
{
    struct task *task = request->task;
    const char *path = json_get_text(request->json, "path");
    struct digest digest;
    if (!path || !*basename(path))
        return control_refusal("bad_request", "save needs \"path\", the name of a file");
    if (!save_to((struct steps *)task, path, &digest))
        return task->ending.by ? NULL : control_refusal("refused", "%s", task->error.text);
    json_t *record = json_pack("{ss ss}", "digest", digest_format(&digest).text, "path", path);
    log_record(task, "save", json_copy(record), false);
    return record;
}

/* One that returns NULL has met the task's end, and stays queued for control_finish to refuse. */
static const struct control_op ops[] = {
    {"step", step_serve, {"input", "input_base64", "until", "until_base64", "timeout"}},
    {"rollback", roll_back, {"step"}},
    {"save", save, {"path"}},
    {0},
};

/* Each reply has the loop look at its client again, so no turn sleeps while requests wait. */
static void serve(struct task *task, const struct control_client *client)
{
    while (task_turn(task) && (task->control.queue || !client->left)) {
        struct control_request *request = task->control.queue;
        json_t *reply = request ? request->op->run(request) : NULL;
        if (reply) {
            task->control.queue = request->next;
            control_reply(request, reply);
        }
    }
}

int command_steps(const struct options *options)
{
    struct steps steps = {.held_writes = json_object(), .sent_writes = json_array()};
    struct task *task = steps.start.task = &steps.task;
    if (!task_begin(task, options))
        return task_finish(task);
    task->checkpoints.stepped = true;
    task->control.queued_ops = ops;
    task->network.observe = observe_writes;
    if (!option_value(options, OPTION_APPROVER) && !option_value(options, OPTION_PLAN))
        task->approvals.only = &control_approver;
    struct control_client *client = control_add_client(task, STDIN_FILENO, STDOUT_FILENO);
    client->awaits_event = true; /* `ready` is the first line */
    if (step_prepare(&steps) && start_task(&steps.start, steps.streams.guest_ends)) {
        if (step_run_first(&steps))
            serve(task, client);
        step_run_last(&steps);
    }
    return start_finish(&steps.start);
}

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "launcher/task/task.h"
#include "net/launcher_protocol.h"
#include "policy/quantity.h"

#define TIMEOUT_MS_MAX  (7 * 24 * 3600 * 1000ULL)
#define CLIENT_GRACE_NS (3 * NS_PER_SECOND)
#define NO_APPROVER                                                                                \
    "there is no approver: run on a terminal, or give --approver, --control or --plan"

/* The link to the write with this id, or else the empty one at the list's end. */
static struct held_write **link_to(const struct task *task, json_int_t id)
{
    struct held_write *const *link = &task->approvals.writes;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    return (struct held_write **)link;
}

struct held_write *approvals_find(const struct task *task, json_int_t id)
{
    return *link_to(task, id);
}

json_t *approvals_describe(const struct held_write *write)
{
    CLEANUP(buffer_free) struct buffer body = {0};
    if (lseek(write->body, 0, SEEK_SET) != 0 || !read_to_end(write->body, &body, NET_HELD_BODY_MAX))
        return NULL;
    json_t *description = json_copy(write->facts);
    json_set_bytes(description, "body", body.data, body.size);
    return description;
}

/* After a change: sets the task's clock, and has the loop review the writes. */
static void advance(struct task *task)
{
    limits_pause(task, PAUSE_APPROVAL, task->approvals.writes && !task->approvals.unattended);
    task->approvals.review.deadline = loop_now();
}

void approvals_forget(struct held_write *write)
{
    if (!write)
        return;
    struct task *task = write->task;
    *link_to(task, write->id) = write->next;
    if (write->asked && write->approver->withdraw)
        write->approver->withdraw(write);
    job_stop(&write->program);
    network_hang_up(task, write);
    json_decref(write->facts);
    close(write->body);
    free(write);
    advance(task);
}

void approvals_decide(struct held_write *write, json_t *verdict)
{
    struct task *task = write->task;
    json_object_update_new(verdict,
                           json_pack("{ss sI ss}", "type", "verdict", "id", write->id, "by",
                                     write->asked ? write->approver->name : "cordon"));
    approvals_forget(write);
    network_tell(task, verdict);
}

void approvals_approve(struct held_write *write)
{
    write->task->approvals.unattended = false;
    if (write->task->ending.by)
        approvals_deny(write, "the task has ended");
    else
        approvals_decide(write, json_pack("{ss}", "verdict", "approve"));
}

void approvals_deny(struct held_write *write, const char *reason)
{
    approvals_decide(write, json_pack("{ss ss}", "verdict", "deny", "reason", reason));
}

void approvals_deny_all(struct task *task, const struct approver *approver, const char *reason)
{
    for (struct held_write *write = task->approvals.writes, *next; write; write = next) {
        next = write->next;
        if (!approver || write->approver == approver)
            approvals_deny(write, reason);
    }
}

static void dry_run_done(void *context, json_t *reply)
{
    struct held_write *write = context;
    json_object_set(write->facts, "dry_run", reply);
    write->approver->ask(write);
}

void approvals_dry_run(struct held_write *write)
{
    network_call(write->task, json_pack("{ss sI}", "type", "dry_run", "id", write->id),
                 dry_run_done, write);
}

/* --approver: a program that is run once for each question. */

static void program_ended(void *context, int status, struct buffer *output)
{
    struct held_write *write = context;
    CLEANUP(free_text) char *no = xasprintf("the approver did not approve (status %d)", status);
    bool dry_run = status >= 0 && status < STATUS_SIGNAL_BASE &&
                   (strcmp(output->data, "dry-run\n") == 0 || strcmp(output->data, "dry-run") == 0);
    if (dry_run && json_object_get(write->facts, "dry_run"))
        approvals_deny(write, "the approver asked for a second dry run");
    else if (dry_run)
        approvals_dry_run(write);
    else if (status == 0)
        approvals_approve(write);
    else
        approvals_deny(write, status == JOB_TOO_MUCH ? "the approver printed too much" : no);
}

static void run_program(struct held_write *write)
{
    struct task *task = write->task;
    const char *program = option_value(task->options, OPTION_APPROVER);
    json_auto_t *description = approvals_describe(write);
    CLEANUP(buffer_free) struct buffer input = {0};
    struct error error = {"cannot read a held write's body"};
    if (description)
        json_append_line(&input, description);
    write->program = (struct job){.done = program_ended, .context = write};
    if (!description || !job_start(&write->program, &task->loop, program, &input, &error)) {
        log_notice(task, error.text);
        approvals_deny(write, "the approver could not be started");
    }
}

static const struct approver program_approver = {"program", true, run_program, NULL};

static const struct approver *choose_approver(const struct task *task)
{
    if (task->approvals.only)
        return task->approvals.only;
    if (option_value(task->options, OPTION_APPROVER))
        return &program_approver;
    if (control_has_listener(task))
        return &control_approver;
    return prompt_is_possible() ? &terminal_approver : NULL;
}

static bool is_next(const struct held_write *write)
{
    const struct held_write *first = write->task->approvals.writes;
    while (first->approver != write->approver)
        first = first->next;
    return first == write || !write->approver->one_at_a_time;
}

/* It acts on one write a turn, because that may change the list. */
static void review(void *context)
{
    struct task *task = context;
    struct approvals *approvals = &task->approvals;
    for (struct held_write *write = approvals->writes; write; write = write->next) {
        if (!write->approver && (write->approver = choose_approver(task)))
            write->deadline = loop_now() + approvals->timeout_ms * NS_PER_MS;
        if (write->deadline <= loop_now()) {
            approvals->unattended = true;
            approvals_deny(write, write->approver ? "nobody decided in time" : NO_APPROVER);
            return;
        }
        if (write->approver && !write->asked && is_next(write)) {
            write->asked = true;
            advance(task);
            write->approver->ask(write);
            return;
        }
        approvals->review.deadline = MIN(approvals->review.deadline ?: UINT64_MAX, write->deadline);
    }
}

bool approvals_add(struct task *task, json_t *message, int *body)
{
    json_int_t id = json_get_integer(message, "id");
    if (id <= 0 || approvals_find(task, id) || *body < 0 || !json_get_text(message, "grant") ||
        !json_get_text(message, "method") || !json_get_text(message, "url") ||
        !json_get_text(message, "digest") || !json_is_array(json_object_get(message, "headers")))
        return false;
    struct held_write *write = *link_to(task, id) = xcalloc(1, sizeof *write);
    *write = (struct held_write){NULL, task, id, json_incref(message), .body = *body};
    *body = -1;
    /* A control client may still be on its way. */
    write->deadline = loop_now() + (task->control.path ? CLIENT_GRACE_NS : 0);
    advance(task);
    if (task->ending.by)
        approvals_deny(write, "the task has ended");
    return true;
}

bool approvals_open(struct task *task)
{
    struct approvals *approvals = &task->approvals;
    const char *timeout = option_value(task->options, OPTION_APPROVAL_TIMEOUT) ?: "10m";
    if (!quantity_parse(&in_ms, timeout, &approvals->timeout_ms, &task->error))
        return fail(&task->error, "--approval-timeout: %s", task->error.text);
    if (!approvals->timeout_ms || approvals->timeout_ms > TIMEOUT_MS_MAX)
        return fail(&task->error, "--approval-timeout must be from 1ms to 7d");
    loop_watch(&task->loop, &approvals->review, -1, 0, review, task);
    const char *program = option_value(task->options, OPTION_APPROVER);
    return !program || job_check_program(program, &task->error) ||
           fail(&task->error, "--approver: %s", task->error.text);
}

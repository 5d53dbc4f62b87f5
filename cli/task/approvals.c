#include "cli/task/approvals.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "cli/task/task.h"
#include "net/launcher_protocol.h"
#include "policy/quantity.h"

#define TIMEOUT_MS_DEFAULT (10 * 60 * 1000ULL)
#define TIMEOUT_MS_MAX     (7 * 24 * 3600 * 1000ULL)
#define CLIENT_GRACE_NS    (3 * NS_PER_SECOND)

struct held_write *approvals_find(const struct task *task, json_int_t id)
{
    struct held_write *write = task->approvals.writes;
    while (write && write->id != id)
        write = write->next;
    return write;
}

bool approvals_read_body(const struct held_write *write, struct buffer *out)
{
    struct stat file;
    if (fstat(write->body, &file) != 0 || (uint64_t)file.st_size > NET_HELD_BODY_MAX)
        return false;
    size_t size = (size_t)file.st_size;
    bool whole = pread_exactly(write->body, buffer_reserve(out, size), size, 0);
    buffer_commit(out, whole ? size : 0);
    return whole;
}

json_t *approvals_describe(const struct held_write *write)
{
    struct buffer body = {0};
    json_t *description = approvals_read_body(write, &body) ? json_copy(write->facts) : NULL;
    if (description)
        json_set_bytes(description, "body", body.data, body.size);
    buffer_free(&body);
    return description;
}

void approvals_advance(struct task *task)
{
    struct approvals *approvals = &task->approvals;
    bool pause = approvals->writes && !approvals->unattended;
    if (pause && !approvals->clock_paused)
        task_pause_clock(task);
    if (!pause && approvals->clock_paused)
        task_resume_clock(task);
    approvals->clock_paused = pause;
    approvals->next.deadline = loop_now();
}

static void forget(struct held_write *write)
{
    struct task *task = write->task;
    struct held_write **link = &task->approvals.writes;
    while (*link != write)
        link = &(*link)->next;
    *link = write->next;
    if (write->asked && write->approver->withdraw)
        write->approver->withdraw(write);
    loop_remove(&task->loop, &write->timeout);
    json_decref(write->facts);
    close(write->body);
    free(write);
    approvals_advance(task);
}

void approvals_decide(struct held_write *write, json_t *verdict)
{
    struct task *task = write->task;
    json_object_update_new(
        verdict, json_pack("{ss sI ss}", "type", "verdict", "id", write->id, "by",
                           write->approver && write->asked ? write->approver->name : "cordon"));
    forget(write);
    network_tell(task, verdict);
}

void approvals_approve(struct held_write *write)
{
    if (task_has_ended(write->task)) {
        approvals_deny(write, "the task has ended");
        return;
    }
    write->task->approvals.unattended = false;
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

void approvals_cancel(struct task *task, json_int_t id)
{
    struct held_write *write = approvals_find(task, id);
    if (write)
        forget(write);
}

/* The write may be gone by the time of the reply, so it is looked up again. */
struct dry_run {
    struct task *task;
    json_int_t id;
};

static void dry_run_done(void *context, json_t *reply)
{
    struct dry_run *dry_run = context;
    struct held_write *write = approvals_find(dry_run->task, dry_run->id);
    if (write) {
        json_object_del(reply, "type");
        json_object_set(write->facts, "dry_run", reply);
        write->approver->ask(write);
    }
    free(dry_run);
}

void approvals_dry_run(struct held_write *write)
{
    struct dry_run *dry_run = xcalloc(1, sizeof *dry_run);
    *dry_run = (struct dry_run){write->task, write->id};
    network_call(write->task, json_pack("{ss sI}", "type", "dry_run", "id", write->id),
                 dry_run_done, dry_run);
}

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

/* One write a turn, because asking may change the list. */
static void ask_next(void *context, int events)
{
    (void)events;
    struct task *task = context;
    for (struct held_write *write = task->approvals.writes; write; write = write->next) {
        if (!write->approver && (write->approver = choose_approver(task)))
            write->timeout.deadline = loop_now() + task->approvals.timeout_ms * NS_PER_MS;
        if (write->approver && !write->asked && is_next(write)) {
            write->asked = true;
            approvals_advance(task);
            write->approver->ask(write);
            return;
        }
    }
}

static void time_out(void *context, int events)
{
    (void)events;
    struct held_write *write = context;
    write->task->approvals.unattended = true;
    if (write->approver)
        approvals_deny(write, "nobody decided in time");
    else
        approvals_deny(write, "there is no approver: run on a terminal, or give --approver, "
                              "--control or --plan");
}

static bool is_well_formed(const struct task *task, const json_t *message)
{
    static const char *const texts[] = {"grant", "method", "url", "digest"};
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        if (!json_get_text(message, texts[i]))
            return false;
    json_int_t id = json_integer_value(json_object_get(message, "id"));
    return id > 0 && !approvals_find(task, id) &&
           json_is_array(json_object_get(message, "headers"));
}

bool approvals_add(struct task *task, json_t *message, int body)
{
    if (!is_well_formed(task, message) || (body = fcntl(body, F_DUPFD_CLOEXEC, 0)) < 0)
        return false;
    struct held_write *write = xcalloc(1, sizeof *write);
    json_object_del(message, "type");
    *write = (struct held_write){
        .task = task,
        .id = json_integer_value(json_object_get(message, "id")),
        .facts = json_incref(message),
        .body = body,
        /* Until an approver is found. A control client may still be on its way. */
        .timeout = {.deadline = loop_now() + (task->control.path ? CLIENT_GRACE_NS : 0),
                    .ready = time_out,
                    .context = write},
    };
    struct held_write **link = &task->approvals.writes;
    while (*link)
        link = &(*link)->next;
    *link = write;
    loop_add(&task->loop, &write->timeout);
    approvals_advance(task);
    if (task_has_ended(task))
        approvals_deny(write, "the task has ended");
    return true;
}

bool approvals_open(struct task *task)
{
    struct approvals *approvals = &task->approvals;
    const char *timeout = option_value(task->options, OPTION_APPROVAL_TIMEOUT);
    approvals->timeout_ms = TIMEOUT_MS_DEFAULT;
    if (timeout && !duration_parse(timeout, &approvals->timeout_ms, &task->error))
        return fail(&task->error, "--approval-timeout: %s", task->error.text);
    if (!approvals->timeout_ms || approvals->timeout_ms > TIMEOUT_MS_MAX)
        return fail(&task->error, "--approval-timeout must be from 1ms to 7d");
    const char *program = option_value(task->options, OPTION_APPROVER);
    if (program && !job_check_program(program, &task->error))
        return fail(&task->error, "--approver: %s", task->error.text);
    /* Added before any write's own watch, so that a write finds its approver before it times out.
     */
    approvals->next = (struct watch){.ready = ask_next, .context = task};
    loop_add(&task->loop, &approvals->next);
    return true;
}

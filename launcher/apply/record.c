/*
 * --plan: an approver that approves nothing, and records each write in a plan instead. The broker
 * shows a write before it adds the grant's secret, so no secret can reach a plan.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "launcher/apply/format.h"
#include "launcher/task/task.h"

#define PLAN_START     "{\"plan\":"
#define LAST_LINE_ROOM 64

struct plan_recorder {
    const char *path;
    int fd;
    uint64_t size;
    json_int_t count;
    struct sha256 hash;
};

static bool append(struct task *task, const struct buffer *line)
{
    struct plan_recorder *plan = task->plan;
    if (!pwrite_all(plan->fd, line->data, line->size, plan->size))
        return fail_errno(&task->error, "cannot write the plan %s", plan->path);
    sha256_add(&plan->hash, line->data, line->size);
    plan->size += line->size;
    return true;
}

static void record_write(struct held_write *write)
{
    struct plan_recorder *plan = write->task->plan;
    CLEANUP(buffer_free) struct buffer line = {0};
    json_auto_t *entry = approvals_describe(write);
    if (entry) {
        json_object_del(entry, "rule");
        json_object_del(entry, "can_dry_run");
        json_set_integer(entry, "id", (uint64_t)plan->count + 1);
        json_append_line(&line, entry);
    }
    if (!entry || plan->count == PLAN_WRITES_MAX ||
        line.size > PLAN_SIZE_MAX - LAST_LINE_ROOM - plan->size)
        approvals_deny(write, "the plan has no room for it");
    else if (append(write->task, &line) || task_fail(write->task))
        approvals_decide(write, json_pack("{ss sI}", "verdict", "plan", "plan_id", ++plan->count));
    else
        approvals_deny(write, "the plan cannot be written");
}

static const struct approver planner = {.name = "plan", .one_at_a_time = true, .ask = record_write};

/* A slip on the command line must not cost the operator some other file. */
static bool claim_file(int fd, const char *path, struct error *error)
{
    struct stat status = file_status(fd);
    char start[sizeof PLAN_START] = "";
    if (!S_ISREG(status.st_mode) ||
        (status.st_size > 0 &&
         (!pread_exactly(fd, start, sizeof start - 1, 0) || strcmp(start, PLAN_START) != 0)))
        return fail(error, "--plan %s exists, and is not a plan: name a new file", path);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0)
        return fail_errno(error, "--plan %s may be in use by another task", path);
    return ftruncate(fd, 0) == 0 || fail_errno(error, "cannot write the plan %s", path);
}

bool plan_record_start(struct task *task)
{
    const char *path = option_value(task->options, OPTION_PLAN);
    if (!path)
        return true;
    if (option_value(task->options, OPTION_APPROVER))
        return fail(&task->error, "--plan sends no write, so give --approver to `cordon apply`");
    if (!task->networked)
        return fail(&task->error, "--plan records network writes, and this task has no network");
    if (!task_check_spare(task, OPTION_PLAN) || !task_check_own_file(task, path))
        return false;
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY, 0600);
    if (fd < 0)
        return fail_errno(&task->error, "cannot open the plan %s", path);
    if (!claim_file(fd, path, &task->error))
        return false;
    task->plan = xcalloc(1, sizeof *task->plan);
    *task->plan = (struct plan_recorder){.path = path, .fd = fd, .hash = sha256_begin()};
    task->approvals.only = &planner;
    CLEANUP(buffer_free) struct buffer line = {0};
    buffer_printf(&line, PLAN_START "%d,\"image\":\"%s\",\"task\":\"%s\"}\n", PLAN_VERSION,
                  digest_format(&task->image.digest).text, task->log.id);
    return append(task, &line);
}

bool plan_record_finish(struct task *task)
{
    struct plan_recorder *plan = task->plan;
    if (!plan)
        return true;
    CLEANUP(buffer_free) struct buffer line = {0};
    buffer_printf(&line, "{\"exit\":%d}\n", task->ending.status);
    if (!append(task, &line) || ftruncate(plan->fd, (off_t)plan->size) || fdatasync(plan->fd))
        return fail_errno(&task->error, "cannot write the plan %s", plan->path);
    struct digest digest = sha256_end(&plan->hash);
    struct digest_text text = digest_format(&digest);
    notice_say("%s has %lld planned write%s, and the digest %s", plan->path, plan->count,
               plan->count == 1 ? "" : "s", text.text);
    return log_record(task, "plan",
                      json_pack("{ss sI}", "digest", text.text, "writes", plan->count), false);
}

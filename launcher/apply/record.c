#include "launcher/apply/record.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/json.h"
#include "launcher/apply/format.h"

#define PLAN_START     "{\"plan\":"
#define LAST_LINE_ROOM 64

static bool append(struct plan_recorder *plan, const struct buffer *line, struct error *error)
{
    if (!pwrite_all(plan->fd, line->data, line->size, plan->size))
        return fail_errno(error, "cannot write the plan %s", plan->path);

    sha256_add(&plan->hash, line->data, line->size);
    plan->size += line->size;
    return true;
}

static bool has_room(const struct plan_recorder *plan, size_t size)
{
    return plan->count < PLAN_WRITES_MAX && size <= PLAN_SIZE_MAX - LAST_LINE_ROOM - plan->size;
}

static void record_write(void *context, struct held_write *write)
{
    struct plan_recorder *plan = context;
    json_auto_t *entry = approvals_describe(write);
    if (!entry) {
        approvals_deny(write, "its body could not be read");
        return;
    }

    CLEANUP(buffer_free) struct buffer line = {0};
    json_object_del(entry, "rule");
    json_object_del(entry, "can_dry_run");
    json_set_integer(entry, "id", (uint64_t)plan->count + 1);
    json_append_line(&line, entry);
    if (!has_room(plan, line.size)) {
        approvals_deny(write, "the plan has no room for it");
        return;
    }

    struct error error;
    if (!append(plan, &line, &error)) {
        life_fail(plan->log->life, &error);
        approvals_deny(write, "the plan cannot be written");
        return;
    }

    plan->count++;
    approvals_decide(write, json_pack("{ss sI}", "verdict", "plan", "plan_id", plan->count));
}

struct approver plan_record_approver(struct plan_recorder *plan)
{
    return (struct approver){
        .name = "plan", .one_at_a_time = true, .ask = record_write, .context = plan};
}

static bool is_empty_or_plan(int fd)
{
    struct stat status = file_status(fd);
    if (!S_ISREG(status.st_mode))
        return false;
    if (status.st_size == 0)
        return true;

    char start[sizeof PLAN_START] = "";
    if (!pread_exactly(fd, start, sizeof start - 1, 0))
        return false;
    return strcmp(start, PLAN_START) == 0;
}

/* A slip on the command line must not cost the operator some other file. */
static bool claim_file(int fd, const char *path, struct error *error)
{
    if (!is_empty_or_plan(fd))
        return fail(error, "--plan %s exists, and is not a plan: name a new file", path);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0)
        return fail_errno(error, "--plan %s may be in use by another task", path);
    if (ftruncate(fd, 0) != 0)
        return fail_errno(error, "cannot write the plan %s", path);
    return true;
}

bool plan_record_start(struct plan_recorder *plan, const char *path, const struct digest *image,
                       struct error *error)
{
    plan->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY, 0600);
    if (plan->fd < 0)
        return fail_errno(error, "cannot open the plan %s", path);
    if (!claim_file(plan->fd, path, error))
        return false;

    plan->path = path;
    plan->hash = sha256_begin();

    CLEANUP(buffer_free) struct buffer line = {0};
    buffer_printf(&line, PLAN_START "%d,\"image\":\"%s\",\"task\":\"%s\"}\n", PLAN_VERSION,
                  digest_format(image).text, plan->log->id);
    return append(plan, &line, error);
}

bool plan_record_finish(struct plan_recorder *plan, int status, struct error *error)
{
    if (!plan->path)
        return true;

    CLEANUP(buffer_free) struct buffer line = {0};
    buffer_printf(&line, "{\"exit\":%d}\n", status);
    if (!append(plan, &line, error))
        return false;

    /* A write that failed earlier may have left a part of its line beyond the end. */
    if (ftruncate(plan->fd, (off_t)plan->size) != 0)
        return fail_errno(error, "cannot write the plan %s", plan->path);
    if (fdatasync(plan->fd) != 0)
        return fail_errno(error, "cannot write the plan %s", plan->path);

    struct digest digest = sha256_end(&plan->hash);
    struct digest_text text = digest_format(&digest);
    notice_say("%s has %lld planned write%s, and the digest %s", plan->path, plan->count,
               plan->count == 1 ? "" : "s", text.text);

    json_t *record = json_pack("{ss sI}", "digest", text.text, "writes", plan->count);
    if (!log_record(plan->log, "plan", record, false))
        return fail(error, "cannot record the plan in the log %s", plan->log->audit.path);
    return true;
}

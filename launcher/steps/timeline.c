#include "launcher/steps/timeline.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "launcher/log/notices.h"
#include "launcher/task/own_files.h"

static void note_held(struct committed *committed, const char *id, const json_t *record)
{
    if (!committed->unanswered) {
        committed->unanswered = json_object();
        committed->approved = json_array();
    }

    json_t *write = json_deep_copy(record);
    json_object_del(write, "decision");
    json_object_set_new(committed->unanswered, id, write);
}

/* `step` is the number of the next checkpoint. */
static void committed_note(struct committed *committed, const char *event, const json_t *record,
                           json_int_t step)
{
    CLEANUP(free_text) char *id = xasprintf("%lld", json_get_integer(record, "id"));
    if (strcmp(event, "request") == 0 && json_text_is(record, "decision", "held")) {
        note_held(committed, id, record);
        return;
    }

    json_t *write = json_object_get(committed->unanswered, id);
    bool is_dry_run =
        strcmp(event, "dry_run") == 0 || json_is_true(json_object_get(record, "dry_run"));
    if (!write || is_dry_run)
        return;

    if (strcmp(event, "approval") == 0 && json_text_is(record, "decision", "approved")) {
        json_set_integer(write, "step", (uint64_t)step);
        json_array_append(committed->approved, write);
        return;
    }

    /* A denial or the response. Both lists share the object, so `approved` gets the status too. */
    json_object_set(write, "status", json_object_get(record, "status"));
    json_object_del(committed->unanswered, id);
}

/* A new array of the writes that were approved after this checkpoint was taken. */
static json_t *committed_since(const struct committed *committed, json_int_t step)
{
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(committed->approved); i++) {
        json_t *write = json_array_get(committed->approved, i);
        if (json_get_integer(write, "step") > step)
            json_array_append(list, write);
    }
    return list;
}

bool timeline_see_record(void *context, const char *event, const json_t *record, const char *advice)
{
    struct timeline *timeline = context;
    (void)advice;
    committed_note(&timeline->committed, event, record, timeline->next);
    return true;
}

void timeline_begin(struct timeline *timeline, struct task *task)
{
    timeline->task = task;
    task->start.for_monitor.stepped = true;
    task->network.observer =
        (struct network_observer){.see = timeline_see_record, .context = timeline};

    const struct task_description *description = task->description;
    if (!description->approvals.program && !description->records.plan)
        approvals_appoint(&task->approvals, control_ops_approver(&task->control_ops));
}

json_t *timeline_ask(struct timeline *timeline, enum monitor_question question, json_int_t step,
                     int fd)
{
    struct life *life = &timeline->task->life;
    struct monitor *monitor = &timeline->task->monitor;
    if (life_has_ended(life))
        return NULL;

    uint64_t asked_at = loop_now();
    monitor_ask(monitor, question, (uint64_t)step, fd);
    if (!life_await(life, &monitor->heard[MESSAGE_ANSWER]))
        return NULL;

    bool is_at_checkpoint = question == MONITOR_CHECKPOINT || question == MONITOR_ROLL_BACK;
    if (is_at_checkpoint && monitor->answer.done)
        handover_note_checkpoint(&timeline->task->handover, (uint64_t)step);

    json_t *cost = json_object();
    json_set_integer(cost, "us", (loop_now() - asked_at) / 1000);
    json_set_integer(cost, "changed", MIN(monitor->answer.changed_bytes, QUANTITY_MAX));
    return cost;
}

json_t *timeline_roll_back(struct timeline *timeline, const json_t *request, const char *member)
{
    struct task *task = timeline->task;
    if (!json_is_integer(json_object_get(request, member)))
        return control_refusal("bad_request", "rollback needs \"%s\", an integer", member);

    json_int_t step = json_get_integer(request, member);
    json_auto_t *cost = timeline_ask(timeline, MONITOR_ROLL_BACK, step, -1);
    if (!cost)
        return NULL;
    if (!task->monitor.answer.done)
        return control_refusal("not_found", "%s", task->monitor.answer.reason);

    approvals_deny_all(&task->approvals, "the task was rolled back");
    log_record(&task->log, "rollback", json_pack("{sI}", "step", step), false);

    /* Once the broker has answered, it has logged every verdict that it was sent. */
    json_decref(broker_status(&task->network.broker, NULL));
    if (life_has_ended(&task->life))
        return NULL;

    json_t *committed = committed_since(&timeline->committed, step);
    return json_pack("{sI so sO}", member, step, "committed", committed, "cost", cost);
}

static bool check_may_replace(const char *path, struct error *error)
{
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    CLEANUP(close_fd) int fd = open(path, flags);
    if (fd < 0 && errno == ENOENT)
        return true;
    if (fd < 0)
        return fail_errno(error, "cannot save to %s", path);

    struct checkpoint_header header;
    if (!checkpoint_read_header(fd, &header))
        return fail(error, "%s exists, and is not a checkpoint", path);
    return true;
}

/* The broker's state goes with the guest, so that what has narrowed stays narrowed. */
static bool write_checkpoint(struct timeline *timeline, int fd, struct saving *saving,
                             struct error *error)
{
    struct task *task = timeline->task;
    json_decref(timeline_ask(timeline, MONITOR_SAVE, 0, fd));
    json_auto_t *status = broker_status(&task->network.broker, NULL);
    if (life_has_ended(&task->life))
        return fail(error, "the task has ended");
    if (!task->monitor.answer.done)
        return fail(error, "%s", task->monitor.answer.reason);

    json_t *state = json_object_get(status, "state");
    if (task->loaded.networked && !state)
        return fail(error, "the broker has ended");
    if (state && !network_save_addresses(&task->network, state))
        return fail_errno(error, "cannot read the gateway's address book");
    return start_seal(&task->start, fd, state, saving, error);
}

static bool save_to(struct timeline *timeline, const char *path, struct saving *saving,
                    struct error *error)
{
    if (!own_file_check_place(path, &timeline->task->files, error))
        return false;
    if (!check_may_replace(path, error))
        return false;

    const char *name = basename(path);
    CLEANUP(free_text) char *place = xasprintf("%.*s.", (int)(name - path), path);
    CLEANUP(close_fd) int folder = open(place, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return fail_errno(error, "cannot save to %s", path);

    CLEANUP(draft_close) struct draft draft;
    if (!draft_open(&draft, folder, S_IRUSR | S_IWUSR, error))
        return fail(error, "cannot save to %s: %s", path, error->text);
    if (!write_checkpoint(timeline, draft.fd, saving, error))
        return false;
    if (!draft_commit(&draft, name, error))
        return false;

    if (!builder_keep_image(&timeline->task->loaded.image, path, error))
        notice_say("%s", error->text);
    return true;
}

static json_t *list_inputs(const struct files *files)
{
    json_t *names = json_array();
    for (size_t i = 0; i < files->count; i++)
        if (files->grants[i].grant->kind == GRANT_INPUT)
            json_array_append_new(names, json_string(files->grants[i].grant->name));
    return names;
}

json_t *timeline_save(struct timeline *timeline, const json_t *request)
{
    struct task *task = timeline->task;
    const char *path = json_get_text(request, "path");
    if (!path || !*basename(path))
        return control_refusal("bad_request", "save needs \"path\", the name of a file");

    const json_t *carry = json_object_get(request, "carry");
    if (carry && !json_is_boolean(carry))
        return control_refusal("bad_request", "\"carry\" must be true or false");

    struct saving saving = {.carries_files = json_is_true(carry)};
    struct error error;
    if (!save_to(timeline, path, &saving, &error)) {
        if (life_has_ended(&task->life))
            return NULL;
        return control_refusal("refused", "%s", error.text);
    }

    json_t *record =
        json_pack("{ss ss}", "digest", digest_format(&saving.digest).text, "path", path);
    log_record(&task->log, "save", json_copy(record), false);
    if (saving.carries_files)
        json_object_set_new(record, "inputs", list_inputs(&task->files));
    return record;
}

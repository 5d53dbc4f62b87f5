/*
 * cordon apply: a task with a broker and no guest. The plan only proposes, as the guest did: the
 * broker judges each write by the image's rules, and holds it for an approver.
 *
 * The broker sends nothing until its record of the approval has been acknowledged. The journal
 * marks the write before that, so after a kill at any point it is either unsent or marked.
 */
#include "launcher/apply/apply.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/apply/journal.h"
#include "launcher/apply/send.h"
#include "launcher/approvals/prompt_text.h"
#include "launcher/approvals/question.h"
#include "launcher/task/task.h"

#define COLUMNS 100

struct apply {
    const struct apply_description *description;
    struct task task;
    struct plan plan;
    struct journal journal;
    const json_t *write; /* the one that is with the broker */
    const struct band *band;
    bool moved;
};

static bool has_succeeded(uint16_t state)
{
    return state >= 100 && state < 400;
}

static bool is_resent(const struct apply *apply, const json_t *write)
{
    const struct words *ids = &apply->description->resend;
    for (size_t i = 0; i < ids->count; i++)
        if (strtoll(ids->items[i], NULL, 10) == plan_write_id(write))
            return true;
    return false;
}

static bool read_plan(struct apply *apply, struct error *error)
{
    const char *path = apply->description->plan_path;
    struct buffer text = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    bool ok = fd >= 0 && read_to_end(fd, &text, PLAN_SIZE_MAX)
                  ? plan_parse(text.data, text.size, &apply->plan, error)
                  : fail_errno(error, "cannot read it");
    if (fd >= 0)
        close(fd);
    buffer_free(&text);
    if (!ok)
        return fail(error, "the plan %s: %s", path, error->text);

    const struct digest *given = apply->description->plan_digest;
    if (given && !digest_equal(given, &apply->plan.digest))
        return fail(error, "%s does not match --plan-digest: review it again", path);
    return digest_equal(&apply->plan.image, &apply->task.loaded.image.digest) ||
           fail(error, "%s was made by the image %s, and this one is %s", path,
                digest_format(&apply->plan.image).text,
                digest_format(&apply->task.loaded.image.digest).text);
}

static bool check_resends(const struct apply *apply, struct error *error)
{
    const struct words *ids = &apply->description->resend;
    for (size_t i = 0; i < ids->count; i++) {
        char *end;
        long long id = strtoll(ids->items[i], &end, 10);
        uint16_t state = !*end && id > 0 && id <= PLAN_WRITES_MAX ? apply->journal.states[id] : 0;
        if (state == WRITE_UNSENT || has_succeeded(state))
            return fail(error,
                        "--resend %s: that is not a write that failed, or whose outcome is "
                        "unknown",
                        ids->items[i]);
    }
    return true;
}

static bool show_plan(const struct apply *apply, struct error *error)
{
    const struct plan *plan = &apply->plan;
    struct buffer text = {0};
    buffer_printf(&text, "Plan %s\nfrom task %s, which ended with status %lld.\n",
                  digest_format(&plan->digest).text, plan->task, plan->exit);
    const json_t *write;
    size_t i;
    json_array_foreach (plan->writes, i, write) {
        bool sent = apply->journal.states[plan_write_id(write)] != WRITE_UNSENT;
        buffer_printf(&text, "\nWrite %lld%s:\n", plan_write_id(write),
                      sent ? ", sent before" : "");
        prompt_text_write(&text, write, COLUMNS, true);
    }
    buffer_append_text(&text, i ? "\n" : "It has no writes.\n");
    bool ok = write_all(STDOUT_FILENO, text.data, text.size);
    buffer_free(&text);
    return ok || fail_errno(error, "cannot show the plan");
}

static void approve_at_once(void *context, struct held_write *write)
{
    (void)context;
    approvals_approve(write);
}

static bool choose_approver(struct apply *apply, struct error *error)
{
    if (apply->description->plan_digest) {
        approvals_appoint(&apply->task.approvals,
                          (struct approver){.name = "plan-digest", .ask = approve_at_once});
        return true;
    }
    if (!apply->description->task.approvals.program && !question_is_possible())
        return fail(error, "nothing was sent. To approve all of this plan, give --plan-digest %s",
                    digest_format(&apply->plan.digest).text);
    return true;
}

static bool is_needed(const struct apply *apply, const struct grant *grant)
{
    if (!grant_is_network(grant))
        return false;
    if (!grant_needs_secret(grant) ||
        secrets_find_source(&apply->description->task.secrets, grant->name))
        return true;

    for (size_t i = 0; i < json_array_size(apply->plan.writes); i++)
        if (json_text_is(json_array_get(apply->plan.writes, i), "grant", grant->name))
            return true;
    return false;
}

/* Then no binding is needed, and no secret but those that the writes use. */
static void leave_out_idle_grants(struct apply *apply)
{
    struct loaded_task *loaded = &apply->task.loaded;
    for (size_t i = 0; i < loaded->table.grant_count; i++)
        if (!is_needed(apply, &loaded->table.grants[i]))
            loaded_leave_out(loaded, &loaded->table.grants[i]);
}

static bool same_text(const json_t *a, const json_t *b, const char *name)
{
    return json_equal(json_object_get(a, name), json_object_get(b, name));
}

/* A read has no digest, so none gets by. */
static bool accept_record(struct apply *apply, const char *event, const json_t *record,
                          struct error *error)
{
    const char *decision = json_get_text(record, "decision");
    if (!decision || strcmp(decision, "denied") == 0 || strcmp(event, "dry_run") == 0)
        return true;

    json_int_t id = plan_write_id(apply->write);
    if (!apply->write || !same_text(record, apply->write, "digest"))
        return fail(error, "write %lld is not the write that was planned", id);
    if (strcmp(event, "request") == 0 && !same_text(record, apply->write, "grant"))
        return fail(error, "write %lld is not for the grant that it names", id);
    if (strcmp(event, "approval") == 0)
        return journal_set(&apply->journal, id, WRITE_SENDING, error);
    return true;
}

/* Sees each record before the broker may act on it. */
static bool observe(void *context, const char *event, const json_t *record, const char *advice)
{
    struct apply *apply = context;
    struct error error;
    (void)advice;
    if (accept_record(apply, event, record, &error))
        return true;

    life_fail(&apply->task.life, &error);
    return false;
}

static void band_moved(void *context, json_t *reply)
{
    (void)reply; /* if the band did not change, the broker denies the write and says why */
    ((struct apply *)context)->moved = true;
}

/* The task may have been in another band than its first when it planned the write. */
static void enter_band(struct apply *apply, const json_t *write)
{
    struct task *task = &apply->task;
    const struct grant *grant = table_grant(&task->loaded.table, json_get_text(write, "grant"));
    uint64_t bit = grant ? grant_bit(&task->loaded.table, grant) : 0;
    for (size_t i = 0;
         apply->band && !(apply->band->write & bit) && i < task->loaded.table.band_count; i++) {
        if (!(task->loaded.table.bands[i].write & bit))
            continue;
        apply->band = &task->loaded.table.bands[i];
        apply->moved = false;
        broker_call(&task->network.broker,
                    json_pack("{ss ss}", "type", "band", "name", apply->band->name), band_moved,
                    apply);
        life_await(&task->life, &apply->moved);
    }
}

static void report(json_int_t id, uint16_t state, const char *when, const struct buffer *detail)
{
    struct buffer line = {0};
    buffer_printf(&line, "Write %lld: ", id);
    if (state == WRITE_UNSENT)
        buffer_append_text(&line, "not sent");
    else if (state == WRITE_UNKNOWN)
        buffer_printf(&line, "sent%s, and its outcome is unknown", when);
    else
        buffer_printf(&line, "%s%s, with status %u", has_succeeded(state) ? "applied" : "failed",
                      when, state);
    if (detail && detail->size && !has_succeeded(state)) {
        buffer_append_text(&line, ": ");
        text_escape(&line, detail->data, detail->size);
    }
    buffer_append_text(&line, "\n");
    notice_write(STDOUT_FILENO, line.data, line.size);
    buffer_free(&line);
}

/* Returns whether the next write may follow. */
static bool send_one(struct apply *apply, const json_t *write)
{
    struct task *task = &apply->task;
    json_int_t id = plan_write_id(write);
    uint16_t before = apply->journal.states[id];
    apply->journal.states[id] = WRITE_UNSENT; /* to see whether it gets as far as being approved */
    struct answer answer;
    enter_band(apply, write);
    apply->write = write;
    send_write(&task->life, task->network.exchanges, write, &answer);
    apply->write = NULL;

    bool left = apply->journal.states[id] == WRITE_SENDING && !answer.not_sent;
    uint16_t state = answer.status ? answer.status : left ? WRITE_UNKNOWN : WRITE_UNSENT;
    report(id, state, "", life_has_ended(&task->life) ? NULL : &answer.text);
    buffer_free(&answer.text);
    struct error error;
    if (!journal_set(&apply->journal, id, state == WRITE_UNSENT ? before : state, &error))
        life_fail(&task->life, &error);
    return has_succeeded(state) && !life_has_ended(&task->life);
}

/* Later writes may depend on an earlier one, so each piece of bad news stops the run once. */
static bool pass_over(struct apply *apply, json_int_t id)
{
    bool is_news = apply->journal.states[id] == WRITE_SENDING;
    report(id, is_news ? WRITE_UNKNOWN : apply->journal.states[id], " before", NULL);
    struct error error;
    if (is_news && !journal_set(&apply->journal, id, WRITE_UNKNOWN, &error))
        life_fail(&apply->task.life, &error);
    return !is_news;
}

static void send_all(struct apply *apply)
{
    struct ending ending = {.by = ENDED_BY_EXIT};
    const json_t *write;
    size_t i;
    json_array_foreach (apply->plan.writes, i, write) {
        json_int_t id = plan_write_id(write);
        const uint16_t *state = &apply->journal.states[id];
        bool go_on = *state == WRITE_UNSENT || is_resent(apply, write) ? send_one(apply, write)
                                                                       : pass_over(apply, id);
        if (*state == WRITE_UNSENT)
            error_set(&ending.message, false, "stopped at write %lld: apply again to go on", id);
        else if (!has_succeeded(*state))
            error_set(&ending.message, false,
                      "write %lld %s. Look at the server. Another `cordon apply` passes over it, "
                      "unless given --resend %lld",
                      id, *state == WRITE_UNKNOWN ? "has an unknown outcome" : "failed", id);
        if (!go_on)
            break;
    }
    ending.status = ending.message.text[0] ? EXIT_FAILURE : EXIT_SUCCESS;
    life_end(&apply->task.life, ending);
}

static bool prepare(struct apply *apply, struct error *error)
{
    struct task *task = &apply->task;
    if (!task_begin(task, &apply->description->task, error))
        return false;
    if (!task_load(task, error))
        return false;
    if (!read_plan(apply, error))
        return false;
    if (!journal_open(&apply->journal, &apply->plan, error))
        return false;
    if (!check_resends(apply, error))
        return false;
    if (!show_plan(apply, error))
        return false;
    if (!choose_approver(apply, error))
        return false;

    leave_out_idle_grants(apply);
    apply->band = task->loaded.table.start_band;
    task->network.without_gateway = true;
    task->network.observer = (struct network_observer){observe, apply};
    if (!task_open_grants(task, error))
        return false;
    if (!task->loaded.networked && json_array_size(apply->plan.writes) > 0)
        return fail(error, "the image has no grant for these writes");

    json_t *record = json_pack("{ss ss}", "digest", digest_format(&apply->plan.digest).text,
                               "planned_by", apply->plan.task);
    return log_record(&task->log, "apply", record, false);
}

int apply_plan(const struct apply_description *description)
{
    struct apply apply = {.description = description};
    struct error error = {""};
    if (prepare(&apply, &error))
        send_all(&apply);

    int status = task_finish(&apply.task, &error);
    plan_free(&apply.plan);
    return status;
}

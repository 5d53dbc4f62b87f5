/*
 * A task with a broker and no guest. This file checks the plan against the image and the operator's
 * wishes, shows it, and opens the grants. delivery.c then sends it.
 */
#include "launcher/apply/apply.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "launcher/apply/delivery.h"
#include "launcher/approvals/question.h"
#include "launcher/task/task.h"

struct apply {
    const struct apply_description *description;
    struct task_description task_description; /* with the image that the plan names */
    struct task task;
    struct courier courier;
    struct journal journal;
    struct delivery delivery;
    bool drop[PLAN_WRITES_MAX + 1]; /* by id */
};

static bool check_plan(const struct apply *apply, struct error *error)
{
    const struct courier *plan = &apply->courier;
    const char *path = apply->description->plan_path;
    const struct digest *reviewed = apply->description->plan_digest;
    const struct digest *image = &apply->task.loaded.image.digest;

    if (reviewed && !digest_equal(reviewed, &plan->digest))
        return fail(error, "%s does not match --plan-digest: review it again", path);
    if (!digest_equal(&plan->image, image))
        return fail(error, "%s was made by the image %s, and this one is %s", path,
                    digest_format(&plan->image).text, digest_format(image).text);
    return true;
}

/* The id of the plan's write that this text names, or 0. */
static unsigned find_id(const struct courier *plan, const char *text)
{
    char *end;
    long long id = strtoll(text, &end, 10);
    if (*end)
        return 0;

    for (size_t i = 0; i < plan->write_count; i++) {
        if (plan->writes[i].id == id)
            return plan->writes[i].id;
    }
    return 0;
}

static bool choose_resends(struct apply *apply, struct error *error)
{
    const struct words *texts = &apply->description->resend;

    for (size_t i = 0; i < texts->count; i++) {
        unsigned id = find_id(&apply->courier, texts->items[i]);
        if (!id)
            return fail(error, "--resend %s: the plan has no such write", texts->items[i]);

        enum write_outcome outcome = journal_get(&apply->journal, id).outcome;
        if (outcome == WRITE_UNSENT || outcome == WRITE_APPLIED)
            return fail(error,
                        "--resend %u: that is not a write that failed, was dropped, or whose "
                        "outcome is unknown",
                        id);
        apply->delivery.resend[id] = true;
    }
    return true;
}

static bool choose_drops(struct apply *apply, struct error *error)
{
    const struct words *texts = &apply->description->drop;

    for (size_t i = 0; i < texts->count; i++) {
        unsigned id = find_id(&apply->courier, texts->items[i]);
        if (!id)
            return fail(error, "--drop %s: the plan has no such write", texts->items[i]);
        if (journal_get(&apply->journal, id).outcome == WRITE_APPLIED)
            return fail(error, "--drop %u: that write has been applied", id);
        if (apply->delivery.resend[id])
            return fail(error, "give either --resend %u or --drop %u", id, id);
        apply->drop[id] = true;
    }
    return true;
}

static bool print(const char *text, struct error *error)
{
    if (!write_all(STDOUT_FILENO, text, strlen(text)))
        return fail_errno(error, "cannot show the plan");
    return true;
}

/* A task that tried again when its write was only planned has planned it twice. */
static const struct planned_write *find_earlier_twin(const struct courier *plan,
                                                     const struct planned_write *write)
{
    for (const struct planned_write *earlier = plan->writes; earlier < write; earlier++) {
        if (strcmp(earlier->digest.text, write->digest.text) == 0)
            return earlier;
    }
    return NULL;
}

static bool show_write(const struct apply *apply, const struct planned_write *write,
                       struct error *error)
{
    enum write_outcome outcome = journal_get(&apply->journal, write->id).outcome;
    const char *note = "";
    if (outcome == WRITE_DROPPED || apply->drop[write->id])
        note = ", dropped";
    else if (outcome != WRITE_UNSENT)
        note = ", sent before";

    CLEANUP(buffer_free) struct buffer heading = {0};
    const struct planned_write *twin = find_earlier_twin(&apply->courier, write);
    buffer_printf(&heading, "\nWrite %u%s", write->id, note);
    if (twin)
        buffer_printf(&heading, ", A REPEAT of write %u", twin->id);
    buffer_append_text(&heading, ":\n");

    if (!print(heading.data, error))
        return false;
    return courier_show(&apply->courier, write, error);
}

static bool show_plan(const struct apply *apply, struct error *error)
{
    const struct courier *plan = &apply->courier;

    CLEANUP(free_text)
    char *heading = xasprintf("Plan %s\nfrom task %s, which ended with status %lld.\n",
                              digest_format(&plan->digest).text, plan->task, plan->exit);
    if (!print(heading, error))
        return false;

    for (size_t i = 0; i < plan->write_count; i++) {
        if (!show_write(apply, &plan->writes[i], error))
            return false;
    }
    return print(plan->write_count ? "\n" : "It has no writes.\n", error);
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
                    digest_format(&apply->courier.digest).text);
    return true;
}

static bool is_needed(const struct apply *apply, const struct grant *grant)
{
    if (!grant->endpoint)
        return false;
    if (!grant_needs_secret(grant))
        return true;

    const struct words *secrets = &apply->description->task.secrets;
    if (pairs_find(secrets->items, secrets->count, grant->name))
        return true;

    for (size_t i = 0; i < apply->courier.write_count; i++) {
        if (strcmp(apply->courier.writes[i].grant, grant->name) == 0)
            return true;
    }
    return false;
}

/* Then no binding is needed, and no secret but those that the writes use. */
static void leave_out_idle_grants(struct apply *apply)
{
    struct loaded_task *loaded = &apply->task.loaded;

    for (size_t i = 0; i < loaded->table.grant_count; i++) {
        if (!is_needed(apply, &loaded->table.grants[i]))
            loaded_leave_out(loaded, &loaded->table.grants[i]);
    }
}

static bool open_grants(struct apply *apply, struct error *error)
{
    struct task *task = &apply->task;
    const struct courier *plan = &apply->courier;

    leave_out_idle_grants(apply);
    task->network.without_gateway = true;
    task->network.observer = delivery_observer(&apply->delivery);
    if (!task_open_grants(task, error))
        return false;
    if (!task->loaded.networked && plan->write_count > 0)
        return fail(error, "the image has no grant for these writes");

    json_t *record =
        json_pack("{ss ss}", "digest", digest_format(&plan->digest).text, "planned_by", plan->task);
    return log_record(&task->log, "apply", record, false);
}

static bool record_drops(struct apply *apply, struct error *error)
{
    for (unsigned id = 1; id <= PLAN_WRITES_MAX; id++) {
        if (!apply->drop[id])
            continue;

        if (!log_record(&apply->task.log, "drop", json_pack("{si}", "write", (int)id), true))
            return false;
        if (!journal_set(&apply->journal, id, (struct mark){.outcome = WRITE_DROPPED}, error))
            return false;
    }
    return true;
}

static bool prepare(struct apply *apply, struct error *error)
{
    const struct apply_description *description = apply->description;

    apply->task_description = description->task;
    if (!task_begin(&apply->task, &apply->task_description, error))
        return false;
    if (!courier_start(&apply->courier, description->plan_path, error))
        return false;

    apply->task_description.image.earlier = &apply->courier.image;
    if (!task_load(&apply->task, error))
        return false;
    if (!check_plan(apply, error))
        return false;

    if (!journal_open(&apply->journal, apply->courier.task, error))
        return false;
    if (!choose_resends(apply, error))
        return false;
    if (!choose_drops(apply, error))
        return false;

    if (!show_plan(apply, error))
        return false;
    if (!choose_approver(apply, error))
        return false;
    if (!open_grants(apply, error))
        return false;
    return record_drops(apply, error);
}

int apply_plan(const struct apply_description *description)
{
    struct apply apply = {.description = description};
    struct error error = {""};

    apply.delivery = (struct delivery){
        .life = &apply.task.life,
        .table = &apply.task.loaded.table,
        .network = &apply.task.network,
        .courier = &apply.courier,
        .journal = &apply.journal,
    };
    if (prepare(&apply, &error))
        delivery_run(&apply.delivery);

    /* First, so that the broker calls off a write that still waits for its approval. */
    courier_stop(&apply.courier);
    return task_finish(&apply.task, &error);
}

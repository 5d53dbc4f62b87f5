#include "launcher/approvals/approvals.h"

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "net/launcher_protocol.h"

#define CLIENT_GRACE_NS (3 * NS_PER_SECOND)

struct held_write *approvals_find(const struct approvals *approvals, json_int_t id)
{
    struct held_write *write = approvals->writes;
    while (write && write->id != id)
        write = write->next;
    return write;
}

json_t *approvals_describe(const struct held_write *write)
{
    CLEANUP(buffer_free) struct buffer body = {0};
    if (lseek(write->body, 0, SEEK_SET) != 0)
        return NULL;
    if (!read_to_end(write->body, &body, NET_HELD_BODY_MAX))
        return NULL;

    json_t *description = json_copy(write->facts);
    json_set_bytes(description, "body", body.data, body.size);
    return description;
}

void approvals_review_soon(struct approvals *approvals)
{
    approvals->review.deadline = loop_now();
}

/* Follows every change to the list. */
static void note_change(struct approvals *approvals)
{
    bool paused = approvals->writes && !approvals->unattended;
    limits_pause(approvals->clock, PAUSE_FOR_APPROVAL, paused);
    approvals_review_soon(approvals);
}

/* The link that points to this write; or with NULL, the one at the list's end. */
static struct held_write **link_to(struct approvals *approvals, const struct held_write *write)
{
    struct held_write **link = &approvals->writes;
    while (*link != write)
        link = &(*link)->next;
    return link;
}

static void forget(struct held_write *write)
{
    struct approvals *approvals = write->approvals;
    *link_to(approvals, write) = write->next;

    if (write->asked && write->approver->withdraw)
        write->approver->withdraw(write->approver->context);
    broker_hang_up(approvals->broker, write); /* a dry run may be under way */

    json_decref(write->facts);
    close(write->body);
    free(write);
    note_change(approvals);
}

/* Verdicts. */

void approvals_decide(struct held_write *write, json_t *verdict)
{
    struct broker_link *broker = write->approvals->broker;
    assert(!write->asked || write->approver);
    const char *author = write->asked ? write->approver->name : "cordon";
    json_object_update_new(
        verdict, json_pack("{ss sI ss}", "type", "verdict", "id", write->id, "by", author));

    forget(write);
    broker_tell(broker, verdict);
}

void approvals_deny(struct held_write *write, const char *reason)
{
    approvals_decide(write, json_pack("{ss ss}", "verdict", "deny", "reason", reason));
}

void approvals_decline(struct held_write *write, const char *reason)
{
    write->approvals->unattended = false;
    approvals_deny(write, reason);
}

void approvals_approve(struct held_write *write)
{
    write->approvals->unattended = false;
    if (life_has_ended(write->approvals->life))
        approvals_deny(write, "the task has ended");
    else
        approvals_decide(write, json_pack("{ss}", "verdict", "approve"));
}

void approvals_deny_all(struct approvals *approvals, const char *reason)
{
    struct held_write *write = approvals->writes;
    while (write) {
        struct held_write *next = write->next;
        approvals_deny(write, reason);
        write = next;
    }
}

static void ask(struct held_write *write)
{
    assert(write->approver);
    write->approver->ask(write->approver->context, write);
}

static void finish_dry_run(void *context, json_t *reply)
{
    struct held_write *write = context;
    json_object_set(write->facts, "dry_run", reply);
    ask(write);
}

void approvals_dry_run(struct held_write *write)
{
    json_t *message = json_pack("{ss sI}", "type", "dry_run", "id", write->id);
    broker_call(write->approvals->broker, message, finish_dry_run, write);
}

/* Giving each write to an approver. */

/* The time for a verdict starts when the write gets its approver. */
static void find_approver(struct held_write *write)
{
    const struct approvals *approvals = write->approvals;
    for (size_t i = 0; i < approvals->approver_count; i++) {
        const struct approver *approver = &approvals->approvers[i];
        if (approver->is_present && !approver->is_present(approver->context))
            continue;

        write->approver = approver;
        write->deadline = loop_now() + approvals->timeout_ms * NS_PER_MS;
        return;
    }
}

static bool is_due_to_be_asked(const struct held_write *write)
{
    if (!write->approver || write->asked)
        return false;
    if (!write->approver->one_at_a_time)
        return true;

    const struct held_write *oldest = write->approvals->writes;
    while (oldest->approver != write->approver)
        oldest = oldest->next;
    return oldest == write;
}

static void time_out(struct held_write *write)
{
    write->approvals->unattended = true;
    if (write->approver)
        approvals_deny(write, "nobody decided in time");
    else
        approvals_deny(write, "there is no approver: run on a terminal, or give --approver, "
                              "--control or --plan");
}

/* It acts on one write a turn, because that may change the list. A change brings it back. */
static void review(void *context)
{
    struct approvals *approvals = context;
    uint64_t earliest = UINT64_MAX;

    for (struct held_write *write = approvals->writes; write; write = write->next) {
        if (!write->approver)
            find_approver(write);

        if (write->deadline <= loop_now()) {
            time_out(write);
            return;
        }
        if (is_due_to_be_asked(write)) {
            write->asked = true;
            note_change(approvals);
            ask(write);
            return;
        }
        earliest = MIN(earliest, write->deadline);
    }

    if (approvals->writes)
        approvals->review.deadline = earliest;
}

void approvals_open(struct approvals *approvals)
{
    loop_watch(&approvals->life->loop, &approvals->review, -1, 0, review, approvals);
}

void approvals_appoint(struct approvals *approvals, struct approver approver)
{
    assert(approvals->approver_count < APPROVERS_MAX);
    approvals->approvers[approvals->approver_count++] = approver;
}

/* The broker's messages. */

static bool has_all_facts(const json_t *message)
{
    static const char *const texts[] = {"grant", "method", "url", "digest"};
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        if (!json_get_text(message, texts[i]))
            return false;
    return json_is_array(json_object_get(message, "headers"));
}

bool approvals_add(struct approvals *approvals, json_t *message, int *body)
{
    json_int_t id = json_get_integer(message, "id");
    if (id <= 0 || approvals_find(approvals, id) || *body < 0 || !has_all_facts(message))
        return false;

    struct held_write *write = xcalloc(1, sizeof *write);
    *write = (struct held_write){
        .approvals = approvals,
        .id = id,
        .facts = json_incref(message),
        .body = *body,
        .deadline = loop_now(),
    };
    *body = -1;
    if (approvals->expects_client)
        write->deadline += CLIENT_GRACE_NS;

    *link_to(approvals, NULL) = write;
    note_change(approvals);

    if (life_has_ended(approvals->life))
        approvals_deny(write, "the task has ended");
    return true;
}

void approvals_cancel(struct approvals *approvals, json_int_t id)
{
    struct held_write *write = approvals_find(approvals, id);
    if (write)
        forget(write);
}

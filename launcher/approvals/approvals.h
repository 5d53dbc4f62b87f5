/*
 * Writes that the broker holds, and who decides them (docs/approvals.md).
 *
 * A write arrives from the broker, is given to the first approver that is present, and is forgotten
 * at its first verdict. Every path but an approver's explicit yes ends in a denial: a time-out, a
 * missing approver, an error, and the end of the task.
 */
#pragma once

#include <jansson.h>

#include "launcher/task/helper.h"
#include "launcher/task/limits.h"

#define APPROVERS_MAX 3

struct held_write {
    struct held_write *next;
    struct approvals *approvals;
    json_int_t id;
    /* id, grant, rule, method, url, headers, digest, can_dry_run; once asked for, dry_run too */
    json_t *facts;
    int body; /* a sealed file */

    const struct approver *approver; /* NULL until one is present */
    bool asked;
    uint64_t deadline; /* for a verdict; or, until it has one, for an approver to turn up */
};

struct approver {
    const char *name;   /* for the log */
    bool one_at_a_time; /* in the order of arrival */
    /* Whether it can be asked now. NULL if it always can. */
    bool (*is_present)(void *context);
    /* Leads to a verdict or to approvals_dry_run, at once or later. */
    void (*ask)(void *context, struct held_write *write);
    /* The write that it was asked about is being forgotten. May be NULL. */
    void (*withdraw)(void *context);
    void *context;
};

struct approvals {
    struct life *life;
    struct broker_link *broker;
    struct task_clock *clock;
    uint64_t timeout_ms;
    bool expects_client; /* a write waits a moment for an approver, who may be on the way */

    struct approver approvers[APPROVERS_MAX]; /* in the order of preference */
    size_t approver_count;
    struct held_write *writes; /* oldest first */
    struct watch review;

    /*
     * The last write timed out, and nobody has decided one since. Then waiting counts as the task's
     * time, or a task could outlive its limit by asking for ever.
     */
    bool unattended;
};

void approvals_open(struct approvals *approvals);

/* Adds an approver, which is asked only while none of those before it is present. */
void approvals_appoint(struct approvals *approvals, struct approver approver);
/* An approver may have turned up. */
void approvals_review_soon(struct approvals *approvals);

/* For the broker's "approval" message. False if it is malformed; otherwise it takes *body. */
bool approvals_add(struct approvals *approvals, json_t *message, int *body);
/* For its "cancel" message. An unknown id is a write whose verdict has crossed that. */
void approvals_cancel(struct approvals *approvals, json_int_t id);

/* NULL if no write with that id waits. */
struct held_write *approvals_find(const struct approvals *approvals, json_int_t id);
/* A new object: the facts and the body. NULL if the body cannot be read. */
json_t *approvals_describe(const struct held_write *write);

/* The verdicts. Each forgets the write. */
void approvals_approve(struct held_write *write);
/* For an approver's own no. It shows that somebody attends. */
void approvals_decline(struct held_write *write, const char *reason);
/* For any other denial. */
void approvals_deny(struct held_write *write, const char *reason);
/* Takes the reference to `verdict`, and adds its type, id and author. */
void approvals_decide(struct held_write *write, json_t *verdict);
void approvals_deny_all(struct approvals *approvals, const char *reason);

/* Has the dry run made, puts the outcome in the facts, and then asks the approver again. */
void approvals_dry_run(struct held_write *write);

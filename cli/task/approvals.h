/*
 * Writes that the broker holds, and who decides them (docs/approvals.md). Every path but an
 * approver's explicit yes ends in a denial, and a write is forgotten at its first verdict.
 */
#pragma once

#include <jansson.h>

#include "cli/task/job.h"

struct task;

struct held_write {
    struct held_write *next;
    struct task *task;
    json_int_t id;
    /* id, grant, rule, method, url, headers, digest, can_dry_run; once asked for, dry_run too */
    json_t *facts;
    int body; /* a sealed file */
    const struct approver *approver;
    bool asked;
    struct watch timeout;
};

struct approver {
    const char *name;   /* for the log */
    bool one_at_a_time; /* in the order of arrival */
    /* Leads to a verdict or to approvals_dry_run, at once or later. */
    void (*ask)(struct held_write *write);
    /* The write, which it was asked about, is being forgotten. May be NULL. */
    void (*withdraw)(struct held_write *write);
};

extern const struct approver program_approver, terminal_approver, control_approver;

struct approvals {
    const struct approver *only; /* a command may set it before task_open_grants */
    struct held_write *writes;   /* oldest first */
    uint64_t timeout_ms;
    struct watch next;
    bool clock_paused;
    bool unattended; /* the last write timed out, so waiting counts as the task's time */
    struct job program;
};

/* Checks the options. */
bool approvals_open(struct task *task);

/* For the broker's messages. False if it is malformed. */
bool approvals_add(struct task *task, json_t *message, int body);
void approvals_cancel(struct task *task, json_int_t id);

/* The verdicts. Each frees the write. */
void approvals_approve(struct held_write *write);
void approvals_deny(struct held_write *write, const char *reason);
/* Takes the reference to `verdict`, and adds its type, id and author. */
void approvals_decide(struct held_write *write, json_t *verdict);

/* Denies every write that waits for this approver, or with NULL for any. */
void approvals_deny_all(struct task *task, const struct approver *approver, const char *reason);

/* Has the dry run made, puts the outcome in the facts, and then asks the approver again. */
void approvals_dry_run(struct held_write *write);

/* Offers waiting writes to their approvers again, from the loop. */
void approvals_advance(struct task *task);

struct held_write *approvals_find(const struct task *task, json_int_t id);

/* Appends the body. */
bool approvals_read_body(const struct held_write *write, struct buffer *out);
/* A new object: the facts and the body. NULL if the body cannot be read. */
json_t *approvals_describe(const struct held_write *write);

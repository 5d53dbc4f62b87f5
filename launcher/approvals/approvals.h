/*
 * Writes that the broker holds, and who decides them (docs/approvals.md). Every path but an
 * approver's explicit yes ends in a denial, and a write is forgotten at its first verdict.
 */
#pragma once

#include <jansson.h>
#include <termios.h>

#include "launcher/task/job.h"

struct held_write {
    struct held_write *next;
    struct task *task;
    json_int_t id;
    /* id, grant, rule, method, url, headers, digest, can_dry_run; once asked for, dry_run too */
    json_t *facts;
    int body; /* a sealed file */
    const struct approver *approver;
    bool asked;
    uint64_t deadline; /* for a verdict; or, until it has one, for an approver to turn up */

    /* For the approver that was asked: the program, or the terminal and its modes before. */
    struct job program;
    struct watch prompt;
    struct termios usual;
};

struct approver {
    const char *name;   /* for the log */
    bool one_at_a_time; /* in the order of arrival */
    /* Leads to a verdict or to approvals_dry_run, at once or later. */
    void (*ask)(struct held_write *write);
    /* The write, which it was asked about, is being forgotten. May be NULL. */
    void (*withdraw)(struct held_write *write);
};

extern const struct approver terminal_approver, control_approver;

struct approvals {
    const struct approver *only; /* a command may set it before task_open_grants */
    struct held_write *writes;   /* oldest first */
    uint64_t timeout_ms;
    struct watch review;
    bool unattended; /* the last write timed out, so waiting counts as the task's time */
};

/* Checks the options. */
bool approvals_open(struct task *task);

/* For the broker's message. False if it is malformed; otherwise it takes *body. */
bool approvals_add(struct task *task, json_t *message, int *body);
struct held_write *approvals_find(const struct task *task, json_int_t id);
/* For a write that is off. It does nothing with NULL. */
void approvals_forget(struct held_write *write);

/* The verdicts. Each forgets the write. */
void approvals_approve(struct held_write *write);
void approvals_deny(struct held_write *write, const char *reason);
/* Takes the reference to `verdict`, and adds its type, id and author. */
void approvals_decide(struct held_write *write, json_t *verdict);
/* Denies every write that waits for this approver, or with NULL for any. */
void approvals_deny_all(struct task *task, const struct approver *approver, const char *reason);

/* Has the dry run made, puts the outcome in the facts, and then asks the approver again. */
void approvals_dry_run(struct held_write *write);

/* A new object: the facts and the body. NULL if the body cannot be read. */
json_t *approvals_describe(const struct held_write *write);

/* prompt.c: questions for the person at the controlling terminal, whatever the streams are. */

/* Whether there is a controlling terminal, with cordon in its foreground. */
bool prompt_is_possible(void);
/* Opens it, non-blocking; or returns -1. */
int prompt_open(void);
/* Nothing that was typed before the question was shown can answer it. */
bool prompt_put(int fd, const struct buffer *question);
/* The first letter of yes, all or dry; 'n' for any other line; or 0 if there is none yet. */
int prompt_read(int fd);

/*
 * prompt_text.c: a write, with its body, as a person is shown it. Whatever the guest or a server
 * wrote is escaped, cut into lines that the terminal need not wrap, and put behind a margin, so
 * none of it can pass for ours. Unless `whole`, long parts are cut short and marked. Returns
 * whether any was.
 */
bool prompt_text_write(struct buffer *out, const json_t *write, size_t columns, bool whole);

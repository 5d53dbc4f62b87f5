/*
 * The task behind the tools: one `cordon steps` or `cordon live`, started when it is first needed.
 * It is never sent a request that approves a write, or changes a band.
 */
#pragma once

#include "clients/mcp/profile.h"
#include "clients/mcp/server.h"

#define SANDBOX_OUTPUT_MAX (16 * MIB)

struct sandbox {
    const struct profile *profile;
    struct server *server;

    struct cordon_task *task; /* NULL before the start, and after the end */
    bool ready, is_stopping;
    json_t *held;           /* the ids of writes that the operator was left to decide */
    json_t *reply;          /* the awaited one, once it has come */
    struct buffer out, err; /* what a stepped program has printed; the caller empties them */

    /* What `cordon live` has announced. */
    bool is_halted; /* `ending` says why */
    size_t held_count;
    struct buffer denials; /* the caller empties it */

    /* Of the last task. */
    struct error ending;
    int status;
    bool is_final; /* no other may be started */
};

void sandbox_open(struct sandbox *sandbox, const struct profile *profile, struct server *server);

/* Acts on all that cordon has said, without waiting. The task may turn out to have ended. */
void sandbox_take_lines(struct sandbox *sandbox);

/* For a call that is cancelled: denies the writes that wait for the operator. */
void sandbox_deny_held(struct sandbox *sandbox);

/* Starts a task unless there is one, and waits for its program to ask for input. */
bool sandbox_start(struct sandbox *sandbox, uint64_t timeout_ms, struct error *error);

/* Takes the request's reference, and returns the reply, or NULL if the task has ended. */
json_t *sandbox_ask(struct sandbox *sandbox, json_t *request);

/* Ends the task, if there is one. What finished calls wrote to its files still comes back. */
void sandbox_stop(struct sandbox *sandbox);

/* Lets the program finish, so that outputs and volumes come back, and returns cordon's status. */
int sandbox_finish(struct sandbox *sandbox);

/* How a program or task ended, in words, from a step's reply or a result. */
void sandbox_describe_ending(const json_t *ending, struct error *out);

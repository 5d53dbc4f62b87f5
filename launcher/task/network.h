/* The gateway and the broker, from the launcher's side of net/launcher_protocol.h. */
#pragma once

#include <jansson.h>

#include "base/loop.h"
#include "base/process.h"

struct network_helper {
    struct task *task;
    const char *name;
    struct process process;
    struct watch channel; /* it is polled for as long as the helper is up */
    bool ready;
};

struct network {
    /* A command may set these before task_open_grants. */
    bool without_gateway; /* it will speak to the broker itself, over `exchanges` */
    const uint8_t *seed;  /* 32 bytes, for the CA's key; or NULL for random ones */
    json_t *state;        /* the broker's, to go on from; at the end, its last */
    void (*observe)(struct task *task, const char *event, const json_t *record); /* once logged */

    int exchanges;
    int frames; /* the monitor's end */
    const char *ca;
    struct network_helper gateway, broker;
    struct network_call *calls;
    json_int_t last_call;
    bool stopping;
};

/* With a network grant: starts both, and turns the loop until the guest may start. */
bool network_start(struct task *task);

/* Sends the broker a message, and takes the reference. A failure ends the task. */
bool network_tell(struct task *task, json_t *message);

/*
 * The same for a message that has a reply. `done` is called once, from the loop or network_stop,
 * and borrows the reply. If the broker never answers, the reply has only an `error`.
 */
void network_call(struct task *task, json_t *message, void (*done)(void *context, json_t *reply),
                  void *context);
/* Drops the replies that are due to this context. */
void network_hang_up(struct task *task, const void *context);

/*
 * Turns the loop until the broker has given its status, so it is not for a callback. The broker
 * answers in order. NULL without a broker, or if the task ends first, or the deadline of
 * `patience`, a watch in the loop or NULL.
 */
json_t *network_status(struct task *task, const struct watch *patience);

/* Gives requests in flight a second to reach the log, then kills both. */
void network_stop(struct task *task);

/* secrets.c: the sources that --secret names. Values go to the broker, and nowhere else. */

/* Matches sources to grants, reads variables and files, and drops the variables. May block. */
bool secrets_open(struct task *task);
/* Sends what was read, runs the commands, and turns the loop until each has given its first. */
bool secrets_start(struct task *task);
void secrets_stop(struct task *task);

/*
 * secret_text.c: turns what a source gave (docs/commands.md) into the bare value, in place. It is
 * the value and white space, or a JSON object: ours, or that of AWS's credential_process. *expires
 * is in Unix seconds, as `now` is, or 0. No error quotes any of the text.
 */
bool secret_text_parse(struct buffer *text, int64_t now, int64_t *expires, struct error *error);

/*
 * The control protocol (docs/control.md): JSON Lines, from clients of the --control socket or on a
 * pair of descriptors. No client can block the loop, or make cordon hold more than a stated amount.
 */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/loop.h"

#define CONTROL_VERSION     1
#define CONTROL_CLIENTS_MAX 16
#define CONTROL_LINE_MAX    (64 * MIB)

struct control_client {
    struct task *task; /* NULL in a free slot */
    struct watch input, output;
    struct buffer received, unsent;
    size_t scanned; /* of `received`: no newline lies before */
    size_t sent;    /* of `unsent` */
    size_t unanswered;
    bool awaits_event; /* a command may set it: replies wait, and follow the first event */
    bool skipping;     /* the rest of a line that was too long */
    bool input_ended;  /* it may still read its replies */
    bool output_ended;
    bool left; /* every line of its has been taken, and no more will come */
};

/* It must get exactly one control_reply, now or later, which frees it. */
struct control_request {
    struct task *task;
    struct control_client *client;
    json_t *json;
    const struct control_op *op;
    struct control_request *next; /* in the queue */
};

struct control_op {
    const char *name;
    /* Returns what control_reply takes, or NULL if the reply is to come later. */
    json_t *(*run)(struct control_request *request);
    const char *members[6]; /* those allowed besides op and req */
};

struct control {
    /* A command may set these ops, ended by a NULL name. It runs their requests from the queue. */
    const struct control_op *queued_ops;
    struct control_request *queue;

    const char *path; /* while the socket exists */
    struct watch listener;
    struct control_client clients[CONTROL_CLIENTS_MAX];
};

/* Makes the socket that --control names, if it does. */
bool control_listen(struct task *task);
void control_unlisten(struct task *task);

/* NULL if there are too many. A socket is both descriptors, is non-blocking, and will be closed. */
struct control_client *control_add_client(struct task *task, int input, int output);

/* Takes the reference to `fields`, an object, and adds ok and req. */
void control_reply(struct control_request *request, json_t *fields);
/* The fields of an error. */
json_t *control_refusal(const char *code, const char *format, ...) PRINTF_LIKE(2);

/* Sends an object with an "event" to a client, or with NULL to all. Takes the reference. */
void control_announce(struct task *task, struct control_client *client, json_t *event);

/* Whether any client can both hear a question and answer it. */
bool control_has_listener(const struct task *task);

/* Refuses what is queued, announces the end with the result, and sends all that is unsent. */
void control_finish(struct task *task);

/* control_ops.c, for control.c. The first returns as an op's `run` does. */
json_t *control_run(struct control_request *request);
void control_greet(struct control_client *client);

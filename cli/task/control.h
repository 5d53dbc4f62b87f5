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

struct task;

struct control_client {
    struct task *task; /* NULL in a free slot */
    struct watch input, output;
    struct buffer received, unsent;
    size_t scanned; /* of `received`: no newline lies before */
    size_t sent;    /* of `unsent` */
    size_t unanswered;
    bool awaits_event; /* a command may set it: replies stay in `held` until an event has gone */
    struct buffer held;
    bool is_socket;
    bool skipping;    /* the rest of a line that was too long */
    bool input_ended; /* it may still read its replies */
    bool output_ended;
    bool left; /* every line of its has been taken, and no more will come */
};

/* It must get exactly one control_reply or control_refuse, now or later, which frees it. */
struct control_request {
    struct task *task;
    struct control_client *client;
    json_t *json;
};

struct control_op {
    const char *name;
    const char *members; /* allowed besides op and req, each between spaces: " id reason " */
    void (*run)(struct control_request *request);
};

struct control {
    /* A command may set these. */
    const struct control_op *more_ops;               /* ended by a NULL name */
    void (*on_leave)(struct control_client *client); /* when `left` becomes true */
    void *context;

    const char *path; /* while the socket exists */
    struct watch listener;
    struct control_client clients[CONTROL_CLIENTS_MAX];
};

/* Makes the socket that --control names, if it does. */
bool control_listen(struct task *task);
void control_unlisten(struct task *task);

/* NULL if there are too many. A socket is both descriptors, is non-blocking, and will be closed. */
struct control_client *control_add_client(struct task *task, int input, int output);

/* Takes the reference to `fields`, an object or NULL, and adds ok and req. */
void control_reply(struct control_request *request, json_t *fields);
void control_refuse(struct control_request *request, const char *code, const char *format, ...)
    PRINTF_LIKE(3);

/* Sends an object with an "event" to a client, or with NULL to all. Takes the reference. */
void control_announce(struct task *task, struct control_client *client, json_t *event);

/* Whether any client can both hear a question and answer it. */
bool control_has_listener(const struct task *task);

/* Announces the end with the task's result, and sends what clients have still to read. */
void control_finish(struct task *task);

/* Between the files of the protocol. */
void control_run(struct control_request *request);
void control_greet(struct control_client *client);

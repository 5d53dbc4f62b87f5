/*
 * The control protocol (docs/control.md): JSON Lines, from clients on a socket or a pair of
 * descriptors. This part carries requests, replies and events. What a request does is up to the
 * services that are added to it.
 *
 * A client speaks for the operator, and the guest has no way to become one. Still, no client can
 * block the loop, or make cordon hold more than a stated amount.
 */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "launcher/task/life.h"

#define CONTROL_VERSION      1
#define CONTROL_CLIENTS_MAX  16
#define CONTROL_SERVICES_MAX 2
#define CONTROL_LINE_MAX     (64 * MIB)

enum client_input {
    INPUT_OPEN,
    INPUT_CLOSED,   /* some of its lines may not have been taken yet */
    INPUT_FINISHED, /* no more requests will come. It may still read its replies */
};

struct control_client {
    struct control *control; /* NULL in a free slot */
    struct watch input, output;
    size_t unanswered;

    enum client_input input_state;
    struct buffer received;
    size_t scanned; /* of `received`: no newline lies before */
    bool skipping;  /* the rest of a line that was too long */

    struct buffer unsent;
    size_t sent; /* of `unsent` */
    bool output_ended;

    /* A command may set these for the client that has started the task. */
    bool awaits_event; /* replies wait, and follow the first event */
    bool stays;        /* its socket is kept until the task's end, even once it has finished */
};

/* It must get exactly one control_reply, now or later, which frees it. */
struct control_request {
    struct control_client *client;
    json_t *json;
    const struct control_op *op;
    void *context;                /* of the service that has the op */
    struct control_request *next; /* in the queue */
};

struct control_op {
    const char *name;
    /* Returns what control_reply takes, or NULL if the reply is to come later. */
    json_t *(*run)(struct control_request *request);
    const char *members[8]; /* those allowed besides op and req */
};

struct control_service {
    const struct control_op *ops; /* ended by a NULL name */
    void *context;
    bool queued; /* its ops may turn the loop, so they wait for control_serve_queue */

    /* Either may be NULL. */
    void (*greet)(void *context, struct control_client *client);
    void (*deserted)(void *context); /* no client is left that could answer a question */
};

struct control {
    struct life *life;

    struct control_service services[CONTROL_SERVICES_MAX];
    size_t service_count;
    struct control_client clients[CONTROL_CLIENTS_MAX];
    struct control_request *queue;

    const char *socket_path; /* while the named socket exists; or NULL */
    struct watch listener;
};

void control_add_service(struct control *control, struct control_service service);

/* NULL if there are too many. A socket is both descriptors, is non-blocking, and will be closed. */
struct control_client *control_add_client(struct control *control, int input, int output);

/* The named socket is its owner's alone, and exists only while it listens. */
bool control_socket_listen(struct control *control, const char *path, struct error *error);
/* Clients that have connected stay. It does nothing if there is no socket. */
void control_socket_remove(struct control *control);

/* Whether any client can both hear a question and answer it. */
bool control_has_listener(const struct control *control);

/* Takes the reference to `fields`, an object, and adds ok and req. */
void control_reply(struct control_request *request, json_t *fields);
/* The fields of an error. */
json_t *control_refusal(const char *code, const char *format, ...) PRINTF_LIKE(2);

/* Sends an object with an "event" to a client, or with NULL to all. Takes the reference. */
void control_announce(struct control *control, struct control_client *client, json_t *event);
/*
 * The same, to all, for an event that the guest can cause at will. A socket that has room gets it
 * before this returns. A client that is far behind does not get it.
 */
void control_announce_at_once(struct control *control, json_t *event);

/*
 * Runs the oldest queued request, if there is one, so it is not for a callback. An op that returns
 * NULL has met the task's end, and stays queued for control_finish to refuse.
 */
void control_serve_queue(struct control *control);

/* Refuses what is queued, announces the end with these fields, and sends all that is unsent. */
void control_finish(struct control *control, json_t *result);

/*
 * The gateway or the broker, as a child process with a channel (net/launcher_protocol.h). Both meet
 * the guest's bytes, so neither is trusted: one that dies, stalls or talks nonsense ends the task.
 */
#pragma once

#include <jansson.h>

#include "base/process.h"
#include "launcher/task/life.h"

struct network_helper {
    struct life *life;
    const char *name;
    /*
     * Acts on a message, which may be NULL if it was no object. False if it breaks the protocol.
     * To keep the descriptor that came with it, set *fd to -1.
     */
    bool (*hear)(void *context, json_t *message, int *fd);
    void *context;

    struct process process;
    struct watch channel; /* it is polled for as long as the helper is up */
    bool ready;           /* `hear` sets it, and has a minute to do so */
};

/* `links` are its descriptors from NET_FD_EXCHANGES on. They are closed here once it has them. */
bool helper_start(struct network_helper *helper, const int *links, size_t link_count,
                  struct error *error);

static inline bool helper_is_up(const struct network_helper *helper)
{
    return helper->channel.events != 0;
}

/* Takes the reference to the message. `fd` goes with it, or is -1. A failure ends the task. */
bool helper_tell(struct network_helper *helper, json_t *message, int fd);

/* Whether it has work to do, even if it gets no CPU. False too if /proc does not say. */
bool helper_is_awake(const struct network_helper *helper);

/* It is not reaped, so its CPU time can still be read. */
void helper_kill(struct network_helper *helper);

/* Messages to the broker, and their replies. */

typedef void broker_reply_handler(void *context, json_t *reply);

struct broker_link {
    struct network_helper helper;
    struct broker_call *calls; /* those that wait for a reply */
    json_int_t last_call;
};

/* Takes the reference to the message. A failure ends the task. */
bool broker_tell(struct broker_link *broker, json_t *message);

/*
 * The same for a message that has a reply. `done` is called once, from the loop or from
 * broker_fail_calls, and borrows the reply.
 */
void broker_call(struct broker_link *broker, json_t *message, broker_reply_handler *done,
                 void *context);
/* Drops the replies that are due to this context. */
void broker_hang_up(struct broker_link *broker, const void *context);

/* For the broker's "reply" message. False if no call waits for it. */
bool broker_take_reply(struct broker_link *broker, json_t *reply);
/* Gives each call that still waits a reply that has only an `error`. */
void broker_fail_calls(struct broker_link *broker);

/*
 * Turns the loop until the broker has given its status, which it does only after it has dealt with
 * all earlier messages. Returns a new object. It is NULL without a broker, if the task ends first,
 * or if the deadline of `patience` passes. That is a watch in the loop, or NULL.
 */
json_t *broker_status(struct broker_link *broker, const struct watch *patience);
/* The same for a task that has ended. */
json_t *broker_last_status(struct broker_link *broker, const struct watch *patience);

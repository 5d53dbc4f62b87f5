/* Messages to the broker, and their replies (net/launcher_protocol.h). */
#pragma once

#include "launcher/task/helper.h"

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

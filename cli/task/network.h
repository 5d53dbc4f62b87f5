/* The gateway and the broker, from the launcher's side of net/launcher_protocol.h. */
#pragma once

#include <jansson.h>

#include "base/loop.h"
#include "base/process.h"

struct task;

struct network_helper {
    struct task *task;
    const char *name;
    struct process process;
    struct watch channel;
    bool ready;
};

struct network {
    /* A command may set these before task_open_grants. */
    bool without_gateway; /* it will speak to the broker itself, over `exchanges` */
    bool has_seed;
    uint8_t seed[32]; /* of the CA's key; random unless has_seed */
    json_t *state;    /* the broker's, to go on from; at the end, its last */
    void (*observe)(struct task *task, const char *event, const json_t *record); /* once logged */

    int exchanges;
    int frames; /* the monitor's end */
    char *ca;
    struct network_helper gateway, broker;
    struct network_call *calls;
    json_int_t last_call;
    json_int_t in_flight; /* while stopping */
    uint64_t cpu_ns;      /* what the two used, once they are stopped */
};

/* With a network grant: starts both, and turns the loop until the guest may start. */
bool network_start(struct task *task);

static inline bool network_is_up(const struct network *network)
{
    return network->broker.channel.events != 0;
}

/* Sends the broker a message, and takes the reference. A failure ends the task. */
bool network_tell(struct task *task, json_t *message);

/*
 * The same for a message that has a reply. `done` is called once, from the loop or network_stop,
 * and borrows the reply. If the broker never answers, the reply has only an `error`.
 */
void network_call(struct task *task, json_t *message, void (*done)(void *context, json_t *reply),
                  void *context);

/* Gives requests in flight a second to reach the log, then kills both. */
void network_stop(struct task *task);

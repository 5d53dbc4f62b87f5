/*
 * A task's network: starting the gateway and the broker, and acting on what they say
 * (net/launcher_protocol.h).
 *
 * The broker sends nothing upstream until the launcher has acknowledged the record of it. So a
 * record that cannot be logged, or that the observer refuses, stops its request: the broker is
 * killed before it hears anything.
 */
#pragma once

#include "launcher/approvals/approvals.h"
#include "launcher/log/log.h"
#include "launcher/task/advice.h"
#include "launcher/task/helper.h"
#include "launcher/task/listeners.h"
#include "launcher/task/load.h"

/* Sees each of the broker's records once it is in the log, before the broker may act on it. */
struct network_observer {
    /* `advice` is the broker's text for the operator, or NULL. False stops the request. */
    bool (*see)(void *context, const char *event, const json_t *record, const char *advice);
    void *context;
    bool tells_denials; /* to the operator, so that stderr need not */
};

struct network_settings {
    const char *proxy;      /* or NULL */
    const char *checkpoint; /* the digest of the one that is resumed, or NULL */
    const json_t *state;    /* the broker's and the gateway's, to go on from; or NULL */
    struct digest seed;     /* of the CA's key */
    bool has_checkpoints;   /* so the gateway needs an address book */
    bool planning;          /* writes are recorded in a plan */
};

struct network {
    struct life *life;
    const struct loaded_task *loaded;
    struct task_log *log;
    struct advice *advice;
    struct approvals *approvals;

    /* A command may set these before network_start. */
    bool without_gateway; /* it will speak to the broker itself, over `exchanges` */
    struct network_observer observer;

    struct network_helper gateway;
    struct broker_link broker;
    struct listeners listeners; /* chosen before network_start */
    int exchanges;              /* the gateway's end of its link to the broker */
    int frames;                 /* the monitor's end of its link to the gateway */
    int addresses;      /* the gateway's address book if the task has checkpoints, or else -1 */
    const char *ca;     /* the gateway's certificate, as PEM, once it is ready */
    json_t *last_state; /* the broker's, after network_stop; or NULL */
};

/* For a task with a network grant: starts both helpers, and waits for neither. */
bool network_start(struct network *network, const struct network_settings *settings,
                   struct error *error);
/* Turns the loop until the guest may start. Returns whether the task goes on. */
bool network_await_start(struct network *network, const struct network_settings *settings);

/* Adds the gateway's address book, as it is now, to a checkpoint's state. False with errno. */
bool network_save_addresses(const struct network *network, json_t *state);

/* Gives requests in flight a second to reach the log, and then kills both helpers. */
void network_stop(struct network *network);

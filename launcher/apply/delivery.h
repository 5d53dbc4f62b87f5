/*
 * Sending a plan's writes, in order and each at most once.
 *
 * A later write may depend on an earlier one. So none is sent while one before it is anything but
 * applied, or dropped by the operator.
 */
#pragma once

#include "launcher/apply/courier.h"
#include "launcher/task/network.h"

struct delivery {
    struct life *life;
    const struct table *table;
    struct network *network;
    const struct courier *courier;
    struct journal *journal;
    bool resend[PLAN_WRITES_MAX + 1]; /* by id: the operator wants it sent again */

    /* The rest is delivery.c's. */
    const struct band *band;
    const struct planned_write *write; /* the one that is under way, or NULL */
    enum {
        DELIVERY_PROPOSED,
        DELIVERY_APPROVED, /* it is marked, and may have left */
        DELIVERY_ANSWERED,
    } stage; /* how far the broker's records say that it has come */
};

/* The network must have this observer from its start. */
struct network_observer delivery_observer(struct delivery *delivery);

/* Sends what may be sent, reports each write on stdout, and ends the task. */
void delivery_run(struct delivery *delivery);

/* The broker's side of net/launcher_protocol.h. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "net/broker/request.h"
#include "net/launcher_protocol.h"
#include "net/service.h"

/* It lives on the stack of the fiber that waits. */
struct waiter {
    json_int_t id;
    struct fiber *fiber; /* NULL once the record is logged */
    struct waiter *next;
};

struct order {
    struct broker *broker;
    json_t *message;
};

static _Noreturn void launcher_lost(void)
{
    if (errno == EPIPE)
        _exit(0);
    service_fail(NET_BROKER_NAME, "a message to or from the launcher was broken");
}

void control_send(struct fiber *self, json_t *message, int file)
{
    while (!json_send(NET_FD_LAUNCHER, json_incref(message), file)) {
        if (errno != EAGAIN)
            launcher_lost();
        fiber_park(self, NET_FD_LAUNCHER, POLLOUT);
    }
    json_decref(message);
}

void control_log(struct broker *broker, struct fiber *self, enum log_wait wait, const char *event,
                 json_t *record)
{
    json_int_t id = ++broker->last_record;
    json_t *message =
        json_pack("{ss sI ss so sb sO*}", "type", "log", "id", id, "event", event, "record", record,
                  "sync", wait == LOG_AND_SYNC, "notice", json_object_get(record, "notice"));
    json_object_del(record, "notice");
    control_send(self, message, -1);
    if (wait == LOG_AND_GO)
        return;
    struct waiter waiter = {id, self, broker->waiters};
    broker->waiters = &waiter;
    while (waiter.fiber)
        fiber_park(self, -1, 0);
    struct waiter **link = &broker->waiters;
    while (*link != &waiter)
        link = &(*link)->next;
    *link = waiter.next;
}

static json_int_t number(const json_t *message, const char *name)
{
    return json_integer_value(json_object_get(message, name));
}

static struct route *named_route(struct broker *broker, const json_t *message)
{
    const char *name = json_get_text(message, "grant");
    for (size_t i = 0; name && i < broker->route_count; i++)
        if (strcmp(broker->routes[i].grant->name, name) == 0)
            return &broker->routes[i];
    return NULL;
}

static void take_logged(struct broker *broker, const json_t *message)
{
    for (struct waiter *waiter = broker->waiters; waiter; waiter = waiter->next) {
        if (waiter->id == number(message, "id")) {
            fiber_wake(waiter->fiber);
            waiter->fiber = NULL;
        }
    }
}

static void take_secret(struct broker *broker, const json_t *message)
{
    struct route *route = named_route(broker, message);
    const char *value = json_get_text(message, "value");
    struct error error = {"the launcher sent a secret that no grant takes"};
    if (!route || !value || !grant_needs_secret(route->grant) ||
        !secret_check(route->grant, value, &error))
        service_fail(NET_BROKER_NAME, error.text);
    wallet_store(&route->wallet, &route->grant->credential, value,
                 (time_t)number(message, "expires"));
}

void control_reply(struct fiber *self, const json_t *order, json_t *members, const char *error)
{
    json_t *reply = json_pack("{ss sO ss*}", "type", "reply", "req", json_object_get(order, "req"),
                              "error", error);
    json_object_update_new(reply, members);
    control_send(self, reply, -1);
}

/* These two return why they did nothing, or NULL. */

static const char *revoke_grant(struct broker *broker, struct fiber *self, const json_t *order)
{
    const struct route *route = named_route(broker, order);
    if (!route)
        return "the task has no network grant of that name";
    broker->allowance.revoked |= grant_bit(&broker->table, route->grant);
    broker_enforce(broker, NULL);
    control_log(broker, self, LOG_AND_WAIT, "revoke",
                json_pack("{ss ss}", "grant", route->grant->name, "reason", "the host revoked it"));
    return NULL;
}

static const char *move_band(struct broker *broker, struct fiber *self, const json_t *order)
{
    const char *name = json_get_text(order, "name");
    const char *problem = allowance_set_band(&broker->allowance, name ? name : "");
    if (problem)
        return problem;
    broker_enforce(broker, NULL);
    control_log(broker, self, LOG_AND_WAIT, "band",
                json_pack("{ss ss}", "name", name, "reason", "the host moved the task"));
    return NULL;
}

static json_t *status(const struct broker *broker)
{
    int in_flight = 0, tunnels = 0;
    for (size_t i = 0; i < EXCHANGE_CONNECTIONS_MAX; i++) {
        const struct connection *connection = broker->connections[i];
        in_flight += connection && connection->phase != PHASE_IDLE;
        tunnels += connection && connection->tunnel;
    }
    json_t *state = allowance_save(&broker->allowance);
    json_object_set_new(state, "elapsed_ms",
                        json_integer((json_int_t)((loop_now() - broker->started) / NS_PER_MS)));
    return json_pack("{si si so}", "in_flight", in_flight, "tunnels", tunnels, "state", state);
}

/* Each order has a fiber of its own, since it may wait for the log. They begin in turn. */
static void obey(struct fiber *self, void *argument)
{
    struct order order = *(struct order *)argument;
    free(argument);
    const char *type = json_get_text(order.message, "type");
    if (strcmp(type, "revoke") == 0)
        control_reply(self, order.message, NULL, revoke_grant(order.broker, self, order.message));
    else if (strcmp(type, "band") == 0)
        control_reply(self, order.message, NULL, move_band(order.broker, self, order.message));
    else if (strcmp(type, "status") == 0)
        control_reply(self, order.message, status(order.broker), NULL);
    else if (strcmp(type, "dry_run") != 0 || !hold_take(order.broker, order.message, true))
        control_reply(self, order.message, NULL, "no such write is free for a dry run");
    json_decref(order.message);
}

static void take(struct broker *broker, json_t *message)
{
    const char *type = json_get_text(message, "type");
    if (strcmp(type, "logged") == 0) {
        take_logged(broker, message);
    } else if (strcmp(type, "secret") == 0) {
        take_secret(broker, message);
    } else if (strcmp(type, "verdict") == 0) {
        hold_take(broker, message, false);
    } else {
        struct order *order = xcalloc(1, sizeof *order);
        *order = (struct order){broker, json_incref(message)};
        fiber_start(&broker->fibers, obey, order, NULL);
    }
}

void control_serve(struct fiber *self, void *argument)
{
    control_send(self, json_pack("{ss}", "type", "ready"), -1);
    for (;;) {
        json_t *message = json_receive(NET_FD_LAUNCHER, NULL);
        if (json_get_text(message, "type"))
            take(argument, message);
        else if (!message && errno == EAGAIN)
            fiber_park(self, NET_FD_LAUNCHER, POLLIN);
        else
            launcher_lost();
        json_decref(message);
    }
}

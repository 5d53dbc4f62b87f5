/* The broker's side of net/launcher_protocol.h. */
#include <unistd.h>

#include "base/clock.h"
#include "net/broker/broker.h"

/* It lives on the stack of the fiber that waits. */
struct waiter {
    json_int_t id;
    struct fiber *fiber; /* NULL once the record is logged */
    LIST_ENTRY(waiter) peers;
};

/* Follows a call on the launcher's channel that failed. */
static void await_launcher(short events)
{
    if (errno == EPIPE)
        _exit(0);
    if (errno != EAGAIN)
        service_fail("a message to or from the launcher was broken");
    fiber_park(NET_FD_LAUNCHER, events);
}

void control_send(json_t *message, int file)
{
    while (!json_send(NET_FD_LAUNCHER, json_incref(message), file))
        await_launcher(POLLOUT);
    json_decref(message);
}

void control_log(struct broker *broker, enum log_wait wait, const char *event, json_t *record)
{
    struct waiter waiter = {.id = ++broker->last_record, .fiber = fiber_self()};
    json_t *message = json_pack("{ss sI ss so sb sO*}", "type", "log", "id", waiter.id, "event",
                                event, "record", record, "sync", wait == LOG_AND_SYNC, "notice",
                                json_object_get(record, "notice"));
    json_object_del(record, "notice");
    control_send(message, -1);
    LIST_INSERT_HEAD(&broker->waiters, &waiter, peers);
    while (wait != LOG_AND_GO && waiter.fiber)
        fiber_park(-1, 0);
    LIST_REMOVE(&waiter, peers);
}

void control_answer(const json_t *order, json_t *members, const char *error)
{
    json_t *reply = json_pack("{ss sO ss*}", "type", "reply", "req", json_object_get(order, "req"),
                              "error", error);
    json_object_update_new(reply, members);
    control_send(reply, -1);
}

static struct route *named_route(struct broker *broker, const json_t *message)
{
    const struct grant *grant = table_grant(&broker->table, json_get_text(message, "grant") ?: "");
    return grant && grant_is_network(grant) ? &broker->routes[grant - broker->table.grants] : NULL;
}

static void take_logged(struct broker *broker, const json_t *message)
{
    for (struct waiter *each = LIST_FIRST(&broker->waiters); each; each = LIST_NEXT(each, peers)) {
        if (each->id == json_get_integer(message, "id")) {
            fiber_wake(each->fiber);
            each->fiber = NULL;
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
        service_fail(error.text);
    credential_store(route, value, (time_t)json_get_integer(message, "expires"));
}

/* These two return why they did nothing, or NULL. */

static const char *revoke_grant(struct broker *broker, const struct route *route)
{
    if (!route)
        return "the task has no network grant of that name";
    broker->allowance.revoked |= grant_bit(&broker->table, route->grant);
    broker_enforce(broker, NULL);
    control_log(broker, LOG_AND_WAIT, "revoke",
                json_pack("{ss ss}", "grant", route->grant->name, "reason", "the host revoked it"));
    return NULL;
}

static const char *move_band(struct broker *broker, const char *name)
{
    const char *problem = allowance_set_band(&broker->allowance, name);
    if (problem)
        return problem;
    broker_enforce(broker, NULL);
    control_log(broker, LOG_AND_WAIT, "band",
                json_pack("{ss ss}", "name", name, "reason", "the host moved the task"));
    return NULL;
}

static json_t *status(const struct broker *broker)
{
    fiber_yield(); /* so that what clients sent before the order is counted */
    int in_flight = 0, tunnels = 0;
    for (struct connection *at = LIST_FIRST(&broker->connections); at; at = LIST_NEXT(at, peers)) {
        in_flight += at->request != NULL;
        tunnels += at->request && at->request->tunnel;
    }
    json_t *state = allowance_save(&broker->allowance);
    json_set_integer(state, "elapsed_ms", (loop_now() - broker->started) / NS_PER_MS);
    return json_pack("{si si so}", "in_flight", in_flight, "tunnels", tunnels, "state", state);
}

/* Takes one message. That may wait for the log, so another fiber takes the next. */
static void take_message(void *broker)
{
    json_auto_t *message = NULL;
    while (!(message = json_receive(NET_FD_LAUNCHER, NULL)))
        await_launcher(POLLIN);
    fiber_start(take_message, broker, NULL);
    if (json_text_is(message, "type", "logged"))
        take_logged(broker, message);
    else if (json_text_is(message, "type", "secret"))
        take_secret(broker, message);
    else if (json_text_is(message, "type", "verdict"))
        hold_take(broker, message, false);
    else if (json_text_is(message, "type", "revoke"))
        control_answer(message, NULL, revoke_grant(broker, named_route(broker, message)));
    else if (json_text_is(message, "type", "band"))
        control_answer(message, NULL, move_band(broker, json_get_text(message, "name") ?: ""));
    else if (json_text_is(message, "type", "status"))
        control_answer(message, status(broker), NULL);
    else if (!json_text_is(message, "type", "dry_run"))
        service_fail("the launcher sent a message of an unknown type");
    else if (!hold_take(broker, message, true))
        control_answer(message, NULL, "no such write is free for a dry run");
}

void control_serve(void *broker)
{
    control_send(json_pack("{ss}", "type", "ready"), -1);
    take_message(broker);
}

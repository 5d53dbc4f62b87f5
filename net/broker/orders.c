#include "net/broker/orders.h"

#include "base/clock.h"
#include "net/broker/enforce.h"
#include "net/broker/hold.h"
#include "net/broker/inbound.h"
#include "net/launcher_protocol.h"
#include "net/service.h"

static void take_logged(struct broker *broker, json_t *message)
{
    log_acknowledge(&broker->log, json_get_integer(message, "id"));
}

static void take_secret(struct broker *broker, json_t *message)
{
    struct route *route = broker_route_named(broker, json_get_text(message, "grant"));
    const char *value = json_get_text(message, "value");
    if (!route || !value || !grant_needs_secret(route->grant))
        service_fail("the launcher sent a secret that no grant takes");

    struct error error;
    if (!secret_check(route->grant, value, &error))
        service_fail(error.text);

    credential_store(&route->keeper, value, (time_t)json_get_integer(message, "expires"));
}

static void take_revoke(struct broker *broker, json_t *order)
{
    const struct route *route = broker_route_named(broker, json_get_text(order, "grant"));
    if (!route) {
        launcher_answer(order, NULL, "the task has no network grant of that name");
        return;
    }

    broker->allowance.revoked |= grant_bit(&broker->table, route->grant);
    enforce_allowance(broker, NULL);

    log_event(&broker->log, LOG_AND_WAIT, "revoke",
              json_pack("{ss ss}", "grant", route->grant->name, "reason", "the host revoked it"));
    launcher_answer(order, NULL, NULL);
}

static void take_band(struct broker *broker, json_t *order)
{
    const char *name = json_get_text(order, "name");
    const char *problem = allowance_set_band(&broker->allowance, name ? name : "");
    if (problem) {
        launcher_answer(order, NULL, problem);
        return;
    }
    enforce_allowance(broker, NULL);

    log_event(&broker->log, LOG_AND_WAIT, "band",
              json_pack("{ss ss}", "name", name, "reason", "the host moved the task"));
    launcher_answer(order, NULL, NULL);
}

static void take_status(struct broker *broker, json_t *order)
{
    /* What clients sent before the order is to be counted. */
    fiber_yield();

    int in_flight = 0;
    int tunnels = 0;
    connections_for_each (connection, broker) {
        if (!connection->request)
            continue;
        in_flight++;
        if (connection->request->stage == STAGE_TUNNEL)
            tunnels++;
    }

    json_t *state = allowance_save(&broker->allowance);
    json_set_integer(state, "elapsed_ms", (loop_now() - broker->started) / NS_PER_MS);
    json_t *status =
        json_pack("{si si so}", "in_flight", in_flight, "tunnels", tunnels, "state", state);
    launcher_answer(order, status, NULL);
}

static void take_listener(struct broker *broker, const json_t *message, int fd)
{
    struct route *route = broker_route_named(broker, json_get_text(message, "grant"));
    if (!json_text_is(message, "type", "listen") || !route || route->grant->kind != GRANT_LISTEN)
        service_fail("the launcher sent a socket that no grant takes");

    inbound_start(route, fd);
}

static const struct order {
    const char *type;
    void (*take)(struct broker *broker, json_t *message);
    bool waits; /* for the log, whose acknowledgement another fiber must then be there to read */
} orders[] = {
    {"logged", take_logged, false},        {"secret", take_secret, false},
    {"verdict", hold_take_verdict, false}, {"dry_run", hold_take_dry_run, true},
    {"revoke", take_revoke, true},         {"band", take_band, true},
    {"status", take_status, true},
};

static const struct order *find_order(const json_t *message)
{
    for (size_t i = 0; i < ARRAY_COUNT(orders); i++)
        if (json_text_is(message, "type", orders[i].type))
            return &orders[i];
    service_fail("the launcher sent a message of an unknown type");
}

static void take_orders(void *broker)
{
    for (;;) {
        int file = -1;
        json_auto_t *message = launcher_receive(&file);

        /* No other order comes with a descriptor. */
        if (file >= 0) {
            take_listener(broker, message, file);
            continue;
        }

        const struct order *order = find_order(message);

        if (order->waits)
            fiber_start(take_orders, broker, NULL);
        order->take(broker, message);
        if (order->waits)
            return;
    }
}

void orders_serve(void *broker)
{
    launcher_send(json_pack("{ss}", "type", "ready"), -1);
    take_orders(broker);
}

#include "net/broker/broker.h"

#include "base/alloc.h"

void broker_open_routes(struct broker *broker)
{
    broker->routes = xcalloc(broker->table.grant_count + 1, sizeof *broker->routes);

    for (size_t i = 0; i < broker->table.grant_count; i++) {
        const struct grant *grant = &broker->table.grants[i];
        if (!grant_is_network(grant))
            continue;

        struct route *route = &broker->routes[i];
        route->broker = broker;
        route->grant = grant;
        route->keeper.grant = grant;
        route->keeper.identity = &broker->identity;
        dialler_open(&route->dialler, &broker->network, grant);
    }
}

struct route *broker_route_named(const struct broker *broker, const char *name)
{
    const struct grant *grant = name ? table_grant(&broker->table, name) : NULL;
    if (!grant || !grant_is_network(grant))
        return NULL;
    return &broker->routes[grant - broker->table.grants];
}

struct route *broker_route_to(const struct broker *broker, const struct endpoint *endpoint)
{
    /* No two grants of a table cover one endpoint. */
    for (size_t i = 0; i < broker->table.grant_count; i++) {
        struct route *route = &broker->routes[i];
        if (!route->grant)
            continue;

        /* Guard: listen-lets-nothing-out */
        if (route->grant->kind == GRANT_LISTEN)
            continue;
        if (endpoint_covers(&route->grant->server, endpoint))
            return route;
    }
    return NULL;
}

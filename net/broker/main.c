/* cordon-broker: reads its orders and the host's files, enters its jail, and serves. */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "net/broker/broker.h"
#include "net/launcher_protocol.h"
#include "net/service.h"

static const struct jail_rule rules[] = {
    SERVICE_JAIL_RULES,
    JAIL_ALLOW(read),                     /* servers */
    JAIL_ALLOW(write),                    /* servers, and held bodies */
    JAIL_ALLOW_IF(socket, 0, AF_INET),    /* servers and DNS, but no local socket of the host's */
    JAIL_ALLOW_IF(socket, 0, AF_INET6),   /* the same */
    JAIL_ALLOW(connect),                  /* the same */
    JAIL_ALLOW(shutdown),                 /* half-close */
    JAIL_ALLOW(getsockopt),               /* how a connect ended */
    JAIL_ALLOW(setsockopt),               /* no delay, keep-alive and reset */
    JAIL_ALLOW_IF(fcntl, 1, F_SETFL),     /* a client's channel must not block */
    JAIL_ALLOW(memfd_create),             /* a held body, for the approver */
    JAIL_ALLOW_IF(fcntl, 1, F_ADD_SEALS), /* the same */
};

static bool load_table(struct broker *broker, int file, struct error *error)
{
    struct buffer text = {0};
    if (lseek(file, 0, SEEK_SET) != 0 || !read_to_end(file, &text, TABLE_SIZE_MAX))
        return fail_errno(error, "cannot read the capability table");
    close(file);
    bool ok = table_decode(text.data, text.size, &broker->table, error);
    buffer_free(&text);
    for (size_t i = 0; ok && i < broker->table.grant_count; i++) {
        const struct grant *grant = &broker->table.grants[i];
        if (!grant_is_network(grant))
            continue;
        struct route *route = &broker->routes[broker->route_count++];
        route->grant = grant;
        route->broker = broker;
        ok = endpoint_parse(grant->endpoint, grant->kind == GRANT_TCP, &route->endpoint, error) &&
             (!grant->address || address_range_parse(grant->address, &route->range, error));
    }
    return ok;
}

static bool load_allowance(struct broker *broker, const json_t *start, struct error *error)
{
    const json_t *state = json_object_get(start, "state"),
                 *without = json_object_get(start, "without");
    allowance_init(&broker->allowance, &broker->table);
    if (state && !allowance_load(&broker->allowance, state))
        return fail(error, "the saved state of the network grants does not fit this image");
    broker->started =
        loop_now() - (uint64_t)json_integer_value(json_object_get(state, "elapsed_ms")) * NS_PER_MS;
    for (size_t i = 0; i < json_array_size(without); i++) {
        const struct grant *grant =
            table_grant(&broker->table, json_string_value(json_array_get(without, i)));
        if (grant)
            broker->allowance.revoked |= grant_bit(&broker->table, grant);
    }
    return true;
}

static bool start(struct broker *broker, struct error *error)
{
    int file = -1;
    json_t *message = service_start(NET_BROKER_NAME, &file);
    resolver_open(&broker->resolver);
    trust_open(&broker->trust);
    const char *proxy = json_get_text(message, "proxy");
    struct key key;
    broker->identity.task = json_get_text(message, "task");
    broker->identity.image = json_get_text(message, "image");
    broker->identity.checkpoint = json_get_text(message, "checkpoint");
    /* The launcher has checked the table already. */
    return load_table(broker, file, error) && load_allowance(broker, message, error) &&
           (!proxy || proxy_parse(&broker->proxy, proxy, error)) &&
           (!service_read_key(message, "identity_key", &key) ||
            signer_open(&broker->identity.signer, &key, error)) &&
           jail_enter(&(struct jail){rules, ARRAY_COUNT(rules), .connects = true}, error);
}

int main(void)
{
    struct broker *broker = xcalloc(1, sizeof *broker);
    struct error error;
    if (!start(broker, &error))
        service_fail(NET_BROKER_NAME, error.text);
    fiber_start(&broker->fibers, control_serve, broker, NULL);
    for (size_t i = 0; i < broker->route_count; i++)
        if (broker->routes[i].grant->expires_ms)
            fiber_start(&broker->fibers, route_expire, &broker->routes[i], NULL);
    fiber_start(&broker->fibers, connections_accept, broker, NULL);
    for (;;)
        loop_turn(&broker->fibers.loop);
}

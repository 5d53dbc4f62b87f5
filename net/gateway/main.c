/*
 * cordon-gateway: ends the guest's network, and hands the broker typed requests. It parses what
 * the guest sends, so it holds nothing worth stealing, and can connect to nothing.
 */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/json.h"
#include "net/gateway/session.h"
#include "net/launcher_protocol.h"
#include "net/service.h"

static const struct jail_rule rules[] = {
    SERVICE_JAIL_RULES,
    JAIL_ALLOW(recvfrom), /* frames */
    /* Channels. A pair for datagrams could be aimed at any socket of the host's. */
    JAIL_ALLOW_IF(socketpair, 1, SOCK_SEQPACKET | SOCK_NONBLOCK),
};

static bool name_granted(void *context, const char *name)
{
    struct gateway *gateway = context;
    for (size_t i = 0; i < json_array_size(gateway->hosts); i++)
        if (host_matches(json_string_value(json_array_get(gateway->hosts, i)), name))
            return true;
    /* One look-up is several queries, and counts as one denial. */
    if (strcmp(name, gateway->last_refused) != 0)
        session_report_name(name);
    snprintf(gateway->last_refused, sizeof gateway->last_refused, "%s", name);
    return false;
}

static void read_frames(void *context, int events)
{
    (void)events;
    struct gateway *gateway = context;
    struct error error = {""};
    if (link_process(gateway->link, &error))
        return;
    if (error.text[0])
        service_fail(NET_GATEWAY_NAME, error.text);
    /* Sessions pass on what the guest had sent, and end. */
    gateway->guest_ended = true;
    loop_remove(&gateway->fibers.loop, &gateway->frames);
    fibers_wake_all(&gateway->fibers);
}

static bool start(struct gateway *gateway, struct error *error)
{
    json_t *message = service_start(NET_GATEWAY_NAME, NULL);
    struct key seed;
    gateway->hosts = json_object_get(message, "hosts");
    if (!service_read_key(message, "seed", &seed))
        return fail(error, "the launcher sent no seed");
    struct buffer pem = {0};
    if (!authority_open(&gateway->authority, &seed, &pem, error))
        return false;
    json_t *ready = json_pack("{ss ss}", "type", "ready", "ca", pem.data);
    buffer_free(&pem);
    if (!json_send(NET_FD_LAUNCHER, ready, -1))
        return fail_errno(error, "cannot reach the launcher");

    struct link_callbacks callbacks = {gateway, name_granted, session_start, session_wake};
    gateway->link = link_create(NET_FD_FRAMES, &callbacks);
    /* In a fixed order, so that an address that a checkpoint has cached keeps its meaning. */
    for (size_t i = 0; i < json_array_size(gateway->hosts); i++) {
        const char *host = json_string_value(json_array_get(gateway->hosts, i));
        if (host[0] != '*')
            link_address_for(gateway->link, host);
    }
    gateway->frames = (struct watch){NET_FD_FRAMES, .ready = read_frames, .context = gateway};
    loop_add(&gateway->fibers.loop, &gateway->frames);
    return jail_enter(&(struct jail){rules, .count = ARRAY_COUNT(rules)}, error);
}

int main(void)
{
    struct gateway gateway = {0};
    struct error error;
    if (!start(&gateway, &error))
        service_fail(NET_GATEWAY_NAME, error.text);
    for (;;) {
        if (!gateway.guest_ended)
            gateway.frames.events = link_poll_events(gateway.link);
        loop_turn(&gateway.fibers.loop);
    }
}

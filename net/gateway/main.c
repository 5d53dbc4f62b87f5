/*
 * cordon-gateway: ends the guest's network, and hands the broker typed requests. It parses what
 * the guest sends, so it holds nothing worth stealing, and can connect to nothing.
 */
#include <sys/socket.h>

#include "base/alloc.h"
#include "net/gateway/session.h"
#include "net/launcher_protocol.h"
#include "net/service.h"

#define LINK_BUFFER (2 * MIB)

static const struct jail_rule rules[] = {
    SERVICE_JAIL_RULES,
    /* frames */
    JAIL_ALLOW_IF(recvfrom, 0, NET_FD_FRAMES),
    /* Channels. A pair for datagrams could be aimed at any socket of the host's. */
    JAIL_ALLOW_IF(socketpair, 1, SOCK_SEQPACKET | SOCK_NONBLOCK),
    /* room in a channel */
    JAIL_ALLOW_IF(setsockopt, 2, SO_SNDBUF),
};

/*
 * The broker logs what these two refuse. They tell it before the guest hears, which may then exit
 * at once. They never wait, so a flood loses reports.
 */

static bool name_granted(struct link *link, const char *name)
{
    struct gateway *gateway = (struct gateway *)link;
    for (size_t i = 0; i < json_array_size(gateway->hosts); i++)
        if (host_matches(json_string_value(json_array_get(gateway->hosts, i)), name))
            return true;
    /* One look-up is several queries, and counts as one denial. */
    if (strcmp(name, gateway->last_refused) != 0)
        channel_send(NET_FD_EXCHANGES, EXCHANGE_OPEN, name, strlen(name));
    snprintf(gateway->last_refused, sizeof gateway->last_refused, "%s", name);
    return false;
}

static void connecting(struct link_connection *connection)
{
    if (connection)
        fiber_start(session_serve, connection, NULL);
    else
        channel_send(NET_FD_EXCHANGES, EXCHANGE_OPEN, NULL, 0);
}

static void read_frames(void *link)
{
    while (link_process(link))
        fiber_park(NET_FD_FRAMES, POLLIN);
    tcp_wake_all(link, false); /* sessions pass on what the guest had sent, and end */
}

int main(void)
{
    struct gateway *gateway = xcalloc(1, sizeof *gateway);
    json_t *start = service_start(NULL);
    struct key seed;
    json_t *ca =
        service_read_key(start, "seed", &seed) ? authority_open(&gateway->authority, &seed) : NULL;
    if (!ca || !json_send(NET_FD_LAUNCHER, json_pack("{ss so}", "type", "ready", "ca", ca), -1))
        service_fail("cannot make the task's certificate authority, or hand it over");

    struct link *link = &gateway->link;
    link->fd = NET_FD_FRAMES;
    link->name_granted = name_granted;
    link->connecting = connecting;
    link->transport = link_make_transport();
    /* Only for speed: the host may allow less. */
    setsockopt(link->fd, SOL_SOCKET, SO_SNDBUF, &(int){LINK_BUFFER}, sizeof(int));
    /* In a fixed order, so that an address that a checkpoint has cached keeps its meaning. */
    gateway->hosts = json_object_get(start, "hosts");
    for (size_t i = 0; i < json_array_size(gateway->hosts); i++) {
        const char *host = json_string_value(json_array_get(gateway->hosts, i));
        if (host[0] != '*')
            dns_address_for(link, host);
    }
    fiber_start(read_frames, link, NULL);
    service_run(&(struct jail){rules, .count = ARRAY_COUNT(rules)});
}

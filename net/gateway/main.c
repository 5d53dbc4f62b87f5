/*
 * cordon-gateway: ends the guest's network, and hands the broker typed requests. It parses what
 * the guest sends, so it holds nothing worth stealing, and can connect to nothing.
 */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "net/gateway/serve.h"
#include "net/launcher_protocol.h"
#include "net/service.h"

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
 * Has the broker log a name that was refused, or with "" one connection too many. This comes before
 * the guest hears, which may then exit at once. It never waits, so a flood loses reports.
 */
static void report_refusal(const char *name)
{
    channel_send(NET_FD_EXCHANGES, EXCHANGE_OPEN, name, strlen(name));
}

static bool name_granted(struct link *link, const char *name)
{
    struct gateway *gateway = link->owner;

    for (size_t i = 0; i < json_array_size(gateway->hosts); i++) {
        const char *pattern = json_string_value(json_array_get(gateway->hosts, i));
        if (host_matches(pattern, name))
            return true;
    }

    /* One look-up is several queries, and counts as one denial. */
    if (strcmp(name, gateway->last_refused) != 0)
        report_refusal(name);
    snprintf(gateway->last_refused, sizeof gateway->last_refused, "%s", name);
    /* Guard: granted-names */
    return false;
}

static void connecting(struct link_connection *connection)
{
    if (connection)
        fiber_start(serve_connection, connection, NULL);
    else
        report_refusal("");
}

static void read_frames(void *link)
{
    while (receive_frames(link))
        fiber_park(NET_FD_FRAMES, POLLIN);

    /* Sessions pass on what the guest had sent, and end. */
    tcp_wake_all(link);
}

/* The guest's boot waits for the root certificate, so this is the first thing to be done. */
static void open_authority(struct authority *authority, const json_t *start)
{
    CLEANUP(key_wipe) struct key seed;
    if (!service_read_key(start, "seed", &seed))
        service_fail("the launcher gave no seed for the task's certificate authority");

    json_t *ca = authority_open(authority, &seed);
    if (!ca)
        service_fail("cannot make the task's certificate authority");

    if (!json_send(NET_FD_LAUNCHER, json_pack("{ss so}", "type", "ready", "ca", ca), -1))
        service_fail("cannot hand over the task's certificate authority");
}

/* The launcher shares the file, and has sealed its size. */
static void open_address_book(struct address_book *book, int file)
{
    char *text = mmap(NULL, NET_BOOK_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (text == MAP_FAILED)
        service_fail("cannot map the address book");

    address_book_open(book, text);
}

/* They get theirs first, so that the names under a wildcard cannot use up the addresses. */
static void assign_exact_hosts(struct address_book *book, const json_t *hosts)
{
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const char *host = json_string_value(json_array_get(hosts, i));
        if (host[0] != '*')
            address_book_assign(book, host);
    }
}

static void open_link(struct gateway *gateway)
{
    struct link *link = &gateway->link;

    link->fd = NET_FD_FRAMES;
    link->name_granted = name_granted;
    link->connecting = connecting;
    link->transport = transport_make_method();
    link->owner = gateway;
}

int main(void)
{
    struct gateway *gateway = xcalloc(1, sizeof *gateway);
    int book_file = -1;
    json_t *start = service_start(&book_file);

    open_authority(&gateway->authority, start);
    open_link(gateway);

    if (book_file >= 0)
        open_address_book(&gateway->link.addresses, book_file);
    close_fd(&book_file);
    gateway->hosts = json_object_get(start, "hosts");
    assign_exact_hosts(&gateway->link.addresses, gateway->hosts);

    fiber_start(read_frames, &gateway->link, NULL);
    if (json_is_true(json_object_get(start, "listens")))
        fiber_start(inbound_accept, &gateway->link, NULL);
    service_run(&(struct jail){.rules = rules, .count = ARRAY_COUNT(rules)});
}

#include "launcher/task/listeners.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "launcher/task/own_files.h"
#include "launcher/task/unix_socket.h"
#include "policy/address.h"

#define UNIX_PREFIX     "unix:"
#define PORT_DIGITS_MAX 5

static bool parse_port(const char *text, in_port_t *port)
{
    size_t length = strlen(text);
    if (length == 0 || length > PORT_DIGITS_MAX || strspn(text, "0123456789") != length)
        return false;

    unsigned long number = strtoul(text, NULL, 10);
    *port = htons((uint16_t)number);
    return number <= UINT16_MAX;
}

/* Takes PORT, IPV4:PORT or [IPV6]:PORT. No name is looked up, so the text says all. */
static bool parse_address(const char *text, struct sockaddr_storage *address)
{
    const char *colon = strrchr(text, ':');
    in_port_t port;
    if (!parse_port(colon ? colon + 1 : text, &port))
        return false;

    size_t length = colon ? (size_t)(colon - text) : 0;
    if (length >= 2 && text[0] == '[' && text[length - 1] == ']') {
        CLEANUP(free_text) char *host = xstrndup(text + 1, length - 2);
        struct sockaddr_in6 *ipv6 = (struct sockaddr_in6 *)address;

        *ipv6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = port};
        return inet_pton(AF_INET6, host, &ipv6->sin6_addr) == 1;
    }

    CLEANUP(free_text) char *host = xstrndup(text, length);
    struct sockaddr_in *ipv4 = (struct sockaddr_in *)address;

    *ipv4 = (struct sockaddr_in){AF_INET, port, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (!colon || strcmp(host, "localhost") == 0)
        return true;
    return inet_pton(AF_INET, host, &ipv4->sin_addr) == 1;
}

static bool choose_place(struct listener *listener, const struct words *bindings,
                         const struct files *files, struct error *error)
{
    const char *name = listener->grant->name;
    const char *pair = pairs_find(bindings->items, bindings->count, name);

    /* Guard: listen-needs-binding */
    if (!pair)
        return fail(error,
                    "the listen grant %s (port %u of the task) needs --bind %s=[ADDRESS:]PORT, "
                    "--bind %s=unix:PATH, or --without %s",
                    name, listener->grant->port, name, name, name);
    const char *place = strchr(pair, '=') + 1;

    if (strncmp(place, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0 && place[strlen(UNIX_PREFIX)]) {
        listener->path = place + strlen(UNIX_PREFIX);
        return own_file_check_place(listener->path, files, error);
    }
    if (!parse_address(place, &listener->address))
        return fail(
            error,
            "--bind %s: a listen grant takes PORT, ADDRESS:PORT or unix:PATH, such as 8000, "
            "0.0.0.0:8000 or [::1]:8000",
            pair);
    return true;
}

bool listeners_choose(struct listeners *listeners, const struct loaded_task *loaded,
                      const struct words *bindings, const struct files *files, struct error *error)
{
    const struct table *table = &loaded->table;

    for (size_t i = 0; i < table->grant_count; i++) {
        const struct grant *grant = &table->grants[i];
        if (grant->kind != GRANT_LISTEN || !loaded_has_network_grant(loaded, grant))
            continue;

        listeners->count++;
        listeners->items =
            xreallocarray(listeners->items, listeners->count, sizeof(struct listener));
        struct listener *listener = &listeners->items[listeners->count - 1];

        *listener = (struct listener){.grant = grant};
        if (!choose_place(listener, bindings, files, error))
            return false;
    }
    return true;
}

/* Allocates the text that --bind would take for it. */
static char *describe_place(const struct listener *listener)
{
    if (listener->path)
        return xasprintf(UNIX_PREFIX "%s", listener->path);
    return address_format_socket(&listener->address);
}

static bool turn_on(int fd, int level, int option)
{
    const int on = 1;

    return setsockopt(fd, level, option, &on, sizeof on) == 0;
}

/* Afterwards `address` has the port that the kernel picked for 0. */
static bool listen_at(int fd, struct sockaddr_storage *address)
{
    /* So that the next run need not wait for this one's connections to be forgotten. */
    if (!turn_on(fd, SOL_SOCKET, SO_REUSEADDR))
        return false;

    /* [::] is not to mean IPv4 as well. */
    if (address->ss_family == AF_INET6 && !turn_on(fd, IPPROTO_IPV6, IPV6_V6ONLY))
        return false;

    /* Connections inherit these: what the guest writes goes out at once, and dead clients go. */
    if (!turn_on(fd, IPPROTO_TCP, TCP_NODELAY))
        return false;
    if (!turn_on(fd, SOL_SOCKET, SO_KEEPALIVE))
        return false;

    socklen_t size = sizeof *address;
    if (bind(fd, (struct sockaddr *)address, size) != 0)
        return false;
    if (listen(fd, SOMAXCONN) != 0)
        return false;
    return getsockname(fd, (struct sockaddr *)address, &size) == 0;
}

static int open_socket(struct listener *listener, struct error *error)
{
    if (listener->path) {
        int fd = unix_socket_listen(listener->path, SOMAXCONN, error);
        listener->path_exists = fd >= 0;
        return fd;
    }

    CLEANUP(free_text) char *place = describe_place(listener);
    int fd = socket(listener->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || !listen_at(fd, &listener->address)) {
        error_set(error, true, "cannot listen on %s", place);
        close_fd(&fd);
    }
    return fd;
}

static bool start_one(struct listener *listener, json_t *addresses, struct broker_link *broker,
                      struct task_log *log, struct error *error)
{
    const char *name = listener->grant->name;

    CLEANUP(close_fd) int fd = open_socket(listener, error);
    if (fd < 0)
        return fail(error, "--bind %s: %s", name, error->text);

    CLEANUP(free_text) char *place = describe_place(listener);
    json_set_text(addresses, name, place);

    /* The broker accepts nobody before this is in the log. */
    json_t *record = json_pack("{ss}", "grant", name);
    json_set_text(record, "address", place);
    if (!log_record(log, "listen", record, false))
        return false;

    notice_say("%s listens on %s", name, place);
    return helper_tell(&broker->helper, json_pack("{ss ss}", "type", "listen", "grant", name), fd);
}

bool listeners_start(struct listeners *listeners, struct broker_link *broker, struct task_log *log,
                     struct error *error)
{
    if (listeners->count)
        listeners->addresses = json_object();

    for (size_t i = 0; i < listeners->count; i++) {
        if (!start_one(&listeners->items[i], listeners->addresses, broker, log, error))
            return false;
    }
    return true;
}

void listeners_stop(struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++) {
        if (listeners->items[i].path_exists)
            unlink(listeners->items[i].path);
    }

    free(listeners->items);
    json_decref(listeners->addresses);
    *listeners = (struct listeners){0};
}

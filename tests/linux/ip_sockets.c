/* TCP and UDP over the loopback, and the list of interfaces. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "tests/linux/streams.h"

static struct sockaddr_in address;
static int listener, client, server;

static int option(int fd, int level, int name)
{
    int value = -1;
    CHECK_OK(getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}));
    return value;
}

static void turn_on(int fd, int level, int name)
{
    CHECK_OK(setsockopt(fd, level, name, &(int){1}, sizeof(int)));
}

/* Also sets `address`. */
static int bound_socket(int type)
{
    int fd = CHECK_OK(socket(AF_INET, type, 0));
    address = (struct sockaddr_in){AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    CHECK_OK(bind(fd, &address, sizeof address));
    CHECK_OK(getsockname(fd, &address, &(socklen_t){sizeof address}));
    return fd;
}

static void connect_pair(void)
{
    listener = bound_socket(SOCK_STREAM);
    CHECK_OK(listen(listener, 1));
    client = CHECK_OK(socket(AF_INET, SOCK_STREAM, 0));
    CHECK_OK(connect(client, &address, sizeof address));
    server = CHECK_OK(accept(listener, NULL, NULL));
}

CASE(bad_kinds_are_refused)
{
    CHECK_FAILS(socket(12345, SOCK_STREAM, 0), EAFNOSUPPORT);
    CHECK_FAILS(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP), EPROTONOSUPPORT);
    CHECK_FAILS(socket(AF_INET, SOCK_STREAM | 0x100, 0), EINVAL);
    CHECK_FAILS(socketpair(AF_INET, SOCK_STREAM, 0, (int[2]){0}), EOPNOTSUPP);
    CHECK_FAILS(listen(bound_socket(SOCK_DGRAM), 1), EOPNOTSUPP);
    CHECK_FAILS(listen(creat("file", 0600), 1), ENOTSOCK);
}

CASE(tcp_carries_bulk_data)
{
    connect_pair();
    check_bulk_transfer(client, server);
}

CASE(unconnected_tcp_says_so)
{
    int fd = bound_socket(SOCK_STREAM);
    CHECK_EQ(events_now(fd), POLLOUT | POLLHUP);
    CHECK_FAILS(read(fd, &(char){0}, 1), ENOTCONN);
    CHECK_FAILS(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);
    CHECK_FAILS(getpeername(fd, &address, &(socklen_t){sizeof address}), ENOTCONN);
    CHECK_FAILS(accept(fd, NULL, NULL), EINVAL);
    CHECK_FAILS(shutdown(fd, SHUT_WR), ENOTCONN);
}

CASE(nonblocking_connect_reports_later)
{
    listener = bound_socket(SOCK_STREAM);
    CHECK_FAILS(connect(socket(AF_INET, SOCK_STREAM, 0), &address, sizeof address), ECONNREFUSED);
    client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    CHECK_FAILS(connect(client, &address, sizeof address), EINPROGRESS);
    await(client, POLLOUT);
    CHECK_EQ(option(client, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
    CHECK_EQ(option(client, SOL_SOCKET, SO_ERROR), 0);

    CHECK_OK(listen(listener, 0));
    client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    CHECK_FAILS(connect(client, &address, sizeof address), EINPROGRESS);
    await(listener, POLLIN);
    CHECK_OK(connect(client, &address, sizeof address));
    CHECK_FAILS(connect(client, &address, sizeof address), EISCONN);

    /* The backlog is full now. */
    client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    CHECK_FAILS(connect(client, &address, sizeof address), EINPROGRESS);
    CHECK_FAILS(connect(client, &address, sizeof address), EALREADY);
    CHECK_OK(accept(listener, NULL, NULL));
    CHECK_EQ(poll_one(client, POLLOUT, PATIENCE_MS), POLLOUT);
}

CASE(tcp_half_closes)
{
    connect_pair();
    CHECK_OK(shutdown(client, SHUT_WR));
    CHECK_READS(server, "");
    CHECK_EQ(events_now(server), POLLIN | POLLOUT | POLLRDHUP);
    CHECK_WRITES(server, "reply");
    close(server);
    CHECK_READS(client, "reply");
    CHECK_READS(client, "");
    CHECK(events_now(client) & POLLHUP);
}

CASE(writing_to_a_closed_peer_fails_the_second_time)
{
    connect_pair();
    close(server);
    CHECK_READS(client, "");
    CHECK_WRITES(client, "x");
    await(client, POLLERR);
    CHECK_FAILS(send(client, "x", 1, MSG_NOSIGNAL), EPIPE);
}

CASE(closing_with_unread_data_resets_after_what_was_sent)
{
    connect_pair();
    CHECK_WRITES(client, "unread");
    await(server, POLLIN);
    CHECK_WRITES(server, "last");
    close(server);
    await(client, POLLERR);
    CHECK_READS(client, "last");
    CHECK_FAILS(read(client, &(char){0}, 1), ECONNRESET);
}

CASE(full_connection_becomes_writable_again)
{
    static char block[65536];
    connect_pair();
    for (size_t left = fill(client); left;)
        left -= (size_t)CHECK_OK(read(server, block, sizeof block));
    await(client, POLLOUT);
}

CASE(urgent_byte_is_kept_apart)
{
    char byte;
    connect_pair();
    CHECK_EQ(send(client, "ab!", 3, MSG_OOB), 3);
    await(server, POLLPRI);
    CHECK_EQ(recv(server, &byte, 1, MSG_OOB), 1);
    CHECK_EQ(byte, '!');
    CHECK_READS(server, "ab");
}

CASE(ports_are_shared_only_by_agreement)
{
    int first = bound_socket(SOCK_STREAM), second = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_FAILS(bind(first, &address, sizeof address), EINVAL);
    turn_on(second, SOL_SOCKET, SO_REUSEADDR);
    CHECK_FAILS(bind(second, &address, sizeof address), EADDRINUSE);
    turn_on(first, SOL_SOCKET, SO_REUSEADDR);
    CHECK_OK(bind(second, &address, sizeof address));
    CHECK_OK(listen(first, 1));
    CHECK_FAILS(listen(second, 1), EADDRINUSE);
    address.sin_addr.s_addr = inet_addr("192.0.2.1");
    CHECK_FAILS(bind(socket(AF_INET, SOCK_STREAM, 0), &address, sizeof address), EADDRNOTAVAIL);
}

CASE(ipv6_listener_takes_ipv4_by_its_mapped_address)
{
    char text[INET6_ADDRSTRLEN];
    struct sockaddr_in6 name = {.sin6_family = AF_INET6};
    socklen_t size = sizeof name;
    listener = CHECK_OK(socket(AF_INET6, SOCK_STREAM, 0));
    CHECK_OK(inet_pton(AF_INET6, "::ffff:127.0.0.1", &name.sin6_addr));
    CHECK_OK(bind(listener, &name, size));
    CHECK_OK(listen(listener, 1));
    CHECK_OK(getsockname(listener, &name, &size));
    address =
        (struct sockaddr_in){AF_INET, name.sin6_port, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    CHECK_OK(connect(socket(AF_INET, SOCK_STREAM, 0), &address, sizeof address));
    CHECK_OK(accept(listener, &name, &size));
    CHECK_STR(inet_ntop(AF_INET6, &name.sin6_addr, text, sizeof text), "::ffff:127.0.0.1");
}

CASE(options_are_kept_and_checked)
{
    connect_pair();
    turn_on(client, IPPROTO_TCP, TCP_NODELAY);
    CHECK_EQ(option(client, IPPROTO_TCP, TCP_NODELAY), 1);
    CHECK_OK(setsockopt(client, SOL_SOCKET, SO_SNDBUF, &(int){10000}, sizeof(int)));
    CHECK_EQ(option(client, SOL_SOCKET, SO_SNDBUF), 20000);
    CHECK_EQ(option(listener, SOL_SOCKET, SO_ACCEPTCONN), 1);
    CHECK_EQ(option(server, SOL_SOCKET, SO_PROTOCOL), IPPROTO_TCP);
    CHECK_FAILS(setsockopt(client, IPPROTO_TCP, TCP_KEEPIDLE, &(int){0}, sizeof(int)), EINVAL);
    CHECK_FAILS(setsockopt(client, SOL_SOCKET, 9999, &(int){0}, sizeof(int)), ENOPROTOOPT);
}

CASE(udp_delivers_and_reports_a_closed_port)
{
    static char big[65508];
    struct sockaddr_in from;
    server = bound_socket(SOCK_DGRAM);
    client = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK_FAILS(write(client, "x", 1), EDESTADDRREQ);
    CHECK_OK(connect(client, &address, sizeof address));
    CHECK_FAILS(write(client, big, sizeof big), EMSGSIZE);
    CHECK_WRITES(client, "ping");
    CHECK_EQ(recvfrom(server, big, sizeof big, 0, &from, &(socklen_t){sizeof from}), 4);
    CHECK_EQ(sendto(server, "pong", 4, 0, &from, sizeof from), 4);
    CHECK_READS(client, "pong");
    close(server);
    CHECK_WRITES(client, "x");
    CHECK_FAILS(read(client, big, 1), ECONNREFUSED);
}

CASE(loopback_is_listed)
{
    char name[IF_NAMESIZE];
    struct ifaddrs *list;
    CHECK_STR(if_indextoname(if_nametoindex("lo"), name), "lo");
    CHECK_STR(if_nameindex()->if_name, "lo");
    CHECK_OK(getifaddrs(&list));
    while (list && (!list->ifa_addr || list->ifa_addr->sa_family != AF_INET))
        list = list->ifa_next;
    CHECK(list && list->ifa_flags & IFF_LOOPBACK);
    CHECK_STR(inet_ntoa(((struct sockaddr_in *)list->ifa_netmask)->sin_addr), "255.0.0.0");
}

/* The list of sockets, as lsof and netstat read it in /proc/net, and ss over sock_diag(7). */
#include "guest/net/census.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

#include "guest/fs/inode.h"
#include "guest/lib/string.h"
#include "guest/net/inet.h"
#include "guest/net/netlink.h"
#include "guest/net/unix_name.h"

/* Linux reports every kind of socket in TCP's terms. */
enum reported_state {
    STATE_ESTABLISHED = 1,
    STATE_SYN_SENT = 2,
    STATE_FIN_WAIT2 = 5,
    STATE_CLOSE = 7,
    STATE_CLOSE_WAIT = 8,
    STATE_LISTEN = 10,
};

/* In /proc/net/unix. */
#define UNIX_ACCEPTS     0x10000
#define UNIX_UNCONNECTED 1
#define UNIX_CONNECTED   3

#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)

static enum reported_state state_of(const struct socket *socket)
{
    bool is_tcp = socket->protocol == &tcp_protocol;
    switch (socket->state) {
    case SOCKET_LISTENING:
        return STATE_LISTEN;
    case SOCKET_CONNECTING:
        return STATE_SYN_SENT;
    case SOCKET_CONNECTED:
        if (is_tcp && socket->peer_finished)
            return STATE_CLOSE_WAIT;
        return is_tcp && socket->write_shut ? STATE_FIN_WAIT2 : STATE_ESTABLISHED;
    default:
        return STATE_CLOSE;
    }
}

/* A connection that has not been accepted, or has been closed, has no file. */
static u32 inode_of(const struct socket *socket)
{
    return socket->file ? (u32)socket->file->inode->number : 0;
}

static u32 owner_of(const struct socket *socket)
{
    return socket->file ? socket->file->inode->uid : 0;
}

/* For a listener, these are its backlog and the limit on that. */
static u32 unread(const struct socket *socket)
{
    return (u32)(socket->state == SOCKET_LISTENING ? socket->backlog_count : socket->queued);
}

static u32 unsent(const struct socket *socket)
{
    if (socket->state == SOCKET_LISTENING)
        return (u32)socket->backlog_limit - 1;
    return socket->protocol == &tcp_protocol ? (u32)tcp_of(socket)->unsent.size : 0;
}

static bool is_listed_inet(const struct socket *socket, int family, int protocol_number)
{
    if (socket->family != family || socket->protocol_number != protocol_number)
        return false;
    if (protocol_number == IPPROTO_TCP)
        return socket->state != SOCKET_IDLE;
    return inet_of(socket)->local.port != 0;
}

/* The address in network order, in as many words as its family has. */
static size_t address_words(int family, struct in6_addr address, u32 words[4])
{
    if (family == AF_INET) {
        words[0] = address.s6_addr32[3];
        return 1;
    }
    memcpy(words, &address, sizeof address);
    return 4;
}

static struct endpoint remote_of(const struct socket *socket)
{
    bool has_peer = socket->state == SOCKET_CONNECTED || socket->state == SOCKET_CONNECTING;
    return has_peer ? inet_of(socket)->remote : (struct endpoint){0};
}

static void put_endpoint(struct text *out, int family, struct endpoint endpoint)
{
    u32 words[4];
    size_t count = address_words(family, endpoint.address, words);
    for (size_t i = 0; i < count; i++)
        text_printf(out, "%08X", words[i]);
    text_printf(out, ":%04X ", endpoint.port);
}

void census_show_inet(struct text *out, int family, int protocol_number)
{
    if (family == AF_INET)
        text_printf(out, "  sl  local_address rem_address   ");
    else
        text_printf(out, "  sl  %-38s%-38s", "local_address", "remote_address");
    text_printf(out, "st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n");

    int row = 0;
    list_for_each (socket, &all_sockets, struct socket, in_all) {
        if (!is_listed_inet(socket, family, protocol_number))
            continue;
        text_printf(out, "%4d: ", row++);
        put_endpoint(out, family, inet_of(socket)->local);
        put_endpoint(out, family, remote_of(socket));
        text_printf(out, "%02X %08X:%08X 00:00000000 00000000 %5u %8d %u 1 %016x 0\n",
                    state_of(socket), socket->state == SOCKET_LISTENING ? 0 : unsent(socket),
                    unread(socket), owner_of(socket), 0, inode_of(socket), 0);
    }
}

static void put_unix_name(struct text *out, const struct address *name)
{
    if (name->size <= PATH_OFFSET)
        return;

    const char *path = (const char *)name->bytes + PATH_OFFSET;
    if (*path) {
        text_printf(out, " %s", path);
        return;
    }
    text_printf(out, " ");
    for (size_t i = 0; i < name->size - PATH_OFFSET; i++)
        text_printf(out, "%c", path[i] ? path[i] : '@');
}

void census_show_unix(struct text *out)
{
    text_printf(out, "Num       RefCount Protocol Flags    Type St Inode Path\n");
    list_for_each (socket, &all_sockets, struct socket, in_all) {
        if (socket->family != AF_UNIX)
            continue;
        text_printf(out, "%016x: 00000002 00000000 %08X %04X %02X %5u", 0,
                    socket->state == SOCKET_LISTENING ? UNIX_ACCEPTS : 0, socket->type,
                    socket->state == SOCKET_CONNECTED ? UNIX_CONNECTED : UNIX_UNCONNECTED,
                    inode_of(socket));
        put_unix_name(out, &unix_of(socket)->name);
        text_printf(out, "\n");
    }
}

void census_show_totals(struct text *out)
{
    size_t all = 0, tcp = 0, udp = 0;
    list_for_each (socket, &all_sockets, struct socket, in_all) {
        all++;
        tcp += is_listed_inet(socket, AF_INET, IPPROTO_TCP);
        udp += is_listed_inet(socket, AF_INET, IPPROTO_UDP);
    }
    text_printf(out, "sockets: used %zu\nTCP: inuse %zu orphan 0 tw 0 alloc %zu mem 0\n", all, tcp,
                tcp);
    text_printf(out, "UDP: inuse %zu mem 0\nRAW: inuse 0\n", udp);
}

static void add_inet(struct answer *answer, const struct socket *socket)
{
    struct endpoint local = inet_of(socket)->local, remote = remote_of(socket);
    struct inet_diag_msg entry = {
        .idiag_family = (u8)socket->family,
        .idiag_state = (u8)state_of(socket),
        .id.idiag_sport = swap16(local.port),
        .id.idiag_dport = swap16(remote.port),
        .id.idiag_cookie = {inode_of(socket)},
        .idiag_rqueue = unread(socket),
        .idiag_wqueue = unsent(socket),
        .idiag_uid = owner_of(socket),
        .idiag_inode = inode_of(socket),
    };
    address_words(socket->family, local.address, entry.id.idiag_src);
    address_words(socket->family, remote.address, entry.id.idiag_dst);
    answer_add_message(answer, SOCK_DIAG_BY_FAMILY, &entry, sizeof entry);

    if (socket->family == AF_INET6) {
        u8 v6_only = socket_option(socket, OPTION_V6_ONLY) != 0;
        answer_add_attribute(answer, INET_DIAG_SKV6ONLY, &v6_only, sizeof v6_only);
    }
}

static void add_unix(struct answer *answer, const struct socket *socket)
{
    const struct unix_socket *self = unix_of(socket);
    const struct unix_diag_msg entry = {
        .udiag_family = AF_UNIX,
        .udiag_type = (u8)socket->type,
        .udiag_state = (u8)state_of(socket),
        .udiag_ino = inode_of(socket),
        .udiag_cookie = {inode_of(socket)},
    };
    answer_add_message(answer, SOCK_DIAG_BY_FAMILY, &entry, sizeof entry);

    const struct unix_diag_rqlen queues = {unread(socket), unsent(socket)};
    answer_add_attribute(answer, UNIX_DIAG_RQLEN, &queues, sizeof queues);
    if (self->name.size > PATH_OFFSET)
        answer_add_attribute(answer, UNIX_DIAG_NAME, self->name.bytes + PATH_OFFSET,
                             self->name.size - PATH_OFFSET);
    if (self->peer) {
        u32 peer = inode_of(&self->peer->socket);
        answer_add_attribute(answer, UNIX_DIAG_PEER, &peer, sizeof peer);
    }
}

/* A filter in the request's attributes is not applied. ss applies it again to what it gets. */
int netlink_answer_diag(struct answer *answer, const struct request *request)
{
    /* struct unix_diag_req has the family and the states in the same places. */
    struct inet_diag_req_v2 wanted;
    memcpy(&wanted, request->body, sizeof wanted);
    int family = wanted.sdiag_family;
    if (request->header.nlmsg_type != SOCK_DIAG_BY_FAMILY || !request_is_dump(request))
        return -EOPNOTSUPP;

    list_for_each (socket, &all_sockets, struct socket, in_all) {
        if (socket->family != family || !(wanted.idiag_states & 1U << state_of(socket)))
            continue;
        if (family == AF_UNIX)
            add_unix(answer, socket);
        else if (family != AF_NETLINK && is_listed_inet(socket, family, wanted.sdiag_protocol))
            add_inet(answer, socket);
    }
    return 0;
}

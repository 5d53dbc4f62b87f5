/* A socket's life, and the socket as a file. */
#include "guest/net/socket.h"

#include <asm/ioctls.h>
#include <linux/sockios.h>
#include <linux/stat.h>

#include "guest/mm/heap.h"
#include "guest/net/inet.h"
#include "guest/net/net.h"
#include "guest/proc/signal.h"

static const struct kind {
    int family, type, number;
    const struct protocol *protocol;
} kinds[] = {
    {AF_UNIX, SOCK_STREAM, 0, &unix_stream_protocol},
    {AF_UNIX, SOCK_SEQPACKET, 0, &unix_stream_protocol},
    {AF_UNIX, SOCK_DGRAM, 0, &unix_datagram_protocol},
    {AF_INET, SOCK_STREAM, IPPROTO_TCP, &tcp_protocol},
    {AF_INET, SOCK_DGRAM, IPPROTO_UDP, &udp_protocol},
    {AF_INET6, SOCK_STREAM, IPPROTO_TCP, &tcp_protocol},
    {AF_INET6, SOCK_DGRAM, IPPROTO_UDP, &udp_protocol},
    {AF_NETLINK, SOCK_RAW, NETLINK_ROUTE, &netlink_protocol},
    {AF_NETLINK, SOCK_DGRAM, NETLINK_ROUTE, &netlink_protocol},
    {AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG, &netlink_protocol},
    {AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG, &netlink_protocol},
};

struct list all_sockets;

static struct socket *allocate(struct kind kind)
{
    struct socket *socket = kalloc(kind.protocol->size);
    socket->protocol = kind.protocol;
    socket->family = kind.family;
    socket->type = kind.type;
    socket->protocol_number = kind.number;
    socket->peer_credentials = (struct ucred){0, UINT32_MAX, UINT32_MAX};
    list_append(&all_sockets, &socket->in_all);
    options_init(socket);
    if (kind.protocol->init)
        kind.protocol->init(socket);
    return socket;
}

int socket_create(int family, int type, int protocol_number, struct socket **socket)
{
    if (type >= SOCK_TYPE_END)
        return -EINVAL;
    if (family == AF_UNIX && type == SOCK_RAW)
        type = SOCK_DGRAM;
    if (family == AF_UNIX && protocol_number == AF_UNIX)
        protocol_number = 0;
    int error = -EAFNOSUPPORT;
    for (const struct kind *kind = kinds; kind < kinds + ARRAY_COUNT(kinds); kind++) {
        if (kind->family != family)
            continue;
        if (kind->type == type && (!protocol_number || protocol_number == kind->number)) {
            *socket = allocate(*kind);
            return 0;
        }
        if (error != -EPROTONOSUPPORT)
            error = kind->type == type ? -EPROTONOSUPPORT : -ESOCKTNOSUPPORT;
    }
    /* There is no raw IP. Programs expect to be told that they may not use it. */
    return error == -ESOCKTNOSUPPORT && type == SOCK_RAW ? -EPERM : error;
}

struct socket *socket_spawn(struct socket *listener)
{
    struct socket *socket = allocate((struct kind){listener->family, listener->type,
                                                   listener->protocol_number, listener->protocol});
    socket->settings = listener->settings;
    socket->state = SOCKET_CONNECTED;
    list_append(&listener->backlog, &socket->in_backlog);
    listener->backlog_count++;
    wake_all(&listener->queue, POLL_READABLE);
    return socket;
}

struct socket *socket_take_connection(struct socket *listener)
{
    struct socket *socket = list_first(&listener->backlog, struct socket, in_backlog);
    if (socket) {
        list_remove(&listener->backlog, &socket->in_backlog);
        listener->backlog_count--;
    }
    return socket;
}

void socket_free(struct socket *socket)
{
    socket_discard_packets(socket);
    list_remove(&all_sockets, &socket->in_all);
    kfree(socket);
}

int socket_take_error(struct socket *socket)
{
    int error = socket->error;
    socket->error = 0;
    return error;
}

u64 socket_deadline(const struct file *file, unsigned flags, u64 timeout)
{
    if (file->flags & O_NONBLOCK || flags & MSG_DONTWAIT)
        return 0;
    return timeout ? deadline_after(timeout) : NEVER;
}

int socket_wait(struct wait_queue *queue, u64 deadline)
{
    int error = deadline ? wait_on(queue, deadline) : -ETIMEDOUT;
    if (error == -ERESTARTSYS && deadline != NEVER)
        return -EINTR;
    return error == -ETIMEDOUT ? -EAGAIN : error;
}

long socket_send(struct file *file, struct message *message)
{
    struct socket *socket = file->private;
    message->deadline = socket_deadline(file, message->flags, socket->settings.send_timeout);
    long result = socket->protocol->send(socket, message);
    if (result == -EPIPE && socket->type == SOCK_STREAM && !(message->flags & MSG_NOSIGNAL))
        signal_self(SIGPIPE);
    return result;
}

long socket_receive(struct file *file, struct message *message)
{
    struct socket *socket = file->private;
    if (message->flags & MSG_ERRQUEUE && socket->family != AF_UNIX)
        return -EAGAIN;
    message->deadline = socket_deadline(file, message->flags, socket->settings.receive_timeout);
    message->result_flags = message->flags & MSG_CMSG_CLOEXEC;
    return socket->protocol->receive(socket, message);
}

static long socket_read(struct file *file, struct iter *out, u64 *position)
{
    (void)position;
    struct message message = {.data = *out};
    long result = out->left ? socket_receive(file, &message) : 0;
    *out = message.data;
    return result;
}

static long socket_write(struct file *file, struct iter *in, u64 *position)
{
    (void)position;
    struct message message = {.data = *in};
    long result = socket_send(file, &message);
    *in = message.data;
    return result;
}

static unsigned socket_poll(struct file *file)
{
    struct socket *socket = file->private;
    if (socket->state == SOCKET_LISTENING && !socket->read_shut)
        return socket->backlog_count ? POLL_READABLE : 0;
    unsigned events = socket->protocol->poll(socket);
    size_t enough = socket->protocol == &tcp_protocol ? tcp_low_water(socket) : 1;
    if (socket->queued >= enough)
        events |= POLL_READABLE;
    if (socket->read_shut)
        events |= POLL_READABLE | POLLRDHUP | (socket->write_shut ? POLLHUP : 0);
    return events | (socket->error ? POLLERR : 0);
}

static long socket_ioctl(struct file *file, unsigned request, u64 argument)
{
    struct socket *socket = file->private;
    if (request != SIOCINQ && request != SIOCOUTQ)
        return interface_ioctl(request, argument);
    if (socket->state == SOCKET_LISTENING)
        return -EINVAL;
    size_t count = 0;
    if (request == SIOCINQ) {
        list_for_each (packet, &socket->packets, struct packet, link) {
            count += packet->data.size;
            if (socket->type == SOCK_DGRAM)
                break;
        }
    } else if (socket->protocol == &tcp_protocol) {
        count = tcp_of(socket)->unsent.size;
    }
    return int_to_user(argument, (long)count);
}

static void socket_release(struct file *file)
{
    struct socket *socket = file->private;
    socket->file = NULL;
    socket->protocol->close(socket);
}

const struct file_ops socket_ops = {
    .read = socket_read,
    .write = socket_write,
    .poll = socket_poll,
    .ioctl = socket_ioctl,
    .release = socket_release,
};

static int family_of(const struct file *file)
{
    const struct socket *socket = file->private;
    return file->ops == &socket_ops ? socket->family : AF_UNSPEC;
}

bool net_is_unix_socket(const struct file *file)
{
    return family_of(file) == AF_UNIX;
}

bool net_is_netlink_socket(const struct file *file)
{
    return family_of(file) == AF_NETLINK;
}

struct file *socket_file(struct socket *socket, unsigned flags)
{
    flags = O_RDWR | (flags & O_NONBLOCK);
    struct file *file = file_create(&socket_ops, socket, flags, S_IFSOCK | 0777, "socket");
    file->queue = &socket->queue;
    socket->file = file;
    return file;
}

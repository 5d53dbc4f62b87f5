/* AF_UNIX: streams, sequenced packets and datagrams. A sender writes into its peer's queue. */
#include "guest/net/unix_name.h"

#define DATAGRAM_RESERVE 32 /* a datagram is this much smaller than the send buffer, at most */

static struct list datagram_sockets;
/* For those who wait on a socket which they only know by name, and which may close meanwhile. */
static struct wait_queue room_by_name;

static size_t send_buffer(const struct unix_socket *self)
{
    return (size_t)socket_option(&self->socket, OPTION_SEND_BUFFER);
}

static bool has_room(const struct unix_socket *self, const struct unix_socket *receiver)
{
    return receiver->socket.queued < send_buffer(self);
}

static bool is_writable(const struct unix_socket *self)
{
    return !self->peer || self->peer->socket.queued <= send_buffer(self) / 4;
}

static void unix_pair(struct socket *first, struct socket *second)
{
    unix_of(first)->peer = unix_of(second);
    unix_of(second)->peer = unix_of(first);
    first->state = second->state = SOCKET_CONNECTED;
    first->peer_credentials = second->peer_credentials = credentials_of_sender(true);
}

static void unix_annotate(struct socket *socket, struct packet *packet, struct message *message)
{
    struct unix_socket *self = unix_of(socket);
    if (socket->type != SOCK_DGRAM)
        message->address = self->peer ? self->peer->name : self->peer_name;
    if (socket_option(socket, OPTION_PASS_CREDENTIALS))
        control_put(message, SOL_SOCKET, SCM_CREDENTIALS, &packet->credentials,
                    sizeof(struct ucred));
    control_put_files(message, packet);
}

static int unix_shutdown(struct socket *socket, bool reading, bool writing)
{
    struct unix_socket *peer = unix_of(socket)->peer;
    socket->read_shut |= reading;
    socket->write_shut |= writing;
    if (peer && socket->type != SOCK_DGRAM) {
        peer->socket.write_shut |= reading;
        peer->socket.read_shut |= writing;
        wake_all(&peer->socket.queue, 0);
    }
    wake_all(&room_by_name, 0);
    return 0;
}

static unsigned unix_poll(struct socket *socket)
{
    bool unconnected = socket->type != SOCK_DGRAM && socket->state == SOCKET_IDLE;
    return (is_writable(unix_of(socket)) ? POLL_WRITABLE | POLLWRBAND : 0) |
           (unconnected ? POLLHUP : 0);
}

static long unix_receive(struct socket *socket, struct message *message)
{
    if (socket->type != SOCK_DGRAM && socket->state != SOCKET_CONNECTED)
        return socket->type == SOCK_STREAM ? -EINVAL : -ENOTCONN;
    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    return (socket->type == SOCK_STREAM ? stream_receive : datagram_receive)(socket, message);
}

/* Each of these consumes `packet`, which holds the message's ancillary data. */

static long send_stream(struct unix_socket *self, struct message *message, struct packet *packet)
{
    struct ucred credentials = packet->credentials;
    size_t done = 0;
    int error = self->socket.write_shut ? -EPIPE : 0;
    while (!error && message->data.left) {
        if (self->socket.write_shut) {
            error = -EPIPE;
        } else if (!has_room(self, self->peer)) {
            error = socket_wait(&self->socket.queue, message->deadline);
        } else {
            struct socket *peer = &self->peer->socket;
            /* Like Linux, this overshoots rather than split a small write. */
            size_t most = MAX(send_buffer(self) - peer->queued, send_buffer(self) / 8), count;
            if (packet && packet->file_count) {
                if ((count = bytes_fill(&packet->data, &message->data, most))) {
                    socket_deliver(peer, packet);
                    packet = NULL;
                }
            } else {
                count = socket_deliver_bytes(peer, &message->data, most, credentials);
            }
            done += count;
            error = count ? 0 : -EFAULT;
        }
    }
    if (packet)
        packet_free(packet);
    return count_or_error(done, error);
}

static int find_receiver(struct unix_socket *self, const struct address *address,
                         struct unix_socket **receiver)
{
    struct socket *socket = &self->socket;
    *receiver = self->peer;
    if (socket->write_shut)
        return -EPIPE;
    if (address->size && socket->type == SOCK_DGRAM) {
        int error = unix_find(self, address, receiver);
        if (error)
            return error;
    } else if (!self->peer) {
        bool was_connected = socket->state == SOCKET_CONNECTED;
        socket->state = SOCKET_IDLE;
        return was_connected ? -ECONNREFUSED : -ENOTCONN;
    }
    if ((*receiver)->peer && (*receiver)->peer != self)
        return -EPERM;
    return (*receiver)->socket.read_shut ? -EPIPE : 0;
}

static long send_record(struct unix_socket *self, struct message *message, struct packet *packet)
{
    size_t size = message->data.left;
    struct unix_socket *receiver;
    int error = size > send_buffer(self) - DATAGRAM_RESERVE ? -EMSGSIZE : 0;
    if (!error)
        error = socket_take_error(&self->socket) ?: packet_fill(packet, &message->data, size);
    while (!error && !(error = find_receiver(self, &message->address, &receiver))) {
        if (has_room(self, receiver)) {
            packet->source = self->name;
            socket_deliver(&receiver->socket, packet);
            return (long)size;
        }
        error = socket_wait(&room_by_name, message->deadline);
    }
    packet_free(packet);
    return error;
}

static long unix_send(struct socket *socket, struct message *message)
{
    bool connected = socket->state == SOCKET_CONNECTED;
    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    if (socket->type == SOCK_STREAM && message->address.size)
        return connected ? -EISCONN : -EOPNOTSUPP;
    if (socket->type != SOCK_DGRAM && !connected)
        return -ENOTCONN;
    struct packet *packet = packet_create();
    int error = control_to_packet(message, packet);
    if (error) {
        packet_free(packet);
        return error;
    }
    return (socket->type == SOCK_STREAM ? send_stream : send_record)(unix_of(socket), message,
                                                                     packet);
}

static int stream_listen(struct socket *socket)
{
    if (!unix_of(socket)->name.size || socket->state == SOCKET_CONNECTED)
        return -EINVAL;
    unix_of(socket)->credentials = credentials_of_sender(true);
    return 0;
}

static int stream_connect(struct socket *socket, const struct address *address, u64 deadline)
{
    struct unix_socket *listener;
    for (;;) {
        int error = unix_find(unix_of(socket), address, &listener);
        if (error)
            return error;
        if (listener->socket.state != SOCKET_LISTENING || listener->socket.read_shut)
            return -ECONNREFUSED;
        if (listener->socket.backlog_count < listener->socket.backlog_limit)
            break;
        if ((error = socket_wait(&room_by_name, deadline)))
            return error;
    }
    if (socket->state != SOCKET_IDLE)
        return socket->state == SOCKET_CONNECTED ? -EISCONN : -EINVAL;
    struct socket *server = socket_spawn(&listener->socket);
    unix_pair(socket, server);
    unix_of(server)->name = listener->name;
    socket->peer_credentials = listener->credentials;
    wake_all(&socket->queue, POLL_WRITABLE);
    return 0;
}

static void stream_made_room(struct socket *socket)
{
    struct unix_socket *peer = unix_of(socket)->peer;
    if (peer && is_writable(peer))
        wake_all(&peer->socket.queue, POLL_WRITABLE);
    wake_all(&room_by_name, 0);
}

static void stream_close(struct socket *socket)
{
    struct unix_socket *self = unix_of(socket), *peer = self->peer;
    if (peer && socket->queued)
        peer->socket.error = -ECONNRESET;
    unix_shutdown(socket, true, true);
    if (peer) {
        peer->peer = NULL;
        peer->peer_name = self->name;
    }
    unix_unbind(self);
    for (struct socket *waiting; (waiting = socket_take_connection(socket));) {
        if (unix_of(waiting)->peer)
            unix_of(waiting)->peer->socket.error = -ECONNRESET;
        stream_close(waiting);
    }
    socket_free(socket);
}

const struct protocol unix_stream_protocol = {
    .size = sizeof(struct unix_socket),
    .bind = unix_bind,
    .connect = stream_connect,
    .pair = unix_pair,
    .listen = stream_listen,
    .name = unix_name,
    .send = unix_send,
    .receive = unix_receive,
    .annotate = unix_annotate,
    .made_room = stream_made_room,
    .shutdown = unix_shutdown,
    .poll = unix_poll,
    .close = stream_close,
};

static void datagram_init(struct socket *socket)
{
    list_append(&datagram_sockets, &unix_of(socket)->in_datagrams);
}

static int datagram_connect(struct socket *socket, const struct address *address, u64 deadline)
{
    (void)deadline;
    struct unix_socket *self = unix_of(socket), *peer = NULL;
    int error = address->family == AF_UNSPEC ? 0 : unix_find(self, address, &peer);
    if (error)
        return error;
    if (peer && peer->peer && peer->peer != self)
        return -EPERM;
    self->peer = peer;
    socket->state = peer ? SOCKET_CONNECTED : SOCKET_IDLE;
    return 0;
}

static void datagram_made_room(struct socket *socket)
{
    list_for_each (sender, &datagram_sockets, struct unix_socket, in_datagrams) {
        if (sender->peer == unix_of(socket) && is_writable(sender))
            wake_all(&sender->socket.queue, POLL_WRITABLE);
    }
    wake_all(&room_by_name, 0);
}

static void datagram_close(struct socket *socket)
{
    struct unix_socket *self = unix_of(socket);
    list_remove(&datagram_sockets, &self->in_datagrams);
    list_for_each (sender, &datagram_sockets, struct unix_socket, in_datagrams) {
        if (sender->peer == self) {
            sender->peer = NULL;
            sender->peer_name = self->name;
            wake_all(&sender->socket.queue, POLL_WRITABLE);
        }
    }
    wake_all(&room_by_name, 0);
    unix_unbind(self);
    socket_free(socket);
}

const struct protocol unix_datagram_protocol = {
    .size = sizeof(struct unix_socket),
    .init = datagram_init,
    .bind = unix_bind,
    .connect = datagram_connect,
    .pair = unix_pair,
    .name = unix_name,
    .send = unix_send,
    .receive = unix_receive,
    .annotate = unix_annotate,
    .made_room = datagram_made_room,
    .shutdown = unix_shutdown,
    .poll = unix_poll,
    .close = datagram_close,
};

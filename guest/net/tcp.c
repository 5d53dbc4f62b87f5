/*
 * TCP sockets. Over the loopback there are no segments: two sockets point at each other, and a
 * sender writes into its peer's queue. tcp_link.c carries the other connections.
 */
#include "guest/net/link.h"

/* What Linux tunes them to on its loopback. */
#define SEND_BUFFER_DEFAULT    2626560
#define RECEIVE_BUFFER_DEFAULT 131072
#define LINK_UNSENT_MAX        (256 * KIB)

/* Linux drops a SYN that finds the backlog full, and it comes again. On the link it would not. */
#define LINK_BACKLOG_EXTRA 1024

static void tcp_init(struct socket *socket)
{
    inet_init(socket);
    socket->settings.values[OPTION_SEND_BUFFER] = SEND_BUFFER_DEFAULT;
    socket->settings.values[OPTION_RECEIVE_BUFFER] = RECEIVE_BUFFER_DEFAULT;
}

void tcp_free(struct tcp_socket *self)
{
    inet_release_port(&self->inet);
    socket_free(&self->inet.socket);
}

void tcp_on_connected(struct tcp_socket *self)
{
    self->inet.socket.state = SOCKET_CONNECTED;
    self->was_connected = true;
    wake_all(&self->inet.socket.queue, POLL_WRITABLE);
}

void tcp_on_fin(struct tcp_socket *self)
{
    struct socket *socket = &self->inet.socket;
    socket->read_shut = socket->peer_finished = true;
    if (socket->write_shut)
        socket->state = SOCKET_IDLE;
    wake_all(&socket->queue, 0);
}

void tcp_on_reset(struct tcp_socket *self)
{
    struct socket *socket = &self->inet.socket;
    if (socket->state == SOCKET_CONNECTING)
        socket->error = -ECONNREFUSED;
    else if (socket->state == SOCKET_CONNECTED)
        socket->error = socket->peer_finished ? -EPIPE : -ECONNRESET;
    socket->state = SOCKET_IDLE;
    socket->read_shut = socket->write_shut = true;
    wake_all(&socket->queue, 0);
}

size_t tcp_low_water(const struct socket *socket)
{
    return (size_t)MIN(socket_option(socket, OPTION_LOW_WATER),
                       socket_option(socket, OPTION_RECEIVE_BUFFER) / 2);
}

/* Ends a connection or an attempt at one, as far as anybody else can tell. */
static void detach(struct tcp_socket *self, bool reset)
{
    if (self->on_link)
        tcp_link_abort(self);
    if (self->listener)
        list_remove(&self->listener->callers, &self->in_callers);
    if (self->peer) {
        self->peer->peer = NULL;
        (reset ? tcp_on_reset : tcp_on_fin)(self->peer);
    }
    self->listener = self->peer = NULL;
}

static void stop_listening(struct tcp_socket *self)
{
    for (struct socket *waiting; (waiting = socket_take_connection(&self->inet.socket));) {
        detach(tcp_of(waiting), true);
        tcp_free(tcp_of(waiting));
    }
    list_for_each (caller, &self->callers, struct tcp_socket, in_callers) {
        detach(caller, true);
        tcp_on_reset(caller);
    }
}

/* Makes the socket as good as new, but for its port. */
static void disconnect(struct tcp_socket *self)
{
    struct socket *socket = &self->inet.socket;
    stop_listening(self);
    detach(self, true);
    socket_discard_packets(socket);
    socket->state = SOCKET_IDLE;
    socket->read_shut = socket->write_shut = socket->peer_finished = false;
    self->connect_unreported = self->was_connected = self->has_urgent = false;
    self->inet.local.address = self->inet.bound_address;
    wake_all(&socket->queue, 0);
}

static void admit_callers(struct tcp_socket *listener)
{
    struct socket *socket = &listener->inet.socket;
    list_for_each (caller, &listener->callers, struct tcp_socket, in_callers) {
        if (socket->backlog_count >= socket->backlog_limit)
            break;
        list_remove(&listener->callers, &caller->in_callers);
        struct tcp_socket *server = tcp_of(socket_spawn(socket));
        server->inet.local = caller->inet.remote;
        server->inet.remote = caller->inet.local;
        inet_claim_port(&server->inet);
        server->peer = caller;
        caller->peer = server;
        caller->listener = NULL;
        tcp_on_connected(server);
        tcp_on_connected(caller);
    }
}

/* The spec has granted the port, so a server that listens only on the loopback is reached too. */
static struct inet_socket *find_link_listener(struct endpoint from, u16 port)
{
    const struct in6_addr addresses[] = {
        address_of_ipv4(NET_GUEST_ADDRESS),
        address_of_ipv4(INADDR_LOOPBACK),
        {.s6_addr[15] = 1},
    };

    for (size_t i = 0; i < ARRAY_COUNT(addresses); i++) {
        struct endpoint to = {addresses[i], port};
        struct inet_socket *listener = inet_lookup(&tcp_protocol, from, to);
        if (listener)
            return listener;
    }
    return NULL;
}

struct tcp_socket *tcp_take_call(struct endpoint from, u16 port)
{
    struct inet_socket *listener = find_link_listener(from, port);
    if (!listener)
        return NULL;
    if (listener->socket.backlog_count >= listener->socket.backlog_limit + LINK_BACKLOG_EXTRA)
        return NULL;

    struct tcp_socket *server = tcp_of(socket_spawn(&listener->socket));
    server->inet.local = (struct endpoint){address_of_ipv4(NET_GUEST_ADDRESS), port};
    server->inet.remote = from;
    inet_claim_port(&server->inet);
    tcp_on_connected(server);
    return server;
}

static int start_connecting(struct tcp_socket *self, const struct address *address)
{
    struct inet_socket *inet = &self->inet;
    struct endpoint from, to;
    int error = inet_route(inet, address, &from, &to);
    if (error)
        return error;
    if (!address_is_local(to.address) && tcp_link_find(from.port, to))
        return -EADDRNOTAVAIL;
    inet->local = from;
    inet->remote = to;
    inet->socket.state = SOCKET_CONNECTING;
    inet->socket.error = 0;
    inet->socket.read_shut = inet->socket.write_shut = false;
    self->connect_unreported = true;

    struct inet_socket *listener;
    if (!address_is_local(to.address)) {
        tcp_link_connect(self);
    } else if ((listener = inet_lookup(&tcp_protocol, from, to))) {
        self->listener = tcp_of(&listener->socket);
        list_append(&self->listener->callers, &self->in_callers);
        admit_callers(self->listener);
    } else {
        tcp_on_reset(self);
    }
    return 0;
}

static int tcp_connect(struct socket *socket, const struct address *address, u64 deadline)
{
    struct tcp_socket *self = tcp_of(socket);
    if (address->family == AF_UNSPEC) {
        disconnect(self);
        return 0;
    }
    bool again = self->connect_unreported;
    if (!again) {
        if (socket->state != SOCKET_IDLE || self->was_connected)
            return -EISCONN;
        int error = start_connecting(self, address);
        if (error || !deadline)
            return error ?: -EINPROGRESS;
    }
    while (socket->state == SOCKET_CONNECTING) {
        int error = socket_wait(&socket->queue, deadline);
        if (error)
            return error != -EAGAIN ? error : again ? -EALREADY : -EINPROGRESS;
    }
    self->connect_unreported = false;
    if (self->was_connected)
        return 0;
    disconnect(self);
    return socket_take_error(socket) ?: -ECONNABORTED;
}

static int tcp_listen(struct socket *socket)
{
    struct tcp_socket *self = tcp_of(socket);
    if (self->was_connected || self->connect_unreported)
        return -EINVAL;
    socket->read_shut = socket->write_shut = false;
    if (inet_ensure_port(&self->inet) || inet_port_is_taken(&self->inet))
        return -EADDRINUSE;
    return 0;
}

/* How much may wait between the sender and the receiving program, and how much does. */
static size_t capacity(const struct tcp_socket *self)
{
    size_t own = (size_t)socket_option(&self->inet.socket, OPTION_SEND_BUFFER);
    if (!self->peer)
        return MIN(own, LINK_UNSENT_MAX);
    return own + (size_t)socket_option(&self->peer->inet.socket, OPTION_RECEIVE_BUFFER);
}

static size_t waiting(const struct tcp_socket *self)
{
    return self->peer ? self->peer->inet.socket.queued : self->unsent.size;
}

bool tcp_is_writable(const struct tcp_socket *self)
{
    return waiting(self) <= capacity(self) / 3 * 2;
}

/* The last byte of an urgent send is kept apart, unless the receiver wants it in line. */
static size_t send_to_peer(struct tcp_socket *peer, struct message *message, size_t room)
{
    struct socket *socket = &peer->inet.socket;
    bool urgent = message->flags & MSG_OOB && message->data.left <= room;
    size_t apart = urgent && !socket_option(socket, OPTION_URGENT_INLINE);
    room = MIN(room, message->data.left - apart);
    size_t count = socket_deliver_bytes(socket, &message->data, room, (struct ucred){0});
    if (urgent && count == room) {
        count += iter_take(&message->data, &peer->urgent, apart);
        peer->has_urgent = true;
        wake_all(&socket->queue, POLLPRI);
    }
    return count;
}

static size_t send_some(struct tcp_socket *self, struct message *message, size_t room)
{
    if (self->peer)
        return send_to_peer(self->peer, message, room);
    if (self->on_link)
        return tcp_link_send(self, &message->data, room);
    /* The peer has closed. As on a network, this write is lost, and draws a reset. */
    tcp_on_reset(self);
    return MIN(room, message->data.left);
}

static long tcp_send(struct socket *socket, struct message *message)
{
    struct tcp_socket *self = tcp_of(socket);
    if (message->flags & MSG_FASTOPEN)
        return -EOPNOTSUPP;
    size_t done = 0;
    for (;;) {
        if (socket->error && !done)
            return socket_take_error(socket);
        bool connecting = socket->state == SOCKET_CONNECTING;
        if (socket->write_shut || (socket->state != SOCKET_CONNECTED && !connecting))
            return count_or_error(done, -EPIPE);
        if (!connecting && !message->data.left)
            return (long)done;
        int error;
        if (connecting || waiting(self) >= capacity(self)) {
            error = socket_wait(&socket->queue, message->deadline);
        } else {
            size_t count = send_some(self, message, capacity(self) - waiting(self));
            done += count;
            error = count ? 0 : -EFAULT;
        }
        if (error)
            return count_or_error(done, error);
    }
}

static long tcp_receive(struct socket *socket, struct message *message)
{
    struct tcp_socket *self = tcp_of(socket);
    if (!self->was_connected && !self->connect_unreported)
        return -ENOTCONN;
    if (!(message->flags & MSG_OOB)) {
        long count = stream_receive(socket, message);
        if (count > 0 && !socket->queued && socket_option(socket, OPTION_URGENT_INLINE))
            self->has_urgent = false;
        return count;
    }
    if (!self->has_urgent || socket_option(socket, OPTION_URGENT_INLINE))
        return -EINVAL;
    self->has_urgent = message->flags & MSG_PEEK;
    message->result_flags |= MSG_OOB;
    return (long)iter_put(&message->data, &self->urgent, 1);
}

static void tcp_made_room(struct socket *socket)
{
    struct tcp_socket *self = tcp_of(socket);
    if (self->on_link)
        tcp_link_made_room(self);
    else if (self->peer && tcp_is_writable(self->peer))
        wake_all(&self->peer->inet.socket.queue, POLL_WRITABLE);
    admit_callers(self);
    if (socket->state == SOCKET_LISTENING)
        link_expect_calls();
}

static int tcp_shutdown(struct socket *socket, bool reading, bool writing)
{
    struct tcp_socket *self = tcp_of(socket);
    if (socket->state == SOCKET_IDLE)
        return -ENOTCONN;
    if (socket->state != SOCKET_CONNECTED) {
        if (socket->state == SOCKET_CONNECTING)
            socket->error = -ECONNRESET;
        if (reading || socket->state == SOCKET_CONNECTING)
            disconnect(self);
        return 0;
    }
    socket->read_shut |= reading;
    if (!writing || socket->write_shut)
        return 0;
    socket->write_shut = true;
    if (socket->peer_finished)
        socket->state = SOCKET_IDLE;
    if (self->peer)
        tcp_on_fin(self->peer);
    else if (self->on_link)
        tcp_link_finish(self);
    return 0;
}

static unsigned tcp_poll(struct socket *socket)
{
    struct tcp_socket *self = tcp_of(socket);
    if (socket->state == SOCKET_CONNECTING)
        return 0;
    return (socket->state == SOCKET_IDLE ? POLLHUP : 0) | (self->has_urgent ? POLLPRI : 0) |
           (socket->write_shut || tcp_is_writable(self) ? POLL_WRITABLE : 0);
}

static void tcp_close(struct socket *socket)
{
    struct tcp_socket *self = tcp_of(socket);
    struct linger linger = socket->settings.linger;
    bool reset = socket->queued || (linger.on && !linger.seconds) || !self->was_connected;
    if (self->on_link && !reset) {
        tcp_link_orphan(self);
        return;
    }
    stop_listening(self);
    detach(self, reset);
    tcp_free(self);
}

const struct protocol tcp_protocol = {
    .size = sizeof(struct tcp_socket),
    .init = tcp_init,
    .bind = inet_bind,
    .connect = tcp_connect,
    .listen = tcp_listen,
    .name = inet_name,
    .send = tcp_send,
    .receive = tcp_receive,
    .made_room = tcp_made_room,
    .shutdown = tcp_shutdown,
    .poll = tcp_poll,
    .close = tcp_close,
};

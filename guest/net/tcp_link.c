/*
 * TCP over the link. Nothing is ever lost, so a byte is forgotten as soon as it is sent, and all
 * that remains of the protocol is the handshake, the two windows, FIN and RST.
 */
#include "guest/kernel/random.h"
#include "guest/mm/heap.h"
#include "guest/mm/page.h"
#include "guest/net/link.h"

#define WINDOW_MIN (64 * KIB)
#define WINDOW_MAX MIB
#define BUCKETS    64

/* A reset that waits for room on the link, its socket being gone or in other use. */
struct reset {
    struct link link;
    struct in6_addr to;
    struct net_tcp header;
};

static struct list connections[BUCKETS];
static size_t connection_count;
static struct list due, resets;

/* A client's connections differ in their local ports, and a server's in their remote ones. */
static struct list *bucket(u16 local_port, u16 remote_port)
{
    return &connections[(local_port ^ remote_port) % BUCKETS];
}

struct tcp_socket *tcp_link_find(u16 local_port, struct endpoint remote)
{
    list_for_each (self, bucket(local_port, remote.port), struct tcp_socket, in_link) {
        if (self->inet.local.port == local_port && endpoint_equals(self->inet.remote, remote))
            return self;
    }
    return NULL;
}

static void set_due(struct tcp_socket *self, bool is_due)
{
    if (is_due && !self->due)
        list_append(&due, &self->in_due);
    else if (!is_due && self->due)
        list_remove(&due, &self->in_due);
    self->due = is_due;
}

static void forget(struct tcp_socket *self)
{
    set_due(self, false);
    list_remove(bucket(self->inet.local.port, self->inet.remote.port), &self->in_link);
    connection_count--;
    bytes_drop(&self->unsent, SIZE_MAX);
    self->on_link = false;
    if (self->orphan)
        tcp_free(self);
}

/* Windows together promise at most a quarter of the free memory. */
static u32 window_size(void)
{
    size_t share = pages_free() * PAGE_SIZE / 4 / connection_count;
    return (u32)MIN(MAX(share, WINDOW_MIN), WINDOW_MAX);
}

/* How far the window could be opened now. */
static u32 window_growth(const struct tcp_socket *self)
{
    size_t promised = self->inet.socket.queued + (self->receive_limit - self->receive_next);
    return promised < window_size() ? window_size() - (u32)promised : 0;
}

static bool window_update_is_due(const struct tcp_socket *self)
{
    return self->was_connected && !self->inet.socket.peer_finished &&
           window_growth(self) >= window_size() / 4;
}

static struct net_tcp make_header(struct tcp_socket *self, u8 flags)
{
    self->receive_limit += window_growth(self);
    return (struct net_tcp){
        .source = swap16(self->inet.local.port),
        .destination = swap16(self->inet.remote.port),
        .sequence = swap32(self->send_next),
        .acknowledged = swap32(self->receive_next),
        .words = NET_TCP_PLAIN,
        .flags = flags,
        .window = swap16((u16)((self->receive_limit - self->receive_next) >> NET_WINDOW_SHIFT)),
    };
}

static bool send_segment(struct tcp_socket *self, u8 flags, size_t size)
{
    struct net_tcp *header =
        link_reserve(IPPROTO_TCP, self->inet.remote.address, sizeof *header + size);
    if (!header)
        return false;
    *header = make_header(self, flags);
    bytes_take(&self->unsent, header + 1, size);
    link_commit();
    self->send_next += (u32)size + (flags & (NET_TCP_SYN | NET_TCP_FIN) ? 1 : 0);
    if (size && tcp_is_writable(self))
        wake_all(&self->inet.socket.queue, POLL_WRITABLE);
    return true;
}

/* False if the link has no room for all that is due. */
static bool send_due(struct tcp_socket *self)
{
    if (!self->syn_sent) {
        /* A connection that the gateway began is connected already, and this is the answer. */
        u8 flags = self->was_connected ? NET_TCP_SYN | NET_TCP_ACK : NET_TCP_SYN;
        self->syn_sent = send_segment(self, flags, 0);
        if (!self->syn_sent)
            return false;
    }
    while (self->unsent.size && (int32_t)(self->send_limit - self->send_next) > 0) {
        size_t size = MIN(self->unsent.size, self->send_limit - self->send_next);
        if (!send_segment(self, NET_TCP_ACK, MIN(size, NET_TCP_MSS)))
            return false;
    }
    if (self->inet.socket.write_shut && !self->unsent.size && !self->fin_sent)
        return self->fin_sent = send_segment(self, NET_TCP_ACK | NET_TCP_FIN, 0);
    return !window_update_is_due(self) || send_segment(self, NET_TCP_ACK, 0);
}

void tcp_link_output(void)
{
    list_for_each (reset, &resets, struct reset, link) {
        struct net_tcp *header = link_reserve(IPPROTO_TCP, reset->to, sizeof *header);
        if (!header)
            return;
        *header = reset->header;
        link_commit();
        list_remove(&resets, &reset->link);
        kfree(reset);
    }
    list_for_each (self, &due, struct tcp_socket, in_due) {
        bool finished = send_due(self);
        set_due(self, false);
        if (!finished) {
            set_due(self, true); /* at the back, so that each has its turn */
            return;
        }
        if (self->fin_sent && self->inet.socket.peer_finished)
            forget(self);
    }
}

static void queue_reset(struct in6_addr to, struct net_tcp header)
{
    struct reset *reset = kalloc(sizeof *reset);
    reset->to = to;
    reset->header = header;
    list_append(&resets, &reset->link);
}

static void reset_and_forget(struct tcp_socket *self)
{
    queue_reset(self->inet.remote.address, make_header(self, NET_TCP_RST));
    forget(self);
}

/* False if the segment calls for a reset. */
static bool accept_segment(struct tcp_socket *self, const struct net_tcp *header, size_t size)
{
    struct socket *socket = &self->inet.socket;
    if (!self->was_connected) {
        if (header->flags != (NET_TCP_SYN | NET_TCP_ACK))
            return false;
        u32 window = self->receive_limit - self->receive_next;
        self->receive_next = swap32(header->sequence) + 1;
        self->receive_limit = self->receive_next + window;
        tcp_on_connected(self);
    } else if (swap32(header->sequence) != self->receive_next ||
               size > self->receive_limit - self->receive_next || (size && self->orphan)) {
        return false;
    } else if (size) {
        struct iter in = iter_of_kernel((void *)(header + 1), size);
        self->receive_next += (u32)socket_deliver_bytes(socket, &in, size, (struct ucred){0});
    }
    self->send_limit =
        swap32(header->acknowledged) + ((u32)swap16(header->window) << NET_WINDOW_SHIFT);
    if (header->flags & NET_TCP_FIN) {
        self->receive_limit = ++self->receive_next;
        tcp_on_fin(self);
    }
    return true;
}

static void join_link(struct tcp_socket *self)
{
    list_append(bucket(self->inet.local.port, self->inet.remote.port), &self->in_link);
    connection_count++;
    self->on_link = true;
    self->syn_sent = self->fin_sent = false;
    self->receive_next = self->receive_limit = 0;
    random_bytes(&self->send_next, sizeof self->send_next);
    self->send_limit = self->send_next;
}

/* A SYN from the gateway. */
static void answer_call(struct endpoint remote, const struct net_tcp *header)
{
    struct tcp_socket *self = tcp_take_call(remote, swap16(header->destination));
    if (!self) {
        queue_reset(remote.address, (struct net_tcp){.source = header->destination,
                                                     .destination = header->source,
                                                     .words = NET_TCP_PLAIN,
                                                     .flags = NET_TCP_RST});
        return;
    }

    join_link(self);
    self->receive_next = self->receive_limit = swap32(header->sequence) + 1;
    self->send_limit += 1 + ((u32)swap16(header->window) << NET_WINDOW_SHIFT);
    set_due(self, true);
}

void tcp_link_input(struct in6_addr from, const u8 *segment, size_t size)
{
    const struct net_tcp *header = (const void *)segment;
    if (size < sizeof *header)
        return;
    struct endpoint remote = {from, swap16(header->source)};
    struct tcp_socket *self = tcp_link_find(swap16(header->destination), remote);
    if (header->flags == NET_TCP_SYN) {
        /* The gateway uses a port again only once it has forgotten the connection that had it. */
        if (self) {
            tcp_on_reset(self);
            forget(self);
        }
        answer_call(remote, header);
        return;
    }
    if (!self)
        return;
    if (header->flags & NET_TCP_RST) {
        tcp_on_reset(self);
        forget(self);
    } else if (accept_segment(self, header, size - sizeof *header)) {
        set_due(self, true);
    } else {
        tcp_on_reset(self);
        reset_and_forget(self);
    }
}

static void run(struct tcp_socket *self)
{
    set_due(self, true);
    link_run();
}

void tcp_link_connect(struct tcp_socket *self)
{
    join_link(self);
    run(self);
}

size_t tcp_link_send(struct tcp_socket *self, struct iter *in, size_t most)
{
    size_t count = bytes_fill(&self->unsent, in, most);
    run(self);
    return count;
}

void tcp_link_made_room(struct tcp_socket *self)
{
    if (window_update_is_due(self))
        run(self);
}

void tcp_link_finish(struct tcp_socket *self)
{
    run(self);
}

void tcp_link_abort(struct tcp_socket *self)
{
    reset_and_forget(self);
    link_run();
}

void tcp_link_orphan(struct tcp_socket *self)
{
    self->orphan = self->inet.socket.write_shut = true;
    run(self);
}

bool tcp_link_has_unsent(void)
{
    for (size_t i = 0; i < BUCKETS; i++) {
        list_for_each (self, &connections[i], struct tcp_socket, in_link) {
            if (self->unsent.size)
                return true;
        }
    }
    return !list_empty(&due);
}

void tcp_link_finish_all(void)
{
    for (size_t i = 0; i < BUCKETS; i++) {
        list_for_each (self, &connections[i], struct tcp_socket, in_link) {
            self->inet.socket.write_shut |= self->was_connected;
            set_due(self, self->was_connected);
        }
    }
}

void tcp_link_reset_all(void)
{
    for (size_t i = 0; i < BUCKETS && connection_count; i++) {
        list_for_each (self, &connections[i], struct tcp_socket, in_link) {
            tcp_on_reset(self);
            forget(self);
        }
    }
}

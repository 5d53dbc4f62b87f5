/* What a socket has received, and reading it as a stream or as datagrams. */
#include "guest/mm/heap.h"
#include "guest/net/socket.h"

struct packet *packet_create(void)
{
    return kalloc(sizeof(struct packet));
}

static void drop_files(struct packet *packet)
{
    for (size_t i = 0; i < packet->file_count; i++)
        file_put(packet->files[i]);
    kfree(packet->files);
    packet->files = NULL;
    packet->file_count = 0;
}

void packet_free(struct packet *packet)
{
    drop_files(packet);
    bytes_drop(&packet->data, SIZE_MAX);
    kfree(packet);
}

int packet_fill(struct packet *packet, struct iter *in, size_t size)
{
    return bytes_fill(&packet->data, in, size) == size ? 0 : -EFAULT;
}

static size_t charge(const struct socket *socket, const struct packet *packet)
{
    return packet->data.size + (socket->type == SOCK_STREAM ? 0 : PACKET_OVERHEAD);
}

void socket_deliver(struct socket *socket, struct packet *packet)
{
    if (socket_option(socket, OPTION_TIMESTAMP))
        packet->time = clock_wall();
    list_append(&socket->packets, &packet->link);
    socket->queued += charge(socket, packet);
    wake_all(&socket->queue, POLL_READABLE);
}

static bool same_sender(struct ucred a, struct ucred b)
{
    return a.pid == b.pid && a.uid == b.uid && a.gid == b.gid;
}

size_t socket_deliver_bytes(struct socket *socket, struct iter *in, size_t most,
                            struct ucred credentials)
{
    struct packet *last = list_item(socket->packets.last, struct packet, link);
    if (last && !last->file_count && same_sender(last->credentials, credentials)) {
        size_t count = bytes_fill(&last->data, in, most);
        socket->queued += count;
        wake_all(&socket->queue, POLL_READABLE);
        return count;
    }
    struct packet *packet = packet_create();
    packet->credentials = credentials;
    size_t count = bytes_fill(&packet->data, in, most);
    if (count)
        socket_deliver(socket, packet);
    else
        packet_free(packet);
    return count;
}

static void discard(struct socket *socket, struct packet *packet)
{
    list_remove(&socket->packets, &packet->link);
    socket->queued -= charge(socket, packet);
    packet_free(packet);
}

void socket_discard_packets(struct socket *socket)
{
    list_for_each (packet, &socket->packets, struct packet, link)
        discard(socket, packet);
}

static void made_room(struct socket *socket)
{
    if (socket->protocol->made_room)
        socket->protocol->made_room(socket);
}

/* How far one read of a stream has come. */
struct progress {
    size_t done;
    bool ended; /* by a boundary, or by a bad address */
    struct packet summary;
};

static void read_packet(struct socket *socket, struct packet *packet, struct message *message,
                        struct progress *progress)
{
    size_t size = MIN(packet->data.size, message->data.left), count = size;
    if (message->flags & MSG_TRUNC && socket->family != AF_UNIX)
        message->data.left -= size;
    else
        count = bytes_peek(&packet->data, 0, &message->data, size);
    progress->done += count;
    progress->ended = count < size || packet->file_count;
    progress->summary.credentials = packet->credentials;
    if (count < size && !count)
        return;

    /* Files go with the first byte that was sent with them, and end the read. */
    if (packet->file_count) {
        progress->summary.files = kalloc(packet->file_count * sizeof(struct file *));
        progress->summary.file_count = packet->file_count;
        for (size_t i = 0; i < packet->file_count; i++)
            progress->summary.files[i] = file_get(packet->files[i]);
    }
    if (message->flags & MSG_PEEK)
        return;
    drop_files(packet);
    bytes_drop(&packet->data, count);
    socket->queued -= count;
    if (!packet->data.size)
        discard(socket, packet);
}

static void read_packets(struct socket *socket, struct message *message, struct progress *progress)
{
    bool by_sender = socket_option(socket, OPTION_PASS_CREDENTIALS);
    list_for_each (packet, &socket->packets, struct packet, link) {
        if (by_sender && progress->done)
            progress->ended = !same_sender(packet->credentials, progress->summary.credentials);
        if (!progress->ended)
            read_packet(socket, packet, message, progress);
        if (progress->ended || !message->data.left)
            break;
    }
    if (!(message->flags & MSG_PEEK))
        made_room(socket);
}

long stream_receive(struct socket *socket, struct message *message)
{
    size_t wanted = (size_t)socket_option(socket, OPTION_LOW_WATER);
    if (message->flags & MSG_WAITALL || wanted > message->data.left)
        wanted = MAX(message->data.left, 1);
    struct progress progress = {0};
    int error = 0;
    for (;;) {
        /* A peek cannot be continued, so it starts only once it can be finished. */
        bool final = error || socket->read_shut || socket->error;
        if (socket->queued && (!(message->flags & MSG_PEEK) || final || socket->queued >= wanted)) {
            read_packets(socket, message, &progress);
            error = progress.ended && message->data.left ? -EFAULT : 0;
            if (progress.ended || progress.done >= wanted || !message->data.left)
                break;
            if (!final)
                continue; /* making room may have brought more */
        }
        if (final) {
            if (!progress.done && socket->error && !socket->peer_finished)
                return socket_take_error(socket);
            break;
        }
        error = socket_wait(&socket->queue, message->deadline);
    }
    if (progress.done && socket->protocol->annotate)
        socket->protocol->annotate(socket, &progress.summary, message);
    drop_files(&progress.summary);
    return count_or_error(progress.done, error);
}

long datagram_receive(struct socket *socket, struct message *message)
{
    while (socket->error || list_empty(&socket->packets)) {
        if (socket->error)
            return socket_take_error(socket);
        if (socket->read_shut && (message->deadline || socket->type == SOCK_SEQPACKET))
            return 0;
        int error = socket_wait(&socket->queue, message->deadline);
        if (error)
            return error;
    }
    struct packet *packet = list_first(&socket->packets, struct packet, link);
    size_t size = packet->data.size, count = MIN(size, message->data.left);
    bool copied = bytes_peek(&packet->data, 0, &message->data, count) == count;
    if (copied) {
        message->address = packet->source;
        message->result_flags |= count < size ? MSG_TRUNC : 0;
        if (socket_option(socket, OPTION_TIMESTAMP)) {
            struct timeval time = timeval_from_ns(packet->time ?: clock_wall());
            control_put(message, SOL_SOCKET, SO_TIMESTAMP_OLD, &time, sizeof time);
        }
        if (socket->protocol->annotate)
            socket->protocol->annotate(socket, packet, message);
    }
    if (!(message->flags & MSG_PEEK)) {
        discard(socket, packet);
        made_room(socket);
    }
    return copied ? (long)(message->flags & MSG_TRUNC ? size : count) : -EFAULT;
}

/*
 * A message is one packet: its type, as 32 bits, and then its data. Descriptors go with it as
 * SCM_RIGHTS. The kernel cuts a packet down to the room that the receiver gives and says that it
 * has, so a hostile peer cannot overrun a buffer or fill the receiver's table of descriptors.
 */
#include "base/channel.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Room for the control message that carries the descriptors. */
union rights {
    struct cmsghdr header;
    char room[CMSG_SPACE(CHANNEL_FDS_MAX * sizeof(int))];
};

bool channel_pair(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
}

bool channel_send(int channel, uint32_t type, const void *data, size_t size)
{
    struct message message = {.type = type, .data = (void *)data, .size = size};
    return channel_send_message(channel, &message);
}

static void attach_descriptors(struct msghdr *packet, union rights *rights, const int *fds,
                               size_t count)
{
    size_t size = count * sizeof(int);
    rights->header.cmsg_len = CMSG_LEN(size);
    rights->header.cmsg_level = SOL_SOCKET;
    rights->header.cmsg_type = SCM_RIGHTS;
    memcpy(rights->room + CMSG_LEN(0), fds, size);

    packet->msg_control = rights;
    packet->msg_controllen = CMSG_SPACE(size);
}

bool channel_send_message(int channel, const struct message *message)
{
    if (message->size > CHANNEL_SIZE_MAX || message->fd_count > CHANNEL_FDS_MAX) {
        errno = EMSGSIZE;
        return false;
    }

    uint32_t type = message->type;
    struct iovec parts[] = {{&type, sizeof type}, {message->data, message->size}};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = ARRAY_COUNT(parts)};
    union rights rights = {0};
    if (message->fd_count > 0)
        attach_descriptors(&packet, &rights, message->fds, message->fd_count);

    if (TEMP_FAILURE_RETRY(sendmsg(channel, &packet, MSG_NOSIGNAL)) >= 0)
        return true;

    /* Both mean that the peer has gone, and callers should need to know only one. */
    if (errno == ECONNRESET)
        errno = EPIPE;
    return false;
}

/* A peer that left without reading everything is reported once, ahead of its last messages. */
static ssize_t receive_packet(int channel, struct msghdr *packet)
{
    for (;;) {
        ssize_t size = recvmsg(channel, packet, MSG_CMSG_CLOEXEC);
        if (size >= 0 || (errno != EINTR && errno != ECONNRESET))
            return size;
    }
}

/* Copies out the descriptors that came with a packet, and returns their count. */
static size_t detach_descriptors(const struct msghdr *packet, int *fds)
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(packet);
    if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
        return 0;

    size_t count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    memcpy(fds, (const char *)header + CMSG_LEN(0), count * sizeof(int));
    return count;
}

bool channel_receive(int channel, struct message *message)
{
    assert(message->fd_count <= CHANNEL_FDS_MAX);
    struct iovec parts[] = {{&message->type, sizeof message->type}, {message->data, message->size}};
    union rights rights;
    struct msghdr packet = {
        .msg_iov = parts,
        .msg_iovlen = ARRAY_COUNT(parts),
        .msg_control = &rights,
    };

    /* Not CMSG_SPACE, whose padding would let one more descriptor in than `fds` has room for. */
    if (message->fd_count > 0)
        packet.msg_controllen = CMSG_LEN(message->fd_count * sizeof(int));

    ssize_t size = receive_packet(channel, &packet);
    if (size < 0)
        return false;
    size_t fd_count = detach_descriptors(&packet, message->fds);

    bool was_cut = packet.msg_flags & (MSG_TRUNC | MSG_CTRUNC);
    if (was_cut || (size_t)size < sizeof message->type) {
        for (size_t i = 0; i < fd_count; i++)
            close(message->fds[i]);
        errno = size == 0 ? EPIPE : EBADMSG;
        return false;
    }

    message->size = (size_t)size - sizeof message->type;
    message->fd_count = fd_count;
    return true;
}

#include "base/channel.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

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
    return channel_send_message(channel, &(struct message){type, (void *)data, size, NULL, 0});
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
    if (message->fd_count) {
        size_t size = message->fd_count * sizeof(int);
        rights.header.cmsg_len = CMSG_LEN(size);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.room + CMSG_LEN(0), message->fds, size);
        packet.msg_control = &rights;
        packet.msg_controllen = CMSG_SPACE(size);
    }
    if (TEMP_FAILURE_RETRY(sendmsg(channel, &packet, MSG_NOSIGNAL)) >= 0)
        return true;
    if (errno == ECONNRESET)
        errno = EPIPE;
    return false;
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
        .msg_controllen = message->fd_count ? CMSG_LEN(message->fd_count * sizeof(int)) : 0,
    };
    /* A peer that left without reading everything is reported once, ahead of its last messages. */
    ssize_t size;
    do
        size = recvmsg(channel, &packet, MSG_CMSG_CLOEXEC);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size < 0)
        return false;

    const struct cmsghdr *header = CMSG_FIRSTHDR(&packet);
    size_t fd_count = 0;
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        fd_count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(message->fds, rights.room + CMSG_LEN(0), fd_count * sizeof(int));
    }
    if ((size_t)size < sizeof message->type || packet.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
        while (fd_count)
            close(message->fds[--fd_count]);
        errno = size ? EBADMSG : EPIPE;
        return false;
    }
    message->size = (size_t)size - sizeof message->type;
    message->fd_count = fd_count;
    return true;
}

/*
 * Messages between processes, with up to three descriptors. The kernel is assumed to fill no more
 * than the room that it is given.
 *
 * Bound: CHANNEL_FDS_MAX = 3
 * Unwind: 4
 */
#include "tests/proofs/models/copies.h"
#include "tests/proofs/models/libc.h"

#include "base/channel.c"

static size_t checked_size_of(const struct msghdr *packet)
{
    const struct iovec *parts = packet->msg_iov;
    REQUIRE(packet->msg_iovlen == 2 && is_writable(packet->msg_control, packet->msg_controllen));
    REQUIRE(is_writable(parts[0].iov_base, parts[0].iov_len));
    REQUIRE(is_writable(parts[1].iov_base, parts[1].iov_len));
    return parts[0].iov_len + parts[1].iov_len;
}

ssize_t sendmsg(int fd, const struct msghdr *packet, int flags)
{
    return any_transfer(checked_size_of(packet));
}

ssize_t recvmsg(int fd, struct msghdr *packet, int flags)
{
    ssize_t size = any_transfer(checked_size_of(packet));
    if (size < 0)
        return size;

    packet->msg_flags = ANY(int);
    packet->msg_controllen = any_up_to(packet->msg_controllen);
    struct cmsghdr *header = packet->msg_control;
    if (packet->msg_controllen >= sizeof *header)
        header->cmsg_len = any_between(sizeof *header, packet->msg_controllen);
    return size;
}

int close(int fd)
{
    return 0;
}

static struct message any_message(size_t fd_count)
{
    size_t size = ANY(uint32_t);
    return (struct message){.data = any_bytes(size),
                            .size = size,
                            .fds = any_bytes(fd_count * sizeof(int)),
                            .fd_count = fd_count};
}

/*
 * Sending reads only the message.
 *
 * Mutant: `|| message->fd_count > CHANNEL_FDS_MAX` -> ``
 */
void prove_send(void)
{
    struct message message = any_message(ANY(uint8_t));

    if (any_bool())
        channel_send_message(ANY(int), &message);
    else
        channel_send(ANY(int), message.type, message.data, message.size);

    PROBE("it returns");
}

/*
 * Whatever the peer sends, no more arrives than there is room for.
 *
 * Mutant: `= CMSG_LEN(message->fd_count` -> `= CMSG_SPACE(message->fd_count`
 */
void prove_receive(void)
{
    struct message room = any_message(any_up_to(CHANNEL_FDS_MAX)), message = room;

    if (channel_receive(ANY(int), &message))
        CLAIM(message.size <= room.size && message.fd_count <= room.fd_count, "it fits the room");
}

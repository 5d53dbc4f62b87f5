#include "devices/net.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "guest/abi/machine.h"
#include "guest/abi/net.h"

#define HEADER_SIZE sizeof(struct virtio_net_hdr_v1)

static struct msghdr message_over(const struct span *span)
{
    return (struct msghdr){.msg_iov = span->pieces, .msg_iovlen = (size_t)span->count};
}

/* Judges what sendmsg or recvmsg returned. If false, the chain waits, or the task has ended. */
static bool frame_has_moved(struct virtio *device, ssize_t size)
{
    if (size > 0)
        return true;
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    return outcome_fail(device->outcome, "the network gateway has stopped");
}

static bool receive(struct virtio *device, struct virtq_chain *chain)
{
    struct span *room = &chain->writable;
    if (chain->readable.size > 0 || room->size < HEADER_SIZE)
        return outcome_crash(device->outcome, "a network receive buffer is not writable");

    /* Nothing on this link can damage a frame. Only a driver that asked may be told: 5.1.6.4.1. */
    struct virtio_net_hdr_v1 header = {.num_buffers = 1};
    if (device->registers.driver_features & VIRTIO_FEATURE(VIRTIO_NET_F_GUEST_CSUM))
        header.flags = VIRTIO_NET_HDR_F_DATA_VALID;
    span_put(room, &header, sizeof header);

    /* With MSG_TRUNC the result is the frame's whole size, even if it did not fit. */
    struct msghdr message = message_over(room);
    ssize_t size = recvmsg(device->fds[VIRTIO_RECEIVE], &message, MSG_DONTWAIT | MSG_TRUNC);
    if (!frame_has_moved(device, size))
        return false;
    if ((uint64_t)size > room->size)
        return outcome_crash(device->outcome, "a frame does not fit the network receive buffer");

    chain->moved = (uint64_t)size;
    chain->written = HEADER_SIZE + chain->moved;
    device->outcome->net_received_bytes += chain->moved;
    return true;
}

static bool transmit(struct virtio *device, struct virtq_chain *chain)
{
    struct span *frame = &chain->readable;
    bool is_one_frame =
        frame->size >= HEADER_SIZE + ETH_HLEN && frame->size <= HEADER_SIZE + NET_FRAME_MAX;
    if (chain->writable.size > 0 || !is_one_frame)
        return outcome_crash(device->outcome, "a network transmit buffer is not one frame");

    /* The header could only ask for a checksum, which the gateway does not read. */
    span_take(frame, NULL, HEADER_SIZE);

    struct msghdr message = message_over(frame);
    ssize_t size = sendmsg(device->fds[VIRTIO_TRANSMIT], &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (!frame_has_moved(device, size))
        return false;

    chain->moved = (uint64_t)size;
    device->outcome->net_sent_bytes += chain->moved;
    return true;
}

static const struct virtio_kind net_kind = {
    .id = VIRTIO_ID_NET,
    .queue_count = 2,
    .queue_size = MACHINE_NET_QUEUE_SIZE,
    .config_size = offsetof(struct virtio_net_config, speed),
    .meter = METER_NET,
    .serve = {receive, transmit},
};

struct virtio *net_new(int socket)
{
    struct virtio *device = virtio_new(sizeof *device, &net_kind, MACHINE_ROLE_NET, socket, socket);
    device->features = VIRTIO_FEATURE(VIRTIO_NET_F_CSUM) | VIRTIO_FEATURE(VIRTIO_NET_F_GUEST_CSUM) |
                       VIRTIO_FEATURE(VIRTIO_NET_F_MTU) | VIRTIO_FEATURE(VIRTIO_NET_F_MAC);

    memcpy(device->config.net.mac, NET_GUEST_MAC, ETH_ALEN);
    device->config.net.mtu = NET_MTU;
    return device;
}

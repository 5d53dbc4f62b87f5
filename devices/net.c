#include "devices/net.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "guest/abi/machine.h"
#include "guest/abi/net.h"

#define HEADER_SIZE sizeof(struct virtio_net_hdr_v1)

/* Moves one frame out of the chain or into it, and adds its size to `total`. */
static bool move_frame(struct virtio *device, struct virtq_chain *chain, bool out, uint64_t *total)
{
    const struct span *span = out ? &chain->readable : &chain->writable;
    struct msghdr message = {.msg_iov = span->pieces, .msg_iovlen = (size_t)span->count};
    ssize_t size =
        out ? sendmsg(device->fds[VIRTIO_TRANSMIT], &message, MSG_DONTWAIT | MSG_NOSIGNAL)
            : recvmsg(device->fds[VIRTIO_RECEIVE], &message, MSG_DONTWAIT | MSG_TRUNC);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (size <= 0)
        return outcome_fail(device->outcome, "the network gateway has stopped");
    if ((uint64_t)size > span->size)
        return outcome_crash(device->outcome, "a frame does not fit the network receive buffer");
    chain->moved = (uint64_t)size;
    chain->written = out ? 0 : HEADER_SIZE + chain->moved;
    *total += chain->moved;
    return true;
}

static bool receive(struct virtio *device, struct virtq_chain *chain)
{
    /* Nothing on this link can damage a frame, so nobody computes checksums. */
    const struct virtio_net_hdr_v1 header = {.flags = VIRTIO_NET_HDR_F_DATA_VALID,
                                             .num_buffers = 1};
    if (chain->readable.size > 0 || !span_put(&chain->writable, &header, sizeof header))
        return outcome_crash(device->outcome, "a network receive buffer is not writable");
    return move_frame(device, chain, false, &device->outcome->net_received_bytes);
}

static bool transmit(struct virtio *device, struct virtq_chain *chain)
{
    struct span *frame = &chain->readable;
    if (chain->writable.size > 0 || !span_take(frame, NULL, HEADER_SIZE) ||
        frame->size < ETH_HLEN || frame->size > NET_FRAME_MAX)
        return outcome_crash(device->outcome, "a network transmit buffer is not one frame");
    return move_frame(device, chain, true, &device->outcome->net_sent_bytes);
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
    device->features = 1ULL << VIRTIO_NET_F_CSUM | 1ULL << VIRTIO_NET_F_GUEST_CSUM |
                       1ULL << VIRTIO_NET_F_MTU | 1ULL << VIRTIO_NET_F_MAC;
    memcpy(device->config.net.mac, NET_GUEST_MAC, ETH_ALEN);
    device->config.net.mtu = NET_MTU;
    return device;
}

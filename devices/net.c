#include "devices/net.h"

#include <errno.h>
#include <linux/virtio_ids.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "guest/abi/machine.h"
#include "guest/abi/net.h"

#define HEADER_SIZE sizeof(struct virtio_net_hdr_v1)

static bool link_failed(struct virtio *device, ssize_t result)
{
    if (result < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    return outcome_fail(device->outcome, "the network gateway has stopped");
}

static bool receive(struct virtio *device, struct virtq_chain *chain)
{
    /* Nothing on this link can damage a frame, so nobody computes checksums. */
    const struct virtio_net_hdr_v1 header = {.flags = VIRTIO_NET_HDR_F_DATA_VALID,
                                             .num_buffers = 1};
    struct span *room = &chain->writable;
    if (chain->readable.size > 0 || !span_put(room, &header, sizeof header))
        return outcome_crash(device->outcome, "a network receive buffer is not writable");

    struct msghdr message = {.msg_iov = room->pieces, .msg_iovlen = (size_t)room->count};
    ssize_t size = recvmsg(device->fds[VIRTIO_RECEIVE], &message, MSG_DONTWAIT | MSG_TRUNC);
    if (size <= 0)
        return link_failed(device, size);
    if ((uint64_t)size > room->size)
        return outcome_crash(device->outcome, "a frame does not fit the network receive buffer");
    device->outcome->net_received_bytes += (uint64_t)size;
    virtio_charge(device, (uint64_t)size);
    virtq_finish(&device->queues[VIRTIO_RECEIVE], HEADER_SIZE + (uint64_t)size);
    return true;
}

static bool transmit(struct virtio *device, struct virtq_chain *chain)
{
    struct span *frame = &chain->readable;
    if (chain->writable.size > 0 || frame->size < HEADER_SIZE + ETH_HLEN ||
        frame->size > HEADER_SIZE + NET_FRAME_MAX)
        return outcome_crash(device->outcome, "a network transmit buffer is not one frame");
    span_skip(frame, HEADER_SIZE);

    struct msghdr message = {.msg_iov = frame->pieces, .msg_iovlen = (size_t)frame->count};
    ssize_t size = sendmsg(device->fds[VIRTIO_TRANSMIT], &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size < 0)
        return link_failed(device, size);
    device->outcome->net_sent_bytes += frame->size;
    virtio_charge(device, frame->size);
    virtq_finish(&device->queues[VIRTIO_TRANSMIT], 0);
    return true;
}

static bool serve(struct virtio *device, unsigned queue, struct virtq_chain *chain)
{
    return queue == VIRTIO_RECEIVE ? receive(device, chain) : transmit(device, chain);
}

static void read_config(const struct virtio *device, union virtio_config *config)
{
    (void)device;
    memcpy(config->net.mac, NET_GUEST_MAC, ETH_ALEN);
    config->net.mtu = NET_MTU;
}

static const struct virtio_kind net_kind = {
    .id = VIRTIO_ID_NET,
    .queue_count = 2,
    .queue_size = MACHINE_NET_QUEUE_SIZE,
    .config_size = offsetof(struct virtio_net_config, speed),
    .read_config = read_config,
    .serve = serve,
};

struct virtio *net_new(int socket)
{
    struct virtio *device = xcalloc(1, sizeof *device);
    device->kind = &net_kind;
    device->features = 1ULL << VIRTIO_NET_F_CSUM | 1ULL << VIRTIO_NET_F_GUEST_CSUM |
                       1ULL << VIRTIO_NET_F_MTU | 1ULL << VIRTIO_NET_F_MAC;
    device->role = MACHINE_ROLE_NET;
    device->fds[VIRTIO_RECEIVE] = device->fds[VIRTIO_TRANSMIT] = socket;
    return device;
}

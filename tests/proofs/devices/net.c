/*
 * The network device, for any buffer in up to two readable and two writable pieces.
 *
 * Bound: VIRTQ_SIZE_MAX = 2
 * Unwind: 3
 */
#include "tests/proofs/models/copies.h"
#include "tests/proofs/models/device.h"
#include "tests/proofs/models/libc.h"
#include "tests/proofs/models/span.h"

#include "devices/net.c"

static struct virtio net;

/* With MSG_TRUNC the result may be more than there was room for. */
ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    checked_size_of(message->msg_iov, message->msg_iovlen);
    return any_transfer(INT32_MAX);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    uint64_t size = checked_size_of(message->msg_iov, message->msg_iovlen);
    CLAIM(size >= ETH_HLEN && size <= NET_FRAME_MAX, "what is sent has the size of a frame");
    return any_transfer(size);
}

static struct virtq_chain set_up(void)
{
    device_memory = &net;
    put_to_use(net_new(ANY(int)));
    return any_chain(UINT32_MAX);
}

/*
 * A frame is received only into the chain, and no more is reported than fits there.
 *
 * Without: `if ((uint64_t)size > room->size)`
 */
void prove_receive(void)
{
    struct virtq_chain chain = set_up();
    uint64_t room = chain.writable.size;

    net.kind->serve[VIRTIO_RECEIVE](&net, &chain);

    CLAIM(chain.written <= room, "it claims to have written no more than there was room for");
}

/*
 * A frame is sent only from the chain, and has a size that the gateway has room for.
 *
 * Without: `if (chain->writable.size > 0 || !is_one_frame)`
 */
void prove_transmit(void)
{
    struct virtq_chain chain = set_up();

    net.kind->serve[VIRTIO_TRANSMIT](&net, &chain);

    CLAIM(chain.written == 0 && chain.moved <= NET_FRAME_MAX, "it has moved at most a frame");
}

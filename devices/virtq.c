#include "devices/virtq.h"

#include <assert.h>
#include <string.h>

#define broken(queue, ...) outcome_crash((queue)->outcome, "a virtqueue is broken: " __VA_ARGS__)

/* A ring is a head, its entries, and a 16-bit event index, which no device here offers. */
#define RING_BYTES(type, size) (offsetof(struct type, ring[size]) + sizeof(uint16_t))
#define ALIGNED(address)       (((address) + VRING_DESC_ALIGN_SIZE - 1) & ~(VRING_DESC_ALIGN_SIZE - 1ULL))

uint64_t virtq_lay_out(struct virtq_layout *layout, uint16_t size, uint64_t address)
{
    layout->size = size;
    layout->descriptors = address;
    layout->available = address + size * sizeof(struct vring_desc);
    layout->used = ALIGNED(layout->available + RING_BYTES(vring_avail, size));
    return ALIGNED(layout->used + RING_BYTES(vring_used, size));
}

bool virtq_start(struct virtq *queue, const struct virtq_layout *layout, uint16_t size_max,
                 uint16_t finished)
{
    assert(size_max <= VIRTQ_SIZE_MAX);
    virtq_stop(queue);
    uint64_t size = layout->size;
    if (size == 0 || size > size_max || (size & (size - 1)))
        return broken(queue, "its size is not a power of two up to %u", size_max);
    if (layout->descriptors % VRING_DESC_ALIGN_SIZE || layout->available % VRING_AVAIL_ALIGN_SIZE ||
        layout->used % VRING_USED_ALIGN_SIZE)
        return broken(queue, "a ring is misaligned");
    struct vring ring = {
        .num = (unsigned)size,
        .desc = ram_range(queue->ram, layout->descriptors, size * sizeof(struct vring_desc), false),
        .avail = ram_range(queue->ram, layout->available, RING_BYTES(vring_avail, size), false),
        .used = ram_range(queue->ram, layout->used, RING_BYTES(vring_used, size), true),
    };
    if (!ring.desc || !ring.avail || !ring.used)
        return broken(queue, "a ring lies outside RAM");
    queue->ring = ring;
    queue->used_address = layout->used;
    queue->seen = queue->finished = finished;
    return true;
}

void virtq_stop(struct virtq *queue)
{
    memset(queue->in_flight, 0, queue->ring.num * sizeof queue->in_flight[0]);
    queue->ring.num = 0;
}

bool virtq_has_chain(struct virtq *queue)
{
    uint64_t size = queue->ring.num;
    if (size == 0 || queue->outcome->kind != OUTCOME_RUNNING)
        return false;
    const struct vring_avail *ring = queue->ring.avail;
    uint16_t offered = __atomic_load_n(&ring->idx, __ATOMIC_ACQUIRE);
    uint16_t waiting = (uint16_t)(offered - queue->finished);
    if (waiting > size || waiting < (uint16_t)(queue->seen - queue->finished))
        return broken(queue, "the available index leaps from %u to %u", queue->seen, offered);

    for (; queue->seen != offered; queue->seen++) {
        uint16_t head = __atomic_load_n(&ring->ring[queue->seen % size], __ATOMIC_RELAXED);
        /* Guard: head-in-range */
        if (head >= size)
            return broken(queue, "head %u is out of range", head);
        if (queue->in_flight[head])
            return broken(queue, "head %u is already in flight", head);
        queue->in_flight[head] = true;
        queue->heads[queue->seen % size] = head;
    }
    return waiting > 0;
}

/* Neighbours are joined, so that a run of pages costs a device one operation. */
static void append(struct span *span, char *bytes, uint32_t size)
{
    struct iovec *last = span->count ? &span->pieces[span->count - 1] : NULL;
    if (last && (char *)last->iov_base + last->iov_len == bytes)
        last->iov_len += size;
    else if (size > 0)
        span->pieces[span->count++] = (struct iovec){bytes, size};
    span->size += size;
}

static bool add_descriptor(struct virtq *queue, struct virtq_chain *chain,
                           const struct vring_desc *descriptor)
{
    bool writable = descriptor->flags & VRING_DESC_F_WRITE;
    if (descriptor->flags & VRING_DESC_F_INDIRECT) /* 2.7.5.3.1 */
        return broken(queue, "indirect descriptors were not offered");
    if (!writable && chain->writable.pieces) /* 2.7.4.2 */
        return broken(queue, "a readable descriptor follows a writable one");
    if (chain->readable.size + chain->writable.size + descriptor->len > UINT32_MAX) /* 2.7.5.2 */
        return broken(queue, "a chain holds 4 GiB or more");
    char *bytes = ram_range(queue->ram, descriptor->addr, descriptor->len, writable);
    if (!bytes)
        return broken(queue, "a buffer of %u bytes at %#llx lies outside RAM", descriptor->len,
                      descriptor->addr);
    if (writable && !chain->writable.pieces)
        chain->writable.pieces = chain->pieces + chain->readable.count;
    append(writable ? &chain->writable : &chain->readable, bytes, descriptor->len);
    return true;
}

bool virtq_peek(struct virtq *queue, struct virtq_chain *chain)
{
    if (!virtq_has_chain(queue))
        return false;
    chain->readable = (struct span){.pieces = chain->pieces};
    chain->writable = (struct span){0};
    chain->written = chain->moved = 0;
    const volatile struct vring_desc *table = queue->ring.desc;
    uint16_t index = queue->heads[queue->finished % queue->ring.num];
    for (uint64_t length = 0;; length++) {
        /* Guard: chain-length */
        if (length == queue->ring.num)
            return broken(queue, "a chain is longer than the queue");

        struct vring_desc descriptor = table[index];
        if (!add_descriptor(queue, chain, &descriptor))
            return false;
        if (!(descriptor.flags & VRING_DESC_F_NEXT))
            return true;
        index = descriptor.next;
        if (index >= queue->ring.num)
            return broken(queue, "descriptor %u is out of range", index);
    }
}

void virtq_finish(struct virtq *queue, const struct virtq_chain *chain)
{
    uint64_t slot = queue->finished++ % queue->ring.num;
    uint16_t head = queue->heads[slot];
    queue->in_flight[head] = false;
    /* Asked for again, so that the next checkpoint knows that these pages have changed. */
    struct vring_used *ring =
        ram_range(queue->ram, queue->used_address, RING_BYTES(vring_used, queue->ring.num), true);
    ring->ring[slot] = (struct vring_used_elem){head, (uint32_t)chain->written};
    __atomic_store_n(&ring->idx, queue->finished, __ATOMIC_RELEASE);
}

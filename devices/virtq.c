#include "devices/virtq.h"

#include <assert.h>
#include <linux/virtio_ring.h>
#include <string.h>

#define broken(queue, ...) outcome_crash((queue)->outcome, "a virtqueue is broken: " __VA_ARGS__)

/* Each ring ends in a 16-bit event index, which no device here offers. */
static uint64_t available_bytes(uint64_t size)
{
    return sizeof(struct vring_avail) + (size + 1) * sizeof(uint16_t);
}

static uint64_t used_bytes(uint64_t size)
{
    return sizeof(struct vring_used) + size * sizeof(struct vring_used_elem) + sizeof(uint16_t);
}

static const struct vring_desc *descriptor_table(const struct virtq *queue)
{
    const struct virtq_layout *layout = &queue->layout;
    return ram_range(queue->ram, layout->descriptors, layout->size * sizeof(struct vring_desc),
                     false);
}

static const struct vring_avail *available_ring(const struct virtq *queue)
{
    return ram_range(queue->ram, queue->layout.available, available_bytes(queue->layout.size),
                     false);
}

static struct vring_used *used_ring(const struct virtq *queue)
{
    return ram_range(queue->ram, queue->layout.used, used_bytes(queue->layout.size), true);
}

static uint64_t align(uint64_t address)
{
    return (address + VRING_DESC_ALIGN_SIZE - 1) & ~(VRING_DESC_ALIGN_SIZE - 1ULL);
}

uint64_t virtq_lay_out(struct virtq_layout *layout, uint16_t size, uint64_t address)
{
    layout->size = size;
    layout->descriptors = address;
    layout->available = address + size * sizeof(struct vring_desc);
    layout->used = align(layout->available + available_bytes(size));
    return align(layout->used + used_bytes(size));
}

bool virtq_start(struct virtq *queue, const struct virtq_layout *layout, uint16_t size_max,
                 uint16_t finished)
{
    assert(size_max <= VIRTQ_SIZE_MAX);
    virtq_stop(queue);
    if (layout->size == 0 || layout->size > size_max || (layout->size & (layout->size - 1)))
        return broken(queue, "its size is not a power of two up to %u", size_max);
    if (layout->descriptors % VRING_DESC_ALIGN_SIZE || layout->available % VRING_AVAIL_ALIGN_SIZE ||
        layout->used % VRING_USED_ALIGN_SIZE)
        return broken(queue, "a ring is misaligned");
    queue->layout = *layout;
    if (!descriptor_table(queue) || !available_ring(queue) || !used_ring(queue)) {
        virtq_stop(queue);
        return broken(queue, "a ring lies outside RAM");
    }
    queue->seen = queue->finished = finished;
    return true;
}

void virtq_stop(struct virtq *queue)
{
    memset(queue->in_flight, 0, queue->layout.size * sizeof queue->in_flight[0]);
    queue->layout.size = 0;
}

bool virtq_has_chain(struct virtq *queue)
{
    uint64_t size = queue->layout.size;
    if (size == 0 || queue->outcome->kind != OUTCOME_RUNNING)
        return false;
    const struct vring_avail *ring = available_ring(queue);
    uint16_t offered = __atomic_load_n(&ring->idx, __ATOMIC_ACQUIRE);
    uint16_t waiting = (uint16_t)(offered - queue->finished);
    if (waiting > size || waiting < (uint16_t)(queue->seen - queue->finished))
        return broken(queue, "the available index leaps from %u to %u", queue->seen, offered);

    for (; queue->seen != offered; queue->seen++) {
        uint16_t head = __atomic_load_n(&ring->ring[queue->seen % size], __ATOMIC_RELAXED);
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
    const volatile struct vring_desc *table = descriptor_table(queue);
    uint16_t index = queue->heads[queue->finished % queue->layout.size];
    for (uint64_t length = 0; length < queue->layout.size; length++) {
        struct vring_desc descriptor = table[index];
        if (!add_descriptor(queue, chain, &descriptor))
            return false;
        if (!(descriptor.flags & VRING_DESC_F_NEXT))
            return true;
        index = descriptor.next;
        if (index >= queue->layout.size)
            return broken(queue, "descriptor %u is out of range", index);
    }
    return broken(queue, "a chain is longer than the queue");
}

void virtq_finish(struct virtq *queue, uint64_t written)
{
    assert(queue->layout.size > 0 && queue->finished != queue->seen && written <= UINT32_MAX);
    uint64_t slot = queue->finished++ % queue->layout.size;
    uint16_t head = queue->heads[slot];
    queue->in_flight[head] = false;
    struct vring_used *ring = used_ring(queue);
    ring->ring[slot] = (struct vring_used_elem){head, (uint32_t)written};
    __atomic_store_n(&ring->idx, queue->finished, __ATOMIC_RELEASE);
}

/*
 * A queue is three rings in the guest's RAM. The driver lists buffers in the descriptor table,
 * links them into chains, and offers each chain's first descriptor, its head, in the available
 * ring. The device gives the head back in the used ring.
 *
 * All three rings are the guest's to write, so nothing in them is trusted, and nothing is read from
 * them twice: each value is copied once, and the copy is checked and then used. The queue's size
 * and our own progress through it are kept outside the guest's reach.
 *
 * Numbers in comments are sections of virtio 1.2.
 */
#include "devices/virtq.h"

#include <assert.h>
#include <string.h>

/* Ends the guest, and is false. */
#define broken(queue, ...) outcome_crash((queue)->outcome, "a virtqueue is broken: " __VA_ARGS__)

static uint64_t table_bytes(uint64_t size)
{
    return size * sizeof(struct vring_desc);
}

/* Each of the other two rings ends in a 16-bit event index, which no device here offers. */
static uint64_t available_bytes(uint64_t size)
{
    return sizeof(struct vring_avail) + size * sizeof(uint16_t) + sizeof(uint16_t);
}

static uint64_t used_bytes(uint64_t size)
{
    return offsetof(struct vring_used, ring) + size * sizeof(struct vring_used_elem) +
           sizeof(uint16_t);
}

uint64_t virtq_lay_out(struct virtq_layout *layout, uint16_t size, uint64_t address)
{
    layout->size = size;
    layout->descriptors = address;
    layout->available = layout->descriptors + table_bytes(size);
    layout->used = ROUND_UP(layout->available + available_bytes(size), VRING_DESC_ALIGN_SIZE);
    return ROUND_UP(layout->used + used_bytes(size), VRING_DESC_ALIGN_SIZE);
}

static bool is_power_of_two(uint64_t number)
{
    return __builtin_popcountll(number) == 1;
}

/* 2.7 */
static bool is_aligned(const struct virtq_layout *layout)
{
    return layout->descriptors % VRING_DESC_ALIGN_SIZE == 0 &&
           layout->available % VRING_AVAIL_ALIGN_SIZE == 0 &&
           layout->used % VRING_USED_ALIGN_SIZE == 0;
}

bool virtq_start(struct virtq *queue, const struct virtq_layout *layout, uint16_t size_max,
                 uint16_t finished)
{
    assert(size_max <= VIRTQ_SIZE_MAX);
    virtq_stop(queue);

    uint64_t size = layout->size;
    if (size > size_max || !is_power_of_two(size))
        return broken(queue, "its size is not a power of two up to %u", size_max);
    if (!is_aligned(layout))
        return broken(queue, "a ring is misaligned");

    struct vring ring = {
        .num = (unsigned)size,
        .desc = ram_range(queue->ram, layout->descriptors, table_bytes(size), false),
        .avail = ram_range(queue->ram, layout->available, available_bytes(size), false),
        .used = ram_range(queue->ram, layout->used, used_bytes(size), true),
    };
    if (!ring.desc || !ring.avail || !ring.used)
        return broken(queue, "a ring lies outside RAM");

    queue->ring = ring;
    queue->used_address = layout->used;
    queue->seen = finished;
    queue->finished = finished;
    return true;
}

void virtq_stop(struct virtq *queue)
{
    memset(queue->in_flight, 0, queue->ring.num * sizeof queue->in_flight[0]);
    queue->ring.num = 0;
}

/* Copies the next head out of the available ring. */
static bool accept_head(struct virtq *queue)
{
    uint64_t size = queue->ring.num;
    uint64_t slot = queue->seen % size;
    uint16_t head = __atomic_load_n(&queue->ring.avail->ring[slot], __ATOMIC_RELAXED);

    /* Guard: head-in-range */
    if (head >= size)
        return broken(queue, "head %u is out of range", head);
    if (queue->in_flight[head])
        return broken(queue, "head %u is already in flight", head);

    queue->in_flight[head] = true;
    queue->heads[slot] = head;
    queue->seen++;
    return true;
}

bool virtq_has_chain(struct virtq *queue)
{
    if (queue->ring.num == 0 || queue->outcome->kind != OUTCOME_RUNNING)
        return false;

    /* The indices wrap round at 65,536, so only their differences mean anything. */
    uint16_t offered = __atomic_load_n(&queue->ring.avail->idx, __ATOMIC_ACQUIRE);
    uint16_t waiting = (uint16_t)(offered - queue->finished);
    uint16_t accepted = (uint16_t)(queue->seen - queue->finished);
    if (waiting > queue->ring.num || waiting < accepted)
        return broken(queue, "the available index leaps from %u to %u", queue->seen, offered);

    while (queue->seen != offered)
        if (!accept_head(queue))
            return false;
    return waiting > 0;
}

/* Neighbours are joined, so that a run of pages costs a device one operation. */
static void append(struct span *span, char *bytes, uint32_t size)
{
    if (size == 0)
        return;
    span->size += size;

    if (span->count > 0) {
        struct iovec *last = &span->pieces[span->count - 1];
        if ((char *)last->iov_base + last->iov_len == bytes) {
            last->iov_len += size;
            return;
        }
    }
    span->pieces[span->count++] = (struct iovec){bytes, size};
}

/* `descriptor` is our own copy. It adds at most one piece, and the chain has room for a queue's. */
static bool add_descriptor(struct virtq *queue, struct virtq_chain *chain,
                           const struct vring_desc *descriptor)
{
    bool writable = descriptor->flags & VRING_DESC_F_WRITE;
    bool follows_writable = chain->writable.pieces != NULL;
    if (descriptor->flags & VRING_DESC_F_INDIRECT) /* 2.7.5.3.1 */
        return broken(queue, "indirect descriptors were not offered");
    if (follows_writable && !writable) /* 2.7.4.2 */
        return broken(queue, "a readable descriptor follows a writable one");
    if (chain->readable.size + chain->writable.size + descriptor->len > UINT32_MAX) /* 2.7.5.2 */
        return broken(queue, "a chain holds 4 GiB or more");

    char *bytes = ram_range(queue->ram, descriptor->addr, descriptor->len, writable);
    if (!bytes)
        return broken(queue, "a buffer of %u bytes at %#llx lies outside RAM", descriptor->len,
                      descriptor->addr);

    if (!writable) {
        append(&chain->readable, bytes, descriptor->len);
        return true;
    }

    /* The two spans share one array: the writable pieces start where the readable ones end. */
    if (!follows_writable)
        chain->writable.pieces = chain->pieces + chain->readable.count;
    append(&chain->writable, bytes, descriptor->len);
    return true;
}

bool virtq_peek(struct virtq *queue, struct virtq_chain *chain)
{
    if (!virtq_has_chain(queue))
        return false;

    chain->readable = (struct span){.pieces = chain->pieces};
    chain->writable = (struct span){0};
    chain->written = 0;
    chain->moved = 0;

    /* Volatile, so that the compiler cannot turn our copy back into a second reading. */
    const volatile struct vring_desc *table = queue->ring.desc;
    uint16_t index = queue->heads[queue->finished % queue->ring.num];
    for (uint64_t length = 0;; length++) {
        /* Guard: chain-length */
        if (length == queue->ring.num)
            return broken(queue, "a chain is longer than the queue");

        /* Guard: descriptor-copy */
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
    uint64_t slot = queue->finished % queue->ring.num;
    uint16_t head = queue->heads[slot];
    queue->in_flight[head] = false;
    queue->finished++;

    /* Asked for again, so that the next checkpoint knows that these pages have changed. */
    struct vring_used *ring =
        ram_range(queue->ram, queue->used_address, used_bytes(queue->ring.num), true);

    /* The entry must be there before the index says so. */
    ring->ring[slot] = (struct vring_used_elem){.id = head, .len = (uint32_t)chain->written};
    __atomic_store_n(&ring->idx, queue->finished, __ATOMIC_RELEASE);
}

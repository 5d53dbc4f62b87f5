/*
 * The virtqueue. queue_is_sound holds once a queue has started or stopped, and each operation keeps
 * it. So it holds after any sequence of them, and under it none can leave RAM or its own arrays.
 *
 * Bound: VIRTQ_SIZE_MAX = 4
 * Unwind: 6
 * Wraps: `queue->seen++`
 * Wraps: `queue->finished++`
 */
#include "tests/proofs/models/chain.h"
#include "tests/proofs/models/outcome.h"

#include "devices/virtq.c"

static struct outcome outcome;
static struct virtq queue;

/* The contract gives the same answer whenever it is asked for the same range. */
static struct {
    uint64_t address, size;
} granted_for_writing;

void *ram_range(const struct ram *ram, uint64_t address, uint64_t size, bool writing)
{
    bool is_known = address == granted_for_writing.address && size == granted_for_writing.size;
    if (!is_known && any_bool())
        return NULL;

    if (writing) {
        granted_for_writing.address = address;
        granted_for_writing.size = size;
    }
    return guest_bytes(size);
}

static uint16_t in_flight_count(void)
{
    return (uint16_t)(queue.seen - queue.finished);
}

static bool queue_is_sound(void)
{
    unsigned size = queue.ring.num;
    if (size == 0)
        return true;
    if (size > VIRTQ_SIZE_MAX || (size & (size - 1)) || in_flight_count() > size)
        return false;

    for (unsigned i = 0; i < VIRTQ_SIZE_MAX; i++)
        if (i < in_flight_count() && queue.heads[(queue.finished + i) & (size - 1)] >= size)
            return false;

    return is_readable(queue.ring.desc, table_bytes(size)) &&
           is_readable(queue.ring.avail, available_bytes(size)) &&
           granted_for_writing.address == queue.used_address &&
           granted_for_writing.size == used_bytes(size);
}

static void make_any_sound_queue(void)
{
    make_any_outcome(&outcome);
    queue = ANY(struct virtq);
    queue.outcome = &outcome;
    queue.ring.num = (unsigned)any_up_to(VIRTQ_SIZE_MAX);
    queue.ring.desc = guest_bytes(table_bytes(queue.ring.num));
    queue.ring.avail = guest_bytes(available_bytes(queue.ring.num));
    granted_for_writing.address = queue.used_address;
    granted_for_writing.size = used_bytes(queue.ring.num);
    ASSUME(queue_is_sound());
}

/*
 * Whatever layout a driver or a checkpoint gives, a queue either starts sound or ends the guest.
 *
 * Without: `if (!ring.desc || !ring.avail || !ring.used)`
 * Without: `if (size > size_max || !is_power_of_two(size))`
 */
void prove_start(void)
{
    make_any_sound_queue();
    struct virtq_layout layout = ANY(struct virtq_layout);

    bool started = virtq_start(&queue, &layout, any_up_to(VIRTQ_SIZE_MAX), ANY(uint16_t));

    CLAIM(queue_is_sound(), "the queue is sound");
    if (started)
        CLAIM(queue.ring.num > 0 && in_flight_count() == 0, "it runs, with nothing in flight");
    else
        CLAIM(queue.ring.num == 0 && outcome.kind != OUTCOME_RUNNING, "the guest has ended");
}

/*
 * Taking heads from the available ring ends, and keeps the queue sound. One mutant reads a head
 * again after it was checked, and another with a plain load. Both show that memory does change.
 *
 * Without: `if (head >= size)`
 * Without: `if (waiting > queue->ring.num || waiting < accepted)`
 * Mutant: `heads[slot] = head`
 *     -> `heads[slot] = __atomic_load_n(&queue->ring.avail->ring[slot], 0)`
 * Mutant: `__atomic_load_n(&queue->ring.avail->ring[slot], __ATOMIC_RELAXED)`
 *     -> `queue->ring.avail->ring[slot]`
 */
void prove_has_chain(void)
{
    make_any_sound_queue();
    if (queue.ring.num == 0)
        queue.outcome = NULL;

    bool has_chain = virtq_has_chain(&queue);

    CLAIM(queue_is_sound(), "the queue is sound");
    if (has_chain)
        CLAIM(queue.ring.num > 0 && in_flight_count() > 0, "a chain is in flight");
}

bool contract_virtq_has_chain(struct virtq *asked)
{
    return asked->ring.num > 0 && in_flight_count() > 0;
}

static unsigned descriptors_added;

bool contract_add_descriptor(struct virtq *asked, struct virtq_chain *chain,
                             const struct vring_desc *descriptor)
{
    CLAIM(descriptors_added < VIRTQ_SIZE_MAX, "a chain has room for each of its descriptors");
    if (descriptors_added == 0)
        CLAIM(chain->readable.pieces == chain->pieces && !chain->readable.count &&
                  !chain->readable.size && !chain->writable.pieces && !chain->writable.count &&
                  !chain->writable.size && !chain->written && !chain->moved,
              "it starts empty");
    descriptors_added++;
    return any_bool();
}

/*
 * Walking a chain reads only the descriptor table, and ends, however the descriptors are linked.
 *
 * Contract: virtq_has_chain add_descriptor
 * Without: `if (length == queue->ring.num)`
 * Without: `if (index >= queue->ring.num)`
 */
void prove_peek(void)
{
    make_any_sound_queue();
    struct virtq_chain chain;

    if (virtq_peek(&queue, &chain))
        CLAIM(in_flight_count() > 0 && queue_is_sound(), "the chain can be given back");
}

static void make_pieces(struct span *span, struct iovec *pieces, int count)
{
    *span = (struct span){.pieces = pieces, .count = count};
    for (int i = 0; i < count; i++) {
        uint32_t size = any_between(1, UINT32_MAX);
        pieces[i] = (struct iovec){guest_bytes(size), size};
        span->size += size;
    }
}

static void add_any_descriptor(int readable, int writable, bool follows_writable)
{
    struct virtq_chain chain = {0};
    make_pieces(&chain.readable, chain.pieces, readable);
    make_pieces(&chain.writable, follows_writable ? chain.pieces + readable : NULL, writable);
    ASSUME(chain.readable.size + chain.writable.size <= UINT32_MAX);
    struct vring_desc descriptor = ANY(struct vring_desc);

    if (!add_descriptor(&queue, &chain, &descriptor))
        return;

    CLAIM(span_is_sound(&chain.readable), "what the device reads is in RAM");
    CLAIM(span_is_sound(&chain.writable), "what the device writes is in RAM");
    CLAIM(chain.readable.size + chain.writable.size <= UINT32_MAX, "the chain is under 4 GiB");
    CLAIM(chain.readable.count + chain.writable.count <= readable + writable + 1,
          "it has at most one more piece");
}

/*
 * A chain stays sound with any one more descriptor. A step looks only at the last piece, so these
 * are all of the shapes that it can meet.
 *
 * Without: `if (!bytes)`
 * Without: `if (follows_writable && !writable)`
 * Without: `if (chain->readable.size + chain->writable.size + descriptor->len > UINT32_MAX)`
 */
void prove_descriptor(void)
{
    queue.outcome = &outcome;
    if (any_bool())
        add_any_descriptor(0, 0, false);
    else if (any_bool())
        add_any_descriptor(1, 0, false);
    else if (any_bool())
        add_any_descriptor(1, 0, true);
    else
        add_any_descriptor(1, 1, true);
    PROBE("it returns");
}

/*
 * Where two descriptors are neighbours, the one piece that they become still lies in RAM. Here both
 * are ranges of one object, so that they can be.
 *
 * Mutant: `if ((char *)last->iov_base + last->iov_len == bytes)` -> `if (1)`
 */
void prove_joining(void)
{
    const uint64_t ram_size = 1ULL << 33;
    char *ram = any_bytes(ram_size);
    uint64_t first = any_up_to(ram_size - 1), second = any_up_to(ram_size - 1);
    uint32_t first_size = ANY(uint32_t), second_size = ANY(uint32_t);
    ASSUME(first + first_size <= ram_size && second + second_size <= ram_size);
    struct iovec pieces[2];
    struct span span = {.pieces = pieces};

    append(&span, ram + first, first_size);
    append(&span, ram + second, second_size);

    if (span.count == 1 && first_size && second_size)
        CLAIM(first + first_size == second && pieces[0].iov_base == ram + first &&
                  pieces[0].iov_len == (uint64_t)first_size + second_size,
              "a joined piece is exactly the two ranges");
}

/*
 * Giving a chain back writes only in RAM, and keeps the queue sound.
 *
 * Mutant: `queue->finished % queue->ring.num;` -> `queue->finished;`
 */
void prove_finish(void)
{
    make_any_sound_queue();
    ASSUME(queue.ring.num > 0 && in_flight_count() > 0);
    struct virtq_chain chain;

    virtq_finish(&queue, &chain);

    CLAIM(queue_is_sound(), "the queue is sound");
}

/*
 * The rings that the monitor lays out itself are aligned, and do not overlap.
 *
 * Mutant: `layout->available + available_bytes(size), V` -> `layout->available, V`
 */
void prove_lay_out(void)
{
    uint16_t size = ANY(uint16_t);
    uint64_t address = any_up_to(COUNT_MAX / 16) * 16;
    struct virtq_layout layout;

    uint64_t end = virtq_lay_out(&layout, size, address);

    CLAIM(is_aligned(&layout) && end % 16 == 0, "all is aligned");
    CLAIM(layout.available + available_bytes(size) <= layout.used, "the rings are apart");
    CLAIM(layout.used + used_bytes(size) <= end && end - address < 2 * MIB, "they end in time");
}

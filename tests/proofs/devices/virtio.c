/*
 * The MMIO registers and the loop that serves a queue, for any kind of device in any state. The
 * queues and the devices stand behind their contracts. A queue has up to two entries here.
 *
 * Bound: VIRTQ_SIZE_MAX = 2
 * Unwind: 3
 * Wraps: `device->generation++`
 */
#include "tests/proofs/models/outcome.h"

#include "devices/virtio.c"

static struct virtio device;
static struct virtio_kind kind;
static struct outcome outcome;
static struct throttle throttle;
static struct virtq *peeked;
static uint64_t not_yet_charged;

static bool is_own_queue(const struct virtq *queue)
{
    return queue == &device.queues[0] || (queue == &device.queues[1] && kind.queue_count == 2);
}

bool virtq_start(struct virtq *queue, const struct virtq_layout *layout, uint16_t size_max,
                 uint16_t finished)
{
    REQUIRE(is_own_queue(queue) && size_max <= VIRTQ_SIZE_MAX);
    REQUIRE(is_readable(layout, sizeof *layout));
    return any_bool();
}

void virtq_stop(struct virtq *queue)
{
    REQUIRE(is_own_queue(queue));
}

uint64_t virtq_lay_out(struct virtq_layout *layout, uint16_t size, uint64_t address)
{
    *layout = ANY(struct virtq_layout);
    return address + any_up_to(2 * MIB);
}

bool virtq_peek(struct virtq *queue, struct virtq_chain *chain)
{
    /* A queue that the device does not have was never started. */
    REQUIRE(queue == &device.queues[0] || queue == &device.queues[1]);
    chain->moved = 0;
    peeked = is_own_queue(queue) && any_bool() ? queue : NULL;
    return peeked != NULL;
}

void virtq_finish(struct virtq *queue, const struct virtq_chain *chain)
{
    CLAIM(queue == peeked, "only a chain that has just been read is given back");
    peeked = NULL;
}

void throttle_charge(struct throttle *charged, enum meter meter, uint64_t bytes)
{
    REQUIRE(meter == kind.meter && bytes == not_yet_charged);
    not_yet_charged = 0;
    charged->owes[meter] = any_bool();
}

static bool serve_chain(struct virtio *served, struct virtq_chain *chain)
{
    CLAIM(!device.held[peeked == &device.queues[1]], "a queue that is held is not served");
    CLAIM(!device.is_muted, "nor is one that is muted");
    if (device.throttle)
        CLAIM(!throttle.owes[kind.meter] && !not_yet_charged, "nor one whose meter is in debt");

    chain->moved = any_up_to(UINT32_MAX);
    not_yet_charged = chain->moved;
    return any_bool();
}

/* CBMC would hold this copy only to the whole struct, which has pointers in it. */
void *memcpy(void *to, const void *from, size_t size)
{
    size_t offset = __CPROVER_POINTER_OFFSET(from) - offsetof(struct virtio, config);
    CLAIM(__CPROVER_same_object(from, &device) && offset + size <= kind.config_size,
          "only the configuration is shown to the guest");
    REQUIRE(is_writable(to, size));
    return to;
}

void *xcalloc(size_t count, size_t size)
{
    REQUIRE(count == 1 && size == sizeof device);
    return &device;
}

static void make_any_device(void)
{
    kind = (struct virtio_kind){
        .id = ANY(uint32_t),
        .queue_count = any_between(1, VIRTIO_QUEUES_MAX),
        .config_size = any_up_to(sizeof(union virtio_config)),
        .queue_size = any_up_to(VIRTQ_SIZE_MAX),
        .meter = any_up_to(METERS - 1),
        .serve = {any_bool() ? serve_chain : NULL, any_bool() ? serve_chain : NULL},
    };
    ASSUME(kind.id != VIRTIO_ID_NET || kind.queue_count == 2);
    throttle = ANY(struct throttle);
    make_any_outcome(&outcome);

    device = ANY(struct virtio);
    virtio_new(sizeof device, &kind, "role", ANY(int), ANY(int));
    device.path = any_bool() ? "/grant" : NULL;
    device.throttle = any_bool() ? &throttle : NULL;
    device.outcome = &outcome;
}

bool contract_virtio_serve(struct virtio *served, unsigned queue)
{
    REQUIRE(queue < kind.queue_count);
    return any_bool();
}

/*
 * Any access, of any width and value, at any offset in a device's window.
 *
 * Contract: virtio_serve
 * Mutant: `|| offset + width > device->kind->config_size` -> ``
 * Without: `write_queue_register: if (queue >= device->kind->queue_count)`
 * Mutant: `return queue_exists ? registers->ready[` -> `return 1 ? registers->ready[`
 * Without: `get_half: if (half > HIGH_HALF)`
 * Slow: it takes over two seconds
 */
void prove_registers(void)
{
    make_any_device();
    uint64_t value = ANY(uint64_t);

    virtio_access(&device, any_up_to(0x1ff), ANY(uint32_t), &value, any_bool());

    PROBE("the access returns");
}

/*
 * Serving ends, however much the guest offers. Every byte that moves is charged before the next
 * chain is looked at, and none moves while the meter is in debt or the queue is held.
 *
 * Mutant: `while (served < device->kind->queue_size)` -> `while (1)`
 * Without: `serve_oldest: if (virtio_is_held(device, queue))`
 * Without: `serve_oldest: if (device->throttle)`
 */
void prove_serving(void)
{
    make_any_device();
    virtio_hold(&device, any_up_to(1), any_up_to(15), any_bool());

    virtio_serve(&device, any_up_to(VIRTIO_QUEUES_MAX - 1));

    CLAIM(!device.throttle || !not_yet_charged, "all that has moved has been charged");
}

/*
 * Handing a device over starts only queues that it has.
 *
 * Mutant: `start_queues: i < device->kind->queue_count` -> `i < VIRTIO_QUEUES_MAX`
 */
void prove_hand_over(void)
{
    make_any_device();
    uint64_t address = any_up_to(COUNT_MAX);

    uint64_t end = virtio_hand_over(&device, NULL, &outcome, address);
    virtio_announce_config(&device);

    CLAIM(end >= address && end - address <= 4 * MIB, "its rings take bounded room");
}

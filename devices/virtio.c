/*
 * The registers of a virtio device, and the loop that serves its queues.
 *
 * Everything that a driver writes is stored in struct virtio_registers unchecked, since nothing is
 * done with it there. A queue runs while it is ready and the status has DRIVER_OK. Its layout is
 * checked by virtq_start as it begins to run, and cannot be changed until it has stopped. A driver
 * that breaks the standard's rules is ended.
 *
 * Numbers in comments are sections of virtio 1.2.
 */
#include "devices/virtio.h"

#include <inttypes.h>
#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <string.h>

#include "base/alloc.h"

#define MMIO_MAGIC   0x74726976 /* "virt" */
#define MMIO_VERSION 2
#define VENDOR       0x6e647263 /* "crdn" */

#define VERSION_1 VIRTIO_FEATURE(VIRTIO_F_VERSION_1)
#define STATUS_READY                                                                               \
    (VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER | VIRTIO_CONFIG_S_FEATURES_OK |          \
     VIRTIO_CONFIG_S_DRIVER_OK)

/* A register has 32 bits, so a 64-bit value is reached in halves. */
#define HIGH_HALF 1

/* Ends the guest. */
static void misuse(struct virtio *device, const char *what, uint64_t value)
{
    outcome_explain(device->outcome, OUTCOME_CRASHED,
                    "the %s device was misused: %s (%#" PRIx64 ")", device->role, what, value);
}

static void reset(struct virtio *device)
{
    device->registers = (struct virtio_registers){0};
    for (unsigned i = 0; i < device->kind->queue_count; i++)
        virtq_stop(&device->queues[i]);
}

/* 2.2.2: the driver may take only what was offered, and must take VERSION_1. */
static bool features_are_acceptable(const struct virtio *device)
{
    uint64_t wanted = device->registers.driver_features;
    return !(wanted & ~device->features) && (wanted & VERSION_1);
}

static bool should_run(const struct virtio_registers *registers, unsigned queue)
{
    return registers->ready[queue] && (registers->status & VIRTIO_CONFIG_S_DRIVER_OK);
}

void virtio_restart_queue(struct virtio *device, unsigned queue, uint16_t finished)
{
    const struct virtq_layout *layout = &device->registers.layouts[queue];
    if (should_run(&device->registers, queue))
        virtq_start(&device->queues[queue], layout, device->kind->queue_size, finished);
    else
        virtq_stop(&device->queues[queue]);
}

static void start_queues(struct virtio *device)
{
    const struct virtio_registers *registers = &device->registers;
    if (!(registers->status & VIRTIO_CONFIG_S_FEATURES_OK)) {
        misuse(device, "DRIVER_OK came without agreed features", registers->driver_features);
        return;
    }

    for (unsigned i = 0; i < device->kind->queue_count; i++)
        virtio_restart_queue(device, i, 0);
}

static void set_status(struct virtio *device, uint32_t status)
{
    if (status == 0) {
        reset(device);
        return;
    }

    uint32_t before = device->registers.status;
    if (before & ~status) { /* 2.1.1 */
        misuse(device, "a status bit was cleared", status);
        return;
    }

    if (!features_are_acceptable(device))
        status &= ~(uint32_t)VIRTIO_CONFIG_S_FEATURES_OK;
    device->registers.status = status;

    uint32_t gained = status & ~before;
    if (gained & VIRTIO_CONFIG_S_DRIVER_OK)
        start_queues(device);
}

void *virtio_new(size_t size, const struct virtio_kind *kind, const char *role, int receive_fd,
                 int transmit_fd)
{
    struct virtio *device = xcalloc(1, size);
    device->kind = kind;
    device->role = role;
    device->fds[VIRTIO_RECEIVE] = receive_fd;
    device->fds[VIRTIO_TRANSMIT] = transmit_fd;
    return device;
}

uint64_t virtio_hand_over(struct virtio *device, const struct ram *ram, struct outcome *outcome,
                          uint64_t address)
{
    /* Guard: private-ram */
    device->outcome = outcome;
    device->features |= VERSION_1;
    device->registers.driver_features = device->features;

    for (unsigned i = 0; i < device->kind->queue_count; i++) {
        device->queues[i].ram = ram;
        device->queues[i].outcome = outcome;
        device->registers.ready[i] = 1;
        address = virtq_lay_out(&device->registers.layouts[i], device->kind->queue_size, address);
    }

    set_status(device, STATUS_READY);
    return address;
}

void virtio_hold(struct virtio *device, unsigned queue, enum hold_reason reason, bool hold)
{
    if (hold)
        device->held[queue] |= reason;
    else
        device->held[queue] &= ~(unsigned)reason;
}

bool virtio_is_held(const struct virtio *device, unsigned queue)
{
    if (device->held[queue])
        return true;

    const struct throttle *throttle = device->throttle;
    if (!throttle)
        return false;
    return throttle->owes[device->kind->meter] || throttle->owes[METER_CPU];
}

void virtio_announce_config(struct virtio *device)
{
    device->generation++;
    if (device->registers.status & VIRTIO_CONFIG_S_DRIVER_OK) /* 2.4.1 */
        device->registers.interrupt_status |= VIRTIO_MMIO_INT_CONFIG;
}

uint64_t virtio_shown_size(const struct virtio *device)
{
    if (device->path && device->held[0] & HELD_FOR_WARM_START)
        return 0;
    return device->size;
}

/* Returns whether a chain was finished. */
static bool serve_oldest(struct virtio *device, unsigned queue)
{
    if (virtio_is_held(device, queue))
        return false;

    struct virtq_chain chain;
    if (!virtq_peek(&device->queues[queue], &chain))
        return false;

    const struct virtio_kind *kind = device->kind;
    bool finished = true;
    if (kind->serve[queue] && !device->is_muted)
        finished = kind->serve[queue](device, &chain);

    /* A chain that is not finished may still have moved some of its bytes. */
    if (device->throttle)
        throttle_charge(device->throttle, kind->meter, chain.moved);
    if (!finished)
        return false;

    virtq_finish(&device->queues[queue], &chain);
    device->registers.interrupt_status |= VIRTIO_MMIO_INT_VRING;
    return true;
}

bool virtio_serve(struct virtio *device, unsigned queue)
{
    /* Bounded, because a buffer can overlay its own ring and so offer more. */
    unsigned served = 0;
    while (served < device->kind->queue_size) {
        if (!serve_oldest(device, queue))
            break;
        served++;
    }
    return served > 0;
}

/* 2.7.10.2: a notification may be spurious. A queue that is not running has no chain to serve. */
static void notify(struct virtio *device, uint32_t queue)
{
    device->notified = true;
    if (queue >= device->kind->queue_count) {
        misuse(device, "a queue that does not exist was notified", queue);
        return;
    }

    /* On the network one exit moves frames both ways, outwards first. */
    if (device->kind->id == VIRTIO_ID_NET) {
        virtio_serve(device, VIRTIO_TRANSMIT);
        virtio_serve(device, VIRTIO_RECEIVE);
        return;
    }
    virtio_serve(device, queue);
}

static uint64_t read_config(struct virtio *device, uint64_t offset, uint32_t width)
{
    bool is_whole_number = width == 1 || width == 2 || width == 4 || width == 8;
    if (!is_whole_number || offset % width != 0 || offset + width > device->kind->config_size) {
        misuse(device, "its configuration was read at a bad offset or width", offset);
        return 0;
    }

    if (device->kind->id == VIRTIO_ID_BLOCK)
        device->config.blk.capacity = virtio_shown_size(device) / BLK_SECTOR;

    uint64_t value = 0;
    memcpy(&value, (char *)&device->config + offset, width);
    return value;
}

/* Selecting a half beyond the second is allowed. It reads as 0, and drops what is written. */
static uint32_t get_half(uint64_t whole, uint32_t half)
{
    if (half > HIGH_HALF)
        return 0;
    return (uint32_t)(whole >> (32 * half));
}

static void set_half(uint64_t *whole, uint32_t half, uint32_t value)
{
    if (half > HIGH_HALF)
        return;
    *whole &= ~((uint64_t)UINT32_MAX << (32 * half));
    *whole |= (uint64_t)value << (32 * half);
}

static uint32_t read_register(struct virtio *device, uint64_t offset)
{
    const struct virtio_registers *registers = &device->registers;
    bool queue_exists = registers->queue_select < device->kind->queue_count;

    switch (offset) {
    case VIRTIO_MMIO_MAGIC_VALUE:
        return MMIO_MAGIC;
    case VIRTIO_MMIO_VERSION:
        return MMIO_VERSION;
    case VIRTIO_MMIO_DEVICE_ID:
        return device->kind->id;
    case VIRTIO_MMIO_VENDOR_ID:
        return VENDOR;
    case VIRTIO_MMIO_DEVICE_FEATURES:
        return get_half(device->features, registers->device_features_select);
    case VIRTIO_MMIO_QUEUE_NUM_MAX:
        return queue_exists ? device->kind->queue_size : 0;
    case VIRTIO_MMIO_QUEUE_READY:
        return queue_exists ? registers->ready[registers->queue_select] : 0;
    case VIRTIO_MMIO_INTERRUPT_STATUS:
        return registers->interrupt_status;
    case VIRTIO_MMIO_STATUS:
        return registers->status;
    case VIRTIO_MMIO_CONFIG_GENERATION:
        return device->generation;
    default:
        misuse(device, "there is no such register to read", offset);
        return 0;
    }
}

/* 4.2.2.2: writing 0 stops the queue. What was in flight is forgotten, as at a reset. */
static void set_ready(struct virtio *device, unsigned queue, uint32_t ready)
{
    struct virtio_registers *registers = &device->registers;
    bool was_running = should_run(registers, queue);
    registers->ready[queue] = ready;
    if (was_running == should_run(registers, queue))
        return;

    if (queue == VIRTIO_TRANSMIT)
        registers->progress = 0;
    virtio_restart_queue(device, queue, 0);
}

static void write_queue_register(struct virtio *device, uint64_t offset, uint32_t value)
{
    struct virtio_registers *registers = &device->registers;
    uint32_t queue = registers->queue_select;
    if (queue >= device->kind->queue_count) {
        misuse(device, "a queue that does not exist was set up", queue);
        return;
    }
    if (offset != VIRTIO_MMIO_QUEUE_READY && should_run(registers, queue)) {
        misuse(device, "a queue that is ready was changed after DRIVER_OK", offset);
        return;
    }

    /* Each of a queue's three addresses has a pair of registers, with the low half first. */
    struct virtq_layout *layout = &registers->layouts[queue];
    uint32_t half = offset / sizeof value % 2;
    if (offset == VIRTIO_MMIO_QUEUE_NUM)
        layout->size = value;
    else if (offset == VIRTIO_MMIO_QUEUE_READY)
        set_ready(device, queue, value);
    else if (offset <= VIRTIO_MMIO_QUEUE_DESC_HIGH)
        set_half(&layout->descriptors, half, value);
    else if (offset <= VIRTIO_MMIO_QUEUE_AVAIL_HIGH)
        set_half(&layout->available, half, value);
    else
        set_half(&layout->used, half, value);
}

static void write_driver_features(struct virtio *device, uint32_t value)
{
    struct virtio_registers *registers = &device->registers;
    if (registers->status & VIRTIO_CONFIG_S_FEATURES_OK)
        misuse(device, "features were changed after FEATURES_OK", value);
    else
        set_half(&registers->driver_features, registers->driver_features_select, value);
}

static void write_register(struct virtio *device, uint64_t offset, uint32_t value)
{
    struct virtio_registers *registers = &device->registers;
    switch (offset) {
    case VIRTIO_MMIO_QUEUE_NOTIFY:
        notify(device, value);
        break;
    case VIRTIO_MMIO_INTERRUPT_ACK:
        registers->interrupt_status &= ~value;
        break;
    case VIRTIO_MMIO_STATUS:
        set_status(device, value);
        break;
    case VIRTIO_MMIO_DEVICE_FEATURES_SEL:
        registers->device_features_select = value;
        break;
    case VIRTIO_MMIO_DRIVER_FEATURES_SEL:
        registers->driver_features_select = value;
        break;
    case VIRTIO_MMIO_DRIVER_FEATURES:
        write_driver_features(device, value);
        break;
    case VIRTIO_MMIO_QUEUE_SEL:
        registers->queue_select = value;
        break;
    case VIRTIO_MMIO_QUEUE_NUM:
    case VIRTIO_MMIO_QUEUE_READY:
    case VIRTIO_MMIO_QUEUE_DESC_LOW:
    case VIRTIO_MMIO_QUEUE_DESC_HIGH:
    case VIRTIO_MMIO_QUEUE_AVAIL_LOW:
    case VIRTIO_MMIO_QUEUE_AVAIL_HIGH:
    case VIRTIO_MMIO_QUEUE_USED_LOW:
    case VIRTIO_MMIO_QUEUE_USED_HIGH:
        write_queue_register(device, offset, value);
        break;
    default:
        misuse(device, "there is no such register to write", offset);
        break;
    }
}

void virtio_access(struct virtio *device, uint64_t offset, uint32_t width, uint64_t *value,
                   bool writing)
{
    /* No configuration can be written, so such a write is taken for one to an unknown register. */
    if (offset >= VIRTIO_MMIO_CONFIG && !writing) {
        *value = read_config(device, offset - VIRTIO_MMIO_CONFIG, width);
        return;
    }

    if (width != sizeof(uint32_t)) /* 4.2.2.2 */
        misuse(device, "a register was used with a bad width", offset);
    else if (writing)
        write_register(device, offset, (uint32_t)*value);
    else
        *value = read_register(device, offset);
}

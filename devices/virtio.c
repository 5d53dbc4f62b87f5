#include "devices/virtio.h"

#include <inttypes.h>
#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <string.h>

#include "base/alloc.h"

#define MMIO_MAGIC   0x74726976 /* "virt" */
#define MMIO_VERSION 2
#define VENDOR       0x6e647263 /* "crdn" */
#define HIGH_HALF    4ULL       /* from the register for an address's low half to the other */

#define VERSION_1 (1ULL << VIRTIO_F_VERSION_1)
#define STATUS_READY                                                                               \
    (VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER | VIRTIO_CONFIG_S_FEATURES_OK |          \
     VIRTIO_CONFIG_S_DRIVER_OK)

/* Ends the guest. Returns false, for `return misuse(...)`. */
static bool misuse(struct virtio *device, const char *what, uint64_t value)
{
    return outcome_crash(device->outcome, "the %s device was misused: %s (%#" PRIx64 ")",
                         device->role, what, value);
}

static bool set_status(struct virtio *device, uint32_t status)
{
    struct virtio_registers *registers = &device->registers;
    if (status == 0) {
        *registers = (struct virtio_registers){0};
        for (unsigned i = 0; i < device->kind->queue_count; i++)
            virtq_stop(&device->queues[i]);
    }
    if (registers->status & ~status) /* 2.1.1 */
        return misuse(device, "a status bit was cleared", status);
    uint64_t features = registers->driver_features;
    if ((features & ~device->features) || !(features & VERSION_1)) /* 2.2.2 */
        status &= ~(uint32_t)VIRTIO_CONFIG_S_FEATURES_OK;

    bool starting = status & ~registers->status & VIRTIO_CONFIG_S_DRIVER_OK;
    registers->status = status;
    if (starting && !(status & VIRTIO_CONFIG_S_FEATURES_OK))
        return misuse(device, "DRIVER_OK came without agreed features", features);
    for (unsigned i = 0; starting && i < device->kind->queue_count; i++)
        if (registers->ready[i])
            virtq_start(&device->queues[i], &registers->layouts[i], device->kind->queue_size, 0);
    return true;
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

bool virtio_is_held(const struct virtio *device, unsigned queue)
{
    const struct throttle *throttle = device->throttle;
    return device->held[queue] ||
           (throttle && (throttle->owes[device->kind->meter] || throttle->owes[METER_CPU]));
}

bool virtio_serve(struct virtio *device, unsigned queue)
{
    const struct virtio_kind *kind = device->kind;
    struct virtq_chain chain;
    unsigned served = 0;
    /* Bounded, because a buffer can overlay its own ring and so offer more. */
    for (; served < kind->queue_size && !virtio_is_held(device, queue) &&
           virtq_peek(&device->queues[queue], &chain);
         served++) {
        bool finished = !kind->serve[queue] || kind->serve[queue](device, &chain);
        if (device->throttle)
            throttle_charge(device->throttle, kind->meter, chain.moved);
        if (!finished)
            break;
        virtq_finish(&device->queues[queue], &chain);
        device->registers.interrupt_status |= VIRTIO_MMIO_INT_VRING;
    }
    return served > 0;
}

static void notify(struct virtio *device, uint32_t queue)
{
    device->notified = true;
    if (queue >= device->kind->queue_count || device->queues[queue].ring.num == 0)
        misuse(device, "a queue that is not running was notified", queue);
    else if (device->kind->id != VIRTIO_ID_NET)
        virtio_serve(device, queue);
    else /* one exit moves frames both ways, outwards first */
        for (unsigned i = VIRTIO_QUEUES_MAX; i-- > 0;)
            virtio_serve(device, i);
}

static uint64_t read_config(struct virtio *device, uint64_t offset, uint32_t width)
{
    uint64_t value = 0;
    if (width > sizeof value || width == 0 || (width & (width - 1)) || offset % width ||
        offset + width > device->kind->config_size)
        return misuse(device, "its configuration was read at a bad offset or width", offset);
    if (device->kind->id == VIRTIO_ID_BLOCK)
        device->config.blk.capacity = virtio_shown_size(device) / BLK_SECTOR;
    memcpy(&value, (char *)&device->config + offset, width);
    return value;
}

static uint32_t read_register(struct virtio *device, uint64_t offset)
{
    const struct virtio_registers *registers = &device->registers;
    uint32_t queue = registers->queue_select, half = registers->device_features_select;
    bool queue_exists = queue < device->kind->queue_count;
    const uint32_t values[][2] = {
        {VIRTIO_MMIO_MAGIC_VALUE, MMIO_MAGIC},
        {VIRTIO_MMIO_VERSION, MMIO_VERSION},
        {VIRTIO_MMIO_DEVICE_ID, device->kind->id},
        {VIRTIO_MMIO_VENDOR_ID, VENDOR},
        {VIRTIO_MMIO_DEVICE_FEATURES, half < 2 ? (uint32_t)(device->features >> 32 * half) : 0},
        {VIRTIO_MMIO_QUEUE_NUM_MAX, queue_exists ? device->kind->queue_size : 0U},
        {VIRTIO_MMIO_QUEUE_READY, queue_exists ? registers->ready[queue] : 0},
        {VIRTIO_MMIO_INTERRUPT_STATUS, registers->interrupt_status},
        {VIRTIO_MMIO_STATUS, registers->status},
        {VIRTIO_MMIO_CONFIG_GENERATION, 0},
    };
    for (size_t i = 0; i < ARRAY_COUNT(values); i++)
        if (values[i][0] == offset)
            return values[i][1];
    return misuse(device, "there is no such register to read", offset);
}

/* Selecting a half beyond the second is allowed, and what is written there is dropped. */
static void set_half(uint64_t *whole, uint64_t half, uint64_t value)
{
    if (half < 2)
        *whole = (*whole & ~(0xffffffffULL << 32 * half)) | value << 32 * half;
}

static void write_queue_register(struct virtio *device, uint64_t offset, uint32_t value)
{
    struct virtio_registers *registers = &device->registers;
    uint32_t queue = registers->queue_select;
    bool high = offset & HIGH_HALF;
    if (queue >= device->kind->queue_count)
        misuse(device, "a queue that does not exist was set up", queue);
    else if (registers->status & VIRTIO_CONFIG_S_DRIVER_OK)
        misuse(device, "a queue was changed after DRIVER_OK", offset);
    else if (offset == VIRTIO_MMIO_QUEUE_NUM)
        registers->layouts[queue].size = value;
    else if (offset == VIRTIO_MMIO_QUEUE_READY)
        registers->ready[queue] = value;
    else if (offset <= VIRTIO_MMIO_QUEUE_DESC_HIGH)
        set_half(&registers->layouts[queue].descriptors, high, value);
    else if (offset <= VIRTIO_MMIO_QUEUE_AVAIL_HIGH)
        set_half(&registers->layouts[queue].available, high, value);
    else
        set_half(&registers->layouts[queue].used, high, value);
}

static void write_register(struct virtio *device, uint64_t offset, uint32_t value)
{
    struct virtio_registers *registers = &device->registers;
    uint64_t low = offset & ~HIGH_HALF;
    if (offset == VIRTIO_MMIO_QUEUE_NOTIFY)
        notify(device, value);
    else if (offset == VIRTIO_MMIO_INTERRUPT_ACK)
        registers->interrupt_status &= ~value;
    else if (offset == VIRTIO_MMIO_STATUS)
        set_status(device, value);
    else if (offset == VIRTIO_MMIO_DEVICE_FEATURES_SEL)
        registers->device_features_select = value;
    else if (offset == VIRTIO_MMIO_DRIVER_FEATURES_SEL)
        registers->driver_features_select = value;
    else if (offset == VIRTIO_MMIO_DRIVER_FEATURES &&
             registers->status & VIRTIO_CONFIG_S_FEATURES_OK)
        misuse(device, "features were changed after FEATURES_OK", value);
    else if (offset == VIRTIO_MMIO_DRIVER_FEATURES)
        set_half(&registers->driver_features, registers->driver_features_select, value);
    else if (offset == VIRTIO_MMIO_QUEUE_SEL)
        registers->queue_select = value;
    else if (offset == VIRTIO_MMIO_QUEUE_NUM || offset == VIRTIO_MMIO_QUEUE_READY ||
             low == VIRTIO_MMIO_QUEUE_DESC_LOW || low == VIRTIO_MMIO_QUEUE_AVAIL_LOW ||
             low == VIRTIO_MMIO_QUEUE_USED_LOW)
        write_queue_register(device, offset, value);
    else
        misuse(device, "there is no such register to write", offset);
}

void virtio_access(struct virtio *device, uint64_t offset, uint32_t width, uint64_t *value,
                   bool writing)
{
    if (offset >= VIRTIO_MMIO_CONFIG && !writing)
        *value = read_config(device, offset - VIRTIO_MMIO_CONFIG, width);
    else if (width != sizeof(uint32_t)) /* 4.2.2.2 */
        misuse(device, "a register was used with a bad width", offset);
    else if (writing)
        write_register(device, offset, (uint32_t)*value);
    else
        *value = read_register(device, offset);
}

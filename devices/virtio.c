#include "devices/virtio.h"

#include <inttypes.h>
#include <linux/virtio_config.h>
#include <linux/virtio_ids.h>
#include <linux/virtio_mmio.h>
#include <string.h>

#define MMIO_MAGIC   0x74726976 /* "virt" */
#define MMIO_VERSION 2
#define VENDOR       0x6e647263 /* "crdn" */

#define VERSION_1 (1ULL << VIRTIO_F_VERSION_1)
#define STATUS_READY                                                                               \
    (VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER | VIRTIO_CONFIG_S_FEATURES_OK |          \
     VIRTIO_CONFIG_S_DRIVER_OK)

static void misuse(struct virtio *device, const char *what, uint64_t value)
{
    outcome_explain(device->outcome, OUTCOME_CRASHED,
                    "the %s device was misused: %s (%#" PRIx64 ")", device->role, what, value);
}

static void set_status(struct virtio *device, uint32_t status)
{
    struct virtio_registers *registers = &device->registers;
    if (status == 0) {
        *registers = (struct virtio_registers){0};
        for (unsigned i = 0; i < device->kind->queue_count; i++)
            virtq_stop(&device->queues[i]);
        return;
    }
    if (registers->status & ~status) { /* 2.1.1 */
        misuse(device, "a status bit was cleared", status);
        return;
    }
    uint64_t features = registers->driver_features;
    if ((features & ~device->features) || !(features & VERSION_1)) /* 2.2.2 */
        status &= ~(uint32_t)VIRTIO_CONFIG_S_FEATURES_OK;

    bool starting = status & ~registers->status & VIRTIO_CONFIG_S_DRIVER_OK;
    registers->status = status;
    if (starting && !(status & VIRTIO_CONFIG_S_FEATURES_OK))
        misuse(device, "DRIVER_OK came without agreed features", features);
    for (unsigned i = 0; starting && i < device->kind->queue_count; i++)
        if (registers->ready[i])
            virtq_start(&device->queues[i], &registers->layouts[i], device->kind->queue_size, 0);
}

uint64_t virtio_hand_over(struct virtio *device, const struct ram *ram, struct outcome *outcome,
                          uint64_t address)
{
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

bool virtio_serve(struct virtio *device, unsigned queue)
{
    struct virtq_chain chain;
    unsigned served = 0;
    /* Bounded, because a buffer can overlay its own ring and so offer more. */
    while (served < device->kind->queue_size && !virtio_is_held(device, queue) &&
           virtq_peek(&device->queues[queue], &chain) && device->kind->serve(device, queue, &chain))
        served++;
    if (served > 0)
        device->registers.interrupt_status |= VIRTIO_MMIO_INT_VRING;
    return served > 0;
}

static void notify(struct virtio *device, uint32_t queue)
{
    device->notified = true;
    if (queue >= device->kind->queue_count || device->queues[queue].layout.size == 0) {
        misuse(device, "a queue that is not running was notified", queue);
    } else if (device->kind->id == VIRTIO_ID_NET) {
        /* One exit moves frames both ways. */
        virtio_serve(device, VIRTIO_TRANSMIT);
        virtio_serve(device, VIRTIO_RECEIVE);
    } else {
        virtio_serve(device, queue);
    }
}

static uint64_t read_config(struct virtio *device, uint64_t offset, uint32_t width)
{
    uint64_t value = 0;
    if (width > sizeof value || width == 0 || (width & (width - 1)) || offset % width ||
        offset + width > device->kind->config_size) {
        misuse(device, "its configuration was read at a bad offset or width", offset);
        return 0;
    }
    union virtio_config config;
    memset(&config, 0, sizeof config);
    device->kind->read_config(device, &config);
    memcpy(&value, (char *)&config + offset, width);
    return value;
}

uint64_t virtio_read(struct virtio *device, uint64_t offset, uint32_t width)
{
    if (offset >= VIRTIO_MMIO_CONFIG)
        return read_config(device, offset - VIRTIO_MMIO_CONFIG, width);
    if (width != sizeof(uint32_t)) { /* 4.2.2.2 */
        misuse(device, "a register was read with a bad width", offset);
        return 0;
    }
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
        return registers->device_features_select < 2
                   ? (uint32_t)(device->features >> 32 * registers->device_features_select)
                   : 0;
    case VIRTIO_MMIO_QUEUE_NUM_MAX:
        return queue_exists ? device->kind->queue_size : 0;
    case VIRTIO_MMIO_QUEUE_READY:
        return queue_exists ? registers->ready[registers->queue_select] : 0;
    case VIRTIO_MMIO_INTERRUPT_STATUS:
        return registers->interrupt_status;
    case VIRTIO_MMIO_STATUS:
        return registers->status;
    case VIRTIO_MMIO_CONFIG_GENERATION:
        return 0;
    default:
        misuse(device, "there is no such register to read", offset);
        return 0;
    }
}

static void set_half(uint64_t *whole, bool high, uint32_t half)
{
    *whole = high ? (uint32_t)*whole | (uint64_t)half << 32 : (*whole & ~0xffffffffULL) | half;
}

static void write_queue_register(struct virtio *device, uint64_t offset, uint32_t value)
{
    struct virtio_registers *registers = &device->registers;
    if (registers->queue_select >= device->kind->queue_count) {
        misuse(device, "a queue that does not exist was set up", registers->queue_select);
        return;
    }
    if (registers->status & VIRTIO_CONFIG_S_DRIVER_OK) {
        misuse(device, "a queue was changed after DRIVER_OK", offset);
        return;
    }
    struct virtq_layout *layout = &registers->layouts[registers->queue_select];
    bool high = offset % sizeof(uint64_t);
    if (offset == VIRTIO_MMIO_QUEUE_NUM)
        layout->size = value;
    else if (offset == VIRTIO_MMIO_QUEUE_READY)
        registers->ready[registers->queue_select] = value;
    else if (offset <= VIRTIO_MMIO_QUEUE_DESC_HIGH)
        set_half(&layout->descriptors, high, value);
    else if (offset <= VIRTIO_MMIO_QUEUE_AVAIL_HIGH)
        set_half(&layout->available, high, value);
    else
        set_half(&layout->used, high, value);
}

static void write_driver_features(struct virtio *device, uint32_t value)
{
    struct virtio_registers *registers = &device->registers;
    if (registers->status & VIRTIO_CONFIG_S_FEATURES_OK)
        misuse(device, "features were changed after FEATURES_OK", value);
    else if (registers->driver_features_select < 2)
        set_half(&registers->driver_features, registers->driver_features_select, value);
}

void virtio_write(struct virtio *device, uint64_t offset, uint32_t width, uint64_t value)
{
    if (width != sizeof(uint32_t)) { /* 4.2.2.2 */
        misuse(device, "a register was written with a bad width", offset);
        return;
    }
    struct virtio_registers *registers = &device->registers;
    uint32_t word = (uint32_t)value;
    switch (offset) {
    case VIRTIO_MMIO_QUEUE_NOTIFY:
        notify(device, word);
        break;
    case VIRTIO_MMIO_INTERRUPT_ACK:
        registers->interrupt_status &= ~word;
        break;
    case VIRTIO_MMIO_STATUS:
        set_status(device, word);
        break;
    case VIRTIO_MMIO_DEVICE_FEATURES_SEL:
        registers->device_features_select = word;
        break;
    case VIRTIO_MMIO_DRIVER_FEATURES_SEL:
        registers->driver_features_select = word;
        break;
    case VIRTIO_MMIO_DRIVER_FEATURES:
        write_driver_features(device, word);
        break;
    case VIRTIO_MMIO_QUEUE_SEL:
        registers->queue_select = word;
        break;
    case VIRTIO_MMIO_QUEUE_NUM:
    case VIRTIO_MMIO_QUEUE_READY:
    case VIRTIO_MMIO_QUEUE_DESC_LOW:
    case VIRTIO_MMIO_QUEUE_DESC_HIGH:
    case VIRTIO_MMIO_QUEUE_AVAIL_LOW:
    case VIRTIO_MMIO_QUEUE_AVAIL_HIGH:
    case VIRTIO_MMIO_QUEUE_USED_LOW:
    case VIRTIO_MMIO_QUEUE_USED_HIGH:
        write_queue_register(device, offset, word);
        break;
    default:
        misuse(device, "there is no such register to write", offset);
    }
}

/* Numbers in comments are sections of virtio 1.2. */
#include "tests/guests/standard/driver.h"

#include <linux/virtio_blk.h>
#include <linux/virtio_config.h>
#include <linux/virtio_console.h>
#include <linux/virtio_ids.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_net.h>

/* From docs/guest-interface.md. */
#define TIMER_ALARM 0x100000000
#define TIMER_WAIT  0x100000008
#define POWER_OFF   0x100000100
#define NEVER       UINT64_MAX

#define DEVICES_MAX 16

enum {
    TREE_BEGIN_NODE = 1,
    TREE_END_NODE = 2,
    TREE_PROPERTY = 3,
    TREE_END = 9
};

static struct device devices[DEVICES_MAX];
static size_t device_count;

static volatile void *at(uint64_t address)
{
    __asm__ volatile("" ::: "memory");
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static uint32_t get(const struct device *device, uint32_t offset)
{
    return *(volatile uint32_t *)at(device->registers + offset);
}

static void set(const struct device *device, uint32_t offset, uint32_t value)
{
    *(volatile uint32_t *)at(device->registers + offset) = value;
}

void power_off(uint32_t status)
{
    *(volatile uint32_t *)at(POWER_OFF) = status;
    __builtin_trap();
}

void unmask_interrupt(void)
{
    *(volatile uint64_t *)at(TIMER_ALARM) = NEVER;
}

static void set_address(const struct device *device, uint32_t offset, const volatile void *ring)
{
    set(device, offset, (uint32_t)(uintptr_t)ring);
    set(device, offset + 4, (uint32_t)((uintptr_t)ring >> 32));
}

/* 4.2.3.2 */
static void set_up_queue(struct device *device, uint32_t index)
{
    set(device, VIRTIO_MMIO_QUEUE_SEL, index);
    EXPECT(get(device, VIRTIO_MMIO_QUEUE_READY) == 0);
    uint32_t size_max = get(device, VIRTIO_MMIO_QUEUE_NUM_MAX);
    if (size_max == 0)
        return;
    EXPECT(size_max >= QUEUE_SIZE);

    volatile struct queue *queue = &device->queues[index];
    queue->available.index = queue->used.index = queue->reported = 0;
    set(device, VIRTIO_MMIO_QUEUE_NUM, QUEUE_SIZE);
    set_address(device, VIRTIO_MMIO_QUEUE_DESC_LOW, queue->descriptors);
    set_address(device, VIRTIO_MMIO_QUEUE_AVAIL_LOW, &queue->available);
    set_address(device, VIRTIO_MMIO_QUEUE_USED_LOW, &queue->used);
    set(device, VIRTIO_MMIO_QUEUE_READY, 1);
}

/* 4.2.2.2 */
void queue_restart(struct device *device, uint32_t queue)
{
    set(device, VIRTIO_MMIO_QUEUE_SEL, queue);
    set(device, VIRTIO_MMIO_QUEUE_READY, 0);
    set_up_queue(device, queue);
}

/* It takes no offload and sends no flush, so the device has to do without them. */
static uint32_t known_features(uint32_t id)
{
    if (id == VIRTIO_ID_NET)
        return 1U << VIRTIO_NET_F_MAC | 1U << VIRTIO_NET_F_MTU;
    if (id == VIRTIO_ID_BLOCK)
        return 1U << VIRTIO_BLK_F_RO;
    EXPECT(id == VIRTIO_ID_CONSOLE);
    return 1U << VIRTIO_CONSOLE_F_SIZE;
}

static void accept_features(const struct device *device, uint32_t word, uint32_t known)
{
    set(device, VIRTIO_MMIO_DEVICE_FEATURES_SEL, word);
    uint32_t offered = get(device, VIRTIO_MMIO_DEVICE_FEATURES);
    set(device, VIRTIO_MMIO_DRIVER_FEATURES_SEL, word);
    set(device, VIRTIO_MMIO_DRIVER_FEATURES, offered & known);
}

static void add_status(const struct device *device, uint32_t status)
{
    set(device, VIRTIO_MMIO_STATUS, get(device, VIRTIO_MMIO_STATUS) | status);
    EXPECT(get(device, VIRTIO_MMIO_STATUS) & status);
}

/* 4.2.3.1.1 and 3.1.1 */
static void initialize(struct device *device)
{
    EXPECT(get(device, VIRTIO_MMIO_MAGIC_VALUE) == 0x74726976);
    EXPECT(get(device, VIRTIO_MMIO_VERSION) == 2);
    uint32_t id = get(device, VIRTIO_MMIO_DEVICE_ID);

    set(device, VIRTIO_MMIO_STATUS, 0);
    EXPECT(get(device, VIRTIO_MMIO_STATUS) == 0);
    add_status(device, VIRTIO_CONFIG_S_ACKNOWLEDGE);
    add_status(device, VIRTIO_CONFIG_S_DRIVER);

    accept_features(device, 0, known_features(id));
    accept_features(device, 1, 1U << (VIRTIO_F_VERSION_1 - 32));
    add_status(device, VIRTIO_CONFIG_S_FEATURES_OK);

    set_up_queue(device, 0);
    set_up_queue(device, 1);
    add_status(device, VIRTIO_CONFIG_S_DRIVER_OK);
}

static bool same(const char *one, const char *other)
{
    while (*one && *one == *other)
        one++, other++;
    return *one == *other;
}

/* 4.2.1. Returns whether the property says that its node is a virtio device. */
static bool read_property(struct device *device, const char *name, const uint32_t *value)
{
    if (same(name, "reg"))
        device->registers =
            (uint64_t)__builtin_bswap32(value[0]) << 32 | __builtin_bswap32(value[1]);
    if (same(name, "interrupts"))
        device->vector = __builtin_bswap32(value[0]);
    if (same(name, "cordon,role"))
        device->role = (const char *)value;
    return same(name, "compatible") && same((const char *)value, "virtio,mmio");
}

void drivers_start(const uint32_t *tree)
{
    const char *names = (const char *)tree + __builtin_bswap32(tree[3]);
    const uint32_t *next = tree + __builtin_bswap32(tree[2]) / 4;
    bool is_virtio = false;

    for (uint32_t token; (token = __builtin_bswap32(*next++)) != TREE_END;) {
        EXPECT(device_count < DEVICES_MAX);
        if (token == TREE_BEGIN_NODE) {
            while (*next++ >> 24) /* the name's last word ends in a NUL */
                continue;
        } else if (token == TREE_PROPERTY) {
            const char *name = names + __builtin_bswap32(next[1]);
            is_virtio |= read_property(&devices[device_count], name, next + 2);
            next += 2 + (__builtin_bswap32(next[0]) + 3) / 4;
        } else if (token == TREE_END_NODE && is_virtio) {
            initialize(&devices[device_count++]);
            is_virtio = false;
        }
    }
}

struct device *device_with_role(const char *role)
{
    for (size_t i = 0;; i++) {
        EXPECT(i < device_count);
        if (same(devices[i].role, role))
            return &devices[i];
    }
}

/* 2.7.13 */
void queue_offer(struct device *device, uint32_t index, const struct piece *pieces, size_t count)
{
    volatile struct queue *queue = &device->queues[index];
    for (size_t i = 0; i < count; i++) {
        queue->descriptors[i].addr = (uintptr_t)pieces[i].bytes;
        queue->descriptors[i].len = pieces[i].size;
        queue->descriptors[i].flags = (i + 1 < count ? VRING_DESC_F_NEXT : 0) |
                                      (pieces[i].is_writable ? VRING_DESC_F_WRITE : 0);
        queue->descriptors[i].next = (uint16_t)(i + 1);
    }

    queue->available.ring[queue->available.index % QUEUE_SIZE] = 0;
    queue->available.index++;
    set(device, VIRTIO_MMIO_QUEUE_NOTIFY, index);
}

/* 4.2.3.4.1. Nothing else looks at a used ring, so an event that is not reported hangs the guest.
 */
static void handle_events(struct device *device)
{
    uint32_t events = get(device, VIRTIO_MMIO_INTERRUPT_STATUS);
    set(device, VIRTIO_MMIO_INTERRUPT_ACK, events);

    if (events & VIRTIO_MMIO_INT_CONFIG)
        device->config_changes++;
    if (events & VIRTIO_MMIO_INT_VRING)
        for (size_t i = 0; i < 2; i++)
            device->queues[i].reported = device->queues[i].used.index;
}

/* The manual has a kernel look for events after a notification, and after a wait. */
uint32_t queue_wait(struct device *device, uint32_t index)
{
    volatile struct queue *queue = &device->queues[index];
    handle_events(device);
    while (queue->reported != queue->available.index) {
        *(volatile uint64_t *)at(TIMER_WAIT) = NEVER;
        handle_events(device);
    }
    return queue->used.ring[(queue->reported - 1U) % QUEUE_SIZE].len;
}

uint32_t config_generation(const struct device *device)
{
    return get(device, VIRTIO_MMIO_CONFIG_GENERATION);
}

/* 4.2.2.2: each access is as wide as its field. */
static uint64_t config_field(const struct device *device, uint32_t offset, uint32_t width)
{
    volatile void *field = at(device->registers + VIRTIO_MMIO_CONFIG + offset);
    return width == 2 ? *(volatile uint16_t *)field : *(volatile uint32_t *)field;
}

uint64_t config_pair(const struct device *device, uint32_t offset, uint32_t width)
{
    for (;;) {
        uint32_t before = config_generation(device);
        uint64_t low = config_field(device, offset, width);
        uint64_t high = config_field(device, offset + width, width);
        if (config_generation(device) == before)
            return high << 32 | low;
    }
}

/*
 * A whole guest kernel. It prints a line on stdout and powers off. Given the argument "escape", it
 * asks the console to print memory that is not its own. docs/guest-interface.md has the machine.
 */
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <stdbool.h>
#include <stddef.h>

#include "guest/abi/machine.h"

#define TRANSMIT_QUEUE 1

enum {
    TREE_NODE = 1,
    TREE_PROPERTY = 3,
    TREE_END = 9
};

struct property {
    uint32_t size, name; /* big-endian, like every number in the tree */
    char value[];
};

void kernel_main(const uint32_t *tree);

static void *at(uint64_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static const char *after(const char *text)
{
    while (*text++)
        continue;
    return text;
}

static bool same(const char *one, const char *other)
{
    for (; *one == *other; one++, other++)
        if (!*one)
            return true;
    return false;
}

/* The first property with this name, which has to exist. */
static const struct property *find(const uint32_t *tree, const char *name)
{
    const char *names = (const char *)tree + __builtin_bswap32(tree[3]);
    for (const uint32_t *next = tree + __builtin_bswap32(tree[2]) / 4;;) {
        uint32_t token = __builtin_bswap32(*next++);
        const struct property *property = (const struct property *)next;
        if (token == TREE_END)
            __builtin_trap();
        if (token == TREE_NODE)
            next += (after((const char *)next) - (const char *)next + 3) / 4;
        if (token == TREE_PROPERTY && same(names + __builtin_bswap32(property->name), name))
            return property;
        if (token == TREE_PROPERTY)
            next += 2 + (__builtin_bswap32(property->size) + 3) / 4;
    }
}

/* The first device is the stdio console. It is handed over ready, with its rings in the tree. */
static void print(const uint32_t *tree, uint64_t address, uint32_t size)
{
    const uint64_t *queue =
        (const uint64_t *)find(tree, "cordon,queues")->value + 4 * TRANSMIT_QUEUE;
    volatile struct vring_desc *descriptors = at(__builtin_bswap64(queue[1]));
    volatile struct vring_avail *available = at(__builtin_bswap64(queue[2]));
    volatile struct vring_used *used = at(__builtin_bswap64(queue[3]));

    descriptors[0] = (struct vring_desc){.addr = address, .len = size};
    available->ring[available->idx % __builtin_bswap64(queue[0])] = 0;
    available->idx++;
    *(volatile uint32_t *)at(MACHINE_VIRTIO_BASE + VIRTIO_MMIO_QUEUE_NOTIFY) = TRANSMIT_QUEUE;
    while (used->idx != available->idx)
        *(volatile uint64_t *)at(MACHINE_TIMER_BASE + TIMER_WAIT) = TIMER_NEVER;
}

void kernel_main(const uint32_t *tree)
{
    static const char greeting[] = "hello from a custom kernel\n";
    print(tree, (uintptr_t)greeting, sizeof greeting - 1);

    const struct property *args = find(tree, "cordon,args");
    const char *second = after(args->value);
    if (second < args->value + __builtin_bswap32(args->size) && same(second, "escape"))
        print(tree, MACHINE_RAM_BASE - 4096, 4096);
    *(volatile uint32_t *)at(MACHINE_POWER_BASE) = POWER_EXITED << POWER_REASON_SHIFT;
}

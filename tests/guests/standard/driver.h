/*
 * A virtio driver as somebody else would write it: from virtio 1.2 and docs/guest-interface.md. It
 * includes none of cordon's headers, and uses nothing that the monitor has set up for it.
 */
#pragma once

#include <linux/virtio_ring.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

#define QUEUE_SIZE 8

/* Ends the task with the line's number, modulo 100, and 100 more. */
#define EXPECT(condition) ((condition) ? (void)0 : power_off(100 + __LINE__ % 100))

struct queue {
    _Alignas(16) struct vring_desc descriptors[QUEUE_SIZE];
    struct {
        uint16_t flags, index, ring[QUEUE_SIZE], event;
    } available;
    struct {
        uint16_t flags, index;
        struct vring_used_elem ring[QUEUE_SIZE];
        uint16_t event;
    } used;
    uint16_t reported; /* the used index when the device last said that it had used a buffer */
};

struct device {
    uint64_t registers;
    const char *role;
    uint32_t vector;
    uint32_t config_changes; /* that the device has reported */
    volatile struct queue queues[2];
};

struct piece {
    const void *bytes;
    uint32_t size;
    bool is_writable;
};

/* The handler in start.S counts them. */
extern volatile uint64_t interrupts;

_Noreturn void power_off(uint32_t status);

/* Finds the machine's devices in the tree, and sets each up from its reset. */
void drivers_start(const uint32_t *tree);
struct device *device_with_role(const char *role);

/* Stops the queue, and sets it up again. */
void queue_restart(struct device *device, uint32_t queue);

/* A queue has one buffer in flight at a time. queue_wait returns its used length. */
void queue_offer(struct device *device, uint32_t index, const struct piece *pieces, size_t count);
uint32_t queue_wait(struct device *device, uint32_t index);

/* Makes the next event raise the interrupt. */
void unmask_interrupt(void);

uint32_t config_generation(const struct device *device);

/* Two neighbouring fields of `width` bytes each, read as 2.5.1 asks. The first is the low half. */
uint64_t config_pair(const struct device *device, uint32_t offset, uint32_t width);

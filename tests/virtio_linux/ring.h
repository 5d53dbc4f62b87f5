/*
 * The driver's side of a queue, run by Linux's drivers/virtio/virtio_ring.c. That code's headers
 * clash with the system's, so ring.c alone includes them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct linux_queue;

/* Where Linux has put the three rings, counted from the start of their memory. */
struct linux_layout {
    uint64_t descriptors, available, used;
};

/* By guest-physical address. */
struct linux_piece {
    uint64_t address;
    uint32_t size;
};

/* Those of a device's features that Linux's ring code would agree to. */
uint64_t linux_filter_features(uint64_t offered);

/* `memory` is page-aligned. `notify` gets the queue's index when Linux wants the device told. */
struct linux_queue *linux_queue_new(unsigned index, unsigned size, uint64_t features, void *memory,
                                    void (*notify)(unsigned index), struct linux_layout *layout);
void linux_queue_free(struct linux_queue *queue);

/* The readable pieces come first. False if the queue has no room for them all. */
bool linux_queue_add(struct linux_queue *queue, const struct linux_piece *pieces, unsigned readable,
                     unsigned writable, void *token);
void linux_queue_kick(struct linux_queue *queue);

/* The token of the next used buffer, or NULL. */
void *linux_queue_take(struct linux_queue *queue, unsigned *length);

/* Runs Linux's interrupt handler, and returns whether that called the driver back. */
bool linux_queue_interrupt(struct linux_queue *queue);

/* Asks the device for interrupts, or for none. */
void linux_queue_want_interrupts(struct linux_queue *queue, bool wanted);

/* Once the device has stopped: the token of a buffer that it did not use, or NULL. */
void *linux_queue_take_unused(struct linux_queue *queue);

/* Whether Linux has caught the device breaking a rule. */
bool linux_queue_is_broken(struct linux_queue *queue);

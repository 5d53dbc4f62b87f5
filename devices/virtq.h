/*
 * Split virtqueues (virtio 1.2, section 2.7). This is the only code that reads a ring.
 *
 * Every device uses its buffers in order, so a queue's whole progress is one counter. The oldest
 * chain is read with virtq_peek, as often as its device needs, and ended with virtq_finish. The
 * device keeps no pointer in between, which lets a reset or a checkpoint come at any exit. A ring
 * that breaks a rule ends the guest.
 */
#pragma once

#include <linux/virtio_ring.h>

#include "devices/outcome.h"
#include "devices/ram.h"

#define VIRTQ_SIZE_MAX 1024

/* What the driver chooses. */
struct virtq_layout {
    uint64_t size;
    uint64_t descriptors, available, used;
};

struct virtq {
    const struct ram *ram;
    struct outcome *outcome;
    struct vring ring; /* checked; `num` is 0 while the queue is stopped */
    uint64_t used_address;
    uint16_t heads[VIRTQ_SIZE_MAX];
    bool in_flight[VIRTQ_SIZE_MAX]; /* not last, where UBSan would leave its index unchecked */
    uint16_t seen, finished;        /* free-running: the chains between them are in flight */
};

struct virtq_chain {
    struct span readable, writable; /* by the device */
    uint64_t written;               /* by the device: the bytes that it really wrote */
    uint64_t moved;                 /* and those that count against a rate */
    struct iovec pieces[VIRTQ_SIZE_MAX];
};

/* Lays a queue out from `address`, which is 16-byte aligned, and returns the next such address. */
uint64_t virtq_lay_out(struct virtq_layout *layout, uint16_t size, uint64_t address);

/* `finished` is 0, except when a checkpoint is restored. */
bool virtq_start(struct virtq *queue, const struct virtq_layout *layout, uint16_t size_max,
                 uint16_t finished);
void virtq_stop(struct virtq *queue);

/* Both are false if no chain is in flight, or the guest has ended. */
bool virtq_has_chain(struct virtq *queue);
bool virtq_peek(struct virtq *queue, struct virtq_chain *chain);

/* Gives back the chain that virtq_peek has just read. */
void virtq_finish(struct virtq *queue, const struct virtq_chain *chain);

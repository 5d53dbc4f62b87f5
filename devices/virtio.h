/* The virtio-mmio transport (virtio 1.2, section 4.2), and what every kind of device shares. */
#pragma once

#include <linux/virtio_blk.h>
#include <linux/virtio_console.h>
#include <linux/virtio_ids.h>
#include <linux/virtio_net.h>

#include "devices/throttle.h"
#include "devices/virtq.h"

#define BLK_SECTOR 512

#define VIRTIO_FEATURE(number) (1ULL << (number))

enum {
    VIRTIO_RECEIVE,
    VIRTIO_TRANSMIT,
    VIRTIO_QUEUES_MAX
};

/* Why a queue is not being served. There may be several reasons at once. */
enum hold_reason {
    HELD_FOR_PROMPT = 1,
    HELD_FOR_WARM_START = 2,
    HELD_FOR_HANDOVER = 4,
    HELD_FOR_FILE = 8,
};

union virtio_config {
    struct virtio_blk_config blk;
    struct virtio_console_config console;
    struct virtio_net_config net;
};

/*
 * All that the driver has written. Any values are safe: virtq_start checks a layout. It goes into a
 * checkpoint's file as it is.
 */
struct virtio_registers {
    uint32_t status, interrupt_status;
    uint32_t device_features_select, driver_features_select, queue_select;
    uint32_t ready[VIRTIO_QUEUES_MAX];
    uint32_t progress; /* the bytes of the oldest transmit chain that have been written */
    uint64_t driver_features;
    struct virtq_layout layouts[VIRTIO_QUEUES_MAX];
};

/* Each kind of device has this as its first member. */
struct virtio {
    const struct virtio_kind *kind;
    uint64_t features;
    union virtio_config config;       /* a disk's capacity is filled in when it is read */
    uint32_t generation;              /* of the configuration: it outlasts a reset */
    const char *role;                 /* MACHINE_ROLE_* */
    const char *path;                 /* of its grant in the guest, or NULL */
    uint64_t size;                    /* of a disk, or an export's quota */
    int fds[VIRTIO_QUEUES_MAX];       /* what each queue waits for, or -1 */
    unsigned held[VIRTIO_QUEUES_MAX]; /* HELD_*: the queue is not served for now */
    bool is_muted;                    /* each chain is given back unused */
    bool notified;                    /* ever */
    struct throttle *throttle;        /* NULL unless its bytes are charged to its kind's meter */
    struct outcome *outcome;
    struct virtio_registers registers;
    struct virtq queues[VIRTIO_QUEUES_MAX];
};

struct virtio_kind {
    uint32_t id, queue_count, config_size;
    uint16_t queue_size;
    enum meter meter;
    /*
     * For each queue: serves one chain, without waiting for anybody. Returns false if the chain has
     * to stay in flight until the queue's descriptor is ready, or if the guest has ended. Where it
     * is NULL, each chain is given back unused.
     */
    bool (*serve[VIRTIO_QUEUES_MAX])(struct virtio *device, struct virtq_chain *chain);
};

/* Allocates a device's `size` bytes. Its queues wait for these descriptors, or with -1 for none. */
void *virtio_new(size_t size, const struct virtio_kind *kind, const char *role, int receive_fd,
                 int transmit_fd);

/* Sets the device up as a driver would, with its rings from `address` on. Returns their end. */
uint64_t virtio_hand_over(struct virtio *device, const struct ram *ram, struct outcome *outcome,
                          uint64_t address);

/* Starts or stops the queue, as the registers say. `finished` is as for virtq_start. */
void virtio_restart_queue(struct virtio *device, unsigned queue, uint16_t finished);

/* Follows anything that may have changed the configuration. The caller wakes the guest. */
void virtio_announce_config(struct virtio *device);

/* Starts or ends one reason's hold. A queue is served only while it has none. */
void virtio_hold(struct virtio *device, unsigned queue, enum hold_reason reason, bool hold);

/* Whether a hold or a throttle keeps the queue from being served. */
bool virtio_is_held(const struct virtio *device, unsigned queue);

/* A guest that a warm start is being made of learns nothing of the grants, not even a size. */
uint64_t virtio_shown_size(const struct virtio *device);

/* An access by the guest, at `offset` in the device's window. `value` is 0 before a read. */
void virtio_access(struct virtio *device, uint64_t offset, uint32_t width, uint64_t *value,
                   bool writing);

/* Serves at most a queue's worth of chains, and returns whether it used any. */
bool virtio_serve(struct virtio *device, unsigned queue);

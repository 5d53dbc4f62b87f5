/* The virtio devices, whose queues the host hands over ready. */
#pragma once

#include <linux/virtio_ring.h>

#include "guest/abi/machine.h"
#include "guest/lib/list.h"

/* Kernel memory. In a request, those that the device reads come first. */
struct segment {
    void *bytes;
    size_t size;
    bool device_writes;
};

struct virtq {
    struct virtio_device *device;
    u16 index, size;
    struct vring_desc *descriptors;
    struct vring_avail *available;
    struct vring_used *used;
    u16 free_count; /* of descriptors */
    u16 free_head, fresh, next_used;
    void **cookies;
};

struct virtio_device {
    struct link link;
    const char *role; /* MACHINE_ROLE_* */
    const char *path; /* NULL unless it serves a grant */
    u64 sectors, quota;
    bool read_only, terminal, terminal_input;
    u64 registers;
    struct virtq queues[2];
    /* If set, called after every interrupt and idle wait, to take used buffers. Must not sleep. */
    void (*service)(struct virtio_device *device);
};

extern struct list virtio_devices;

/* The device with that role and, unless it is NULL, that path. NULL if there is none. */
struct virtio_device *virtio_find(const char *role, const char *path);
void virtio_service_all(void);
/* Costs an exit. */
u32 virtio_read_config(const struct virtio_device *device, unsigned offset);

/* Offers one request, which needs `count` <= free_count. `cookie` is not NULL. */
void virtq_add(struct virtq *queue, const struct segment *segments, size_t count, void *cookie);
/* Costs an exit, about 20 µs. The device may have used buffers by the time it returns. */
void virtq_notify(struct virtq *queue);
/* The cookie of the next used request, and how much the device wrote; or NULL. */
void *virtq_take(struct virtq *queue, u32 *written);

/* Writes everything, with every other thread held up meanwhile. Does not allocate. */
void console_write(struct virtio_device *console, const void *bytes, size_t size);

/* One device, as the transport hands it a chain: the contract of devices/virtio.c. */
#pragma once

#include "devices/virtio.h"
#include "tests/proofs/models/chain.h"
#include "tests/proofs/models/outcome.h"

static struct outcome outcome;

/* The harness points this at a zeroed variable of its device's type. */
static struct virtio *device_memory;

/* What the transport's own proofs assume of every kind of device. */
static inline bool kind_is_sound(const struct virtio_kind *kind)
{
    return kind->queue_count >= 1 && kind->queue_count <= VIRTIO_QUEUES_MAX &&
           kind->config_size <= sizeof(union virtio_config) && kind->meter < METERS &&
           kind->queue_size <= 1024;
}

void *virtio_new(size_t size, const struct virtio_kind *kind, const char *role, int receive_fd,
                 int transmit_fd)
{
    REQUIRE(is_writable(device_memory, size) && kind_is_sound(kind));
    device_memory->kind = kind;
    device_memory->role = role;
    device_memory->fds[VIRTIO_RECEIVE] = receive_fd;
    device_memory->fds[VIRTIO_TRANSMIT] = transmit_fd;
    return device_memory;
}

void virtio_announce_config(struct virtio *device)
{
    device->registers.interrupt_status = ANY(uint32_t);
}

/* The driver has written anything at all to its registers. */
static inline void put_to_use(struct virtio *device)
{
    make_any_outcome(&outcome);
    device->outcome = &outcome;
    device->registers = ANY(struct virtio_registers);
    device->path = any_bool() ? "/grant" : NULL;
}

/* For a system call that is given a span: returns how many bytes it has room for. */
static inline uint64_t checked_size_of(const struct iovec *pieces, size_t count)
{
    REQUIRE(count <= VIRTQ_SIZE_MAX);
    uint64_t size = 0;
    for (size_t i = 0; i < VIRTQ_SIZE_MAX && i < count; i++) {
        REQUIRE(is_writable(pieces[i].iov_base, pieces[i].iov_len));
        size += pieces[i].iov_len;
    }
    return size;
}

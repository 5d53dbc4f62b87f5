/*
 * The contracts of devices/ and base/, as the rest of the monitor sees them. Each stands in for its
 * function only in a harness that does not include the real one.
 */
#pragma once

#include "base/channel.h"
#include "devices/notes.h"
#include "tests/proofs/models/libc.h"
#include "tests/proofs/models/machine.h"

static inline bool is_device(const struct virtio *device)
{
    return is_writable(device, sizeof *device);
}

void *contract_ram_range(const struct ram *ram, uint64_t address, uint64_t size, bool writing)
{
    if (address < MACHINE_RAM_BASE || address - MACHINE_RAM_BASE > ram->size)
        return NULL;
    return size <= ram->size - (address - MACHINE_RAM_BASE) ? guest_bytes(size) : NULL;
}

bool contract_virtq_has_chain(struct virtq *queue)
{
    REQUIRE(is_writable(queue, sizeof *queue));
    let_guest_end();
    return any_bool();
}

void contract_virtio_access(struct virtio *device, uint64_t offset, uint32_t width, uint64_t *value,
                            bool writing)
{
    REQUIRE(is_device(device) && offset < MACHINE_VIRTIO_STRIDE);
    *value = ANY(uint64_t);
    let_guest_end();
}

bool contract_virtio_serve(struct virtio *device, unsigned queue)
{
    REQUIRE(is_device(device) && queue < VIRTIO_QUEUES_MAX);
    let_guest_end();
    return any_bool();
}

void contract_virtio_hold(struct virtio *device, unsigned queue, enum hold_reason reason, bool hold)
{
    device->held[queue] = hold ? device->held[queue] | reason : device->held[queue] & ~reason;
}

bool contract_virtio_is_held(const struct virtio *device, unsigned queue)
{
    return device->held[queue] || any_bool();
}

uint64_t contract_virtio_hand_over(struct virtio *device, const struct ram *ram,
                                   struct outcome *outcome, uint64_t address)
{
    REQUIRE(is_device(device) && address <= COUNT_MAX && address % 16 == 0);
    return address + any_up_to(4 * MIB / 16) * 16;
}

void contract_virtio_restart_queue(struct virtio *device, unsigned queue, uint16_t finished)
{
    REQUIRE(queue < device->kind->queue_count);
    let_guest_end();
}

void contract_virtio_announce_config(struct virtio *device)
{
    REQUIRE(is_device(device));
}

uint64_t contract_virtio_shown_size(const struct virtio *device)
{
    return any_bool() ? device->size : 0;
}

/* A console and the notes each assert that the device is of their kind. */

uint64_t contract_console_bytes_moved(struct virtio *device, unsigned queue)
{
    REQUIRE(device->kind == &any_console_kind && queue < VIRTIO_QUEUES_MAX);
    return ANY(uint64_t);
}

void contract_console_leave_uncounted(struct virtio *device, uint64_t size)
{
    REQUIRE(device->kind == &any_console_kind);
}

void contract_console_record(struct virtio *device, struct buffer *transcript)
{
    REQUIRE(device->kind == &any_console_kind);
    REQUIRE(!transcript || transcript->size <= CONSOLE_TRANSCRIPT_MAX + 1);
}

void contract_console_repeat(struct virtio *device, const struct buffer *transcript)
{
    REQUIRE(device->kind == &any_console_kind && is_readable(transcript->data, transcript->size));
    let_guest_end();
}

void contract_console_resize(struct virtio *device, struct console_size size)
{
    REQUIRE(device->kind == &any_console_kind);
}

void contract_notes_flush(struct virtio *device)
{
    REQUIRE(device->kind == &any_notes_kind);
}

const struct buffer *contract_notes_hints(struct virtio *device)
{
    static struct buffer hints;
    REQUIRE(device->kind == &any_notes_kind);
    hints.size = ANY(uint16_t);
    hints.data = any_bytes(hints.size);
    return &hints;
}

void contract_throttle_begin(struct throttle *throttle, const struct throttle_limits *limits)
{
    throttle->active = any_bool();
}

void contract_throttle_update(struct throttle *throttle)
{
}

uint64_t contract_throttle_stall(const struct throttle *throttle)
{
    return ANY(uint64_t);
}

uint64_t contract_throttle_deadline(const struct throttle *throttle, bool computing)
{
    return ANY(uint64_t);
}

void contract_bus_access(struct bus *bus, unsigned cpu, uint64_t address, void *data,
                         uint32_t width, bool writing)
{
    REQUIRE(cpu < MACHINE_CPUS_MAX && width <= sizeof(uint64_t) && is_writable(data, width));
    bus->last_start.number = 1;
    let_guest_act();
}

void contract_bus_raise(struct bus *bus, uint64_t cpus)
{
    REQUIRE(!(cpus & ~BOTH_CPUS));
    bus->raised |= cpus;
}

uint64_t contract_bus_stall(struct bus *bus)
{
    let_guest_end();
    return ANY(uint64_t);
}

bool contract_bus_watch(struct bus *bus, struct pollfd *watches)
{
    REQUIRE(is_writable(watches, bus->device_count * VIRTIO_QUEUES_MAX * sizeof *watches));
    let_guest_end();
    return any_bool();
}

bool contract_bus_serve_ready(struct bus *bus, const struct pollfd *watches)
{
    return contract_bus_watch(bus, (struct pollfd *)watches);
}

bool contract_bus_has_unwatched_chain(struct bus *bus)
{
    let_guest_end();
    return any_bool();
}

void contract_bus_serve_all(struct bus *bus)
{
    let_guest_end();
}

void contract_bus_throttle(struct bus *bus, const struct throttle_limits *limits, size_t first)
{
}

void contract_bus_set_uptime(struct bus *bus, uint64_t ns)
{
}

uint64_t contract_bus_uptime(const struct bus *bus)
{
    return ANY(uint64_t);
}

uint64_t contract_bus_wall_time(const struct bus *bus)
{
    return ANY(uint64_t);
}

void contract_bus_advance_timer(struct bus *bus, unsigned cpu, uint64_t now)
{
    bus->timers[cpu] = ANY(struct timer);
    bus->asleep &= any_up_to(BOTH_CPUS);
    ASSUME(bus->timers[cpu].deadline > now);
}

bool contract_channel_send(int channel, uint32_t type, const void *data, size_t size)
{
    REQUIRE(is_readable(data, size));
    return any_bool();
}

void contract_close_fd(int *fd)
{
    *fd = -1;
}

struct stat contract_file_status(int fd)
{
    struct stat status = {.st_mode = ANY(mode_t)};
    status.st_size = fd < 0 ? 0 : (off_t)any_up_to((1ULL << 50) - 1);
    status.st_blocks = (blkcnt_t)any_up_to((1ULL << 41) - 1);
    return status;
}

void contract_random_fill(void *bytes, size_t size)
{
    REQUIRE(is_writable(bytes, size));
}

void contract_error_set(struct error *set, bool with_errno, const char *format, ...)
{
    REQUIRE(is_writable(set, sizeof *set));
}

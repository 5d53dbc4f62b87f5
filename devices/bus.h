/* All that the guest can address: RAM, the timer, the power-off register and the virtio devices. */
#pragma once

#include <poll.h>

#include "devices/virtio.h"

#define BUS_DEVICES_MAX 128
#define BUS_WATCHES_MAX (BUS_DEVICES_MAX * VIRTIO_QUEUES_MAX)

/* The timer and the one interrupt, which guest/abi/machine.h describes. */
struct timer {
    uint64_t deadline; /* of the alarm or the wait, on CLOCK_MONOTONIC; or TIMER_NEVER */
    bool waiting;      /* the guest sleeps in TIMER_WAIT */
    bool unmasked;
    bool written; /* since somebody cleared this */
    bool pending; /* an event that the guest has not been told of */
};

struct bus {
    struct ram ram;
    struct outcome outcome;
    struct timer timer;
    uint64_t uptime_origin; /* see bus_uptime */
    uint64_t wall_lead;     /* see bus_wall_time */
    struct throttle throttle;
    bool stops_early;     /* POWER_SOON ends the guest, before it has exported anything */
    bool powers_off_soon; /* the last write to that register had it */
    struct virtio *devices[BUS_DEVICES_MAX];
    size_t device_count;
};

/* An access of up to 8 bytes that KVM did not find in RAM. */
void bus_access(struct bus *bus, uint64_t address, void *data, uint32_t width, bool writing);

/* How long the guest has existed, which is what TIMER_UPTIME reads. A rollback leaves it alone. */
void bus_set_uptime(struct bus *bus, uint64_t ns);
uint64_t bus_uptime(const struct bus *bus);

/* What the guest is told of the date: the host's, plus a lead that is 0 except on trial. */
uint64_t bus_wall_time(const struct bus *bus);

/* Puts the guest, and its devices from `first` on, under these limits. */
void bus_throttle(struct bus *bus, const struct throttle_limits *limits, size_t first);

/* Comes before each entry to the guest. Returns until when it must stand still instead, or 0. */
uint64_t bus_stall(struct bus *bus);

/*
 * Fills one entry for each queue of each device, with a descriptor if a chain waits on it, and
 * returns whether any does. After a poll, bus_serve_ready returns whether a buffer was used.
 */
bool bus_watch(struct bus *bus, struct pollfd *watches);
bool bus_serve_ready(struct bus *bus, const struct pollfd *watches);

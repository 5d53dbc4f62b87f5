/* All that the guest can address: RAM, the machine's own registers and the virtio devices. */
#pragma once

#include <poll.h>

#include "devices/virtio.h"
#include "guest/abi/boot.h"
#include "guest/abi/machine.h"

#define BUS_DEVICES_MAX 128
#define BUS_WATCHES_MAX (BUS_DEVICES_MAX * VIRTIO_QUEUES_MAX)

/* A set of vCPUs has a bit for each. */
#define CPU_BIT(number) (1ULL << (number))
#define FIRST_CPU       CPU_BIT(0)

/* NOLINTBEGIN(bugprone-macro-parentheses): `number` is a name that it declares */
#define FOR_EACH_CPU(number, set)                                                                  \
    for (unsigned number = 0; number < MACHINE_CPUS_MAX && (set) >> number; number++)              \
        if ((set)&CPU_BIT(number))
/* NOLINTEND(bugprone-macro-parentheses) */

/* A vCPU's timer and its one interrupt, which guest/abi/machine.h describes. */
struct timer {
    uint64_t deadline; /* of the alarm or the wait, on CLOCK_MONOTONIC; or TIMER_NEVER */
    bool unmasked;
    bool pending;     /* an event that the guest has not been told of */
    bool interrupted; /* since the guest last wrote to the timer */
};

struct bus {
    struct ram ram;
    struct outcome outcome;
    uint64_t cpu_count;         /* that the guest may start, the first included */
    uint64_t started;           /* the set of those that it has */
    uint64_t asleep;            /* of those that are in TIMER_WAIT */
    uint64_t raised;            /* of those that got an event since somebody cleared this */
    uint64_t wrote_timer;       /* and of those that wrote to their timer */
    struct boot_cpu last_start; /* what the newest member of `started` is to begin with */
    struct timer timers[MACHINE_CPUS_MAX];
    uint64_t uptime_origin; /* see bus_uptime */
    uint64_t wall_lead;     /* see bus_wall_time */
    struct throttle throttle;
    bool stops_early;     /* POWER_SOON ends the guest, before it has exported anything */
    bool powers_off_soon; /* the last write to that register had it */
    struct virtio *devices[BUS_DEVICES_MAX];
    size_t device_count;
    bool watched[BUS_DEVICES_MAX][VIRTIO_QUEUES_MAX]; /* bus_watch last found a chain there */
};

/* An access of up to 8 bytes, by the vCPU of that number, that KVM did not find in RAM. */
void bus_access(struct bus *bus, unsigned cpu, uint64_t address, void *data, uint32_t width,
                bool writing);

/* Gives an event to each of a set of vCPUs. Those of the devices go to the first. */
void bus_raise(struct bus *bus, uint64_t cpus);

/* An alarm that is due is an event, and an event ends a wait. */
void bus_advance_timer(struct bus *bus, unsigned cpu, uint64_t now);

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

/* Whether a chain has come to wait on a descriptor since the last bus_watch. */
bool bus_has_unwatched_chain(struct bus *bus);

/* Serves every queue, as if it had been notified. A buffer that is used raises an event. */
void bus_serve_all(struct bus *bus);

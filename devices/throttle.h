/*
 * The limits that slow a guest down: cpu, disk_rate and net_rate. Each is a meter. Use is charged
 * after the fact, and leaves a debt that time pays off. While the network's meter is in debt its
 * queues stand still; while one of the other two is, the whole guest does. So a guest is never
 * ahead of a rate by more than THROTTLE_CREDIT's worth, and one request, frame or slice.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

#define THROTTLE_CREDIT (100 * NS_PER_MS) /* unused time is saved up to this much */
#define THROTTLE_SLICE  (5 * NS_PER_MS)   /* between readings of the CPU clocks */
#define THROTTLE_FELT   (10 * NS_PER_MS)  /* a meter is named once its debts add up to this */

#define THROTTLE_HELPERS_MAX 20

enum meter {
    METER_CPU,  /* nanoseconds */
    METER_DISK, /* bytes: every disk and export, both ways */
    METER_NET,  /* bytes: whole frames, both ways */
    METERS
};

struct throttle_limits {
    uint64_t rates[METERS]; /* for each second; 0 is no limit */
    /* The CPU clocks that count beside the monitor's own, and how much of their sum is free. */
    clockid_t helpers[THROTTLE_HELPERS_MAX];
    uint64_t helper_count, uncharged;
};

/* {0} throttles nothing. Times are on CLOCK_MONOTONIC. */
struct throttle {
    struct throttle_limits limits;
    bool active;
    uint64_t paid_at[METERS];
    uint64_t owed[METERS]; /* for how long in all */
    bool owes[METERS];     /* only throttle_update clears these */
    uint64_t cpu_charged, slice_end;
};

void throttle_begin(struct throttle *throttle, const struct throttle_limits *limits);

/* In nanoseconds. A helper that has gone counts for nothing. */
uint64_t throttle_helpers_cpu(const struct throttle_limits *limits);

/* Charges the CPU as well if its slice is over, since one notification can ask for a lot. */
void throttle_charge(struct throttle *throttle, enum meter meter, uint64_t bytes);

/* Charges the CPU if its slice is over, and clears the debts that time has paid. */
void throttle_update(struct throttle *throttle);

/* Until when the guest must stand still, or 0. */
uint64_t throttle_stall(const struct throttle *throttle);

/* When throttle_update is next needed, or UINT64_MAX. A guest that sleeps has no slice to end. */
uint64_t throttle_deadline(const struct throttle *throttle, bool computing);

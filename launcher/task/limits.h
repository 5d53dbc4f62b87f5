/*
 * The limits on time and CPU.
 *
 * The launcher enforces `time` and `cpu_time`, since a guest may have taken the monitor over. The
 * monitor throttles, and is told whose CPU counts: that of every process that works for the guest.
 * No pause and no rollback touches CPU time. What was spent stays spent.
 *
 * Times are in nanoseconds.
 */
#pragma once

#include "launcher/log/log.h"
#include "launcher/task/life.h"
#include "vmm/monitor.h"

/*
 * Reasons for which the wall clock does not count towards `time`. The monitor's CPU time counts in
 * its place, so a pause buys the guest no computing.
 */
enum pause {
    PAUSE_FOR_APPROVAL = 1 << 0,
    PAUSE_FOR_CLIENT = 1 << 1,
};

struct task_clock {
    struct life *life;
    const struct limits *limits;
    const struct monitor *monitor;

    bool started, stopped;
    unsigned pauses;       /* a set of enum pause */
    uint64_t used_before;  /* up to the last change in what counts */
    uint64_t reading_then; /* of the clock that has counted since */
    struct watch next_check;

    struct throttle_limits meters; /* with the CPU clocks that count beside the monitor's */
    uint64_t cpu_used;             /* set by limits_add_up */
};

/*
 * Starts the clock, and fills in `meters` for the monitor. The CPU time of the launcher and of
 * these helpers counts from now on. A pid of 0 is passed over.
 */
void limits_start(struct task_clock *clock, const pid_t *helpers, size_t helper_count);

void limits_pause(struct task_clock *clock, enum pause reason, bool paused);
uint64_t limits_time_used(const struct task_clock *clock);

/* From now on neither limit ends the task, though time is still counted. */
void limits_lift(struct task_clock *clock);
/* Stops the clock for good. It comes while the monitor still exists. */
void limits_stop(struct task_clock *clock);
/* Sets `cpu_used`. It comes after the monitor's end, and before the helpers'. */
void limits_add_up(struct task_clock *clock);

/* Names each throttle that the monitor has newly reported. */
void limits_notice_throttles(const struct task_clock *clock, struct task_log *log);

/* Clocks and timers. Time is in nanoseconds. */
#pragma once

#include <linux/time.h>

#include "guest/lib/list.h"

#define NS_PER_US     1000UL
#define NS_PER_MS     1000000UL
#define NS_PER_SECOND 1000000000UL
#define NEVER         UINT64_MAX

/* Some programs take a monotonic time near zero to mean "never". */
#define UPTIME_AT_BOOT NS_PER_SECOND

/* The page that holds the vDSO, and the clock's parameters. */
extern char vdso_page[];

void clock_init(void);
/* From now on several vCPUs read the clock. */
void clock_share(void);
/* After a restore: sets the clocks from what the host has left in the resume page. */
void clock_resume(u64 uptime, u64 wall);

/* CLOCK_MONOTONIC, and CLOCK_REALTIME. */
u64 clock_now(void);
u64 clock_wall(void);

/* Any CLOCK_*: 0 or -EINVAL. */
int clock_read(int clock, u64 *now);
bool clock_counts_cpu(int clock);
int clock_of_process(int pid);
/* Turns "my CPU clock" into an id that means the same clock to every thread. */
int clock_pin(int clock);

/* Saturates at NEVER. */
u64 deadline_after(u64 duration);
/* The deadline at which `clock`, which is not a CPU clock, will read `time`. */
u64 deadline_at(int clock, u64 time);
/* 0 once the deadline has passed. */
u64 time_until(u64 deadline);

/* 0, or -EINVAL for a negative or unnormalised time. Huge ones saturate at NEVER. */
int timespec_to_ns(struct timespec time, u64 *ns);
int timeval_to_ns(struct timeval time, u64 *ns);
struct timespec timespec_from_ns(u64 ns);
struct timeval timeval_from_ns(u64 ns);
/* Also -EFAULT. */
int timespec_from_user(uaddr address, u64 *ns);
int timespec_to_user(uaddr address, u64 ns);

/* Zero it and set `fire`, which runs once, in any thread, and must not sleep. */
struct timer {
    struct link link;
    u64 deadline;
    bool armed;
    void (*fire)(struct timer *timer);
};

void timer_start(struct timer *timer, u64 deadline);
void timer_cancel(struct timer *timer);

/* For the scheduler: fires what is due, and gives the next deadline. */
void timers_fire(void);
u64 timers_next(void);

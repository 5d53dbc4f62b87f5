/* Which vCPU serves which thread and timer. For scheduler.c, once vCPUs run in parallel. */
#pragma once

#include "guest/lib/list.h"

/* A thread has joined or left the run queue, or its affinity has changed. */
void placement_note_change(void);

/*
 * Summons idle vCPUs to the threads in the queue, and starts more if need be, which allocates.
 * Returns whether a thread is left over that waits for a turn on this one.
 */
bool placement_share(const struct list *queue);
/* This vCPU's turn has ended with threads left over. Has the other busy ones take turns too. */
void placement_spread_turns(void);

/* The time by which this vCPU, which is about to run a thread, must look at the timers. */
u64 placement_timer_duty(void);

/* Releases the lock until this vCPU is summoned or interrupted, or has a timer to fire. */
void placement_rest(void);
/* What a vCPU that has just been started does in place of returning from placement_rest. */
void placement_arrive(void);
/* Whether all the others rest, and have no work coming. */
bool placement_is_alone(void);

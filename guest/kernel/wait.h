/*
 * Sleeping and waking. The kernel is never preempted, and all of it is under one lock (lock.h). So
 * other threads' calls, timers and device services run only while this thread is in one of the
 * sleeps below. Wake-ups may be spurious, so check the condition in a loop.
 */
#pragma once

#include "guest/kernel/clock.h"
#include "guest/lib/list.h"

/*
 * A signal interrupted the sleep. A system call that returns this is run again if the handler has
 * SA_RESTART, and fails with EINTR if not. Calls that never restart return -EINTR themselves. Only
 * a signal that runs a handler or ends the process interrupts; being stopped does not.
 */
#define ERESTARTSYS 512
/* In a traced thread, -EINTR becomes this: the call is run again unless a handler runs. */
#define ERESTARTNOHAND 514

struct thread;

/* A zeroed queue is ready for use. */
struct wait_queue {
    struct list waiters;
};

struct waiter {
    struct link link;
    /* Must not sleep. It may remove itself from the queue, but no other waiter. */
    void (*wake)(struct waiter *waiter, unsigned events);
    /*
     * If set, this waiter is exclusive. It says whether waking it would wake a thread, and once one
     * has, the other exclusive waiters are passed over. A wake-up with no events reaches them all.
     */
    bool (*would_wake)(const struct waiter *waiter, unsigned events);
};

void wait_queue_add(struct wait_queue *queue, struct waiter *waiter);
void wait_queue_remove(struct wait_queue *queue, struct waiter *waiter);
/* Whether a thread sleeps in wait_on there, and has not been woken yet. */
bool wait_queue_has_sleeper(const struct wait_queue *queue);
/* `events` are the POLL* bits that may have come true, or 0 if that is not known. */
void wake_all(struct wait_queue *queue, unsigned events);

/* Each returns 0 when woken, -ETIMEDOUT or -ERESTARTSYS. A deadline is clock_now() time, or NEVER.
 */
int wait_on(struct wait_queue *queue, u64 deadline);
int thread_sleep(u64 deadline);
/* Sleeps until woken, even if a signal is waiting. */
void wait_despite_signals(struct wait_queue *queue);

/* deadline_after for a system call's time-out. A call that a tracer restarts keeps its first. */
u64 call_deadline(u64 duration);

/* Ends a thread_sleep or a wait_on. A thread that runs on another vCPU is made to look at its
 * signals. */
void thread_wake(struct thread *thread);

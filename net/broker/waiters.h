/* Fibers that wait for one thing to change. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

/* {0} is an empty list. */
LIST_HEAD(waiters, waiter);

/* As fiber_wait: it may return early, and is false if the fiber is cancelled or out of time. */
bool waiters_wait(struct waiters *waiters);
void waiters_wake(const struct waiters *waiters);

/*
 * A poll loop. A watch waits for a descriptor, a deadline, or both. Its owner keeps it in place
 * while it is in the loop, and may change its fields at any time. A callback may add and remove any
 * watch, and free what it has removed. The only system call made is ppoll.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/clock.h"

struct watch {
    int fd;
    short events;      /* POLLIN and the like. With 0 the descriptor is not looked at. */
    uint64_t deadline; /* on loop_now's clock, or 0 for none. It is cleared when it fires. */
    void (*ready)(void *context); /* or NULL, only to end the turn */
    void *context;
    int happened; /* when it was last ready: what poll reported, or 0 if the deadline had passed */
};

/* {0} is an empty loop. */
struct loop {
    struct watch **watches;
    struct pollfd *polled;
    size_t count;
};

/* Deadlines are in nanoseconds, on this clock. */
#define loop_now() clock_ns(CLOCK_MONOTONIC)

/* Sets the watch up, with no deadline, and adds it. */
void loop_watch(struct loop *loop, struct watch *watch, int fd, short events,
                void (*ready)(void *context), void *context);
/* Does nothing if the watch is not in the loop. */
void loop_remove(struct loop *loop, const struct watch *watch);

/*
 * Sleeps until a watch is ready or a signal is handled, and calls those that are ready.
 * A callback must not turn the loop.
 */
void loop_turn(struct loop *loop);

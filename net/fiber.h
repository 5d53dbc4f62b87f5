/*
 * Fibers: straight-line code on one thread and one poll loop. A fiber runs until it waits, so all
 * that it does between two waits is atomic, and nothing needs a lock.
 */
#pragma once

#include <ucontext.h>

#include "base/loop.h"

/* {0} has no fibers. loop_turn(&fibers->loop) runs them. */
struct fibers {
    struct loop loop;
    struct fiber *spare;
};

typedef void fiber_main(struct fiber *self, void *argument);

struct fiber {
    /* Anyone may change these two, and then wake the fiber. Each makes fiber_wait fail. */
    bool cancelled;
    uint64_t deadline; /* on loop_now's clock, or 0 */

    struct fibers *fibers;
    struct watch watch;
    ucontext_t context, scheduler;
    fiber_main *run;
    void *argument;
    struct fiber **handle, *joiner, *next_spare;
};

/* It first runs on the next turn. `*handle`, if given, names it until it ends and is then NULL. */
void fiber_start(struct fibers *fibers, fiber_main *run, void *argument, struct fiber **handle);

/*
 * Waits for poll events on `fd`, which may be -1, or for a wake. It may return early, so callers
 * loop. On failure errno is ECANCELED or ETIMEDOUT.
 */
bool fiber_wait(struct fiber *self, int fd, short events);
/* The same, but heeds neither cancellation nor the deadline. */
void fiber_park(struct fiber *self, int fd, short events);
/* Lets every other fiber that is ready run. */
void fiber_yield(struct fiber *self);

/* Sets the deadline this far ahead, or clears it for 0. */
void fiber_set_timeout(struct fiber *fiber, uint64_t ms);

/* Both do nothing with NULL. */
void fiber_wake(struct fiber *fiber);
void fiber_cancel(struct fiber *fiber);

void fibers_wake_all(struct fibers *fibers);

/* Like fiber_wait, and the named fiber's end wakes it too. False if that fiber had ended. */
bool fiber_join(struct fiber *self, struct fiber **handle);
/* Cancels the fiber that the handle names, if any, and waits for its end. */
void fiber_stop(struct fiber *self, struct fiber **handle);

/* Looks, and does not wait. An error or a hang-up counts as ready. */
static inline bool fd_is_ready(int fd, short events)
{
    return ppoll(&(struct pollfd){fd, events, 0}, 1, &(struct timespec){0}, NULL) != 0;
}

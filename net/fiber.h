/*
 * Fibers: straight-line code on one thread and one poll loop. A fiber runs until it waits, so all
 * that it does between two waits is atomic, and nothing needs a lock. The calls that name no fiber
 * act on the one that is running.
 */
#pragma once

#include <ucontext.h>

#include "base/loop.h"

typedef void fiber_main(void *argument);

struct fiber {
    /* Anyone may change these two, and then wake the fiber. Each makes fiber_wait fail. */
    bool cancelled;
    uint64_t deadline; /* on loop_now's clock, or 0 */

    /* The rest is fiber.c's. */
    fiber_main *run;
    void *argument;
    struct fiber **handle;
    struct fiber *starter;
    struct watch watch;
    ucontext_t context;
    uint64_t resumed_at;
    char *stack;
    struct fiber *next_spare;
};

/* The process's loop. Turning it runs the fibers. */
struct loop *fiber_loop(void);
struct fiber *fiber_self(void);

/*
 * It first runs on the next turn. `*handle`, if given, names it until it ends. It then becomes
 * NULL, and the starter, which must still be there, is woken.
 */
struct fiber *fiber_start(fiber_main *run, void *argument, struct fiber **handle);
/* The same with no handle, and it first runs after this long. */
void fiber_start_after(uint64_t ms, fiber_main *run, void *argument);
/* Cancels the fiber that the handle names, if any, and waits for its end. */
void fiber_stop(struct fiber **handle);

/*
 * Waits for poll events on `fd`, which may be -1, or for a wake. It may return early, so callers
 * loop. On failure errno is ECANCELED or ETIMEDOUT.
 */
bool fiber_wait(int fd, short events);
/* The same, but heeds neither cancellation nor the deadline. */
void fiber_park(int fd, short events);
/* Lets every other fiber that is ready run. */
void fiber_yield(void);
/* The same, if this fiber has had a fair turn. It is for loops that need never wait. */
void fiber_share(void);

/* Sets the deadline this far ahead, or clears it for 0. */
void fiber_set_timeout(struct fiber *fiber, uint64_t ms);
/* Brings a deadline that is set to at most this far ahead. Returns it as it was, to be put back. */
uint64_t fiber_hurry(uint64_t ms);

/* Both do nothing with NULL. */
void fiber_wake(struct fiber *fiber);
void fiber_cancel(struct fiber *fiber);

/* Looks, and does not wait. An error or a hang-up counts as ready. */
bool fd_is_ready(int fd, short events);

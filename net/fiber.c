/*
 * Each fiber has a stack of its own and one watch in the process's loop. To wait, it describes in
 * that watch what it waits for, and switches to the scheduler, which is the code that turns the
 * loop. When the watch is ready, its callback switches back. To wake a fiber is only to give its
 * watch a deadline that has passed, so one fiber never runs inside another.
 */
#include "net/fiber.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "net/service.h"

#define STACK_SIZE (512 * KIB) /* only the pages that are used take memory */
#define AT_ONCE    1           /* a deadline that has always passed */
#define SLICE_NS   (NS_PER_MS / 4)

/* A process has one thread, and so one scheduler. */
static struct loop loop;
static struct fiber scheduler;
static struct fiber *running = &scheduler;

/* Fibers that have ended. They are never freed, so a late wake of one touches valid memory. */
static struct fiber *spares;

struct loop *fiber_loop(void)
{
    return &loop;
}

struct fiber *fiber_self(void)
{
    return running;
}

static void resume(void *fiber)
{
    running = fiber;
    running->resumed_at = loop_now();
    swapcontext(&scheduler.context, &running->context);
    running = &scheduler;
}

static void suspend(int fd, short events, uint64_t deadline)
{
    running->watch = (struct watch){
        .fd = fd,
        .events = events,
        .deadline = deadline,
        .ready = resume,
        .context = running,
    };
    swapcontext(&running->context, &scheduler.context);
}

/* The bottom of every fiber's stack. It returns to the scheduler. */
static void live(void)
{
    struct fiber *self = running;

    self->run(self->argument);

    if (self->handle) {
        *self->handle = NULL;
        fiber_wake(self->starter);
    }

    loop_remove(&loop, &self->watch);
    self->next_spare = spares;
    spares = self;
}

/* Returns a fiber that has a stack, and is otherwise all zeros. */
static struct fiber *take_fiber(void)
{
    struct fiber *fiber = spares;

    if (fiber) {
        spares = fiber->next_spare;
        *fiber = (struct fiber){.stack = fiber->stack};
    } else {
        fiber = xcalloc(1, sizeof *fiber);
        fiber->stack = xmap_stack(STACK_SIZE);
    }
    return fiber;
}

static void prepare_context(struct fiber *fiber)
{
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_SIZE};
    fiber->context.uc_link = &scheduler.context;
    makecontext(&fiber->context, live, 0);
}

struct fiber *fiber_start(fiber_main *run, void *argument, struct fiber **handle)
{
    struct fiber *fiber = take_fiber();

    fiber->run = run;
    fiber->argument = argument;
    fiber->handle = handle;
    fiber->starter = running;
    prepare_context(fiber);

    loop_watch(&loop, &fiber->watch, -1, 0, resume, fiber);
    fiber_wake(fiber);

    if (handle)
        *handle = fiber;
    return fiber;
}

void fiber_start_after(uint64_t ms, fiber_main *run, void *argument)
{
    struct fiber *fiber = fiber_start(run, argument, NULL);

    fiber->watch.deadline = loop_now() + ms * NS_PER_MS;
}

void fiber_stop(struct fiber **handle)
{
    fiber_cancel(*handle);
    while (*handle)
        fiber_park(-1, 0);
}

bool fiber_wait(int fd, short events)
{
    bool late = running->deadline && running->deadline <= loop_now();

    /* A deadline that passes during this wait fails the next one, after one more try. */
    if (!running->cancelled && !late)
        suspend(fd, events, running->deadline);

    if (running->cancelled) {
        errno = ECANCELED;
        return false;
    }
    if (late) {
        errno = ETIMEDOUT;
        return false;
    }
    return true;
}

void fiber_park(int fd, short events)
{
    suspend(fd, events, 0);
}

void fiber_yield(void)
{
    /* The loop read the clock before this turn began, so this deadline waits for the next. */
    suspend(-1, 0, loop_now());
}

void fiber_share(void)
{
    if (loop_now() - running->resumed_at >= SLICE_NS)
        fiber_yield();
}

void fiber_set_timeout(struct fiber *fiber, uint64_t ms)
{
    fiber->deadline = ms ? loop_now() + ms * NS_PER_MS : 0;
}

uint64_t fiber_hurry(uint64_t ms)
{
    uint64_t before = running->deadline;

    running->deadline = MIN(before, loop_now() + ms * NS_PER_MS);
    return before;
}

void fiber_wake(struct fiber *fiber)
{
    if (fiber)
        fiber->watch.deadline = AT_ONCE;
}

void fiber_cancel(struct fiber *fiber)
{
    if (!fiber)
        return;

    fiber->cancelled = true;
    fiber_wake(fiber);
}

bool fd_is_ready(int fd, short events)
{
    struct pollfd polled = {.fd = fd, .events = events};
    const struct timespec no_wait = {0};

    return ppoll(&polled, 1, &no_wait, NULL) != 0;
}

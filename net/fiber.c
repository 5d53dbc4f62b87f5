#include "net/fiber.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/status.h"

#define STACK_SIZE (512 * KIB) /* only the pages that are used take memory */
#define GUARD_SIZE (64 * KIB)
#define AT_ONCE    1 /* a deadline that has always passed */

static void resume(void *context, int events)
{
    (void)events;
    struct fiber *fiber = context;
    swapcontext(&fiber->scheduler, &fiber->context);
}

static void suspend(struct fiber *self, int fd, short events, uint64_t deadline)
{
    self->watch = (struct watch){fd, (short)(fd < 0 ? 0 : events), deadline, resume, self};
    swapcontext(&self->context, &self->scheduler);
}

/* A fiber that has ended keeps its stack, and waits here to be started again. */
static void serve(struct fiber *self)
{
    for (;;) {
        self->run(self, self->argument);
        if (self->handle)
            *self->handle = NULL;
        fiber_wake(self->joiner);
        loop_remove(&self->fibers->loop, &self->watch);
        self->next_spare = self->fibers->spare;
        self->fibers->spare = self;
        suspend(self, -1, 0, 0);
    }
}

static struct fiber *create(struct fibers *fibers)
{
    struct fiber *fiber = xcalloc(1, sizeof *fiber);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK;
    char *guard = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_NONE, flags, -1, 0);
    if (guard == MAP_FAILED || mmap(guard + GUARD_SIZE, STACK_SIZE, PROT_READ | PROT_WRITE,
                                    flags | MAP_FIXED, -1, 0) == MAP_FAILED) {
        say("out of memory");
        _Exit(STATUS_REFUSED);
    }
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = guard + GUARD_SIZE, .ss_size = STACK_SIZE};
    /* glibc passes whole pointers here. */
    makecontext(&fiber->context, (void (*)(void))serve, 1, fiber);
    fiber->fibers = fibers;
    return fiber;
}

void fiber_start(struct fibers *fibers, fiber_main *run, void *argument, struct fiber **handle)
{
    struct fiber *fiber = fibers->spare ? fibers->spare : create(fibers);
    fibers->spare = fiber->next_spare;
    fiber->cancelled = false;
    fiber->deadline = 0;
    fiber->run = run;
    fiber->argument = argument;
    fiber->handle = handle;
    fiber->joiner = NULL;
    fiber->watch = (struct watch){-1, 0, AT_ONCE, resume, fiber};
    loop_add(&fibers->loop, &fiber->watch);
    if (handle)
        *handle = fiber;
}

bool fiber_wait(struct fiber *self, int fd, short events)
{
    bool late = self->deadline && self->deadline <= loop_now();
    if (!self->cancelled && !late)
        suspend(self, fd, events, self->deadline);
    errno = self->cancelled ? ECANCELED : ETIMEDOUT;
    return !self->cancelled && !late;
}

void fiber_park(struct fiber *self, int fd, short events)
{
    suspend(self, fd, events, 0);
}

void fiber_yield(struct fiber *self)
{
    suspend(self, -1, 0, AT_ONCE);
}

void fiber_set_timeout(struct fiber *fiber, uint64_t ms)
{
    fiber->deadline = ms ? loop_now() + ms * NS_PER_MS : 0;
}

void fiber_wake(struct fiber *fiber)
{
    if (fiber)
        fiber->watch.deadline = AT_ONCE;
}

void fiber_cancel(struct fiber *fiber)
{
    if (fiber)
        fiber->cancelled = true;
    fiber_wake(fiber);
}

void fibers_wake_all(struct fibers *fibers)
{
    for (size_t i = 0; i < fibers->loop.count; i++) {
        const struct watch *watch = fibers->loop.watches[i];
        if (watch && watch->ready == resume)
            fiber_wake(watch->context);
    }
}

bool fiber_join(struct fiber *self, struct fiber **handle)
{
    if (!*handle)
        return false;
    (*handle)->joiner = self;
    return fiber_wait(self, -1, 0);
}

void fiber_stop(struct fiber *self, struct fiber **handle)
{
    while (*handle) {
        (*handle)->joiner = self;
        fiber_cancel(*handle);
        fiber_park(self, -1, 0);
    }
}

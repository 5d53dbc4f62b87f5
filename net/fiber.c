#include "net/fiber.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "net/service.h"

#define STACK_SIZE (512 * KIB) /* only the pages that are used take memory */
#define GUARD_SIZE (64 * KIB)
#define AT_ONCE    1 /* a deadline that has always passed */

/* A process has one thread, and so one scheduler. Fibers that have ended are kept as spares. */
static struct loop loop;
static struct fiber scheduler, *running = &scheduler, *spare;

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
    swapcontext(&scheduler.context, &running->context);
    running = &scheduler;
}

static void suspend(int fd, short events, uint64_t deadline)
{
    running->watch = (struct watch){fd, events, deadline, resume, running, 0};
    swapcontext(&running->context, &scheduler.context);
}

static void live(fiber_main *run, void *argument, struct fiber **handle, struct fiber *starter)
{
    run(argument);
    if (handle) {
        *handle = NULL;
        fiber_wake(starter);
    }
    loop_remove(&loop, &running->watch);
    running->next_spare = spare;
    spare = running;
}

static char *map_stack(void)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK;
    char *guard = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_NONE, flags, -1, 0);
    if (guard == MAP_FAILED || mmap(guard + GUARD_SIZE, STACK_SIZE, PROT_READ | PROT_WRITE,
                                    flags | MAP_FIXED, -1, 0) == MAP_FAILED)
        service_fail("out of memory");
    return guard + GUARD_SIZE;
}

struct fiber *fiber_start(fiber_main *run, void *argument, struct fiber **handle)
{
    struct fiber *fiber = spare ?: xcalloc(1, sizeof *fiber);
    spare = fiber->next_spare;
    *fiber = (struct fiber){.stack = fiber->stack ?: map_stack()};
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_SIZE};
    fiber->context.uc_link = &scheduler.context;
    /* glibc passes whole pointers here. */
    makecontext(&fiber->context, (void (*)(void))live, 4, run, argument, handle, running);
    loop_watch(&loop, &fiber->watch, -1, 0, resume, fiber);
    fiber->watch.deadline = AT_ONCE;
    if (handle)
        *handle = fiber;
    return fiber;
}

void fiber_start_after(uint64_t ms, fiber_main *run, void *argument)
{
    fiber_start(run, argument, NULL)->watch.deadline = loop_now() + ms * NS_PER_MS;
}

void fiber_stop(struct fiber **handle)
{
    for (fiber_cancel(*handle); *handle;)
        fiber_park(-1, 0);
}

bool fiber_wait(int fd, short events)
{
    bool late = running->deadline && running->deadline <= loop_now();
    if (!running->cancelled && !late)
        suspend(fd, events, running->deadline);
    errno = running->cancelled ? ECANCELED : ETIMEDOUT;
    return !running->cancelled && !late;
}

void fiber_park(int fd, short events)
{
    suspend(fd, events, 0);
}

void fiber_yield(void)
{
    suspend(-1, 0, loop_now()); /* which is later than this turn's clock */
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
    if (fiber)
        fiber->cancelled = true;
    fiber_wake(fiber);
}

bool fd_is_ready(int fd, short events)
{
    return ppoll(&(struct pollfd){fd, events, 0}, 1, &(struct timespec){0}, NULL) != 0;
}

/*
 * A turn polls every watch, and then calls those that are ready. Any callback may remove or change
 * any watch, so a removal only leaves a hole, which the next turn closes, and each watch is looked
 * up afresh before each call.
 */
#include "base/loop.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/error.h"

#define NO_DEADLINE UINT64_MAX

void loop_watch(struct loop *loop, struct watch *watch, int fd, short events,
                void (*ready)(void *context), void *context)
{
    *watch = (struct watch){.fd = fd, .events = events, .ready = ready, .context = context};

    loop->watches = xreallocarray(loop->watches, loop->count + 1, sizeof(struct watch *));
    loop->polled = xreallocarray(loop->polled, loop->count + 1, sizeof *loop->polled);
    loop->watches[loop->count++] = watch;
}

void loop_remove(struct loop *loop, const struct watch *watch)
{
    for (size_t i = 0; i < loop->count; i++)
        if (loop->watches[i] == watch)
            loop->watches[i] = NULL;
}

static void close_holes(struct loop *loop)
{
    size_t kept = 0;
    for (size_t i = 0; i < loop->count; i++)
        if (loop->watches[i])
            loop->watches[kept++] = loop->watches[i];
    loop->count = kept;
}

/* Fills in what to poll, and returns the earliest deadline. */
static uint64_t prepare(struct loop *loop)
{
    uint64_t earliest = NO_DEADLINE;
    for (size_t i = 0; i < loop->count; i++) {
        const struct watch *watch = loop->watches[i];
        if (watch->deadline)
            earliest = MIN(earliest, watch->deadline);

        /* poll would report a hang-up even if no event is asked for. */
        int fd = watch->events ? watch->fd : -1;
        loop->polled[i] = (struct pollfd){.fd = fd, .events = watch->events};
    }
    return earliest;
}

/* False if a signal came first. */
static bool sleep_until(struct loop *loop, uint64_t deadline)
{
    struct timespec left = timespec_from_ns(deadline - MIN(deadline, loop_now()));
    if (ppoll(loop->polled, loop->count, deadline == NO_DEADLINE ? NULL : &left, NULL) >= 0)
        return true;

    /* Any other failure would come again in every turn, and no deadline would ever fire. */
    if (errno != EINTR)
        end_process("cannot wait for events: the host is out of memory, or `ulimit -n` is too low");
    return false;
}

static void call(struct watch *watch, int happened)
{
    watch->happened = happened;
    if (watch->ready)
        watch->ready(watch->context);
}

static void call_if_ready(struct watch *watch, struct pollfd polled)
{
    /* An earlier callback of this turn may have made what poll said stale. */
    if (!watch || !watch->events || watch->fd != polled.fd)
        return;

    int happened = polled.revents & (watch->events | POLLHUP | POLLERR | POLLNVAL);
    if (happened)
        call(watch, happened);
}

static void call_if_due(struct watch *watch, uint64_t now)
{
    if (!watch || !watch->deadline || watch->deadline > now)
        return;

    watch->deadline = 0;
    call(watch, 0);
}

void loop_turn(struct loop *loop)
{
    close_holes(loop);
    uint64_t deadline = prepare(loop);
    if (!sleep_until(loop, deadline))
        return;

    /* Watches that a callback adds have not been polled, and wait for the next turn. */
    size_t count = loop->count;
    uint64_t now = loop_now();
    for (size_t i = 0; i < count; i++) {
        call_if_ready(loop->watches[i], loop->polled[i]);

        /* In the same turn, so that a busy descriptor cannot hold off its own deadline. */
        call_if_due(loop->watches[i], now);
    }
}

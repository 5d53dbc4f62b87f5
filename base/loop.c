#include "base/loop.h"

#include "base/alloc.h"
#include "base/clock.h"

uint64_t loop_now(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

void loop_add(struct loop *loop, struct watch *watch)
{
    if (loop->count == loop->capacity) {
        loop->capacity = MAX(16, 2 * loop->capacity);
        loop->watches = xreallocarray(loop->watches, loop->capacity, sizeof(struct watch *));
        loop->polled = xreallocarray(loop->polled, loop->capacity, sizeof *loop->polled);
    }
    loop->watches[loop->count++] = watch;
}

/* Leaves a hole, so that a turn in progress keeps its place. */
void loop_remove(struct loop *loop, const struct watch *watch)
{
    for (size_t i = 0; i < loop->count; i++)
        if (loop->watches[i] == watch)
            loop->watches[i] = NULL;
}

/* Closes the holes and fills in what to poll. Returns the earliest deadline, or UINT64_MAX. */
static uint64_t prepare(struct loop *loop)
{
    uint64_t earliest = UINT64_MAX;
    size_t kept = 0;
    for (size_t i = 0; i < loop->count; i++) {
        struct watch *watch = loop->watches[i];
        if (!watch)
            continue;
        if (watch->deadline)
            earliest = MIN(earliest, watch->deadline);
        loop->polled[kept] = (struct pollfd){watch->events ? watch->fd : -1, watch->events, 0};
        loop->watches[kept++] = watch;
    }
    loop->count = kept;
    return earliest;
}

/* What poll said of a watch, less what an earlier callback of this turn has made stale. */
static int still_wanted(const struct watch *watch, const struct pollfd *polled)
{
    if (!watch->events || watch->fd != polled->fd)
        return 0;
    return polled->revents & (watch->events | POLLHUP | POLLERR | POLLNVAL);
}

void loop_turn(struct loop *loop)
{
    uint64_t earliest = prepare(loop);
    uint64_t now = loop_now();
    struct timespec wait = timespec_from_ns(earliest > now ? earliest - now : 0);
    size_t count = loop->count;
    if (ppoll(loop->polled, count, earliest == UINT64_MAX ? NULL : &wait, NULL) < 0)
        return;

    now = loop_now();
    for (size_t i = 0; i < count; i++) {
        struct watch *watch = loop->watches[i];
        int events = watch ? still_wanted(watch, &loop->polled[i]) : 0;
        if (events)
            watch->ready(watch->context, events);
        /* A busy descriptor must not hold off its own deadline. */
        watch = loop->watches[i];
        if (watch && watch->deadline && watch->deadline <= now) {
            watch->deadline = 0;
            watch->ready(watch->context, 0);
        }
    }
}

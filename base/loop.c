#include "base/loop.h"

#include "base/alloc.h"

void loop_watch(struct loop *loop, struct watch *watch, int fd, short events,
                void (*ready)(void *context), void *context)
{
    *watch = (struct watch){fd, events, .ready = ready, .context = context};
    loop->watches = xreallocarray(loop->watches, loop->count + 1, sizeof(struct watch *));
    loop->polled = xreallocarray(loop->polled, loop->count + 1, sizeof *loop->polled);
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

static void call(struct watch *watch, int happened)
{
    watch->happened = happened;
    if (watch->ready)
        watch->ready(watch->context);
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
        /* An earlier callback of this turn may have made what poll said stale. */
        int wanted = watch && watch->events && watch->fd == loop->polled[i].fd
                         ? watch->events | POLLHUP | POLLERR | POLLNVAL
                         : 0;
        if (loop->polled[i].revents & wanted)
            call(watch, loop->polled[i].revents & wanted);
        /* A busy descriptor must not hold off its own deadline. */
        watch = loop->watches[i];
        if (watch && watch->deadline && watch->deadline <= now) {
            watch->deadline = 0;
            call(watch, 0);
        }
    }
}

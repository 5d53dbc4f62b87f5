#include "net/broker/waiters.h"

#include "net/fiber.h"

/* It lives on the stack of the fiber that waits. */
struct waiter {
    LIST_ENTRY(waiter) peers;
    struct fiber *fiber;
};

bool waiters_wait(struct waiters *waiters)
{
    struct waiter waiter = {.fiber = fiber_self()};

    LIST_INSERT_HEAD(waiters, &waiter, peers);
    bool woken = fiber_wait(-1, 0);
    LIST_REMOVE(&waiter, peers);
    return woken;
}

void waiters_wake(const struct waiters *waiters)
{
    for (struct waiter *each = LIST_FIRST(waiters); each; each = LIST_NEXT(each, peers))
        fiber_wake(each->fiber);
}

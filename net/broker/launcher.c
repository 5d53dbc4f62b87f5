#include "net/broker/launcher.h"

#include <unistd.h>

#include "net/fiber.h"
#include "net/launcher_protocol.h"
#include "net/service.h"

/* It lives on the stack of the fiber that waits. */
struct log_waiter {
    LIST_ENTRY(log_waiter) peers;
    json_int_t id;
    struct fiber *fiber;
    bool logged;
};

/* Follows a call on the launcher's channel that failed. */
static void await_launcher(short events)
{
    if (errno == EPIPE)
        _exit(0);
    if (errno != EAGAIN)
        service_fail("a message to or from the launcher was broken");

    fiber_park(NET_FD_LAUNCHER, events);
}

void launcher_send(json_t *message, int file)
{
    while (!json_send(NET_FD_LAUNCHER, json_incref(message), file))
        await_launcher(POLLOUT);
    json_decref(message);
}

json_t *launcher_receive(int *file)
{
    for (;;) {
        json_t *message = json_receive(NET_FD_LAUNCHER, file);
        if (message)
            return message;
        await_launcher(POLLIN);
    }
}

void launcher_answer(const json_t *order, json_t *members, const char *error)
{
    json_t *reply = json_pack("{ss sO ss*}", "type", "reply", "req", json_object_get(order, "req"),
                              "error", error);
    if (members)
        json_object_update_new(reply, members);
    launcher_send(reply, -1);
}

void log_event(struct log *log, enum log_wait wait, const char *event, json_t *record)
{
    json_int_t id = ++log->last_record;
    json_t *message =
        json_pack("{ss sI ss so sb sO*}", "type", "log", "id", id, "event", event, "record", record,
                  "sync", wait == LOG_AND_SYNC, "notice", json_object_get(record, "notice"));
    json_object_del(record, "notice");

    launcher_send(message, -1);
    if (wait == LOG_AND_GO)
        return;

    struct log_waiter waiter = {.id = id, .fiber = fiber_self()};
    LIST_INSERT_HEAD(&log->waiters, &waiter, peers);
    while (!waiter.logged)
        fiber_park(-1, 0);
    LIST_REMOVE(&waiter, peers);
}

void log_acknowledge(struct log *log, json_int_t id)
{
    for (struct log_waiter *each = LIST_FIRST(&log->waiters); each; each = LIST_NEXT(each, peers)) {
        if (each->id == id) {
            each->logged = true;
            fiber_wake(each->fiber);
        }
    }
}

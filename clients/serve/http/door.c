#include "clients/serve/http/door.h"

#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"

#define PATIENCE_NS (10 * NS_PER_SECOND)

static void forget(struct door *door, size_t index)
{
    struct stranger *place = &door->strangers[index];
    door->count--;
    memmove(place, place + 1, (door->count - index) * sizeof *place);
}

/* The connection's own thread sees the end, and closes the socket. */
static void cut_oldest(struct door *door)
{
    shutdown(door->strangers[0].socket, SHUT_RDWR);
    forget(door, 0);
}

void door_add(struct door *door, int socket)
{
    HOLD(&door->lock);
    if (door->count == DOOR_STRANGERS_MAX)
        cut_oldest(door);
    door->strangers[door->count++] = (struct stranger){socket, clock_ns(CLOCK_MONOTONIC)};
}

void door_remove(struct door *door, int socket)
{
    HOLD(&door->lock);
    for (size_t i = 0; i < door->count; i++) {
        if (door->strangers[i].socket == socket) {
            forget(door, i);
            return;
        }
    }
}

void door_sweep(struct door *door)
{
    HOLD(&door->lock);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    while (door->count > 0 && now - door->strangers[0].since > PATIENCE_NS)
        cut_oldest(door);
}

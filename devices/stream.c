#include "devices/stream.h"

#include <errno.h>
#include <poll.h>
#include <sys/time.h>

#include "base/io.h"

#define GUARD_US 1000

/* `direction` is POLLIN to read, and POLLOUT to write. */
static ssize_t transfer(int fd, const struct span *span, short direction, int flags)
{
    ssize_t moved;
    if (direction == POLLOUT)
        moved = pwritev2(fd, span->pieces, span->count, -1, flags);
    else
        moved = preadv2(fd, span->pieces, span->count, -1, flags);

    if (moved < 0 && errno == EINTR)
        errno = EAGAIN;
    return moved;
}

/* Even after poll the call may block: another reader may be quicker, or the room too small. */
static ssize_t transfer_guarded(int fd, const struct span *span, short direction)
{
    struct pollfd wanted = {.fd = fd, .events = direction};
    if (ppoll(&wanted, 1, &(struct timespec){0}, NULL) <= 0) {
        errno = EAGAIN;
        return -1;
    }

    /* It repeats, in case the first signal comes before the call. */
    const struct itimerval guard = {.it_interval.tv_usec = GUARD_US, .it_value.tv_usec = GUARD_US};
    setitimer(ITIMER_REAL, &guard, NULL);
    ssize_t moved = transfer(fd, span, direction, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL); /* cannot fail, so errno stays */
    return moved;
}

static ssize_t move(int fd, enum stream_method *method, const struct span *span, short direction)
{
    if (*method == STREAM_UNKNOWN) {
        mode_t mode = file_status(fd).st_mode;
        *method = S_ISREG(mode) || S_ISBLK(mode) ? STREAM_FILE : STREAM_NOWAIT;
    }

    if (*method == STREAM_FILE)
        return transfer(fd, span, direction, 0);

    if (*method == STREAM_NOWAIT) {
        ssize_t moved = transfer(fd, span, direction, RWF_NOWAIT);
        if (moved >= 0 || errno != EOPNOTSUPP)
            return moved;
        *method = STREAM_GUARDED;
    }
    return transfer_guarded(fd, span, direction);
}

ssize_t host_stream_read(int fd, enum stream_method *method, const struct span *into)
{
    return move(fd, method, into, POLLIN);
}

ssize_t host_stream_write(int fd, enum stream_method *method, const struct span *from)
{
    return move(fd, method, from, POLLOUT);
}

#include "devices/stream.h"

#include <errno.h>
#include <poll.h>
#include <sys/time.h>

#include "base/io.h"

#define GUARD_US 1000

static ssize_t transfer(int fd, const struct span *span, bool writing, int flags)
{
    ssize_t moved = (writing ? pwritev2 : preadv2)(fd, span->pieces, span->count, -1, flags);
    if (moved < 0 && errno == EINTR)
        errno = EAGAIN;
    return moved;
}

static ssize_t transfer_guarded(int fd, const struct span *span, bool writing)
{
    struct pollfd wanted = {.fd = fd, .events = writing ? POLLOUT : POLLIN};
    if (ppoll(&wanted, 1, &(struct timespec){0}, NULL) <= 0) {
        errno = EAGAIN;
        return -1;
    }
    /* It repeats, in case the first signal comes before the call. */
    setitimer(ITIMER_REAL, &(struct itimerval){{0, GUARD_US}, {0, GUARD_US}}, NULL);
    ssize_t moved = transfer(fd, span, writing, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL); /* cannot fail, so errno stays */
    return moved;
}

ssize_t stream_transfer(int fd, enum stream_method *method, const struct span *span, bool writing)
{
    if (*method == STREAM_UNKNOWN) {
        mode_t mode = file_status(fd).st_mode;
        *method = S_ISREG(mode) || S_ISBLK(mode) ? STREAM_FILE : STREAM_NOWAIT;
    }
    if (*method != STREAM_GUARDED) {
        int flags = *method == STREAM_NOWAIT ? RWF_NOWAIT : 0;
        ssize_t moved = transfer(fd, span, writing, flags);
        if (moved >= 0 || errno != EOPNOTSUPP)
            return moved;
        *method = STREAM_GUARDED;
    }
    return transfer_guarded(fd, span, writing);
}

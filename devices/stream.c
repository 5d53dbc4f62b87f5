#include "devices/stream.h"

#include <errno.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#define GUARD_US 1000

static ssize_t transfer(int fd, const struct span *span, bool writing, int flags)
{
    return (writing ? pwritev2 : preadv2)(fd, span->pieces, span->count, -1, flags);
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
    int cause = errno;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    errno = cause == EINTR ? EAGAIN : cause;
    return moved;
}

/* libc's fstat is fstatat, which would let the jail look paths up. */
static struct stat status_of(int fd)
{
    struct stat status = {0};
    syscall(SYS_fstat, fd, &status);
    return status;
}

static enum stream_method choose_method(int fd)
{
    mode_t mode = status_of(fd).st_mode;
    return S_ISREG(mode) || S_ISBLK(mode) ? STREAM_FILE : STREAM_NOWAIT;
}

uint64_t stream_file_size(int fd)
{
    return (uint64_t)status_of(fd).st_size;
}

ssize_t stream_transfer(struct stream *stream, const struct span *span, bool writing)
{
    if (stream->method == STREAM_UNKNOWN)
        stream->method = choose_method(stream->fd);
    if (stream->method == STREAM_GUARDED)
        return transfer_guarded(stream->fd, span, writing);

    ssize_t moved =
        transfer(stream->fd, span, writing, stream->method == STREAM_NOWAIT ? RWF_NOWAIT : 0);
    if (moved < 0 && errno == EOPNOTSUPP) {
        stream->method = STREAM_GUARDED;
        return transfer_guarded(stream->fd, span, writing);
    }
    if (moved < 0 && errno == EINTR)
        errno = EAGAIN;
    return moved;
}

/* What the tests of pipes, terminals and sockets share. */
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/time.h>

#include "tests/linux/check.h"

#define PATIENCE_MS 20000

#define CHECK_WRITES(fd, text) CHECK_EQ(write(fd, text, sizeof(text) - 1), sizeof(text) - 1)

/* One read gives exactly this text. */
#define CHECK_READS(fd, text)                                                                      \
    ({                                                                                             \
        char buffer_[256] = "";                                                                    \
        CHECK_OK(read(fd, buffer_, sizeof buffer_ - 1));                                           \
        CHECK_STR(buffer_, text);                                                                  \
    })

static inline int poll_one(int fd, short events, int timeout_ms)
{
    struct pollfd entry = {fd, events, 0};
    CHECK_OK(poll(&entry, 1, timeout_ms));
    return entry.revents;
}

static inline int events_now(int fd)
{
    return poll_one(fd, POLLIN | POLLOUT | POLLRDHUP, 0);
}

static inline void await(int fd, short events)
{
    CHECK(poll_one(fd, events, PATIENCE_MS));
}

static inline int ioctl_number(int fd, unsigned long request)
{
    int number = -1;
    CHECK_OK(ioctl(fd, request, &number));
    return number;
}

static inline void set_nonblocking(int fd)
{
    CHECK_OK(fcntl(fd, F_SETFL, O_NONBLOCK));
}

/* Makes the file non-blocking, writes until it is full, and returns how much that took. */
static inline size_t fill(int fd)
{
    static const char block[4096];
    size_t total = 0;
    set_nonblocking(fd);
    for (ssize_t count; (count = write(fd, block, sizeof block)) > 0;)
        total += (size_t)count;
    CHECK_EQ(errno, EAGAIN);
    return total;
}

static inline void do_nothing(int signal)
{
    (void)signal;
}

/* From now on a signal interrupts the process every few milliseconds. */
static inline void interrupt_often(int flags)
{
    CHECK_OK(
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = flags}, NULL));
    CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL));
}

/* A child writes a pattern to `in`, in uneven pieces. Both are closed, and `out` must give it all.
 */
static inline void check_bulk_transfer(int in, int out)
{
    enum {
        SIZE = 6000000,
        PERIOD = 251
    };
    static unsigned char pattern[300000 + PERIOD], got[70001];
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (unsigned char)(i % PERIOD);
    pid_t child = CHECK_OK(fork());
    for (size_t done = 0, size = 1; !child; done += size, size = size * 7 % 299993) {
        size = size < SIZE - done ? size : SIZE - done;
        if (!size)
            _exit(0);
        CHECK_EQ(write(in, pattern + done % PERIOD, size), size);
    }
    close(in);
    size_t done = 0;
    for (ssize_t count; (count = CHECK_OK(read(out, got, sizeof got))); done += (size_t)count)
        CHECK_EQ(memcmp(got, pattern + done % PERIOD, (size_t)count), 0);
    CHECK_EQ(done, SIZE);
    CHECK_EXITS(child, 0);
    close(out);
}

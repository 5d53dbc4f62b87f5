/* splice, tee and vmsplice return what they could move, and never wait for the rest. */
#include <sys/socket.h>
#include <sys/uio.h>

#include "tests/linux/streams.h"

static char large[1 << 20];

CASE(vmsplice_ends_when_the_pipe_is_full)
{
    int ends[2];
    CHECK_OK(pipe(ends));
    struct iovec all = {large, sizeof large};
    ssize_t count = CHECK_OK(vmsplice(ends[1], &all, 1, 0));
    CHECK(count > 0 && count <= 65536);
    CHECK_FAILS(vmsplice(ends[1], &all, 1, SPLICE_F_NONBLOCK), EAGAIN);
    CHECK_EQ(vmsplice(ends[0], &all, 1, 0), count);
}

CASE(vmsplice_writes_to_standard_output)
{
    CHECK_EQ(vmsplice(STDOUT_FILENO, &(struct iovec){"text\n", 5}, 1, 0), 5);
}

CASE(what_a_full_socket_refuses_stays_in_the_pipe)
{
    int ends[2], pair[2], small = 4096;
    CHECK_OK(pipe(ends));
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair));
    CHECK_OK(setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF, &small, sizeof small));
    CHECK_EQ(write(ends[1], large, 65536), 65536);

    ssize_t count = CHECK_OK(splice(ends[0], NULL, pair[0], NULL, sizeof large, 0));
    CHECK_WRITES(ends[1], "more");
    CHECK_FAILS(splice(ends[0], NULL, pair[0], NULL, sizeof large, 0), EAGAIN);
    CHECK_EQ(ioctl_number(ends[0], FIONREAD), 65536 + 4 - count);
    CHECK_EQ(ioctl_number(pair[1], FIONREAD), count);
}

CASE(a_failed_splice_loses_nothing)
{
    int ends[2], full = CHECK_OK(open("/dev/full", O_WRONLY));
    CHECK_OK(pipe(ends));
    CHECK_WRITES(ends[1], "kept");
    CHECK_EQ(splice(ends[0], NULL, full, NULL, 4, 0), -1);
    CHECK_READS(ends[0], "kept");
}

CASE(splice_heeds_every_way_to_say_do_not_wait)
{
    int from[2], to[2], pair[2];
    CHECK_OK(pipe(from));
    CHECK_OK(pipe(to));
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    CHECK_FAILS(splice(pair[0], NULL, to[1], NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
    CHECK_FAILS(splice(from[0], NULL, to[1], NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
    set_nonblocking(to[1]);
    CHECK_FAILS(splice(from[0], NULL, to[1], NULL, 1, 0), EAGAIN);
}

/* Pipes and FIFOs. */
#include <sys/stat.h>
#include <sys/uio.h>

#include "tests/linux/streams.h"

static int ends[2];

CASE(pipe_carries_bytes_and_then_its_end)
{
    CHECK_FAILS(pipe2(ends, O_APPEND), EINVAL);
    CHECK_OK(pipe2(ends, O_CLOEXEC));
    CHECK_EQ(fcntl(ends[1], F_GETFD), FD_CLOEXEC);
    CHECK_EQ(events_now(ends[0]), 0);
    CHECK_WRITES(ends[1], "ab");
    CHECK_WRITES(ends[1], "c");
    CHECK_EQ(ioctl_number(ends[0], FIONREAD), 3);
    CHECK_FAILS(lseek(ends[0], 0, SEEK_SET), ESPIPE);
    close(ends[1]);
    CHECK_EQ(events_now(ends[0]), POLLIN | POLLHUP);
    CHECK_READS(ends[0], "abc");
    CHECK_EQ(events_now(ends[0]), POLLHUP);
    CHECK_READS(ends[0], "");
}

CASE(pipe_carries_bulk_data)
{
    CHECK_OK(pipe(ends));
    check_bulk_transfer(ends[1], ends[0]);
}

CASE(pipe_without_a_reader_raises_sigpipe)
{
    CHECK_OK(pipe(ends));
    close(ends[0]);
    CHECK_EQ(events_now(ends[1]), POLLOUT | POLLERR);
    pid_t child = CHECK_OK(fork());
    if (!child)
        _exit((int)write(ends[1], "x", 1));
    CHECK_DIES(child, SIGPIPE);
    signal(SIGPIPE, SIG_IGN);
    CHECK_FAILS(write(ends[1], "x", 1), EPIPE);
}

CASE(full_pipe_takes_small_writes_whole_or_not_at_all)
{
    static char block[PIPE_BUF];
    CHECK_OK(pipe(ends));
    CHECK_EQ(fcntl(ends[1], F_SETPIPE_SZ, 5000), 8192);
    CHECK_EQ(fill(ends[1]), 8192);
    CHECK_FAILS(fcntl(ends[1], F_SETPIPE_SZ, 4096), EBUSY);
    CHECK_EQ(read(ends[0], block, 100), 100);
    CHECK_FAILS(write(ends[1], block, 200), EAGAIN);
    CHECK_EQ(events_now(ends[1]), 0);
    CHECK_EQ(read(ends[0], block, sizeof block), sizeof block);
    CHECK_EQ(events_now(ends[1]), POLLOUT);
}

CASE(interrupted_write_reports_what_it_wrote)
{
    static char block[100000];
    CHECK_OK(pipe(ends));
    interrupt_often(0);
    CHECK_FAILS(read(ends[0], block, 1), EINTR);
    CHECK_EQ(write(ends[1], block, sizeof block), fcntl(ends[1], F_GETPIPE_SZ));
}

CASE(bad_address_loses_nothing)
{
    char *volatile nowhere = NULL;
    CHECK_OK(pipe(ends));
    CHECK_WRITES(ends[1], "abc");
    CHECK_FAILS(read(ends[0], nowhere, 3), EFAULT);
    CHECK_READS(ends[0], "abc");
    CHECK_FAILS(write(ends[1], nowhere, 3), EFAULT);
}

CASE(pipe_can_be_reopened_through_proc)
{
    char path[32];
    CHECK_OK(pipe(ends));
    CHECK_WRITES(ends[1], "abc");
    close(ends[1]);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    CHECK_READS(CHECK_OK(open(path, O_RDONLY)), "abc");
}

CASE(fifo_open_waits_for_the_other_end)
{
    CHECK_OK(mkfifo("fifo", 0600));
    CHECK_FAILS(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
    pid_t child = CHECK_OK(fork());
    if (!child) {
        CHECK_WRITES(CHECK_OK(open("fifo", O_WRONLY)), "abc");
        _exit(0);
    }
    int fd = CHECK_OK(open("fifo", O_RDONLY));
    CHECK_EXITS(child, 0);
    CHECK_READS(fd, "abc");
    CHECK_READS(fd, "");
}

CASE(fifo_hangs_up_only_after_a_writer)
{
    CHECK_OK(mkfifo("fifo", 0600));
    int fd = CHECK_OK(open("fifo", O_RDONLY | O_NONBLOCK));
    CHECK_EQ(events_now(fd), 0);
    close(CHECK_OK(open("fifo", O_WRONLY)));
    CHECK_EQ(events_now(fd), POLLHUP);
}

CASE(tee_copies_what_vmsplice_wrote)
{
    int copy[2];
    CHECK_OK(pipe(ends));
    CHECK_OK(pipe(copy));
    CHECK_FAILS(tee(ends[0], copy[1], 9, SPLICE_F_NONBLOCK), EAGAIN);
    CHECK_EQ(vmsplice(ends[1], &(struct iovec){"abc", 3}, 1, 0), 3);
    CHECK_EQ(tee(ends[0], copy[1], 2, 0), 2);
    CHECK_READS(copy[0], "ab");
    CHECK_READS(ends[0], "abc");
}

CASE(asynchronous_pipe_signals_its_owner)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGIO);
    CHECK_OK(sigprocmask(SIG_BLOCK, &set, NULL));
    CHECK_OK(pipe(ends));
    CHECK_OK(fcntl(ends[0], F_SETOWN, getpid()));
    CHECK_OK(fcntl(ends[0], F_SETFL, O_ASYNC));
    CHECK_WRITES(ends[1], "a");
    CHECK_EQ(sigtimedwait(&set, NULL, &(struct timespec){0}), SIGIO);
    CHECK_OK(fcntl(ends[0], F_SETFL, 0));
    CHECK_WRITES(ends[1], "b");
    CHECK_FAILS(sigtimedwait(&set, NULL, &(struct timespec){0}), EAGAIN);
}

CASE(the_owner_gets_the_signal_that_it_chose)
{
    int ends[2];
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    CHECK_OK(sigprocmask(SIG_BLOCK, &set, NULL));
    CHECK_OK(pipe(ends));
    CHECK_OK(fcntl(ends[0], F_SETOWN, getpid()));
    CHECK_OK(fcntl(ends[0], F_SETSIG, SIGRTMIN));
    CHECK_OK(fcntl(ends[0], F_SETFL, O_ASYNC));

    siginfo_t info;
    CHECK_WRITES(ends[1], "x");
    CHECK_EQ(sigwaitinfo(&set, &info), SIGRTMIN);
    CHECK_EQ(info.si_code, POLL_IN);
    CHECK_EQ(info.si_fd, ends[0]);
}

/* poll, select and epoll, and the files made to be polled. */
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include "tests/linux/streams.h"

static int ends[2];

static int watch(int fd, uint32_t events)
{
    int epoll = CHECK_OK(epoll_create1(0));
    CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.fd = fd}}));
    return epoll;
}

static uint32_t reported(int epoll, int timeout_ms)
{
    struct epoll_event event = {0};
    CHECK_OK(epoll_wait(epoll, &event, 1, timeout_ms));
    return event.events;
}

static uint64_t read_count(int fd)
{
    uint64_t count;
    CHECK_EQ(read(fd, &count, sizeof count), sizeof count);
    return count;
}

static sigset_t block(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    CHECK_OK(sigprocmask(SIG_BLOCK, &set, NULL));
    return set;
}

CASE(poll_reports_each_entry)
{
    CHECK_OK(pipe(ends));
    struct pollfd fds[] = {
        {ends[0], POLLIN, 9}, {ends[1], POLLOUT, 0}, {-1, POLLIN, 9}, {99, 0, 0}};
    CHECK_EQ(poll(fds, 4, -1), 2);
    CHECK(!fds[0].revents && fds[1].revents == POLLOUT && !fds[2].revents);
    CHECK_EQ(fds[3].revents, POLLNVAL);
    CHECK_EQ(poll(fds, 1, 5), 0);
}

CASE(select_rewrites_its_sets_and_timeout)
{
    CHECK_OK(pipe(ends));
    fd_set in, out;
    FD_ZERO(&in);
    FD_SET(ends[0], &in);
    FD_SET(ends[1], &in);
    out = in;
    CHECK_EQ(select(ends[1] + 1, &in, &out, NULL, NULL), 1);
    CHECK(!FD_ISSET(ends[0], &in) && !FD_ISSET(ends[0], &out) && FD_ISSET(ends[1], &out));

    /* A hang-up is not an exceptional condition. */
    close(ends[1]);
    FD_SET(ends[0], &in);
    struct timeval timeout = {0, 5000};
    CHECK_EQ(select(ends[0] + 1, NULL, NULL, &in, &timeout), 0);
    CHECK(!timeout.tv_usec && !FD_ISSET(ends[0], &in));
    CHECK_FAILS(select(ends[1] + 1, NULL, &out, NULL, NULL), EBADF);
}

CASE(waits_are_never_restarted)
{
    interrupt_often(SA_RESTART);
    CHECK_FAILS(poll(NULL, 0, -1), EINTR);
    CHECK_FAILS(select(0, NULL, NULL, NULL, NULL), EINTR);
    CHECK_FAILS(epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, -1), EINTR);
}

CASE(waits_take_a_signal_mask)
{
    sigset_t none, after;
    sigemptyset(&none);
    signal(SIGUSR1, do_nothing);
    block(SIGUSR1);
    raise(SIGUSR1);
    CHECK_FAILS(ppoll(NULL, 0, NULL, &none), EINTR);
    raise(SIGUSR1);
    CHECK_FAILS(pselect(0, NULL, NULL, NULL, NULL, &none), EINTR);
    raise(SIGUSR1);
    CHECK_FAILS(epoll_pwait2(epoll_create(1), &(struct epoll_event){0}, 1, NULL, &none), EINTR);
    CHECK_OK(sigprocmask(SIG_BLOCK, NULL, &after));
    CHECK(sigismember(&after, SIGUSR1));
}

CASE(epoll_triggers_by_level_edge_or_once)
{
    CHECK_OK(pipe(ends));
    int level = watch(ends[0], EPOLLIN), edge = watch(ends[0], EPOLLIN | EPOLLET);
    int once = watch(ends[0], EPOLLIN | EPOLLONESHOT);
    for (int round = 0; round < 2; round++) {
        CHECK_WRITES(ends[1], "x");
        CHECK_EQ(reported(level, 0), EPOLLIN);
        CHECK_EQ(reported(level, 0), EPOLLIN);
        CHECK_EQ(reported(edge, 0), EPOLLIN);
        CHECK_EQ(reported(edge, 0), 0);
        CHECK_EQ(reported(once, 0), round ? 0 : EPOLLIN);
    }
    CHECK_OK(epoll_ctl(once, EPOLL_CTL_MOD, ends[0], &(struct epoll_event){EPOLLIN, {0}}));
    CHECK_EQ(reported(once, 0), EPOLLIN);
    CHECK_READS(ends[0], "xx");
    CHECK_EQ(reported(level, 0), 0);
}

CASE(epoll_refuses_what_makes_no_sense)
{
    struct epoll_event event = {EPOLLIN, {0}};
    CHECK_OK(pipe(ends));
    int inner = watch(ends[0], EPOLLIN), outer = watch(inner, EPOLLIN);
    CHECK_FAILS(epoll_ctl(inner, EPOLL_CTL_ADD, ends[0], &event), EEXIST);
    CHECK_FAILS(epoll_ctl(inner, EPOLL_CTL_DEL, ends[1], NULL), ENOENT);
    CHECK_FAILS(epoll_ctl(inner, EPOLL_CTL_ADD, inner, &event), EINVAL);
    CHECK_FAILS(epoll_ctl(inner, EPOLL_CTL_ADD, outer, &event), ELOOP);
    CHECK_FAILS(epoll_ctl(inner, EPOLL_CTL_ADD, creat("file", 0600), &event), EPERM);
    CHECK_FAILS(epoll_ctl(inner, EPOLL_CTL_ADD, 99, &event), EBADF);
    CHECK_FAILS(epoll_wait(ends[0], &event, 1, 0), EINVAL);
}

CASE(epoll_nests_and_wakes_across_processes)
{
    CHECK_OK(pipe(ends));
    int outer = watch(watch(ends[0], EPOLLIN), EPOLLIN);
    CHECK_EQ(events_now(outer), 0);
    if (!CHECK_OK(fork()))
        _exit((int)write(ends[1], "x", 1));
    CHECK_EQ(reported(outer, PATIENCE_MS), EPOLLIN);
    CHECK_READS(ends[0], "x");
    CHECK_EQ(events_now(outer), 0);
}

CASE(epoll_forgets_a_file_at_its_last_close)
{
    CHECK_OK(pipe(ends));
    int epoll = watch(ends[1], EPOLLOUT), copy = dup(ends[1]);
    close(ends[1]);
    CHECK_EQ(reported(epoll, 0), EPOLLOUT);
    close(copy);
    CHECK_EQ(reported(epoll, 0), 0);
}

CASE(epoll_takes_ready_files_in_turn)
{
    int first = eventfd(1, 0), second = eventfd(1, 0), epoll = watch(first, EPOLLIN);
    struct epoll_event event = {EPOLLIN, {.fd = second}};
    CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, second, &event));
    for (int i = 0; i < 4; i++) {
        CHECK_EQ(epoll_wait(epoll, &event, 1, 0), 1);
        CHECK_EQ(event.data.fd, i % 2 ? second : first);
    }
}

CASE(eventfd_counts)
{
    int fd = CHECK_OK(eventfd(2, EFD_NONBLOCK)), semaphore = CHECK_OK(eventfd(2, EFD_SEMAPHORE));
    CHECK_OK(eventfd_write(fd, 3));
    CHECK_EQ(read_count(fd), 5);
    CHECK_FAILS(eventfd_read(fd, &(eventfd_t){0}), EAGAIN);
    CHECK_FAILS(eventfd_write(fd, UINT64_MAX), EINVAL);
    CHECK_OK(eventfd_write(fd, UINT64_MAX - 1));
    CHECK_FAILS(eventfd_write(fd, 1), EAGAIN);
    CHECK_EQ(events_now(fd), POLLIN);
    CHECK_EQ(read_count(semaphore) + read_count(semaphore), 2);
    CHECK_EQ(events_now(semaphore), POLLOUT);
}

CASE(timerfd_counts_missed_periods)
{
    int fd = CHECK_OK(timerfd_create(CLOCK_REALTIME, 0));
    struct itimerspec setting = {.it_interval = {100, 0}};
    CHECK_OK(clock_gettime(CLOCK_REALTIME, &setting.it_value));
    setting.it_value.tv_sec += 1000;
    CHECK_OK(timerfd_settime(fd, TFD_TIMER_ABSTIME, &setting, NULL));
    CHECK_EQ(events_now(fd), 0);
    setting.it_value.tv_sec -= 1250;
    CHECK_OK(timerfd_settime(fd, TFD_TIMER_ABSTIME, &setting, NULL));
    CHECK_EQ(read_count(fd), 3);
    CHECK_OK(timerfd_gettime(fd, &setting));
    CHECK(setting.it_value.tv_sec > 20 && setting.it_value.tv_sec <= 50);
}

CASE(timerfd_wakes_a_wait)
{
    int fd = CHECK_OK(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK));
    CHECK_OK(timerfd_settime(fd, 0, &(struct itimerspec){.it_value = {0, 2000000}}, NULL));
    CHECK_EQ(reported(watch(fd, EPOLLIN), PATIENCE_MS), EPOLLIN);
    CHECK_EQ(read_count(fd), 1);
    CHECK_FAILS(read(fd, &(uint64_t){0}, sizeof(uint64_t)), EAGAIN);
}

CASE(signalfd_describes_a_child)
{
    sigset_t set = block(SIGCHLD);
    int fd = CHECK_OK(signalfd(-1, &set, 0));
    pid_t child = CHECK_OK(fork());
    if (!child)
        _exit(7);
    await(fd, POLLIN);
    struct signalfd_siginfo info;
    CHECK_EQ(read(fd, &info, sizeof info), sizeof info);
    CHECK(info.ssi_signo == SIGCHLD && info.ssi_code == CLD_EXITED && info.ssi_status == 7);
    CHECK_EQ(info.ssi_pid, child);
    CHECK_EQ(events_now(fd), 0);
}

/* Starts a child, and waits until it sleeps. It exits with 1 if `shared` wakes it. */
static pid_t wait_exclusively(int shared, int release)
{
    pid_t child = CHECK_OK(fork());
    if (child) {
        char path[64], state = 0;
        snprintf(path, sizeof path, "/proc/%d/stat", child);
        for (; state != 'S'; usleep(1000)) {
            FILE *stat = fopen(path, "r");
            CHECK_EQ(fscanf(stat, "%*s %*s %c", &state), 1);
            fclose(stat);
        }
        return child;
    }

    int epoll = CHECK_OK(epoll_create1(0));
    struct epoll_event event = {EPOLLIN | EPOLLEXCLUSIVE, {.u32 = 1}};
    CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, shared, &event));
    CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, release, &(struct epoll_event){EPOLLIN, {0}}));
    CHECK_EQ(epoll_wait(epoll, &event, 1, PATIENCE_MS), 1);
    _exit((int)event.data.u32);
}

CASE(an_event_wakes_one_exclusive_epoll)
{
    int shared = CHECK_OK(eventfd(0, 0)), release = CHECK_OK(eventfd(0, 0)), status;
    for (int i = 0; i < 3; i++)
        wait_exclusively(shared, release);

    CHECK_OK(eventfd_write(shared, 1));
    CHECK_OK(wait(&status));
    CHECK_EQ(status, W_EXITCODE(1, 0));

    CHECK_OK(eventfd_write(release, 1));
    CHECK_EXITS(-1, 0);
    CHECK_EXITS(-1, 0);
}

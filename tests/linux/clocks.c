/* Clocks, sleeps, timers and randomness. */
#include <signal.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>

#include "tests/linux/check.h"

#define MILLISECOND 1000000L
#define SECOND      1000000000L

static long in_ns(struct timespec time)
{
    return time.tv_sec * SECOND + time.tv_nsec;
}

static long now(clockid_t clock)
{
    struct timespec time;
    CHECK_OK(clock_gettime(clock, &time));
    return in_ns(time);
}

SVM_CASE(the_vdso_and_the_kernel_agree)
{
    CHECK(getauxval(AT_SYSINFO_EHDR));
    for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_MONOTONIC; clock++) {
        struct timespec direct;
        long before = now(clock);
        CHECK_OK(syscall(SYS_clock_gettime, clock, &direct));
        CHECK(before <= in_ns(direct) && in_ns(direct) <= now(clock));
    }
    struct timeval day;
    CHECK_OK(gettimeofday(&day, NULL));
    CHECK(labs(time(NULL) - day.tv_sec) < 60 &&
          labs(now(CLOCK_REALTIME) / SECOND - day.tv_sec) < 60);
    CHECK_FAILS(clock_gettime(99, &(struct timespec){0}), EINVAL);
}

SVM_CASE(sleeps_never_end_early_and_use_no_cpu)
{
    long start = now(CLOCK_MONOTONIC), cpu = now(CLOCK_PROCESS_CPUTIME_ID);
    CHECK_OK(nanosleep(&(struct timespec){0, 200 * MILLISECOND}, NULL));
    long slept = now(CLOCK_MONOTONIC) - start;
    CHECK(slept >= 200 * MILLISECOND);
    CHECK(now(CLOCK_PROCESS_CPUTIME_ID) - cpu <= slept - 100 * MILLISECOND);

    long end = now(CLOCK_REALTIME) + 5 * MILLISECOND;
    struct timespec until = {end / SECOND, end % SECOND};
    CHECK_EQ(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &until, NULL), 0);
    CHECK(now(CLOCK_REALTIME) >= end);
    CHECK_FAILS(nanosleep(&(struct timespec){0, SECOND}, NULL), EINVAL);
}

CASE(a_posix_timer_counts_what_it_missed)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    CHECK_OK(sigprocmask(SIG_BLOCK, &set, NULL));
    timer_t timer;
    struct sigevent event = {.sigev_signo = SIGRTMIN, .sigev_value.sival_int = 42};
    CHECK_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
    struct itimerspec setting = {{0, MILLISECOND}, {0, MILLISECOND}};
    CHECK_OK(timer_settime(timer, 0, &setting, NULL));
    usleep(20000);
    siginfo_t info;
    CHECK_EQ(sigwaitinfo(&set, &info), SIGRTMIN);
    CHECK(info.si_code == SI_TIMER && info.si_int == 42 && info.si_overrun >= 15);
    CHECK_OK(timer_gettime(timer, &setting));
    CHECK_EQ(in_ns(setting.it_interval), MILLISECOND);
    CHECK_OK(timer_delete(timer));
}

CASE(a_profiling_timer_counts_cpu_time_only)
{
    pid_t child = CHECK_OK(fork());
    if (!child) {
        CHECK_OK(setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 100000}}, NULL));
        usleep(150000);
        for (;;)
            now(CLOCK_MONOTONIC);
    }
    struct rusage usage;
    int status;
    CHECK_OK(wait4(child, &status, 0, &usage));
    CHECK_EQ(status, SIGPROF);
    CHECK(usage.ru_utime.tv_sec || usage.ru_utime.tv_usec + usage.ru_stime.tv_usec > 50000);
}

SVM_CASE(a_timer_faster_than_an_interrupt_leaves_time_to_compute)
{
    signal(SIGALRM, SIG_IGN);
    CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1}, {0, 1}}, NULL));
    long long start = now(CLOCK_MONOTONIC);
    while (now(CLOCK_MONOTONIC) - start < 20 * MILLISECOND)
        continue;
    struct itimerval old;
    CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){0}, &old));
    CHECK_EQ(old.it_interval.tv_usec, 1);
}

CASE(alarm_reports_what_was_left)
{
    CHECK_EQ(alarm(1000), 0);
    CHECK(alarm(0) > 900);
    CHECK_EQ(alarm(0), 0);
}

CASE(random_bytes_differ_across_calls_and_forks)
{
    long first[2], second[2];
    int channel[2];
    CHECK_OK(pipe(channel));
    pid_t child = CHECK_OK(fork());
    CHECK_EQ(getrandom(first, sizeof first, 0), sizeof first);
    if (!child)
        _exit(write(channel[1], first, sizeof first) < 0);
    CHECK_EQ(read(channel[0], second, sizeof second), sizeof second);
    CHECK(memcmp(first, second, sizeof first) != 0);
    CHECK_EQ(getrandom(second, sizeof second, 0), sizeof second);
    CHECK(memcmp(first, second, sizeof first) != 0);
    CHECK_FAILS(getrandom(first, 1, 0x80), EINVAL);
    CHECK_EXITS(child, 0);
}

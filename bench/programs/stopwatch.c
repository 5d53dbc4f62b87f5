/*
 * Times whole processes, so that no interpreter's overhead is in a figure.
 *
 *     stopwatch FD COUNT STATUS PROGRAM [ARG...]
 *
 * Runs the program COUNT times in turn, and fails unless each run exits with STATUS. Then it writes
 * three readings of the monotonic clock to FD, in nanoseconds: before the first run, once the last
 * has been reaped, and once every process that the runs left behind has been reaped too.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void run(char **argv, long expected)
{
    pid_t pid;
    errno = posix_spawn(&pid, argv[0], NULL, NULL, argv, environ);
    if (errno)
        err(1, "cannot run %s", argv[0]);

    int status = 0;
    for (pid_t ended = 0; ended != pid;) {
        ended = wait(&status);
        if (ended < 0)
            err(1, "wait");
    }
    if (WIFSIGNALED(status))
        errx(1, "signal %d ended %s", WTERMSIG(status), argv[0]);
    if (WEXITSTATUS(status) != expected)
        errx(1, "%s exited with %d, not %ld", argv[0], WEXITSTATUS(status), expected);
}

int main(int argc, char **argv)
{
    if (argc < 5)
        errx(2, "usage: stopwatch FD COUNT STATUS PROGRAM [ARG...]");
    int report = (int)strtol(argv[1], NULL, 10);
    long count = strtol(argv[2], NULL, 10), expected = strtol(argv[3], NULL, 10);
    if (fcntl(report, F_SETFD, FD_CLOEXEC) != 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        err(1, "cannot set up");

    long start = now_ns();
    for (long i = 0; i < count; i++)
        run(argv + 4, expected);
    long reaped = now_ns(), all_reaped = reaped;
    while (wait(NULL) > 0)
        all_reaped = now_ns();
    return dprintf(report, "%ld %ld %ld\n", start, reaped, all_reaped) < 0;
}

/* Waiting: for descriptors, and for a task's end. */
#include <errno.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <time.h>

#include "clients/c/task.h"
#include "clients/c/wait.h"

#define NS_PER_MS     1000000
#define NS_PER_SECOND 1000000000

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

int64_t cordon_deadline(int timeout)
{
    return timeout < 0 ? CORDON_FOREVER : now() + (int64_t)timeout * NS_PER_MS;
}

int cordon_poll(struct pollfd *fds, size_t count, int64_t deadline)
{
    for (;;) {
        int64_t left = deadline - now();
        struct timespec time = {0};
        if (left > 0)
            time = (struct timespec){left / NS_PER_SECOND, left % NS_PER_SECOND};

        int ready = ppoll(fds, count, deadline == CORDON_FOREVER ? NULL : &time, NULL);
        if (ready >= 0)
            return ready ? 0 : -ETIMEDOUT;
        if (errno != EINTR)
            return -errno;
    }
}

int cordon_await(int fd, short events, int64_t deadline)
{
    return cordon_poll(&(struct pollfd){.fd = fd, .events = events}, 1, deadline);
}

int cordon_wait(struct cordon_task *task, int timeout)
{
    int64_t deadline = cordon_deadline(timeout);
    while (!task->ended) {
        int error = cordon_await(task->fds[CORDON_END], POLLIN, deadline);
        if (error)
            return error;
    }
    return task->status;
}

int cordon_kill(struct cordon_task *task, int signal_number)
{
    if (signal_number == SIGTERM || signal_number == SIGINT)
        task->was_stopped = true;

    if (pidfd_send_signal(task->pidfd, signal_number, NULL, 0) == 0 || errno == ESRCH)
        return 0;
    return -errno;
}

pid_t cordon_pid(const struct cordon_task *task)
{
    return task->pid;
}

const char *cordon_ended_by(const struct cordon_task *task)
{
    return task->ended ? task->ended_by : NULL;
}

const char *cordon_result(const struct cordon_task *task)
{
    return task->ended ? task->result : NULL;
}

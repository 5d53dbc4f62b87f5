/* From options to a running cordon, and letting go of it again. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "clients/c/keeper.h"

#define FIRST_OPTIONS_SIZE (offsetof(struct cordon_options, mode) + sizeof(int))
#define OPTIONS_SIZE_MAX   4096
#define HANDOVER_GRACE_MS  (3600 * 1000) /* cordon itself bounds how long a guest may take */
#define GRACE_MS           5000
#define RETRY_MS_MAX       16

/* The caller may have been built with an older header than ours, or a newer one. */
static int copy_options(struct cordon_options *copy, const struct cordon_options *given)
{
    if (!given || given->size < FIRST_OPTIONS_SIZE || given->size > OPTIONS_SIZE_MAX)
        return -EINVAL;
    for (size_t i = sizeof *copy; i < given->size; i++)
        if (((const char *)given)[i])
            return -E2BIG;

    *copy = (struct cordon_options){0};
    memcpy(copy, given, given->size < sizeof *copy ? given->size : sizeof *copy);
    return 0;
}

static bool names_a_task(const struct cordon_options *options)
{
    if (options->spec)
        return *options->spec != '\0';
    return options->args && options->args[0];
}

static int check_options(const struct cordon_options *options)
{
    if (options->mode < CORDON_RUN || options->mode > CORDON_LIVE || !names_a_task(options))
        return -EINVAL;

    for (int i = CORDON_STDIN; i <= CORDON_STDERR; i++) {
        int stream = options->streams[i];
        bool carries_protocol = options->mode == CORDON_STEPS && i != CORDON_STDERR;
        if (carries_protocol && stream != CORDON_PIPE)
            return -EINVAL;
        if (stream != CORDON_PIPE && stream != CORDON_NULL && fcntl(stream, F_GETFD) < 0)
            return -EBADF;
    }
    return 0;
}

/* It retries rather than watch the folder, because a user may have only 128 inotify instances. */
static int connect_control(struct cordon_task *task, int folder)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/thread-self/fd/%d/control", folder);

    int pause_ms = 1;
    while (connect(task->fds[CORDON_CONTROL], (struct sockaddr *)&address, sizeof address) != 0) {
        if (errno != ENOENT && errno != ECONNREFUSED && errno != EAGAIN)
            return -errno;
        if (cordon_wait(task, pause_ms) >= 0) /* it has ended, and its result says why */
            break;
        if (pause_ms < RETRY_MS_MAX)
            pause_ms++;
    }
    return 0;
}

/* Leaves task->pid 0 unless there is a keeper to join. */
static int start_cordon(struct cordon_task *task, struct launch *launch)
{
    /* Guard: control-apart */
    int error = cordon_keeper_start(task, launch);
    if (error) {
        task->pid = 0;
        return error;
    }

    cordon_close_all(launch->fds, CHILD_CONTROL);
    if (task->mode == CORDON_RUN_CONTROLLED)
        return connect_control(task, launch->fds[CHILD_CONTROL]);
    return 0;
}

static int launch_task(struct cordon_task *task, const struct cordon_options *options)
{
    struct launch launch;
    int error;
    if (cordon_launch_prepare(&launch, task, options))
        error = start_cordon(task, &launch);
    else
        error = -errno;

    cordon_launch_free(&launch);
    return error;
}

static bool names_a_binding(const char *const *words)
{
    for (; words && *words; words++)
        if (strncmp(*words, "--bind", strlen("--bind")) == 0)
            return true;
    return false;
}

static struct cordon_task *new_task(const struct cordon_options *options)
{
    struct cordon_task *task = malloc(sizeof *task);
    if (!task)
        return NULL;

    *task = (struct cordon_task){
        .owner = getpid(),
        .has_bindings = names_a_binding(options->options),
        .mode = (enum cordon_mode)options->mode,
        .fds = {-1, -1, -1, -1, -1},
        .pidfd = -1,
        .result_fd = -1,
        .sending = PTHREAD_MUTEX_INITIALIZER,
    };
    return task;
}

int cordon_start(const struct cordon_options *options, struct cordon_task **task)
{
    *task = NULL;
    struct cordon_options copy;
    int error = copy_options(&copy, options);
    if (error)
        return error;
    error = check_options(&copy);
    if (error)
        return error;

    struct cordon_task *new = new_task(&copy);
    if (!new)
        return -ENOMEM;

    /* A thread that is cancelled half way would leave a task that nobody can free. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    error = launch_task(new, &copy);
    if (error)
        cordon_free(new);
    else
        *task = new;
    pthread_setcancelstate(cancel_state, NULL);
    return error;
}

static void end_task(struct cordon_task *task)
{
    if (!task->was_stopped)
        cordon_kill(task, SIGTERM);
    cordon_close_all(task->fds, CORDON_END); /* so that it does not wait for a reader */

    if (cordon_wait(task, task->has_bindings ? HANDOVER_GRACE_MS : GRACE_MS) < 0)
        cordon_kill(task, SIGKILL);
    pthread_join(task->keeper, NULL);
}

void cordon_free(struct cordon_task *task)
{
    if (!task)
        return;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

    /* In a child of fork the task is the parent's, and there is no keeper. */
    if (task->pid && task->owner == getpid())
        end_task(task);

    cordon_close_all(task->fds, CORDON_END + 1);
    cordon_close_all(&task->pidfd, 1);
    cordon_close_all(&task->result_fd, 1);
    free(task->result);
    free(task->received.bytes);
    free(task);
    pthread_setcancelstate(cancel_state, NULL);
}

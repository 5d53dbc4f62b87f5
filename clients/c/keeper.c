#include "clients/c/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHILD_STACK_SIZE   (64 * 1024)
#define STATUS_SIGNAL_BASE 128

/* It lies on the stack of cordon_start, which returns once `started` is posted. */
struct birth {
    struct cordon_task *task;
    const struct launch *launch;
    int error;
    sem_t started;
};

/*
 * Until it executes, the child shares the program's memory, so it calls the kernel directly: a
 * sanitizer or a preloaded library that wraps libc would take the child's doings for the program's.
 */
#define IN_CHILD __attribute__((no_sanitize_address, no_sanitize_thread))

/* glibc's other name for clone. ThreadSanitizer wraps the usual one, and takes it for a fork. */
extern typeof(clone) __clone;

IN_CHILD static bool arrange_descriptors(const int *fds)
{
    /* First they all move out of the way, since one may have the number that another is to get. */
    long moved[CHILD_FD_COUNT];
    for (int i = 0; i < CHILD_FD_COUNT; i++) {
        if (fds[i] < 0)
            continue;
        moved[i] = syscall(SYS_fcntl, fds[i], F_DUPFD, CHILD_FD_COUNT);
        if (moved[i] < 0)
            return false;
    }

    for (int i = 0; i < CHILD_FD_COUNT; i++) {
        if (fds[i] < 0)
            syscall(SYS_close, i);
        else if (syscall(SYS_dup3, moved[i], i, 0) < 0)
            return false;
    }
    return syscall(SYS_close_range, CHILD_FD_COUNT, ~0U, 0) == 0;
}

/* Handlers go first, so that none of the program's can run here. */
IN_CHILD static void reset_signals(void)
{
    static const uint64_t default_action[4], empty_mask;
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof empty_mask);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &empty_mask, NULL, sizeof empty_mask);
}

IN_CHILD static bool prepare_child(const struct cordon_task *task, const struct launch *launch)
{
    /* SIGHUP lets cordon bring the task's files back first. */
    if (syscall(SYS_prctl, PR_SET_PDEATHSIG, task->has_bindings ? SIGHUP : SIGKILL) != 0)
        return false;
    if (syscall(SYS_getppid) != task->owner) { /* it died before that took effect */
        errno = ESRCH;
        return false;
    }

    /* In a session of its own, cordon neither hears the program's terminal nor asks on it. */
    if (syscall(SYS_setsid) < 0)
        return false;
    if (launch->directory && syscall(SYS_chdir, launch->directory) != 0)
        return false;
    return arrange_descriptors(launch->fds);
}

IN_CHILD static int become_cordon(void *argument)
{
    struct birth *birth = argument;
    const struct launch *launch = birth->launch;
    if (prepare_child(birth->task, launch)) {
        reset_signals();
        syscall(SYS_execve, launch->program, launch->argv, launch->environment);
    }

    birth->error = -errno;
    return EXIT_FAILURE;
}

/* NULL unless cordon has written a whole line. */
static char *read_result(int fd)
{
    struct stat file;
    if (fstat(fd, &file) != 0 || file.st_size == 0)
        return NULL;
    size_t size = (size_t)file.st_size;
    char *text = malloc(size);
    if (!text)
        return NULL;

    if (pread(fd, text, size, 0) != file.st_size || text[size - 1] != '\n') {
        free(text);
        return NULL;
    }
    text[size - 1] = '\0';
    return text;
}

/*
 * `key` comes with its quotes and colon, which cannot occur bare in a string. The first match is
 * the right one, since a result's nested objects come last.
 */
static const char *find_value(const char *result, const char *key)
{
    const char *place = result ? strstr(result, key) : NULL;
    return place ? place + strlen(key) : NULL;
}

/* The true status is lost if the program ignores SIGCHLD, or reaps every child itself. */
static int await_status(int pidfd)
{
    siginfo_t info;
    if (TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)pidfd, &info, WEXITED)) != 0)
        return STATUS_SIGNAL_BASE + SIGKILL;
    if (info.si_code == CLD_EXITED)
        return info.si_status;
    return STATUS_SIGNAL_BASE + info.si_status;
}

static void collect(struct cordon_task *task)
{
    task->status = await_status(task->pidfd);
    task->result = read_result(task->result_fd);

    const char *status = find_value(task->result, "\"exit\":");
    if (status)
        task->status = (int)strtol(status, NULL, 10);

    const char *ended_by = find_value(task->result, "\"ended_by\":\"");
    if (!ended_by)
        ended_by = "killed";
    snprintf(task->ended_by, sizeof task->ended_by, "%.*s", (int)strcspn(ended_by, "\""), ended_by);

    task->ended = true;
    eventfd_write(task->fds[CORDON_END], 1);
}

/* The program has closed one of its own streams, and may yet dup2 another onto that number. */
static void lift_pidfd(struct cordon_task *task)
{
    int lifted = fcntl(task->pidfd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (lifted >= 0) {
        close(task->pidfd);
        task->pidfd = lifted;
    }
}

/* Returns once the child has executed cordon or given up. False if there is no child to wait for.
 */
static bool start_child(struct birth *birth)
{
    struct cordon_task *task = birth->task;
    char *stack = malloc(CHILD_STACK_SIZE);
    if (!stack) {
        birth->error = -ENOMEM;
        return false;
    }

    int flags = CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD;
    task->pid = __clone(become_cordon, stack + CHILD_STACK_SIZE, flags, birth, &task->pidfd);
    if (task->pid < 0) {
        birth->error = -errno;
        task->pidfd = -1;
    } else if (task->pidfd <= STDERR_FILENO) {
        lift_pidfd(task);
    }

    free(stack);
    return task->pid > 0;
}

static void *keep(void *argument)
{
    struct birth *birth = argument;
    struct cordon_task *task = birth->task;
    pthread_setname_np(pthread_self(), "cordon-keeper");

    bool has_child = start_child(birth);
    sem_post(&birth->started); /* from here on, `birth` may be gone */
    if (has_child)
        collect(task);
    return NULL;
}

/* Returns as pthread_create does. */
static int create_keeper(struct birth *birth)
{
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);

    int error = pthread_attr_setsigmask_np(&attributes, &all);
    if (!error)
        error = pthread_create(&birth->task->keeper, &attributes, keep, birth);
    pthread_attr_destroy(&attributes);
    return error;
}

int cordon_keeper_start(struct cordon_task *task, const struct launch *launch)
{
    struct birth birth = {.task = task, .launch = launch};
    sem_init(&birth.started, 0, 0);

    int error = -create_keeper(&birth);
    if (!error) {
        TEMP_FAILURE_RETRY(sem_wait(&birth.started));
        error = birth.error;
        if (error)
            pthread_join(task->keeper, NULL);
    }

    sem_destroy(&birth.started);
    return error;
}

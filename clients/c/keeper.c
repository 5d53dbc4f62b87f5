/* The keeper: the thread that starts cordon, waits for it and collects its result. */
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

#include "clients/c/task.h"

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
    long moved[CHILD_FD_COUNT];
    for (int i = 0; i < CHILD_FD_COUNT; i++)
        if (fds[i] >= 0 && (moved[i] = syscall(SYS_fcntl, fds[i], F_DUPFD, CHILD_FD_COUNT)) < 0)
            return false;
    for (int i = 0; i < CHILD_FD_COUNT; i++)
        if (fds[i] < 0)
            syscall(SYS_close, i);
        else if (syscall(SYS_dup3, moved[i], i, 0) < 0)
            return false;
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

IN_CHILD static int become_cordon(void *argument)
{
    struct birth *birth = argument;
    const struct launch *launch = birth->launch;
    /* In a session of its own, cordon neither hears the program's terminal nor asks on it. */
    if (syscall(SYS_prctl, PR_SET_PDEATHSIG, birth->task->has_bindings ? SIGHUP : SIGKILL) == 0 &&
        syscall(SYS_getppid) == birth->task->owner && syscall(SYS_setsid) > 0 &&
        (!launch->directory || syscall(SYS_chdir, launch->directory) == 0) &&
        arrange_descriptors(launch->fds)) {
        reset_signals();
        syscall(SYS_execve, launch->program, launch->argv, launch->environment);
    }
    birth->error = errno ? -errno : -ESRCH;
    return EXIT_FAILURE;
}

static char *read_result(int fd)
{
    struct stat file;
    if (fstat(fd, &file) != 0 || !file.st_size)
        return NULL;
    char *text = malloc((size_t)file.st_size);
    if (text && pread(fd, text, (size_t)file.st_size, 0) == file.st_size &&
        text[file.st_size - 1] == '\n') {
        text[file.st_size - 1] = '\0';
        return text;
    }
    free(text);
    return NULL;
}

/* The key has its quotes and colon, which cannot occur bare in a string. Nested objects come last.
 */
static const char *find_value(const char *result, const char *key)
{
    const char *place = result ? strstr(result, key) : NULL;
    return place ? place + strlen(key) : NULL;
}

/* The status is lost to waitid if the program ignores SIGCHLD, or reaps every child itself. */
static void collect(struct cordon_task *task)
{
    siginfo_t info;
    bool reaped = TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)task->pidfd, &info, WEXITED)) == 0;
    task->result = read_result(task->result_fd);
    const char *status = find_value(task->result, "\"exit\":");
    const char *ended_by = find_value(task->result, "\"ended_by\":\"") ?: "killed";
    snprintf(task->ended_by, sizeof task->ended_by, "%.*s", (int)strcspn(ended_by, "\""), ended_by);
    if (status)
        task->status = (int)strtol(status, NULL, 10);
    else if (reaped)
        task->status = info.si_status + (info.si_code == CLD_EXITED ? 0 : STATUS_SIGNAL_BASE);
    else
        task->status = STATUS_SIGNAL_BASE + SIGKILL;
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

static void *keep(void *argument)
{
    struct birth *birth = argument;
    struct cordon_task *task = birth->task;
    pthread_setname_np(pthread_self(), "cordon-keeper");
    char *stack = malloc(CHILD_STACK_SIZE);
    task->pid = !stack
                    ? -1
                    : __clone(become_cordon, stack + CHILD_STACK_SIZE,
                              CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD, birth, &task->pidfd);
    if (task->pid < 0) {
        birth->error = -errno;
        task->pidfd = -1;
    }
    free(stack);
    if (task->pid > 0 && task->pidfd <= STDERR_FILENO)
        lift_pidfd(task);
    sem_post(&birth->started);
    if (task->pid > 0)
        collect(task);
    return NULL;
}

int cordon_keeper_start(struct cordon_task *task, const struct launch *launch)
{
    struct birth birth = {.task = task, .launch = launch};
    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    sem_init(&birth.started, 0, 0);
    pthread_attr_init(&attributes);
    int error = pthread_attr_setsigmask_np(&attributes, &all)
                    ?: pthread_create(&task->keeper, &attributes, keep, &birth);
    pthread_attr_destroy(&attributes);
    if (!error)
        TEMP_FAILURE_RETRY(sem_wait(&birth.started));
    if (!error && birth.error)
        pthread_join(task->keeper, NULL);
    sem_destroy(&birth.started);
    return error ? -error : birth.error;
}

#include "base/process.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"

#define SELF             "/proc/self/exe"
#define CHILD_STACK_SIZE (32 * KIB)

/* A frame that ends in exec would leave the sanitizer's marks on the parent's stack. */
#define IN_CHILD __attribute__((no_sanitize_address))

/* Until it executes, the child shares the parent's memory and the parent is suspended. */
struct child {
    const struct spawn *spawn;
    const char *path;
    pid_t parent;
    int failure;
};

IN_CHILD static bool arrange_descriptors(const struct spawn *spawn)
{
    int count = (int)spawn->fd_count;
    int sources[PROCESS_FDS_MAX];
    /* First move each source out of the way of the numbers that will be filled before its own. */
    for (int i = 0; i < count; i++) {
        int fd = spawn->fds[i] < 0 ? open("/dev/null", O_RDWR) : spawn->fds[i];
        sources[i] = fd >= 0 && fd < i ? fcntl(fd, F_DUPFD, count) : fd;
    }
    for (int i = 0; i < count; i++)
        if ((sources[i] == i ? fcntl(i, F_SETFD, 0) : dup2(sources[i], i)) < 0)
            return false;
    return close_range((unsigned)count, ~0U, 0) == 0;
}

IN_CHILD static int become_program(void *argument)
{
    struct child *child = argument;
    const struct spawn *spawn = child->spawn;
    char *const *argv = (char *const *)spawn->argv;
    /* A parent that died before the request was made would send no signal. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == child->parent &&
        arrange_descriptors(spawn)) {
        if (spawn->environment) {
            sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
            execvpe(child->path, argv, spawn->environment);
        } else {
            execve(child->path, argv, (char *[]){NULL});
        }
    }
    child->failure = errno;
    _exit(STATUS_CANNOT_RUN);
}

bool process_spawn(struct process *process, const struct spawn *spawn, struct error *error)
{
    assert(spawn->fd_count <= PROCESS_FDS_MAX);
    CLEANUP(free_text) char *helper = NULL;
    if (!spawn->path && !(helper = process_find_helper(spawn->argv[0], error)))
        return false;
    /* On the heap, only the pages that the child uses are touched. */
    CLEANUP(free_text) char *stack = xreallocarray(NULL, 1, CHILD_STACK_SIZE);
    struct child child = {.spawn = spawn, .path = spawn->path ?: helper, .parent = getpid()};
    int fd = -1;
    pid_t pid = clone(become_program, stack + CHILD_STACK_SIZE,
                      CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD, &child, &fd);
    *process = (struct process){MAX(pid, 0), fd};
    if (pid > 0 && !child.failure)
        return true;
    if (pid > 0) {
        process_wait(process);
        errno = child.failure;
    }
    return fail_errno(error, "cannot start %s", spawn->argv[0]);
}

int process_wait(struct process *process)
{
    assert(process->pid > 0);
    int status;
    long ended = TEMP_FAILURE_RETRY(waitpid(process->pid, &status, 0));
    close(process->fd);
    *process = (struct process){0};
    if (ended < 0)
        return STATUS_REFUSED;
    return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL_BASE + WTERMSIG(status);
}

void process_kill(struct process *process)
{
    if (process->pid) {
        kill(process->pid, SIGKILL);
        process_wait(process);
    }
}

/* Without /proc there is only the name that it was started by, which an upgrade may replace. */
const char *process_self(void)
{
    return access(SELF, F_OK) == 0 ? SELF : (const char *)getauxval(AT_EXECFN);
}

char *process_find_helper(const char *name, struct error *error)
{
    char self[PATH_MAX] = "";
    if (readlink(SELF, self, sizeof self - 1) < 0) {
        error_set(error, true, "cannot find %s without " SELF, name);
        return NULL;
    }
    char *path = xasprintf("%.*s/%s", (int)(strrchr(self, '/') - self), self, name);
    if (access(path, F_OK) == 0)
        return path;
    error_set(error, false, "%s is missing: install %s in the same folder as cordon", path, name);
    free(path);
    return NULL;
}

/*
 * A child is made by vfork: it shares the parent's memory, and the parent is suspended,
 * until it executes its program. That is quicker than a fork, and lets the child leave the cause of
 * a failure where the parent finds it. In return the child may only make system calls.
 *
 * What a child inherits is decided here: the descriptors that it is handed and no other, and no
 * environment unless it is given one.
 *
 * A plain fork spares a child of the same program the exec. It copies the parent, so it is only for
 * a parent that has read nothing yet. All that one knows is on its first stack, which the child
 * wipes.
 */
#include "base/process.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"

#define SELF "/proc/self/exe"

/* A frame that ends in exec would leave the sanitizer's marks on the parent's stack. */
#define IN_CHILD __attribute__((no_sanitize_address))

/* Returns a descriptor for what is to become number `target`, which no earlier target overwrites.
 */
IN_CHILD static int safe_source(int fd, int target, int count)
{
    if (fd < 0)
        fd = open("/dev/null", O_RDWR);
    if (fd >= 0 && fd < target)
        return fcntl(fd, F_DUPFD, count);
    return fd;
}

IN_CHILD static bool put_in_place(int source, int target)
{
    /* dup2 of a descriptor onto itself would leave it marked to be closed on exec. */
    if (source == target)
        return fcntl(target, F_SETFD, 0) == 0;
    return dup2(source, target) == target;
}

IN_CHILD static bool arrange_descriptors(const struct spawn *spawn)
{
    int count = (int)spawn->fd_count;
    int sources[PROCESS_FDS_MAX];
    for (int i = 0; i < count; i++)
        sources[i] = safe_source(spawn->fds[i], i, count);

    for (int i = 0; i < count; i++)
        if (!put_in_place(sources[i], i))
            return false;

    return close_range((unsigned)count, ~0U, 0) == 0;
}

IN_CHILD static bool prepare_child(const struct spawn *spawn, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
        return false;

    /* A parent that died before that request was made would send no signal. */
    if (getppid() != parent)
        return false;

    return arrange_descriptors(spawn);
}

/* Returns only if it fails. */
IN_CHILD static void execute(const struct spawn *spawn, const char *path, pid_t parent)
{
    if (!prepare_child(spawn, parent))
        return;

    char *const *argv = (char *const *)spawn->argv;
    if (!spawn->environment) {
        char *const empty[] = {NULL};
        execve(path, argv, empty);
        return;
    }

    const sigset_t none = {0};
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvpe(path, argv, spawn->environment);
}

/* A failure leaves its cause in errno, and no process. */
IN_CHILD static bool start_child(struct process *process, const struct spawn *spawn,
                                 const char *path)
{
    volatile int failure = 0;
    pid_t parent = getpid();

    /* NOLINTBEGIN(clang-analyzer-unix.Vfork,clang-analyzer-security.insecureAPI.vfork) */
    pid_t pid = vfork();
    if (pid == 0) {
        execute(spawn, path, parent);
        failure = errno;
        _exit(STATUS_CANNOT_RUN);
    }
    /* NOLINTEND(clang-analyzer-unix.Vfork,clang-analyzer-security.insecureAPI.vfork) */
    if (pid < 0)
        return false;

    *process = (struct process){pid, (int)syscall(SYS_pidfd_open, pid, 0)};
    if (!failure && process->fd >= 0)
        return true;

    int cause = failure ?: errno;
    process_kill(process);
    errno = cause;
    return false;
}

bool process_spawn(struct process *process, const struct spawn *spawn, struct error *error)
{
    assert(spawn->fd_count <= PROCESS_FDS_MAX);

    const char *path = spawn->path;
    CLEANUP(free_text) char *helper = NULL;
    if (!path) {
        helper = process_find_helper(spawn->argv[0], error);
        if (!helper)
            return false;
        path = helper;
    }

    if (!start_child(process, spawn, path))
        return fail_errno(error, "cannot start %s", spawn->argv[0]);
    return true;
}

/* Linux puts the arguments, the environment and the program's path end to end, in that order. */
static void take_name(char **argv, const char *name)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    size_t size = (size_t)(path - argv[0]) + strlen(path);
    strncpy(argv[0], name, size); /* which fills the rest with zeros */
    prctl(PR_SET_NAME, name);

    /* The two lists of pointers are neighbours too, and would give each string's length away. */
    for (char **item = argv; item < environ || *item; item++)
        *item = NULL;
}

bool process_fork(struct process *process, const struct spawn *spawn, char **own_argv,
                  int (*body)(void), struct error *error)
{
    /* glibc copies these two before main begins, to where they cannot be wiped. */
    if (getenv("LD_LIBRARY_PATH") || getenv("GLIBC_TUNABLES"))
        return process_spawn(process, spawn, error);

    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(error, "cannot start %s", spawn->argv[0]);
    if (pid == 0) {
        if (!prepare_child(spawn, parent))
            _exit(STATUS_CANNOT_RUN);
        take_name(own_argv, spawn->argv[0]);
        _exit(body());
    }

    *process = (struct process){.pid = pid, .fd = -1};
    return true;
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
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    return STATUS_SIGNAL_BASE + WTERMSIG(status);
}

void process_kill(struct process *process)
{
    if (!process->pid)
        return;

    kill(process->pid, SIGKILL);
    process_wait(process);
}

const char *process_self(void)
{
    if (access(SELF, F_OK) == 0)
        return SELF;

    /* Without /proc there is only the name that it was started by, which an upgrade may replace. */
    return (const char *)getauxval(AT_EXECFN);
}

char *process_find_helper(const char *name, struct error *error)
{
    char folder[PATH_MAX] = "";
    if (readlink(SELF, folder, sizeof folder - 1) < 0)
        return fail_null_errno(error, "cannot find %s without " SELF, name);
    *strrchr(folder, '/') = '\0';

    char *path = xasprintf("%s/%s", folder, name);
    if (access(path, F_OK) != 0) {
        error_set(error, false, "%s is missing: install %s in the same folder as cordon", path,
                  name);
        free(path);
        return NULL;
    }
    return path;
}

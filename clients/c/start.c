/* From options to a running cordon, and letting go of it again. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "clients/c/task.h"

#define FIRST_OPTIONS_SIZE (offsetof(struct cordon_options, mode) + sizeof(int))
#define OPTIONS_SIZE_MAX   4096
#define HANDOVER_GRACE_MS  (3600 * 1000) /* cordon itself bounds how long a guest may take */
#define GRACE_MS           5000
#define RETRY_MS_MAX       16

/* CHILD_RESULT and CHILD_FOLDER. Such a path fits a socket's address however long TMPDIR is. */
#define RESULT_OPTION  "--result=/proc/self/fd/3"
#define CONTROL_OPTION "--control=/proc/self/fd/4/control"
#define LIVE_OPTION    "--control-fd=4"

static int copy_options(struct cordon_options *copy, const struct cordon_options *given)
{
    if (!given || given->size < FIRST_OPTIONS_SIZE || given->size > OPTIONS_SIZE_MAX)
        return -EINVAL;
    for (size_t i = sizeof *copy; i < given->size; i++)
        if (((const char *)given)[i])
            return -E2BIG;
    memcpy(copy, given, given->size < sizeof *copy ? given->size : sizeof *copy);
    if (copy->mode < CORDON_RUN || copy->mode > CORDON_LIVE ||
        (copy->spec ? !*copy->spec : !copy->args || !copy->args[0]))
        return -EINVAL;
    for (int i = 0; i <= CORDON_STDERR; i++) {
        int stream = copy->streams[i];
        if (copy->mode == CORDON_STEPS && i != CORDON_STDERR && stream != CORDON_PIPE)
            return -EINVAL;
        if (stream != CORDON_PIPE && stream != CORDON_NULL && fcntl(stream, F_GETFD) < 0)
            return -EBADF;
    }
    return 0;
}

/* Relative entries of PATH are passed over: the current folder may hold a task's files. */
static char *find_program(const char *name)
{
    name = name ?: secure_getenv("CORDON_PROGRAM");
    name = name && *name ? name : "cordon";
    if (strchr(name, '/'))
        return realpath(name, NULL);
    for (const char *rest = secure_getenv("PATH") ?: "/usr/local/bin:/usr/bin"; *rest;) {
        int length = (int)strcspn(rest, ":");
        char path[PATH_MAX];
        struct stat file;
        if (*rest == '/' && snprintf(path, sizeof path, "%.*s/%s", length, rest, name) < PATH_MAX &&
            stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0)
            return strdup(path);
        rest += length + (rest[length] == ':');
    }
    errno = ENOENT;
    return NULL;
}

static size_t count_words(const char *const *words)
{
    size_t count = 0;
    while (words && words[count])
        count++;
    return count;
}

static const char **append_words(const char **end, const char *const *words)
{
    while (words && *words)
        *end++ = *words++;
    return end;
}

static const char **make_argv(const struct cordon_options *options, const char *spec)
{
    static const char *const heads[][5] = {
        [CORDON_RUN] = {"cordon", "run", RESULT_OPTION},
        [CORDON_RUN_CONTROLLED] = {"cordon", "run", RESULT_OPTION, CONTROL_OPTION},
        [CORDON_STEPS] = {"cordon", "steps", RESULT_OPTION},
        [CORDON_LIVE] = {"cordon", "live", RESULT_OPTION, LIVE_OPTION},
    };
    const char *const *head = heads[options->mode];
    const char *operand[] = {spec, NULL}, *separator[] = {"--", NULL};
    const char *const *parts[] = {head, operand, options->options, separator, options->args};
    size_t count = 1;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        count += count_words(parts[i]);
    const char **argv = calloc(count, sizeof *argv), **end = argv;
    for (size_t i = 0; argv && i < sizeof parts / sizeof *parts; i++)
        end = append_words(end, parts[i]);
    return argv;
}

static void close_all(int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
        fds[i] = -1;
    }
}

/* In a program that has closed its own streams, a stray printf must not reach a task. */
static int lift(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int lifted = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return lifted;
}

/* stdin is a socket, which can be written without SIGPIPE, and ended whoever holds a copy. */
static bool open_stream(int stream, int wanted, int *ours, int *theirs)
{
    if (wanted != CORDON_PIPE) {
        *theirs = wanted == CORDON_NULL ? lift(open("/dev/null", O_RDWR | O_CLOEXEC))
                                        : fcntl(wanted, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        return *theirs >= 0;
    }
    int ends[2];
    if (stream == CORDON_STDIN ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
                               : pipe2(ends, O_CLOEXEC))
        return false;
    *ours = lift(ends[0]);
    *theirs = lift(ends[1]);
    return *ours >= 0 && *theirs >= 0 && fcntl(*ours, F_SETFL, O_NONBLOCK) == 0;
}

static bool open_channels(struct cordon_task *task, const struct cordon_options *options,
                          struct launch *launch)
{
    for (int i = 0; i <= CORDON_STDERR; i++)
        if (!open_stream(i, options->streams[i], &task->fds[i], &launch->fds[i]))
            return false;
    if (task->mode == CORDON_LIVE &&
        !open_stream(CORDON_STDIN, CORDON_PIPE, &task->fds[CORDON_CONTROL],
                     &launch->fds[CHILD_FOLDER]))
        return false;
    if (task->mode == CORDON_STEPS) {
        task->fds[CORDON_CONTROL] = task->fds[CORDON_STDOUT];
        task->fds[CORDON_STDOUT] = -1;
    }
    return (task->fds[CORDON_END] = lift(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))) >= 0 &&
           (task->result_fd = lift(memfd_create("cordon-result", MFD_CLOEXEC))) >= 0 &&
           (launch->fds[CHILD_RESULT] = fcntl(task->result_fd, F_DUPFD_CLOEXEC, 3)) >= 0;
}

/* The control socket's folder lasts only until the connection is made. */
static bool open_folder(struct cordon_task *task, struct launch *launch, char **folder)
{
    const char *place = secure_getenv("TMPDIR");
    char *name;
    if (asprintf(&name, "%s/cordon-XXXXXX", place && *place == '/' ? place : "/tmp") < 0)
        return false;
    if (!mkdtemp(name)) {
        free(name);
        return false;
    }
    *folder = name;
    int type = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
    return (launch->fds[CHILD_FOLDER] = lift(open(name, O_PATH | O_DIRECTORY | O_CLOEXEC))) >= 0 &&
           (task->fds[CORDON_CONTROL] = lift(socket(AF_UNIX, type, 0))) >= 0;
}

static void remove_folder(const char *folder, int fd)
{
    unlinkat(fd, "control~", 0); /* cordon's draft of it */
    unlinkat(fd, "control", 0);
    rmdir(folder);
}

/* It retries, because a user may have only 128 inotify instances. */
static int connect_control(struct cordon_task *task, int folder)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/thread-self/fd/%d/control", folder);
    for (int pause = 1;; pause += pause < RETRY_MS_MAX) {
        if (connect(task->fds[CORDON_CONTROL], (struct sockaddr *)&address, sizeof address) == 0)
            return 0;
        if (errno != ENOENT && errno != ECONNREFUSED && errno != EAGAIN)
            return -errno;
        if (cordon_wait(task, pause) >= 0)
            return 0;
    }
}

/* Sets task->pid to 0 unless there is a keeper to join. */
static int launch_task(struct cordon_task *task, const struct cordon_options *options)
{
    struct launch launch = {.environment = options->environment ?: (const char *const *)environ,
                            .directory = options->directory,
                            .fds = {-1, -1, -1, -1, -1}};
    char *spec = NULL, *folder = NULL;
    /* A spec's name must not be read as an option. */
    if (options->spec && asprintf(&spec, *options->spec == '-' ? "./%s" : "%s", options->spec) < 0)
        return -ENOMEM;
    bool ready = (launch.program = find_program(options->program)) &&
                 (launch.argv = make_argv(options, spec)) &&
                 open_channels(task, options, &launch) &&
                 (task->mode != CORDON_RUN_CONTROLLED || open_folder(task, &launch, &folder));
    int error = ready ? cordon_keeper_start(task, &launch) : -errno;
    if (error)
        task->pid = 0;
    close_all(launch.fds, CHILD_FOLDER);
    if (folder) {
        error = error ?: connect_control(task, launch.fds[CHILD_FOLDER]);
        remove_folder(folder, launch.fds[CHILD_FOLDER]);
    }
    close_all(&launch.fds[CHILD_FOLDER], 1);
    free(launch.program);
    free(launch.argv);
    free(spec);
    free(folder);
    return error;
}

static bool names_a_binding(const char *const *words)
{
    for (; words && *words; words++)
        if (strncmp(*words, "--bind", strlen("--bind")) == 0)
            return true;
    return false;
}

int cordon_start(const struct cordon_options *options, struct cordon_task **task)
{
    *task = NULL;
    struct cordon_options copy = {0};
    int error = copy_options(&copy, options);
    if (error)
        return error;
    struct cordon_task *new = malloc(sizeof *new);
    if (!new)
        return -ENOMEM;
    *new = (struct cordon_task){.owner = getpid(),
                                .has_bindings = names_a_binding(copy.options),
                                .mode = (enum cordon_mode)copy.mode,
                                .fds = {-1, -1, -1, -1, -1},
                                .pidfd = -1,
                                .result_fd = -1,
                                .sending = PTHREAD_MUTEX_INITIALIZER};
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

void cordon_free(struct cordon_task *task)
{
    if (!task)
        return;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (task->pid && task->owner == getpid()) {
        if (!task->was_stopped)
            cordon_kill(task, SIGTERM);
        close_all(task->fds, CORDON_END); /* so that it does not wait for a reader */
        if (cordon_wait(task, task->has_bindings ? HANDOVER_GRACE_MS : GRACE_MS) < 0)
            cordon_kill(task, SIGKILL);
        pthread_join(task->keeper, NULL);
    }
    close_all(task->fds, CORDON_END + 1);
    close_all((int[]){task->pidfd, task->result_fd}, 2);
    free(task->result);
    free(task->received.bytes);
    free(task);
    pthread_setcancelstate(cancel_state, NULL);
}

#include "clients/c/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* CHILD_RESULT and CHILD_CONTROL. Such a path fits a socket's address however long TMPDIR is. */
#define RESULT_OPTION  "--result=/proc/self/fd/3"
#define CONTROL_OPTION "--control=/proc/self/fd/4/control"
#define LIVE_OPTION    "--control-fd=4"

#define FIRST_FREE_FD (STDERR_FILENO + 1)

static bool is_program(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

/* Relative entries of PATH are passed over: the current folder may hold a task's files. */
static char *search_path(const char *name)
{
    const char *rest = secure_getenv("PATH");
    if (!rest)
        rest = "/usr/local/bin:/usr/bin";

    while (*rest) {
        int length = (int)strcspn(rest, ":");
        char path[PATH_MAX];
        int size = snprintf(path, sizeof path, "%.*s/%s", length, rest, name);
        if (*rest == '/' && size < PATH_MAX && is_program(path))
            return strdup(path);

        rest += length;
        if (*rest == ':')
            rest++;
    }
    errno = ENOENT;
    return NULL;
}

static char *find_program(const char *name)
{
    if (!name)
        name = secure_getenv("CORDON_PROGRAM");
    if (!name || !*name)
        name = "cordon";
    return strchr(name, '/') ? realpath(name, NULL) : search_path(name);
}

static char *spec_as_word(const char *spec)
{
    char *word;
    if (asprintf(&word, "%s%s", *spec == '-' ? "./" : "", spec) < 0)
        return NULL;
    return word;
}

static size_t count_words(const char *const *words)
{
    size_t count = 0;
    while (words && words[count])
        count++;
    return count;
}

static const char **make_argv(const struct cordon_options *options, const char *spec)
{
    static const char *const heads[][5] = {
        [CORDON_RUN] = {"cordon", "run", RESULT_OPTION},
        [CORDON_RUN_CONTROLLED] = {"cordon", "run", RESULT_OPTION, CONTROL_OPTION},
        [CORDON_STEPS] = {"cordon", "steps", RESULT_OPTION},
        [CORDON_LIVE] = {"cordon", "live", RESULT_OPTION, LIVE_OPTION},
    };
    const char *operand[] = {spec, NULL};
    const char *separator[] = {"--", NULL};
    const char *const *parts[] = {heads[options->mode], operand, options->options, separator,
                                  options->args};
    size_t part_count = sizeof parts / sizeof *parts;

    size_t count = 0;
    for (size_t i = 0; i < part_count; i++)
        count += count_words(parts[i]);
    const char **argv = calloc(count + 1, sizeof *argv);
    if (!argv)
        return NULL;

    const char **end = argv;
    for (size_t i = 0; i < part_count; i++)
        for (const char *const *word = parts[i]; word && *word; word++)
            *end++ = *word;
    return argv;
}

void cordon_close_all(int *fds, size_t count)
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
    if (fd < 0 || fd >= FIRST_FREE_FD)
        return fd;

    int lifted = fcntl(fd, F_DUPFD_CLOEXEC, FIRST_FREE_FD);
    close(fd);
    return lifted;
}

static bool share_ends(const int ends[2], int *ours, int *theirs)
{
    *ours = lift(ends[0]);
    *theirs = lift(ends[1]);
    if (*ours < 0 || *theirs < 0)
        return false;
    return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0;
}

/* A socket can be written without SIGPIPE, and ended whoever holds a copy. */
static bool open_socket(int *ours, int *theirs)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    return share_ends(ends, ours, theirs);
}

static bool open_stream(int stream, int wanted, int *ours, int *theirs)
{
    if (wanted == CORDON_NULL) {
        *theirs = lift(open("/dev/null", O_RDWR | O_CLOEXEC));
        return *theirs >= 0;
    }
    if (wanted != CORDON_PIPE) {
        *theirs = fcntl(wanted, F_DUPFD_CLOEXEC, FIRST_FREE_FD);
        return *theirs >= 0;
    }
    if (stream == CORDON_STDIN)
        return open_socket(ours, theirs);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    return share_ends(ends, ours, theirs);
}

static bool make_folder(struct launch *launch)
{
    const char *place = secure_getenv("TMPDIR");
    if (!place || *place != '/')
        place = "/tmp";

    char *name;
    if (asprintf(&name, "%s/cordon-XXXXXX", place) < 0)
        return false;
    if (!mkdtemp(name)) {
        free(name);
        return false;
    }

    launch->folder = name;
    launch->fds[CHILD_CONTROL] = lift(open(name, O_PATH | O_DIRECTORY | O_CLOEXEC));
    return launch->fds[CHILD_CONTROL] >= 0;
}

static bool open_control(struct launch *launch, struct cordon_task *task)
{
    int *control = &task->fds[CORDON_CONTROL];
    switch (task->mode) {
    case CORDON_RUN_CONTROLLED:
        *control = lift(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
        if (*control < 0)
            return false;
        return make_folder(launch);

    case CORDON_STEPS:
        *control = task->fds[CORDON_STDOUT];
        task->fds[CORDON_STDOUT] = -1;
        return true;

    case CORDON_LIVE:
        return open_socket(control, &launch->fds[CHILD_CONTROL]);

    default:
        return true;
    }
}

/* The result goes to a file in memory, which cordon can fill while nobody reads. */
static bool open_ending(struct launch *launch, struct cordon_task *task)
{
    task->fds[CORDON_END] = lift(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (task->fds[CORDON_END] < 0)
        return false;

    task->result_fd = lift(memfd_create("cordon-result", MFD_CLOEXEC));
    if (task->result_fd < 0)
        return false;

    launch->fds[CHILD_RESULT] = fcntl(task->result_fd, F_DUPFD_CLOEXEC, FIRST_FREE_FD);
    return launch->fds[CHILD_RESULT] >= 0;
}

static bool choose_command(struct launch *launch, const struct cordon_options *options)
{
    launch->program = find_program(options->program);
    if (!launch->program)
        return false;

    if (options->spec) {
        launch->spec = spec_as_word(options->spec);
        if (!launch->spec)
            return false;
    }

    launch->argv = make_argv(options, launch->spec);
    return launch->argv != NULL;
}

bool cordon_launch_prepare(struct launch *launch, struct cordon_task *task,
                           const struct cordon_options *options)
{
    *launch = (struct launch){
        .environment = options->environment,
        .directory = options->directory,
        .fds = {-1, -1, -1, -1, -1},
    };
    if (!launch->environment)
        launch->environment = (const char *const *)environ;
    if (!choose_command(launch, options))
        return false;

    for (int stream = CORDON_STDIN; stream <= CORDON_STDERR; stream++)
        if (!open_stream(stream, options->streams[stream], &task->fds[stream],
                         &launch->fds[stream]))
            return false;

    if (!open_ending(launch, task))
        return false;
    return open_control(launch, task);
}

void cordon_launch_free(struct launch *launch)
{
    if (launch->folder) {
        unlinkat(launch->fds[CHILD_CONTROL], "control~", 0); /* cordon's draft of it */
        unlinkat(launch->fds[CHILD_CONTROL], "control", 0);
        rmdir(launch->folder);
    }

    cordon_close_all(launch->fds, CHILD_FD_COUNT);
    free(launch->program);
    free(launch->spec);
    free(launch->argv);
    free(launch->folder);
}

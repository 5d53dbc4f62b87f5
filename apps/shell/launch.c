#include "apps/shell/launch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"

#define STREAM_COUNT 3

/* Strings that it owns, with a NULL after the last. */
struct strings {
    char **items;
    size_t count;
};

/* All that the child needs. It is made beforehand, since a child of vfork may not allocate. */
struct plan {
    struct strings arguments, variables;
    int streams[STREAM_COUNT];
    int folder;
    bool has_terminal;
    const struct user *user;
};

static void strings_add(struct strings *strings, char *text)
{
    strings->items = xreallocarray(strings->items, strings->count + 2, sizeof(char *));
    strings->items[strings->count++] = text;
    strings->items[strings->count] = NULL;
}

static void strings_free(struct strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
}

/* Takes `setting`, which is NAME=VALUE. */
static void set_variable(struct strings *variables, char *setting)
{
    size_t name_and_sign = strcspn(setting, "=") + 1;
    for (size_t i = 0; i < variables->count; i++) {
        if (strncmp(variables->items[i], setting, name_and_sign) == 0) {
            free(variables->items[i]);
            variables->items[i] = setting;
            return;
        }
    }
    strings_add(variables, setting);
}

static void plan_words(struct plan *plan, const struct request *request)
{
    const struct channel *channel = request->channel;
    for (const char *word = NULL; (word = request_field(channel, SHELL_ARGUMENT, word));)
        strings_add(&plan->arguments, xstrdup(word));

    struct strings *variables = &plan->variables;
    for (char **own = environ; *own; own++)
        strings_add(variables, xstrdup(*own));
    if (plan->has_terminal && !getenv("TERM"))
        set_variable(variables, xstrdup("TERM=xterm"));
    if (plan->user)
        set_variable(variables, xasprintf("HOME=%s", plan->user->home));
    if (plan->user && *plan->user->name) {
        set_variable(variables, xasprintf("USER=%s", plan->user->name));
        set_variable(variables, xasprintf("LOGNAME=%s", plan->user->name));
    }
    for (const char *given = NULL; (given = request_field(channel, SHELL_VARIABLE, given));)
        set_variable(variables, xstrdup(given));
}

static bool make_pipes(struct plan *plan, struct channel *channel)
{
    int *ours[STREAM_COUNT] = {&channel->inlet.fd, &channel->outlets[0].watch.fd,
                               &channel->outlets[1].watch.fd};
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) != 0)
            return false;
        bool child_reads = stream == STDIN_FILENO;
        plan->streams[stream] = ends[child_reads ? 0 : 1];
        *ours[stream] = ends[child_reads ? 1 : 0];
        fcntl(*ours[stream], F_SETFL, O_NONBLOCK);
    }
    return true;
}

void terminal_resize(int terminal, uint32_t size)
{
    struct winsize window = {.ws_row = (uint16_t)(size >> 16), .ws_col = (uint16_t)size};
    ioctl(terminal, TIOCSWINSZ, &window);
}

static bool make_terminal(struct plan *plan, struct channel *channel, uint32_t size)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    channel->outlets[0].watch.fd = master;
    if (master < 0 || unlockpt(master) != 0)
        return false;
    terminal_resize(master, size);

    channel->inlet.fd = fcntl(master, F_DUPFD_CLOEXEC, 0);
    const char *name = ptsname(master);
    if (channel->inlet.fd < 0 || !name)
        return false;

    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        plan->streams[stream] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
        if (plan->streams[stream] < 0)
            return false;
    }
    return true;
}

static _Noreturn void give_up(const char *what, const char *why, int status)
{
    struct iovec line[] = {
        {(char *)what, strlen(what)}, {": ", 2}, {(char *)why, strlen(why)}, {"\n", 1}};
    if (writev(STDERR_FILENO, line, ARRAY_COUNT(line)) < 0)
        _exit(STATUS_CANNOT_RUN);
    _exit(status);
}

/* In the child. The shell's own 0, 1 and 2 are always open, so no stream has such a number yet. */
static _Noreturn void become_command(const struct plan *plan)
{
    const char *program = plan->arguments.items[0];
    setsid();
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        dup2(plan->streams[stream], stream);
        /* To open /dev/stdout, a user must own it. */
        if (plan->user && fchown(stream, plan->user->uid, plan->user->gid) != 0)
            give_up("cannot become that user", strerrordesc_np(errno), STATUS_CANNOT_RUN);
    }
    if (plan->has_terminal)
        ioctl(STDIN_FILENO, TIOCSCTTY, 0);

    if (plan->user && !user_become(plan->user))
        give_up("cannot become that user", strerrordesc_np(errno), STATUS_CANNOT_RUN);
    if (fchdir(plan->folder) != 0)
        give_up("cannot enter that folder", strerrordesc_np(errno), STATUS_CANNOT_RUN);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    environ = plan->variables.items; /* execvp takes PATH from there */
    execvp(program, plan->arguments.items);
    if (errno == ENOENT || errno == ENOTDIR)
        give_up(program, "command not found", STATUS_MISSING);
    give_up(program, strerrordesc_np(errno), STATUS_CANNOT_RUN);
}

/* vfork saves copying the address space, which is most of the cost of a trivial command. */
static pid_t start_process(const struct plan *plan)
{
    char **own = environ;
    pid_t pid = vfork();
    if (pid == 0)
        become_command(plan); /* NOLINT(clang-analyzer-unix.Vfork) */
    environ = own;
    return pid;
}

static pid_t carry_out(struct plan *plan, const struct request *request)
{
    plan_words(plan, request);
    if (plan->arguments.count == 0) {
        errno = EINVAL;
        return -1;
    }

    plan->folder = open(request->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (plan->folder < 0)
        return -1;

    bool has_streams = plan->has_terminal ? make_terminal(plan, request->channel, request->detail)
                                          : make_pipes(plan, request->channel);
    return has_streams ? start_process(plan) : -1;
}

pid_t launch(const struct request *request)
{
    struct plan plan = {
        .streams = {-1, -1, -1},
        .folder = -1,
        .has_terminal = request->detail != 0,
        .user = request->user,
    };
    pid_t pid = carry_out(&plan, request);

    for (int stream = 0; stream < STREAM_COUNT; stream++)
        close_fd(&plan.streams[stream]);
    close_fd(&plan.folder);
    strings_free(&plan.arguments);
    strings_free(&plan.variables);
    return pid;
}

/* In the child. It keeps the user that the shell is acting as. */
static _Noreturn void become_function(const struct plan *plan, void (*function)(const char *path),
                                      const char *path)
{
    setsid();
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        dup2(plan->streams[stream], stream);
        fcntl(stream, F_SETPIPE_SZ, SHELL_WINDOW); /* only for speed */
    }

    /* With no exec to close them, it would hold other commands' pipes open. */
    closefrom(STREAM_COUNT);
    function(path);
    _exit(0);
}

pid_t launch_function(const struct request *request, void (*function)(const char *path))
{
    struct plan plan = {.streams = {-1, -1, -1}};
    pid_t pid = -1;
    if (make_pipes(&plan, request->channel))
        pid = fork();
    if (pid == 0)
        become_function(&plan, function, request->path);

    for (int stream = 0; stream < STREAM_COUNT; stream++)
        close_fd(&plan.streams[stream]);
    return pid;
}

/* The next process of the session in /proc, with the letter of its state; or 0. */
static pid_t next_member(DIR *proc, pid_t session, char *state)
{
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || getsid(pid) != session)
            continue;

        char line[128] = "";
        CLEANUP(free_text) char *path = xasprintf("/proc/%d/stat", pid);
        CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
        const char *name_end = read(fd, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
        if (name_end) {
            *state = name_end[2];
            return pid;
        }
    }
    return 0;
}

static void close_folder(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

bool session_is_busy(pid_t session)
{
    CLEANUP(close_folder) DIR *proc = opendir("/proc");
    for (char state; next_member(proc, session, &state);)
        if (state == 'R' || state == 'D')
            return true;
    return false;
}

void session_kill(pid_t session)
{
    kill(-session, SIGKILL);

    CLEANUP(close_folder) DIR *proc = opendir("/proc");
    char state;
    for (pid_t pid; (pid = next_member(proc, session, &state));)
        kill(pid, SIGKILL);
}

uint64_t kills_for_memory(void)
{
    static const char name[] = "\noom_kill ";
    char text[8 * KIB];
    CLEANUP(close_fd) int fd = open("/proc/vmstat", O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, text, sizeof text - 1);
    text[MAX(size, 0)] = '\0';

    const char *line = strstr(text, name);
    return line ? strtoull(line + strlen(name), NULL, 10) : 0;
}

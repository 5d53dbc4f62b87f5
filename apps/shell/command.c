/*
 * A command is over when its process has ended and its output has been sent. Usually the pipes end
 * with the process. If something that it started still holds them, there are two cases:
 *
 *   exec > >(tee log); seq 20000    tee has output still to pass on
 *   server &                        the server will hold them for good
 *
 * So the command lingers while its session is busy, up to a bound. Then what the pipes hold is
 * sent, and all that comes later is thrown away, so that a server is not ended by SIGPIPE.
 */
#include "apps/shell/command.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "apps/shell/launch.h"
#include "apps/shell/tree.h"
#include "base/alloc.h"
#include "base/error.h"

#define LINGER_TICK_NS   (2 * NS_PER_MS)
#define LINGER_TICKS_MAX 500
#define TIMEOUT_MAX_MS   (1ULL << 40)

enum phase {
    RUNNING,
    LINGERING, /* its process has ended */
    DRAINING,  /* only `left` is still to be sent */
};

struct command {
    pid_t pid;
    bool has_terminal;
    enum phase phase;
    int status;
    bool timed_out;
    uint64_t kills_before; /* kills_for_memory when it started */
    struct watch timer;    /* the time-out while it runs, and afterwards the next tick */
    unsigned ticks;
    size_t left[2];
};

/* A pipe that has outlived its command. */
struct drain {
    struct watch watch;
    struct loop *loop;
};

static void discard(void *context)
{
    struct drain *drain = context;
    char bytes[16 * KIB];
    ssize_t size = read(drain->watch.fd, bytes, sizeof bytes);
    if (size > 0 || (size < 0 && errno == EAGAIN))
        return;

    close_fd(&drain->watch.fd);
    loop_remove(drain->loop, &drain->watch);
    free(drain);
}

static void discard_from_now_on(struct loop *loop, int *fd)
{
    struct drain *drain = xcalloc(1, sizeof *drain);
    drain->loop = loop;
    loop_watch(loop, &drain->watch, *fd, POLLIN, discard, drain);
    *fd = -1;
}

static size_t bytes_waiting(const struct outlet *outlet)
{
    int size = 0;
    if (outlet->watch.fd >= 0)
        ioctl(outlet->watch.fd, FIONREAD, &size);
    return (size_t)size;
}

/* 137 is how sh passes on the death of the program that it ran. */
static bool ran_out_of_memory(const struct command *command)
{
    int status = command->status;
    bool was_killed = WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL
                                          : WEXITSTATUS(status) == STATUS_SIGNAL_BASE + SIGKILL;
    return was_killed && !command->timed_out && kills_for_memory() > command->kills_before;
}

static void finish(struct channel *channel)
{
    const struct command *command = channel->state;
    for (size_t i = 0; i < ARRAY_COUNT(channel->outlets); i++)
        if (channel->outlets[i].watch.fd >= 0 && !command->has_terminal)
            discard_from_now_on(&channel->shell->loop, &channel->outlets[i].watch.fd);

    const char *cause = ran_out_of_memory(command) ? SHELL_OUT_OF_MEMORY : NULL;
    channel_end(channel, command->timed_out ? ETIMEDOUT : 0, (uint64_t)command->status, cause);
}

static void finish_if_silent(struct channel *channel)
{
    const struct command *command = channel->state;
    bool has_output = channel->outlets[0].watch.fd >= 0 || channel->outlets[1].watch.fd >= 0;
    if (command->phase != RUNNING && !has_output)
        finish(channel);
}

static void send_the_rest(struct channel *channel)
{
    struct command *command = channel->state;
    for (size_t i = 0; i < ARRAY_COUNT(channel->outlets); i++) {
        struct outlet *outlet = &channel->outlets[i];
        while (command->left[i] > 0 && outlet->watch.fd >= 0) {
            if (channel->credit <= 0)
                return;
            size_t size = channel_relay(outlet, command->left[i]);
            command->left[i] = size > 0 ? command->left[i] - size : 0;
        }
    }
    finish(channel);
}

static void tick(struct channel *channel)
{
    struct command *command = channel->state;
    command->timer.deadline = loop_now() + LINGER_TICK_NS;

    bool is_busy = session_is_busy(command->pid);
    for (size_t i = 0; i < ARRAY_COUNT(channel->outlets); i++)
        command->left[i] = bytes_waiting(&channel->outlets[i]);
    bool has_output = command->left[0] > 0 || command->left[1] > 0;

    if (has_output && channel->credit <= 0) {
        command->timer.deadline = 0; /* a slow client uses none of the bound: see produce */
        return;
    }
    if ((is_busy || has_output) && ++command->ticks < LINGER_TICKS_MAX)
        return;

    command->phase = DRAINING;
    command->timer.deadline = 0;
    send_the_rest(channel);
}

static void timer_fired(void *context)
{
    struct channel *channel = context;
    struct command *command = channel->state;
    if (command->phase == RUNNING) {
        command->timed_out = true;
        session_kill(command->pid);
    } else {
        tick(channel);
    }
}

static void produce(struct channel *channel, struct outlet *outlet)
{
    struct command *command = channel->state;
    if (command->phase == DRAINING) {
        send_the_rest(channel);
        return;
    }

    if (command->phase == LINGERING && !command->timer.deadline)
        command->timer.deadline = loop_now() + LINGER_TICK_NS;
    channel_relay(outlet, SIZE_MAX);
}

static void output_ended(struct channel *channel, int error)
{
    (void)error; /* a terminal ends with EIO */
    finish_if_silent(channel);
}

static void input_ended(struct channel *channel, int error)
{
    const struct command *command = channel->state;
    struct termios settings;
    if (error || !command->has_terminal || tcgetattr(channel->inlet.fd, &settings) != 0)
        return;

    /* A terminal whose input is full takes nothing, and the shell cannot wait for it. */
    if (write(channel->inlet.fd, &settings.c_cc[VEOF], 1) != 1)
        kill(-command->pid, SIGHUP);
}

static void release(struct channel *channel)
{
    struct command *command = channel->state;
    loop_remove(&channel->shell->loop, &command->timer);
    if (command->phase == RUNNING)
        session_kill(command->pid);
    if (channel->number == SHELL_RESIDENT)
        channel->shell->resident = 0;
}

static const struct channel_hooks hooks = {produce, output_ended, input_ended, release};

/* The process runs `function` if there is one, and otherwise the request's command. */
static void start(const struct request *request, void (*function)(const char *path))
{
    struct channel *channel = request->channel;
    uint64_t kills_before = kills_for_memory();
    pid_t pid = function ? launch_function(request, function) : launch(request);
    if (pid < 0) {
        bool folder_is_at_fault = errno == ENOENT || errno == ENOTDIR || errno == EACCES;
        channel_end(channel, errno, 0, folder_is_at_fault ? request->folder : NULL);
        return;
    }

    struct command *command = xcalloc(1, sizeof *command);
    command->pid = pid;
    command->kills_before = kills_before;
    command->has_terminal = request->detail != 0;
    loop_watch(&channel->shell->loop, &command->timer, -1, 0, timer_fired, channel);
    if (request->value > 0)
        command->timer.deadline = loop_now() + MIN(request->value, TIMEOUT_MAX_MS) * NS_PER_MS;

    channel->state = command;
    channel->hooks = &hooks;
    channel_tell(channel, SHELL_OPENED, (uint64_t)pid);
}

void command_start(const struct request *request)
{
    start(request, NULL);
}

void command_start_pack(const struct request *request)
{
    start(request, tree_pack);
}

void command_start_unpack(const struct request *request)
{
    start(request, tree_unpack);
}

pid_t command_pid(const struct channel *channel)
{
    const struct command *command = channel->state;
    return command->pid;
}

void command_signal(struct channel *channel, int signal)
{
    if (signal == SIGKILL)
        session_kill(command_pid(channel));
    else
        kill(-command_pid(channel), signal);
}

void command_resize(struct channel *channel, uint32_t size)
{
    terminal_resize(channel->outlets[0].watch.fd, size);
}

static void process_ended(struct shell *shell, pid_t pid, int status)
{
    for (struct channel *channel = shell->channels; channel; channel = channel->next) {
        struct command *command = channel->state;
        if (channel->hooks != &hooks || channel->has_ended)
            continue;
        if (command->pid != pid || command->phase != RUNNING)
            continue;

        command->phase = LINGERING;
        command->status = status;
        command->timer.deadline = loop_now() + LINGER_TICK_NS;
        finish_if_silent(channel);
        return;
    }
}

void commands_reap(struct shell *shell)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        process_ended(shell, pid, status);
}

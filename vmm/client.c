/* The launcher's side of vmm/monitor.h. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/process.h"
#include "vmm/monitor.h"
#include "vmm/protocol.h"

#define STOP_PATIENCE_MS 200
#define HOLD_PATIENCE_MS 5000

bool monitor_spawn(struct monitor *monitor, const int streams[3], struct error *error)
{
    int ends[2];
    if (!channel_pair(ends))
        return fail_errno(error, "cannot make a channel to the monitor");
    const int fds[FD_COUNT] = {
        [FD_TASK_STDIN] = streams[0],  [FD_TASK_STDOUT] = streams[1], [FD_NOTES] = STDERR_FILENO,
        [FD_TASK_STDERR] = streams[2], [FD_CHANNEL] = ends[1],
    };
    const char *const argv[] = {MONITOR_NAME, NULL};
    struct process process;
    bool started = process_spawn(
        &process,
        &(struct spawn){.path = PROCESS_SELF, .argv = argv, .fds = fds, .fd_count = FD_COUNT},
        error);
    close(ends[1]);
    if (!started) {
        close(ends[0]);
        return false;
    }
    close(process.fd); /* the channel shows its end as well */
    *monitor = (struct monitor){.pid = process.pid, .channel = ends[0]};
    return true;
}

static size_t add_string(struct buffer *strings, const char *text)
{
    size_t offset = strings->size;
    text = text ? text : "";
    buffer_append(strings, text, strlen(text) + 1);
    return offset;
}

static size_t add_list(struct buffer *strings, const char *const *list)
{
    size_t offset = strings->size;
    for (; list && *list; list++)
        add_string(strings, *list);
    return offset;
}

static struct task_message describe_task(const struct monitor_task *task, struct buffer *strings)
{
    struct task_message message;
    memset(&message, 0, sizeof message); /* no stale byte of the launcher's crosses as padding */
    memcpy(&message.image.digest, &task->image->digest,
           sizeof message.image - offsetof(struct image, digest));
    message.memory = task->memory;
    message.output_limit = task->output_limit;
    message.throttle = task->throttle;
    message.program = add_string(strings, task->program);
    message.workdir = add_string(strings, task->workdir);
    message.ca = add_string(strings, task->ca);
    message.args = add_list(strings, task->args);
    message.env = add_list(strings, task->env);
    message.paths = strings->size;
    for (size_t i = 0; i < task->device_count; i++)
        add_string(strings, task->devices[i].path);
    message.strings_size = strings->size;
    message.device_count = task->device_count;
    message.checkpoints = task->checkpoints;
    message.spawn = task->spawn;
    message.trace = task->trace;
    message.terminal_input = task->terminal_input;
    message.terminal = (struct console_size){task->rows, task->columns};
    return message;
}

static bool send_with_fd(int channel, uint32_t type, void *data, size_t size, int fd)
{
    return channel_send_message(channel, &(struct message){type, data, size, &fd, 1});
}

static bool send_task(int channel, const struct monitor_task *task, struct task_message *message,
                      const struct buffer *strings)
{
    bool sent = send_with_fd(channel, MESSAGE_TASK, message, sizeof *message, task->image->fd);
    for (size_t at = 0; sent && at < strings->size; at += CHANNEL_SIZE_MAX)
        sent = channel_send(channel, MESSAGE_STRINGS, strings->data + at,
                            MIN(strings->size - at, CHANNEL_SIZE_MAX));
    if (sent && task->checkpoints.start != MONITOR_BOOTS)
        sent = send_with_fd(channel, MESSAGE_FILE, NULL, 0, task->checkpoints.file);
    for (size_t i = 0; sent && i < task->device_count; i++) {
        const struct monitor_device *device = &task->devices[i];
        struct device_message description = {device->size, device->role, device->writable};
        sent = send_with_fd(channel, MESSAGE_DEVICE, &description, sizeof description, device->fd);
    }
    /* A monitor that has gone has left its reason in the channel. */
    return sent || errno == EPIPE || errno == ECONNRESET;
}

bool monitor_boot(struct monitor *monitor, const struct monitor_task *task, struct error *error)
{
    if (task->memory < MONITOR_MEMORY_MIN || task->memory > MONITOR_MEMORY_MAX)
        return fail(error, "the memory limit must be from %llu MiB to %llu GiB",
                    MONITOR_MEMORY_MIN / MIB, MONITOR_MEMORY_MAX / GIB);
    if (task->device_count > MONITOR_DEVICES_MAX)
        return fail(error, "the grants need more than %d devices", MONITOR_DEVICES_MAX);

    struct buffer strings = {0};
    struct task_message message = describe_task(task, &strings);
    bool sent = strings.size <= MONITOR_STRINGS_MAX ||
                fail(error, "the arguments and the environment take more than %llu MiB",
                     MONITOR_STRINGS_MAX / MIB);
    if (sent && !send_task(monitor->channel, task, &message, &strings))
        sent = fail_errno(error, "cannot hand the task to the monitor");
    buffer_free(&strings);
    return sent;
}

static bool take_answer(struct monitor *monitor, const struct message *message)
{
    struct monitor_answer *answer = message->data;
    struct outcome *outcome = &answer->outcome;
    if (message->size != sizeof *answer || outcome->kind >= OUTCOME_KINDS ||
        outcome->code > UINT8_MAX)
        return false;
    answer->reason[sizeof answer->reason - 1] = outcome->reason[sizeof outcome->reason - 1] = '\0';
    if (message->type == MESSAGE_ANSWER)
        monitor->answer = *answer;
    monitor->outcome = *outcome;
    return true;
}

static bool take(struct monitor *monitor, const struct message *message)
{
    switch (message->type) {
    case MESSAGE_DONE:
        return true;
    case MESSAGE_WANTS_INPUT:
        return monitor->wants_input = true;
    case MESSAGE_SAVED:
        return monitor->saved = true;
    case MESSAGE_PAUSED:
        return monitor->paused = take_answer(monitor, message);
    case MESSAGE_ANSWER:
        return monitor->answered = take_answer(monitor, message);
    case MESSAGE_ENDED:
        return monitor->ended =
                   take_answer(monitor, message) && monitor->outcome.kind != OUTCOME_RUNNING;
    default:
        return false;
    }
}

static void abandon(struct monitor *monitor, enum outcome_kind kind, const char *reason)
{
    kill(monitor->pid, SIGKILL);
    monitor->outcome.kind = OUTCOME_RUNNING;
    outcome_explain(&monitor->outcome, kind, "the monitor %s", reason);
    monitor->ended = true;
}

/* Returns the type of the message. */
static uint32_t receive(struct monitor *monitor)
{
    struct monitor_answer answer;
    struct message message = {.data = &answer, .size = sizeof answer};
    if (!channel_receive(monitor->channel, &message) || !take(monitor, &message))
        abandon(monitor, OUTCOME_FAILED, "ended unexpectedly");
    return message.type;
}

void monitor_read(struct monitor *monitor)
{
    if (!monitor->ended)
        receive(monitor);
}

static bool is_ready(const struct monitor *monitor, short events, int patience_ms)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = monitor->channel, .events = events}, 1,
                                   patience_ms)) > 0;
}

static bool post(struct monitor *monitor, const struct message *message)
{
    if (monitor->ended || !is_ready(monitor, POLLOUT, 0))
        return monitor->ended;
    channel_send_message(monitor->channel, message);
    kill(monitor->pid, REQUEST_SIGNAL);
    return true;
}

/* Returns false if the monitor has neither answered nor ended in time. */
static bool request(struct monitor *monitor, uint32_t type, uint64_t patience_ms)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS + patience_ms;
    post(monitor, &(struct message){.type = type});
    while (!monitor->ended) {
        uint64_t now = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS;
        if (now >= deadline || !is_ready(monitor, POLLIN, (int)(deadline - now)))
            return false;
        if (receive(monitor) == MESSAGE_DONE)
            break;
    }
    return true;
}

void monitor_resize(struct monitor *monitor, uint16_t rows, uint16_t columns)
{
    struct console_size size = {rows, columns};
    post(monitor, &(struct message){.type = MESSAGE_RESIZE, .data = &size, .size = sizeof size});
}

void monitor_ask(struct monitor *monitor, enum monitor_question question, uint64_t step, int fd)
{
    struct question_message asked = {question, step};
    monitor->answered = false;
    /* The launcher then finds the channel closed. */
    if (!post(monitor, &(struct message){MESSAGE_QUESTION, &asked, sizeof asked, &fd, fd >= 0}))
        kill(monitor->pid, SIGKILL);
}

void monitor_hold_streams(struct monitor *monitor, bool hold)
{
    if (!request(monitor, hold ? MESSAGE_HOLD : MESSAGE_RELEASE, HOLD_PATIENCE_MS))
        abandon(monitor, OUTCOME_FAILED, "did not answer");
}

void monitor_finish(struct monitor *monitor)
{
    if (monitor->pid == 0)
        return;
    if (!request(monitor, MESSAGE_STOP, STOP_PATIENCE_MS) || !monitor->ended)
        abandon(monitor, OUTCOME_STOPPED, "did not answer");
    kill(monitor->pid, SIGKILL); /* its word that it has ended is not enough */
    int status = 0;
    while (wait4(monitor->pid, &status, 0, &monitor->usage) < 0 && errno == EINTR)
        continue;
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL) {
        monitor->outcome.kind = OUTCOME_RUNNING;
        outcome_explain(&monitor->outcome, OUTCOME_FAILED, "the monitor died: %s",
                        strsignal(WTERMSIG(status)));
    }
    close(monitor->channel);
    monitor->pid = 0;
    monitor->channel = -1;
}

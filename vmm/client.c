/* The launcher's side of vmm/monitor.h. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/process.h"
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
    struct spawn spawn = {process_self(), (const char *[]){MONITOR_NAME, NULL}, fds, FD_COUNT,
                          NULL};
    struct process process;
    bool started = process_spawn(&process, &spawn, error);
    close(ends[1]);
    close(started ? process.fd : ends[0]); /* the channel shows the process's end as well */
    *monitor = (struct monitor){.pid = process.pid, .channel = ends[0]};
    /* In a cloud instance KVM is slow to answer, so it is asked while the monitor starts. */
    struct cpu_offer offer = cpu_ask_kvm();
    return started && (channel_send(ends[0], MESSAGE_CPU, &offer, sizeof offer) || errno == EPIPE ||
                       fail_errno(error, "cannot tell the monitor the CPU's features"));
}

bool monitor_boot(struct monitor *monitor, const struct monitor_task *task, const char *strings,
                  struct error *error)
{
    if (task->strings_size > MONITOR_STRINGS_MAX)
        return fail(error, "the arguments and the environment take more than %llu MiB",
                    MONITOR_STRINGS_MAX / MIB);

    int fds[CHANNEL_FDS_MAX] = {task->image.fd};
    struct message first = {MESSAGE_TASK, (void *)task, sizeof *task, fds, 1};
    for (size_t i = 0; i < task->device_count; i++)
        fds[first.fd_count++] = task->devices[i].fd;
    if (task->checkpoints.start != MONITOR_BOOTS)
        fds[first.fd_count++] = task->checkpoints.file;
    bool sent = channel_send_message(monitor->channel, &first);
    for (size_t at = 0; sent && at < task->strings_size; at += CHANNEL_SIZE_MAX)
        sent = channel_send(monitor->channel, MESSAGE_STRINGS, strings + at,
                            MIN(task->strings_size - at, CHANNEL_SIZE_MAX));
    /* A monitor that has gone has left its reason in the channel. */
    return sent || errno == EPIPE || fail_errno(error, "cannot hand the task to the monitor");
}

static bool take_answer(struct monitor *monitor, const struct message *message)
{
    struct monitor_answer *answer = message->data;
    struct outcome *outcome = &answer->outcome;
    if (message->size != sizeof *answer || outcome->kind >= OUTCOME_KINDS ||
        outcome->code > UINT8_MAX ||
        (message->type == MESSAGE_ENDED && outcome->kind == OUTCOME_RUNNING))
        return false;
    answer->reason[sizeof answer->reason - 1] = outcome->reason[sizeof outcome->reason - 1] = '\0';
    monitor->answer = *answer;
    return true;
}

static void abandon(struct monitor *monitor, enum outcome_kind kind, const char *what,
                    const char *detail)
{
    monitor->answer.outcome.kind = OUTCOME_RUNNING;
    outcome_explain(&monitor->answer.outcome, kind, "the monitor %s%s", what, detail);
    monitor->heard[MESSAGE_ENDED] = true;
}

static bool is_ready(const struct monitor *monitor, short events, uint64_t patience_ms)
{
    struct pollfd channel = {.fd = monitor->channel, .events = events};
    return TEMP_FAILURE_RETRY(poll(&channel, 1, (int)patience_ms)) > 0;
}

bool monitor_read(struct monitor *monitor, uint64_t patience_ms)
{
    struct monitor_answer answer;
    struct message message = {.data = &answer, .size = sizeof answer};
    if (monitor->heard[MESSAGE_ENDED] || !is_ready(monitor, POLLIN, patience_ms))
        return false;
    if (channel_receive(monitor->channel, &message) && message.type <= MESSAGE_ENDED &&
        (message.type < MESSAGE_PAUSED || take_answer(monitor, &message)))
        monitor->heard[message.type] = true;
    else
        abandon(monitor, OUTCOME_FAILED, "ended unexpectedly", "");
    return true;
}

/* False if the monitor lives, and has left so much unread that there is no room. */
static bool post(struct monitor *monitor, const struct message *message)
{
    if (monitor->heard[MESSAGE_ENDED] || !is_ready(monitor, POLLOUT, 0))
        return monitor->heard[MESSAGE_ENDED];
    channel_send_message(monitor->channel, message);
    kill(monitor->pid, REQUEST_SIGNAL);
    return true;
}

/* False if the monitor has neither answered nor ended in time. */
static bool request(struct monitor *monitor, uint32_t type, uint64_t patience_ms)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS + patience_ms;
    monitor->heard[MESSAGE_DONE] = false;
    post(monitor, &(struct message){.type = type});
    while (!monitor->heard[MESSAGE_ENDED] && !monitor->heard[MESSAGE_DONE]) {
        uint64_t now = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS;
        if (now >= deadline || !monitor_read(monitor, deadline - now))
            return false;
    }
    return true;
}

void monitor_resize(struct monitor *monitor, struct console_size size)
{
    post(monitor, &(struct message){.type = MESSAGE_RESIZE, .data = &size, .size = sizeof size});
}

void monitor_ask(struct monitor *monitor, enum monitor_question question, uint64_t step, int fd)
{
    struct question_message asked = {question, step};
    monitor->heard[MESSAGE_PAUSED] = monitor->heard[MESSAGE_ANSWER] = false;
    /* The launcher then finds the channel closed. */
    if (!post(monitor, &(struct message){MESSAGE_QUESTION, &asked, sizeof asked, &fd, fd >= 0}))
        kill(monitor->pid, SIGKILL);
}

void monitor_hold_streams(struct monitor *monitor, bool hold)
{
    if (request(monitor, hold ? MESSAGE_HOLD : MESSAGE_RELEASE, HOLD_PATIENCE_MS))
        return;
    kill(monitor->pid, SIGKILL);
    abandon(monitor, OUTCOME_FAILED, "did not answer", "");
}

void monitor_finish(struct monitor *monitor)
{
    if (!request(monitor, MESSAGE_STOP, STOP_PATIENCE_MS) || !monitor->heard[MESSAGE_ENDED])
        abandon(monitor, OUTCOME_STOPPED, "did not answer", "");
    kill(monitor->pid, SIGKILL); /* its word that it has ended is not enough */
    int status = 0;
    (void)TEMP_FAILURE_RETRY(wait4(monitor->pid, &status, 0, &monitor->usage));
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL)
        abandon(monitor, OUTCOME_FAILED, "died: ", strsignal(WTERMSIG(status)));
    close_fd(&monitor->channel);
    monitor->pid = 0;
}

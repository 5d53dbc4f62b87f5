/*
 * The launcher's side of vmm/monitor.h. This file runs in the launcher.
 *
 * It trusts the monitor with nothing. A guest may have taken that process over, so each message
 * from it has a fixed size and is checked, no wait for it is without a deadline, and at the end it
 * is killed whatever it has said.
 */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/channel.h"
#include "base/clock.h"
#include "base/process.h"
#include "guest/abi/hints.h"
#include "vmm/protocol.h"
#include "vmm/scratch.h"

#define STOP_PATIENCE_MS 200
#define HOLD_PATIENCE_MS 5000

static bool channel_is_ready(const struct monitor *monitor, short events, uint64_t patience_ms)
{
    struct pollfd channel = {.fd = monitor->channel, .events = events};
    return TEMP_FAILURE_RETRY(poll(&channel, 1, (int)patience_ms)) > 0;
}

/* For the messages of the start. A monitor that has gone has left its reason in the channel. */
static bool send_unless_gone(const struct monitor *monitor, const struct message *message)
{
    if (channel_send_message(monitor->channel, message))
        return true;
    return errno == EPIPE;
}

/* From monitor_start until monitor_boot. Its descriptor is the channel. */
static struct process unclaimed;

bool monitor_start(char **own_argv, struct error *error)
{
    int ends[2];
    if (!channel_pair(ends))
        return fail_errno(error, "cannot make a channel to the monitor");

    const int fds[FD_COUNT] = {[FD_CHANNEL] = ends[1], STDERR_FILENO, [FD_NOTES] = STDERR_FILENO};
    const char *const argv[] = {MONITOR_NAME, NULL};
    struct spawn spawn = {process_self(), argv, fds, .fd_count = FD_COUNT};
    bool started = own_argv ? process_fork(&unclaimed, &spawn, own_argv, monitor_main, error)
                            : process_spawn(&unclaimed, &spawn, error);
    close(ends[1]);
    if (!started) {
        close(ends[0]);
        return false;
    }

    close_fd(&unclaimed.fd); /* the channel shows the process's end as well */
    unclaimed.fd = ends[0];
    return true;
}

void monitor_discard(void)
{
    process_kill(&unclaimed);
}

static bool send_task(const struct monitor *monitor, const struct monitor_task *task,
                      const char *strings, const int streams[3])
{
    int fds[CHANNEL_FDS_MAX] = {streams[0], streams[1], streams[2]};
    size_t count = 3;
    fds[count++] = task->image.fd;
    for (size_t i = 0; i < task->device_count; i++)
        fds[count++] = task->devices[i].fd;
    if (task->checkpoints.start != MONITOR_BOOTS)
        fds[count++] = task->checkpoints.file;

    struct message message = {MESSAGE_TASK, (void *)task, sizeof *task, fds, count};
    if (!send_unless_gone(monitor, &message))
        return false;

    for (size_t at = 0; at < task->strings_size; at += CHANNEL_SIZE_MAX) {
        size_t size = MIN(task->strings_size - at, CHANNEL_SIZE_MAX);
        struct message piece = {MESSAGE_STRINGS, (void *)(strings + at), .size = size};
        if (!send_unless_gone(monitor, &piece))
            return false;
    }
    return true;
}

/* Sends the files that the monitor is owed, or as many as can be made. If fewer, it says why. */
static bool send_scratch(struct monitor *monitor, struct error *error)
{
    int fds[SCRATCH_FILES];
    size_t count = 0;
    for (; count < monitor->scratch_files_owed; count++) {
        fds[count] = monitor->open_scratch_file(error);
        if (fds[count] < 0)
            break;
    }

    bool complete = count == monitor->scratch_files_owed;
    if (count > 0)
        monitor->scratch_files_owed = 0;

    /* A monitor that has left no room for it is not reading, and can go without. */
    struct message message = {.type = MESSAGE_SCRATCH, .fds = fds, .fd_count = count};
    if (channel_is_ready(monitor, POLLOUT, HOLD_PATIENCE_MS))
        channel_send_message(monitor->channel, &message);

    for (size_t i = 0; i < count; i++)
        close(fds[i]);
    return complete;
}

bool monitor_boot(struct monitor *monitor, const struct monitor_task *task, const char *strings,
                  const int streams[3], struct error *error)
{
    if (task->strings_size > MONITOR_STRINGS_MAX)
        return fail(error, "the arguments and the environment take more than %llu MiB",
                    MONITOR_STRINGS_MAX / MIB);

    if (!unclaimed.pid && !monitor_start(NULL, error))
        return false;
    monitor->pid = unclaimed.pid;
    monitor->channel = unclaimed.fd;
    unclaimed = (struct process){0};

    if (!send_task(monitor, task, strings, streams))
        return fail_errno(error, "cannot hand the task to the monitor");

    if (monitor->open_scratch_file && task->scratch > 0)
        monitor->scratch_files_owed = task->checkpoints.stepped ? SCRATCH_FILES : 1;

    /* A checkpoint may hold scratch data. If so, and there is no file, the monitor will say so. */
    struct error ignored;
    if (task->checkpoints.start == MONITOR_RESUMES)
        send_scratch(monitor, &ignored);
    return true;
}

static bool has_ended(const struct monitor *monitor)
{
    return monitor->heard[MESSAGE_ENDED];
}

/* Ends the task on the launcher's own word, in place of anything that the monitor has said. */
static void abandon(struct monitor *monitor, enum outcome_kind kind, const char *reason)
{
    monitor->answer.outcome.kind = OUTCOME_RUNNING;
    outcome_explain(&monitor->answer.outcome, kind, "%s", reason);
    monitor->heard[MESSAGE_ENDED] = true;
}

static bool carries_answer(uint32_t type)
{
    return type >= MESSAGE_PAUSED;
}

static bool is_well_formed(const struct message *message)
{
    if (message->type > MESSAGE_ENDED)
        return false;
    if (message->type == MESSAGE_SAVED)
        return message->size == sizeof(struct early_output);
    if (!carries_answer(message->type))
        return true;

    const struct monitor_answer *answer = message->data;
    if (message->size != sizeof *answer)
        return false;
    if (answer->outcome.kind >= OUTCOME_KINDS || answer->outcome.code > UINT8_MAX)
        return false;
    bool reports_an_end = message->type == MESSAGE_HALTED || message->type == MESSAGE_ENDED;
    return !reports_an_end || answer->outcome.kind != OUTCOME_RUNNING;
}

/* False if the monitor has gone, or has sent what it may not. */
static bool receive_report(struct monitor *monitor)
{
    /* Hints are the largest message. On the heap, only the pages that are filled are touched. */
    CLEANUP(free_text) char *body = xreallocarray(NULL, 1, HINTS_SIZE_MAX);
    struct message message = {.data = body, .size = HINTS_SIZE_MAX};
    if (!channel_receive(monitor->channel, &message))
        return false;
    if (!is_well_formed(&message))
        return false;

    if (carries_answer(message.type)) {
        struct monitor_answer *answer = message.data;
        answer->reason[sizeof answer->reason - 1] = '\0';
        answer->outcome.reason[sizeof answer->outcome.reason - 1] = '\0';
        monitor->answer = *answer;
    }
    if (message.type == MESSAGE_HINTS && !monitor->heard[MESSAGE_HINTS])
        buffer_append(&monitor->hints, body, message.size);

    /* Only the first counts, since by a second the guest has seen the task's data. */
    if (message.type == MESSAGE_SAVED && !monitor->heard[MESSAGE_SAVED])
        memcpy(&monitor->early_output, message.data, sizeof monitor->early_output);

    /* The monitor waits for the answer, so it needs no signal. However often it asks, it gets one.
     */
    if (message.type == MESSAGE_NEEDS_SCRATCH && !monitor->heard[MESSAGE_NEEDS_SCRATCH]) {
        struct error error;
        if (!send_scratch(monitor, &error))
            say("the task's files cannot spill to disk: %s", error.text);
    }

    monitor->heard[message.type] = true;
    return true;
}

bool monitor_read(struct monitor *monitor, uint64_t patience_ms)
{
    if (has_ended(monitor))
        return false;
    if (!channel_is_ready(monitor, POLLIN, patience_ms))
        return false;

    if (!receive_report(monitor))
        abandon(monitor, OUTCOME_FAILED, "the monitor ended unexpectedly");
    return true;
}

/*
 * Sends a request without waiting. False if the monitor lives, and has left so much unread that
 * there is no room. If the send itself fails the monitor has gone, which monitor_read will find.
 */
static bool post(const struct monitor *monitor, const struct message *request)
{
    if (has_ended(monitor))
        return true;
    if (!channel_is_ready(monitor, POLLOUT, 0))
        return false;

    channel_send_message(monitor->channel, request);
    kill(monitor->pid, REQUEST_SIGNAL);
    return true;
}

/* Sends a request and waits. False if the monitor has neither answered nor ended in time. */
static bool request(struct monitor *monitor, enum monitor_message type, uint64_t patience_ms)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + patience_ms * NS_PER_MS;
    monitor->heard[MESSAGE_DONE] = false;
    post(monitor, &(struct message){.type = type});

    while (!has_ended(monitor) && !monitor->heard[MESSAGE_DONE]) {
        uint64_t now = clock_ns(CLOCK_MONOTONIC);
        if (now >= deadline)
            return false;
        if (!monitor_read(monitor, (deadline - now) / NS_PER_MS))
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
    monitor->heard[MESSAGE_PAUSED] = false;
    monitor->heard[MESSAGE_ANSWER] = false;

    size_t fd_count = fd >= 0 ? 1 : 0;
    struct message message = {question, &step, sizeof step, &fd, fd_count};

    /* A monitor that does not read would never answer. Once killed, its channel reads as closed. */
    if (!post(monitor, &message))
        kill(monitor->pid, SIGKILL);
}

void monitor_hand_over(struct monitor *monitor, const struct monitor_handover *request)
{
    /* A monitor that does not read would leave the guest its streams and its network. */
    struct message message = {MESSAGE_HANDOVER, (void *)request, .size = sizeof *request};
    if (!post(monitor, &message))
        kill(monitor->pid, SIGKILL);
}

void monitor_hold_streams(struct monitor *monitor, bool hold)
{
    if (request(monitor, hold ? MESSAGE_HOLD : MESSAGE_RELEASE, HOLD_PATIENCE_MS))
        return;

    /* It could write over the prompt, so it must not live on. */
    kill(monitor->pid, SIGKILL);
    abandon(monitor, OUTCOME_FAILED, "the monitor did not answer");
}

static void reap(struct monitor *monitor)
{
    int status = 0;
    (void)TEMP_FAILURE_RETRY(wait4(monitor->pid, &status, 0, &monitor->usage));
    monitor->pid = 0;

    /* SIGKILL is ours. Any other signal is a crash, or a system call that the jail forbids. */
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL) {
        struct error cause;
        error_set(&cause, false, "the monitor died: %s", strsignal(WTERMSIG(status)));
        abandon(monitor, OUTCOME_FAILED, cause.text);
    }
}

void monitor_finish(struct monitor *monitor)
{
    request(monitor, MESSAGE_STOP, STOP_PATIENCE_MS);
    if (!has_ended(monitor))
        abandon(monitor, OUTCOME_STOPPED, "the monitor did not answer");

    kill(monitor->pid, SIGKILL); /* its word that it has ended is not enough */
    reap(monitor);
    close_fd(&monitor->channel);
}

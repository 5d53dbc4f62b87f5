#include "launcher/task/task.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "image/cache/builder.h"

_Static_assert(3 * TABLE_FILE_GRANTS_MAX < MONITOR_DEVICES_MAX, "every grant's devices must fit");

void task_end(struct task *task, struct ending ending)
{
    if (!task->ending.by)
        task->ending = ending;
}

bool task_fail(struct task *task)
{
    const char *by = task->booted ? "failed" : "refused";
    task_end(task, (struct ending){by, STATUS_REFUSED, NULL, task->error});
    return false;
}

/* It must not wait: an earlier callback of the turn may have taken the message that poll saw. */
void task_hear_monitor(void *context)
{
    struct task *task = context;
    monitor_read(&task->monitor, 0);
    limits_notice_throttles(task);
    if (task->monitor.heard[MESSAGE_ENDED])
        task_end(task, result_of_monitor(task));
    terminal_take(task);
}

static void hear_signal(void *context)
{
    struct task *task = context;
    struct signalfd_siginfo info;
    if (read(task->signals.fd, &info, sizeof info) != sizeof info)
        return;
    int number = (int)info.ssi_signo;
    /* A blocked signal is queued even if it was to be ignored, as under nohup. */
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
        return;
    if (number == SIGTSTP)
        terminal_suspend(task);
    if (number == SIGTSTP || number == SIGCONT || number == SIGWINCH)
        terminal_refresh(task);
    else if (number != SIGPIPE && number != SIGXFSZ) /* the failed write has its own error */
        task_end(task, (struct ending){"interrupt", .status = STATUS_SIGNAL_BASE + number});
}

static bool catch_signals(struct task *task)
{
    static const int caught[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM,
                                 SIGXCPU, SIGPIPE, SIGXFSZ, SIGTSTP, SIGCONT, SIGWINCH};
    sigset_t set = {0};
    for (size_t i = 0; i < ARRAY_COUNT(caught); i++)
        sigaddset(&set, caught[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    loop_watch(&task->loop, &task->signals, fd, POLLIN, hear_signal, task);
    return fd >= 0 || fail_errno(&task->error, "cannot watch for signals");
}

/* --result is emptied at once, so that a bad path is found early, and no old result remains. */
bool task_begin(struct task *task, const struct options *options)
{
    *task =
        (struct task){options, .result_fd = -1, .receipt_fd = -1, .clock.pauses = PAUSE_NO_GUEST};
    task->begun = task->lap = loop_now();
    task->laps = option_value(options, OPTION_TIMINGS) ? json_object() : NULL;
    const char *path = option_value(options, OPTION_RESULT);
    if (!path || !task_check_spare(task, OPTION_RESULT))
        return !path;
    task->result_fd =
        open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666);
    return task->result_fd >= 0 || fail_errno(&task->error, "cannot write the result to %s", path);
}

static bool start_files(struct task *task)
{
    const char *receipt = option_value(task->options, OPTION_RECEIPT);
    task->files.want_digests = receipt != NULL;
    return files_start(&task->files, &task->error) &&
           task_check_own_file(task, option_value(task->options, OPTION_CONTROL)) &&
           (!receipt ||
            (task_check_own_file(task, receipt) && task_check_spare(task, OPTION_RECEIPT) &&
             receipt_open(receipt, &task->receipt_fd, &task->error)));
}

bool task_open_grants(struct task *task)
{
    const struct words *bindings = &task->options->given[OPTION_BIND];
    /* What can be refused comes first, then what may block, and then what needs the loop. */
    return approvals_open(task) &&
           files_open(&task->files, &task->table, task->without, bindings->items, bindings->count,
                      &task->error) &&
           task_check_trust(task) && secrets_open(task) && start_files(task) &&
           catch_signals(task) && log_start(task) && plan_record_start(task) &&
           control_listen(task) && network_start(task) && result_lap(task, "grants");
}

/* Returns where the first one starts. */
static size_t add_strings(struct buffer *strings, const char *const *texts, size_t count)
{
    size_t offset = strings->size;
    for (size_t i = 0; i < count; i++)
        buffer_append(strings, texts[i] ?: "", strlen(texts[i] ?: "") + 1);
    return offset;
}

static void add_file_devices(struct monitor_task *boot, const struct file_grant *file, size_t path)
{
    const struct monitor_device possible[] = {
        {MONITOR_LOWER, file->lower_fd, file->lower_size, false, path},
        {MONITOR_SPILL, file->spill_fd, file->spill_size, true, path},
        {MONITOR_DISK, file->disk_fd, file->disk_size, file->grant->writable, path},
        {MONITOR_EXPORT, file->export_fd, file->grant->size, true, path},
    };
    for (size_t i = 0; i < ARRAY_COUNT(possible); i++)
        if (possible[i].fd >= 0)
            boot->devices[boot->device_count++] = possible[i];
}

bool task_boot(struct task *task)
{
    struct monitor_task boot = {
        .image.fd = task->image.fd,
        .memory = task->limits.memory,
        .output_limit = task->limits.output,
        .throttle = limits_start(task),
        .checkpoints = task->checkpoints,
        .spawn = task->table.spawn,
        .trace = option_value(task->options, OPTION_TRACE) != NULL,
        .terminal_input = task->terminal.relayed,
        .terminal = terminal_size(task),
    };
    /* No stale byte of the launcher's crosses as padding. */
    memcpy(&boot.image.digest, &task->image.digest,
           sizeof boot.image - offsetof(struct image, digest));
    CLEANUP(buffer_free) struct buffer strings = {0};
    add_strings(&strings, task->args.items, task->args.count);
    boot.env = add_strings(&strings, task->env.items, task->env.count);
    boot.workdir = add_strings(&strings, &task->table.workdir, 1);
    boot.ca = add_strings(&strings, &task->network.ca, 1);
    for (const struct file_grant *file = task->files.grants;
         file < task->files.grants + task->files.count; file++)
        add_file_devices(&boot, file, add_strings(&strings, &file->grant->path, 1));
    if (task->networked)
        boot.devices[boot.device_count++] =
            (struct monitor_device){MONITOR_NET, .fd = task->network.frames};
    boot.strings_size = strings.size;

    if (!monitor_boot(&task->monitor, &boot, strings.data, &task->error))
        return false;
    if (task->networked)
        close(task->network.frames); /* so that the gateway sees the monitor go */
    task->booted = true;
    loop_watch(&task->loop, &task->monitor_watch, task->monitor.channel, POLLIN, task_hear_monitor,
               task);
    return result_lap(task, "handover");
}

bool task_turn(struct task *task)
{
    if (!task->ending.by)
        loop_turn(&task->loop);
    return !task->ending.by;
}

bool task_await(struct task *task, const bool *flag)
{
    while (!*flag && task_turn(task))
        continue;
    return !task->ending.by;
}

void task_stop_guest(struct task *task)
{
    if (!task->monitor.pid)
        return;
    result_lap(task, task->booted ? "run" : "refusal");
    limits_pause(task, PAUSE_NO_GUEST, true);
    task->monitor_watch.events = 0;
    monitor_finish(&task->monitor);
    limits_notice_throttles(task);
    limits_stop(task);
}

/* A task whose files or records were lost must not look like one that ran well. */
static void fail_afterwards(struct task *task)
{
    if (result_is_programs_own(&task->ending))
        task->ending.by = NULL;
    else
        notice_say("%s", task->error.text);
    task_fail(task);
}

static bool bring_files_back(struct task *task)
{
    if (!task->booted ||
        files_finish(&task->files, result_is_programs_own(&task->ending), &task->error))
        return true;
    if (task->files.over_quota)
        task->ending = (struct ending){"limit", STATUS_OTHER_LIMIT, "size", task->error};
    return task->files.over_quota;
}

int task_finish(struct task *task)
{
    static bool (*const last_stages[])(struct task *) = {
        bring_files_back, plan_record_finish, log_finish, result_write_receipt, result_write};
    task_fail(task); /* if nothing else ended it, a stage failed */
    task_stop_guest(task);
    control_unlisten(task);
    approvals_deny_all(task, NULL, "the task has ended");
    terminal_give_back(task);
    network_stop(task);
    for (size_t i = 0; i < ARRAY_COUNT(last_stages); i++)
        if (!last_stages[i](task))
            fail_afterwards(task);
    control_finish(task);
    files_close(&task->files);
    if (task->ending.message.text[0])
        notice_say("%s", task->ending.message.text);
    return task->ending.status;
}

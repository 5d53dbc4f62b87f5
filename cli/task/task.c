#include "cli/task/task.h"

#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/status.h"
#include "cli/builder.h"

void task_end(struct task *task, struct ending ending)
{
    if (!task_has_ended(task))
        task->ending = ending;
}

void task_fail(struct task *task)
{
    enum ended_by by = task->booted ? ENDED_BY_FAILURE : ENDED_BY_REFUSAL;
    task_end(task, (struct ending){by, STATUS_REFUSED, NULL, task->error});
}

void task_notice_monitor(struct task *task)
{
    if (task->monitor.ended)
        task_end(task, result_of_monitor(task));
    else if (task->on_monitor)
        task->on_monitor(task);
    terminal_take(task);
}

static void hear_monitor(void *context, int events)
{
    (void)events;
    struct task *task = context;
    monitor_read(&task->monitor);
    task_notice_monitor(task);
}

static void hear_signal(void *context, int events)
{
    (void)events;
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
        task_end(task,
                 (struct ending){.by = ENDED_BY_INTERRUPT, .status = STATUS_SIGNAL_BASE + number});
}

static bool catch_signals(struct task *task)
{
    static const int caught[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM,
                                 SIGXCPU, SIGPIPE, SIGXFSZ, SIGTSTP, SIGCONT, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_COUNT(caught); i++)
        sigaddset(&set, caught[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    task->signals.fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    loop_add(&task->loop, &task->signals);
    return task->signals.fd >= 0 || fail_errno(&task->error, "cannot watch for signals");
}

bool task_begin(struct task *task, const struct options *options)
{
    *task = (struct task){
        .options = options,
        .result_fd = -1,
        .receipt_fd = -1,
        .signals = {.events = POLLIN, .ready = hear_signal, .context = task},
        .monitor_watch = {.events = POLLIN, .ready = hear_monitor, .context = task},
    };
    return result_open(options, &task->result_fd, &task->error);
}

bool task_spawn_monitor(struct task *task, const int streams[3])
{
    return monitor_spawn(&task->monitor, streams, &task->error);
}

bool task_check_own_file(struct task *task, const char *path)
{
    if (!path || !task->files.count)
        return true;
    char *copy = xstrdup(path);
    char *place = realpath(path, NULL) ?: realpath(dirname(copy), NULL);
    bool apart = true;
    for (size_t i = 0; place && i < task->files.count; i++) {
        const struct file_grant *file = &task->files.grants[i];
        if (file->grant->writable && path_is_within(place, file->host_path))
            apart = fail(&task->error, "%s lies in the binding of %s, which the task can write",
                         path, file->grant->name);
    }
    free(place);
    free(copy);
    return apart;
}

static bool start_files(struct task *task)
{
    const char *receipt = option_value(task->options, OPTION_RECEIPT);
    task->files.want_digests = receipt != NULL;
    return files_start(&task->files, &task->error) &&
           task_check_own_file(task, option_value(task->options, OPTION_CONTROL)) &&
           task_check_own_file(task, receipt) &&
           (!receipt || (result_check_spare(task->options, OPTION_RECEIPT, &task->error) &&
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
           control_listen(task) && network_start(task);
}

static size_t list_devices(const struct task *task, struct monitor_device *devices)
{
    size_t count = 0;
    for (size_t i = 0; i < task->files.count; i++) {
        const struct file_grant *file = &task->files.grants[i];
        const struct grant *grant = file->grant;
        const struct monitor_device possible[] = {
            {MONITOR_LOWER, file->lower_fd, file->lower_size, false, grant->path},
            {MONITOR_SPILL, file->spill_fd, file->spill_size, true, grant->path},
            {MONITOR_DISK, file->disk_fd, file->disk_size, grant->writable, grant->path},
            {MONITOR_EXPORT, file->export_fd, grant->size, true, grant->path},
        };
        for (size_t j = 0; j < ARRAY_COUNT(possible); j++)
            if (possible[j].fd >= 0)
                devices[count++] = possible[j];
    }
    if (task->network.ca)
        devices[count++] = (struct monitor_device){.role = MONITOR_NET, .fd = task->network.frames};
    return count;
}

bool task_boot(struct task *task)
{
    struct monitor_device devices[MONITOR_DEVICES_MAX];
    struct winsize window = terminal_size(task);
    struct monitor_task boot = {
        .image = &task->image,
        .memory = task->limits.memory,
        .output_limit = task->limits.output,
        .throttle.rates = {[METER_CPU] = task->limits.cpu_percent * NS_PER_SECOND / 100,
                           [METER_DISK] = task->limits.disk_rate,
                           [METER_NET] = task->limits.net_rate},
        .throttle.helpers = {cpu_clock_of(task->network.gateway.process.pid),
                             cpu_clock_of(task->network.broker.process.pid)},
        .program = task->table.program,
        .workdir = task->table.workdir,
        .args = task->args.items,
        .env = task->env.count ? task->env.items : (const char *[]){NULL},
        .ca = task->network.ca,
        .spawn = task->table.spawn,
        .trace = option_value(task->options, OPTION_TRACE) != NULL,
        .terminal_input = task->terminal.relayed,
        .rows = window.ws_row,
        .columns = window.ws_col,
        .checkpoints = task->checkpoints,
        .devices = devices,
        .device_count = list_devices(task, devices),
    };
    if (!monitor_boot(&task->monitor, &boot, &task->error))
        return false;
    if (task->network.ca)
        close(task->network.frames); /* so that the gateway sees the monitor go */
    task->booted = true;
    task->monitor_watch.fd = task->monitor.channel;
    loop_add(&task->loop, &task->monitor_watch);
    task_start_clock(task);
    return true;
}

void task_wait(struct task *task)
{
    while (!task_has_ended(task))
        loop_turn(&task->loop);
}

static bool ended_by_program(const struct task *task)
{
    return task->ending.by == ENDED_BY_EXIT || task->ending.by == ENDED_BY_SIGNAL;
}

/* A task whose files or records were lost must not look like one that ran well. */
static void fail_afterwards(struct task *task)
{
    if (!ended_by_program(task)) {
        notice_say("%s", task->error.text);
        return;
    }
    task->ending = (struct ending){0};
    task_fail(task);
}

static void bring_files_back(struct task *task)
{
    if (!task->booted || files_finish(&task->files, ended_by_program(task), &task->error))
        return;
    if (task->files.over_quota)
        task->ending = (struct ending){ENDED_BY_LIMIT, STATUS_OTHER_LIMIT, "size", task->error};
    else
        fail_afterwards(task);
}

int task_finish(struct task *task)
{
    task_fail(task); /* if nothing else ended it, a stage failed */
    task_stop_clock(task);
    loop_remove(&task->loop, &task->monitor_watch);
    if (task->monitor.pid)
        monitor_finish(&task->monitor);
    control_unlisten(task);
    approvals_deny_all(task, NULL, "the task has ended");
    terminal_give_back(task);
    network_stop(task);
    bring_files_back(task);
    if (!plan_record_finish(task))
        fail_afterwards(task);
    if (!log_finish(task))
        fail_afterwards(task);
    if (!result_write_receipt(task, &task->error))
        fail_afterwards(task);
    if (!result_write(task, &task->error))
        fail_afterwards(task);
    control_finish(task);
    files_close(&task->files);
    if (task->ending.message.text[0])
        notice_say("%s", task->ending.message.text);
    return task->ending.status;
}

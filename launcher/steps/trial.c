#include "launcher/steps/trial.h"

#include <fcntl.h>
#include <unistd.h>

#include "launcher/task/limits.h"
#include "launcher/task/signals.h"

/* The few parts of a task that it takes to hold a guest to its limits. */
struct trial_run {
    struct life life;
    struct monitor monitor;
    struct watch monitor_watch;
    struct task_clock clock;
    struct terminal terminal; /* only so that Ctrl-Z stops this guest too */
    struct signals signals;
};

static void hear_monitor(void *context)
{
    struct trial_run *run = context;
    monitor_read(&run->monitor, 0);
}

/* It has the same devices as the first, with nothing behind any of them. */
static void disconnect(struct monitor_task *task, int nothing)
{
    task->checkpoints =
        (struct monitor_checkpoints){.start = MONITOR_BOOTS_ON_TRIAL, .file = nothing};
    for (size_t i = 0; i < task->device_count; i++)
        task->devices[i].fd = nothing;
}

static bool boot_and_wait(struct trial_run *run, struct trial *trial, const int streams[3],
                          struct error *error)
{
    if (!signals_catch(&run->signals, false, error))
        return false;

    limits_start(&run->clock, NULL, 0);
    trial->task.throttle = run->clock.meters;
    if (!monitor_boot(&run->monitor, &trial->task, trial->strings.data, streams, error))
        return false;

    loop_watch(&run->life.loop, &run->monitor_watch, run->monitor.channel, POLLIN, hear_monitor,
               run);
    life_await(&run->life, &run->monitor.heard[MESSAGE_ENDED]);
    return true;
}

bool trial_check(struct trial *trial, const struct early_output *first, const struct limits *left,
                 struct error *error)
{
    CLEANUP(close_fd) int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0)
        return fail_errno(error, "cannot open /dev/null");
    bool had_our_streams = !trial->task.checkpoints.stepped;
    disconnect(&trial->task, nothing);

    struct trial_run run = {
        .clock = {.life = &run.life, .limits = left, .monitor = &run.monitor},
        .terminal = {.life = &run.life, .monitor = &run.monitor},
        .signals = {.life = &run.life, .terminal = &run.terminal},
    };

    /* A program may write something else to a terminal, so the monitor is shown what these are. */
    int streams[] = {nothing, STDOUT_FILENO, STDERR_FILENO};
    if (!had_our_streams) {
        streams[STDOUT_FILENO] = nothing;
        streams[STDERR_FILENO] = nothing;
    }
    bool booted = boot_and_wait(&run, trial, streams, error);
    if (run.monitor.pid)
        monitor_finish(&run.monitor);
    if (!booted)
        return false;

    if (!run.monitor.heard[MESSAGE_SAVED])
        return fail(error, "a second boot, to compare what the program writes before it reads, "
                           "did not get that far");
    if (!digest_equal(&run.monitor.early_output.digest, &first->digest))
        return fail(error, "what the program writes before it reads differs from boot to boot");
    return true;
}

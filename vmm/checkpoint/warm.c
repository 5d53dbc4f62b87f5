#include "vmm/checkpoint/warm.h"

#include "base/channel.h"
#include "base/clock.h"
#include "vmm/protocol.h"
#include "vmm/run.h"

/* A guest that asks for input but never sleeps gets it after this long. */
#define PATIENCE_NS NS_PER_SECOND

/* On trial every field of the date differs, the day of the week too. */
#define TRIAL_LEAD_NS ((398 * 86400 + 3600 + 60 + 30) * NS_PER_SECOND)

/* This is what keeps a task's data out of a warm start: none of it can reach the guest. */
static void hold_task_data(struct bus *bus, bool hold)
{
    virtio_hold(bus->devices[DEVICE_STDIO], VIRTIO_RECEIVE, HELD_FOR_WARM_START, hold);
    for (size_t i = DEVICE_FIRST_GRANT; i < bus->device_count; i++)
        for (unsigned queue = 0; queue < VIRTIO_QUEUES_MAX; queue++)
            virtio_hold(bus->devices[i], queue, HELD_FOR_WARM_START, hold);
}

bool warm_boot(struct warm *warm, struct machine *machine,
               const struct monitor_checkpoints *checkpoints, struct error *error)
{
    struct bus *bus = &machine->bus;
    warm->file = checkpoints->file;
    warm->making = true;
    warm->on_trial = checkpoints->start == MONITOR_BOOTS_ON_TRIAL;
    hold_task_data(bus, true);
    console_record(bus->devices[DEVICE_STDIO], &warm->output[0]);
    console_record(bus->devices[DEVICE_STDERR], &warm->output[1]);

    if (warm->on_trial)
        bus->wall_lead = TRIAL_LEAD_NS;
    if (!machine_boot(machine, error))
        return false;
    machine_resume_page(machine)->news = RESUME_MAKING_WARM;

    /* Only now, because the boot has told the guest which of its streams are terminals. */
    if (warm->on_trial) {
        bus->devices[DEVICE_STDIO]->fds[VIRTIO_TRANSMIT] = warm->file;
        bus->devices[DEVICE_STDERR]->fds[VIRTIO_TRANSMIT] = warm->file;
    }
    return true;
}

/* Whether the guest can get no further without its task. */
static bool is_due(struct machine *machine)
{
    if (machine_wants_its_task(machine))
        return true;
    if (!machine_wants_input(machine))
        return false;

    /* The patience counts from the first time that we get here. */
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    machine->turn_deadline = MIN(machine->turn_deadline, now + PATIENCE_NS);
    if (now >= machine->turn_deadline)
        return true;
    return machine_is_idle(machine);
}

static void report_cut(const struct warm *warm)
{
    struct digest digests[ARRAY_COUNT(warm->output)];
    struct early_output early = {0};
    for (size_t i = 0; i < ARRAY_COUNT(warm->output); i++) {
        digests[i] = sha256_of(warm->output[i].data, warm->output[i].size);
        early.size += warm->output[i].size;
    }

    early.digest = sha256_of(digests, sizeof digests);
    channel_send(FD_CHANNEL, MESSAGE_SAVED, &early, sizeof early);
}

/* The task does not need the file, so a failure to write it is only mentioned. */
static void save(const struct warm *warm, struct machine *machine)
{
    if (MAX(warm->output[0].size, warm->output[1].size) > CONSOLE_TRANSCRIPT_MAX) {
        say("no warm start is kept: the program wrote over %llu KiB before it read anything",
            CONSOLE_TRANSCRIPT_MAX / KIB);
        return;
    }

    struct error error;
    if (!saved_write(machine, warm->file, warm->output, &error)) {
        say("no warm start is kept: %s", error.text);
        return;
    }
    report_cut(warm);
}

/* Lets the guest have its task, and go on just as one that was started from the file will. */
static void stop_making(struct warm *warm, struct machine *machine)
{
    struct bus *bus = &machine->bus;
    warm->making = false;
    console_record(bus->devices[DEVICE_STDIO], NULL);
    console_record(bus->devices[DEVICE_STDERR], NULL);
    hold_task_data(bus, false);

    machine->turn_deadline = TIMER_NEVER;
    machine->news = RESUME_RESTORED;
    snapshot_announce(machine);
}

void warm_watch(struct warm *warm, struct machine *machine)
{
    if (!machine_is_running(machine))
        return;
    if (!is_due(machine))
        return;

    if (warm->on_trial) {
        report_cut(warm);
        outcome_end(&machine->bus.outcome, OUTCOME_STOPPED, 0);
        return;
    }
    save(warm, machine);

    /* The file is closed before the first byte of the task's data can arrive. */
    close_fd(&warm->file);
    stop_making(warm, machine);
}

bool warm_start(struct warm *warm, struct machine *machine,
                const struct monitor_checkpoints *checkpoints, struct error *error)
{
    if (!saved_load(machine, checkpoints, warm->output, error))
        return false;
    machine->news = RESUME_RESTORED; /* the link was never used, so it has nothing to reset */

    console_repeat(machine->bus.devices[DEVICE_STDIO], &warm->output[0]);
    console_repeat(machine->bus.devices[DEVICE_STDERR], &warm->output[1]);
    return true;
}

#include "vmm/checkpoint/warm.h"

#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "vmm/protocol.h"

/* A guest that asks for input but never sleeps gets it after this long. */
#define PATIENCE_NS NS_PER_SECOND

static void set_making(struct warm *warm, struct machine *machine, bool making)
{
    struct bus *bus = &machine->bus;
    warm->making = making;
    virtio_hold(bus->devices[DEVICE_STDIO], VIRTIO_RECEIVE, HELD_FOR_WARM_START, making);
    for (size_t i = DEVICE_FIRST_GRANT; i < bus->device_count; i++)
        for (unsigned queue = 0; queue < VIRTIO_QUEUES_MAX; queue++)
            virtio_hold(bus->devices[i], queue, HELD_FOR_WARM_START, making);
    for (size_t i = 0; i < ARRAY_COUNT(warm->output); i++)
        console_record(bus->devices[DEVICE_STDIO + i], making ? &warm->output[i] : NULL);
    machine->turn_deadline = TIMER_NEVER;
}

bool warm_boot(struct warm *warm, struct machine *machine, int file, struct error *error)
{
    warm->file = file;
    set_making(warm, machine, true);
    if (!machine_boot(machine, error))
        return false;
    machine_resume_page(machine)->news = RESUME_MAKING_WARM;
    return true;
}

static bool is_due(struct machine *machine)
{
    const struct bus *bus = &machine->bus;
    for (size_t i = DEVICE_FIRST_GRANT; i < bus->device_count; i++)
        if (bus->devices[i]->notified)
            return true;
    if (!machine_wants_input(machine))
        return false;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    machine->turn_deadline = MIN(machine->turn_deadline, now + PATIENCE_NS);
    return now >= machine->turn_deadline || machine_is_idle(machine);
}

void warm_watch(struct warm *warm, struct machine *machine)
{
    if (!machine_is_running(machine) || !is_due(machine))
        return;
    /* The task does not need the file, so a failure to write it is only mentioned. */
    struct error error;
    if (MAX(warm->output[0].size, warm->output[1].size) > CONSOLE_TRANSCRIPT_MAX)
        say("no warm start is kept: the program wrote over %llu KiB before it read anything",
            CONSOLE_TRANSCRIPT_MAX / KIB);
    else if (!saved_write(machine, warm->file, warm->output, &error))
        say("no warm start is kept: %s", error.text);
    else
        channel_send(FD_CHANNEL, MESSAGE_SAVED, NULL, 0);
    close(warm->file);
    set_making(warm, machine, false);
    machine->news = RESUME_RESTORED;
    snapshot_announce(machine);
}

bool warm_start(struct warm *warm, struct machine *machine,
                const struct monitor_checkpoints *checkpoints, struct error *error)
{
    if (!saved_load(machine, checkpoints, warm->output, error))
        return false;
    machine->news = RESUME_RESTORED; /* the link was never used, so it has nothing to reset */
    for (size_t i = 0; i < ARRAY_COUNT(warm->output); i++)
        console_repeat(machine->bus.devices[DEVICE_STDIO + i], &warm->output[i]);
    return true;
}

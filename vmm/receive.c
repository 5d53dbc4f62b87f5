/*
 * Turning the launcher's description of a task into a machine. Every device that a guest can ever
 * reach is made here: five that each guest has, and those of the task's grants.
 */
#include "vmm/receive.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/channel.h"
#include "devices/console.h"
#include "devices/net.h"
#include "devices/notes.h"
#include "guest/abi/machine.h"
#include "vmm/disk.h"
#include "vmm/protocol.h"

/* Twice, because each spill disk may bring an empty lower disk with it. Then the scratch disk. */
_Static_assert(DEVICE_FIRST_GRANT + 2 * MONITOR_DEVICES_MAX + 1 <= BUS_DEVICES_MAX,
               "all must fit the bus");

/* Receives a message of exactly the type and size in `wanted`, into the room that it names. */
static bool receive_exactly(const struct message *wanted, struct outcome *outcome)
{
    struct message message = *wanted;
    if (!channel_receive(FD_CHANNEL, &message))
        return outcome_fail(outcome, "the monitor cannot receive its task: %s", strerror(errno));

    /* Until the task has come, this is the only other thing that the launcher sends. */
    if (message.type == MESSAGE_STOP) {
        outcome_end(outcome, OUTCOME_STOPPED, 0);
        return false;
    }

    if (message.type != wanted->type || message.size != wanted->size)
        return outcome_fail(outcome, "the monitor cannot receive its task: %s", strerror(EBADMSG));
    return true;
}

/* The descriptors in the message are the launcher's numbers, so each is replaced by our copy. */
bool receive_description(struct machine *machine, struct monitor_task *task)
{
    int fds[CHANNEL_FDS_MAX] = {0};
    struct message wanted = {MESSAGE_TASK, task, sizeof *task, fds, ARRAY_COUNT(fds)};
    if (!receive_exactly(&wanted, &machine->bus.outcome))
        return false;

    memcpy(machine->streams, fds, sizeof machine->streams);
    size_t next = ARRAY_COUNT(machine->streams);
    task->image.fd = fds[next++];
    for (size_t i = 0; i < task->device_count; i++)
        task->devices[i].fd = fds[next++];
    task->checkpoints.file = fds[next];
    return true;
}

static bool receive_strings(char *strings, size_t size, struct outcome *outcome)
{
    for (size_t at = 0; at < size; at += CHANNEL_SIZE_MAX) {
        struct message wanted = {
            .type = MESSAGE_STRINGS,
            .data = strings + at,
            .size = MIN(size - at, CHANNEL_SIZE_MAX),
        };
        if (!receive_exactly(&wanted, outcome))
            return false;
    }
    return true;
}

static void add_standard_devices(struct machine *machine, const struct monitor_task *task)
{
    struct bus *bus = &machine->bus;
    const int *streams = machine->streams;

    /* However high the limit, these consoles have one, so that their bytes count as output. */
    uint64_t limit = MIN(task->output_limit, CONSOLE_NO_LIMIT - 1);

    /* A live task's stdout leads only to its client, which decides how much it reads. */
    const struct monitor_checkpoints *checkpoints = &task->checkpoints;
    uint64_t stdout_limit = checkpoints->live ? CONSOLE_NO_LIMIT : limit;
    int notes = checkpoints->start == MONITOR_BOOTS_ON_TRIAL ? checkpoints->file : FD_NOTES;

    bus->devices[DEVICE_STDIO] =
        console_new(MACHINE_ROLE_STDIO, streams[0], streams[1], stdout_limit);
    bus->devices[DEVICE_STDERR] = console_new(MACHINE_ROLE_STDERR, -1, streams[2], limit);
    bus->devices[DEVICE_NOTES] = notes_new(notes, task->trace ? limit : 0);
    bus->devices[DEVICE_ROOT] = disk_new_root(&machine->image, bus);
    bus->device_count = DEVICE_FIRST_GRANT;

    /* Guard: fixed-devices */
    console_resize(bus->devices[DEVICE_STDIO], task->terminal);
}

static struct virtio *new_grant_device(const struct monitor_device *wanted)
{
    switch (wanted->role) {
    case MONITOR_LOWER:
        return disk_new_file(MACHINE_ROLE_LOWER, wanted->fd, wanted->size, false);
    case MONITOR_SPILL:
        return disk_new_file(MACHINE_ROLE_SPILL, wanted->fd, wanted->size, true);
    case MONITOR_DISK:
        return disk_new_file(MACHINE_ROLE_DISK, wanted->fd, wanted->size, wanted->writable);
    case MONITOR_EXPORT:
        return console_new(MACHINE_ROLE_EXPORT, -1, wanted->fd, CONSOLE_NO_LIMIT);
    case MONITOR_SIGNALS:
        return console_new(MACHINE_ROLE_SIGNALS, wanted->fd, -1, CONSOLE_NO_LIMIT);
    default:
        return net_new(wanted->fd);
    }
}

static void add_grant_device(struct bus *bus, const struct monitor_device *wanted, const char *path)
{
    struct virtio *device = new_grant_device(wanted);
    device->path = path;
    device->size = wanted->size;

    /* The end of its input is how the guest is asked for the tree. */
    if (wanted->role == MONITOR_EXPORT)
        virtio_hold(device, VIRTIO_RECEIVE, HELD_FOR_HANDOVER, true);

    assert(bus->device_count < BUS_DEVICES_MAX);
    bus->devices[bus->device_count++] = device;
}

static void add_grant_devices(struct machine *machine, const struct monitor_task *task)
{
    static const struct monitor_device empty_lower = {.role = MONITOR_LOWER, .fd = -1};
    struct bus *bus = &machine->bus;

    for (size_t i = 0; i < task->device_count; i++) {
        const struct monitor_device *wanted = &task->devices[i];
        const char *path = wanted->path ? machine->strings + wanted->path : NULL;

        /*
         * An empty volume comes without a lower disk. It may have files by the time that a
         * checkpoint is resumed, and no device can be added then, so it gets one of no sectors.
         */
        bool is_grants_first = bus->devices[bus->device_count - 1]->path != path;
        if (machine->resumable && wanted->role == MONITOR_SPILL && is_grants_first)
            add_grant_device(bus, &empty_lower, path);

        add_grant_device(bus, wanted, path);
    }
}

/* If the launcher could make no file now, the guest's first request asks for one again. */
static bool receive_scratch(struct scratch *scratch, struct outcome *outcome)
{
    int fds[SCRATCH_FILES] = {-1, -1};
    struct message wanted = {.type = MESSAGE_SCRATCH, .fds = fds, .fd_count = SCRATCH_FILES};
    if (!receive_exactly(&wanted, outcome))
        return false;

    if (fds[SCRATCH_DISK_FILE] >= 0)
        scratch_attach(scratch, fds, SCRATCH_FILES);
    return true;
}

bool receive_task(struct machine *machine, const struct monitor_task *task)
{
    struct outcome *outcome = &machine->bus.outcome;
    char *strings = xcalloc(task->strings_size, 1);
    machine->strings = strings;
    if (!receive_strings(strings, task->strings_size, outcome))
        return false;

    machine->image = task->image;
    machine->resumable = task->checkpoints.stepped || task->checkpoints.start != MONITOR_BOOTS;
    machine->tree = (struct tree){
        .program = strings,
        .workdir = strings + task->workdir,
        .user = strings + task->user,
        .ca = strings + task->ca,
        .args = {strings, task->env},
        .env = {strings + task->env, task->workdir - task->env},
        .spawn = task->spawn,
        .trace = task->trace,
        .terminal_input = task->terminal_input,
        .counter_khz = machine->cpus[0].vcpu.counter_khz,
    };

    add_standard_devices(machine, task);
    add_grant_devices(machine, task);
    scratch_add(&machine->scratch, &machine->bus, task->scratch);

    if (task->checkpoints.start == MONITOR_RESUMES)
        return receive_scratch(&machine->scratch, outcome);
    return true;
}

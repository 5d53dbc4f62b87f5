/*
 * A task's files are in the guest, so to get them back the guest must run once more, even after it
 * has reached a limit. It is asked to stop its program and send them (guest/abi/export.h), and is
 * not trusted to do either. So first it loses its standard streams and its network, for good. How
 * long it may then run is the launcher's to enforce (launcher/task/handover.c).
 */
#include "vmm/last_run.h"

#include <string.h>

#include "base/channel.h"
#include "vmm/checkpoint/snapshot.h"

static bool is_export(const struct virtio *device)
{
    return strcmp(device->role, MACHINE_ROLE_EXPORT) == 0;
}

static bool has_exports(const struct bus *bus)
{
    for (size_t i = DEVICE_FIRST_GRANT; i < bus->device_count; i++)
        if (is_export(bus->devices[i]))
            return true;
    return false;
}

/* Once it has, its stream cannot be taken back, and so no rollback can follow. */
static bool has_begun_to_send(const struct bus *bus)
{
    for (size_t i = DEVICE_FIRST_GRANT; i < bus->device_count; i++)
        if (is_export(bus->devices[i]) && bus->devices[i]->notified)
            return true;
    return false;
}

/* These endings come from the streams, and leave the guest itself able to go on. */
static bool ended_by_streams(const struct bus *bus)
{
    return bus->outcome.kind == OUTCOME_OUTPUT_LIMIT || bus->outcome.kind == OUTCOME_BROKEN_PIPE;
}

static bool can_roll_back(const struct bus *bus, const struct stepping *stepping)
{
    return stepping->history.step_count > 0 && !has_begun_to_send(bus) &&
           bus->outcome.kind != OUTCOME_FAILED;
}

bool last_run_is_awaited(struct last_run *last_run, struct machine *machine,
                         const struct stepping *stepping)
{
    const struct bus *bus = &machine->bus;
    if (last_run->state != LAST_RUN_NOT_DUE)
        return last_run->state == LAST_RUN_AWAITED;
    if (!has_exports(bus))
        return false;
    if (!ended_by_streams(bus) && !can_roll_back(bus, stepping))
        return false;

    last_run->state = LAST_RUN_AWAITED;
    struct monitor_answer answer = {.outcome = bus->outcome};
    return channel_send(FD_CHANNEL, MESSAGE_HALTED, &answer, sizeof answer);
}

/* From now on what the guest writes to this console goes nowhere, and its input is at its end. */
static void mute(struct virtio *console)
{
    console->is_muted = true;
    for (unsigned queue = 0; queue < VIRTIO_QUEUES_MAX; queue++)
        console->fds[queue] = -1;

    virtio_hold(console, VIRTIO_TRANSMIT, HELD_FOR_PROMPT, false);
    virtio_serve(console, VIRTIO_TRANSMIT);
}

static bool takes_notes_at_once(void)
{
    struct pollfd notes = {.fd = FD_NOTES, .events = POLLOUT};
    return ppoll(&notes, 1, &(struct timespec){0}, NULL) > 0 && notes.revents == POLLOUT;
}

static void cut_off(struct machine *machine)
{
    struct bus *bus = &machine->bus;

    /* The program must not take this for the end of its input, and finish on a part of it. */
    virtio_hold(bus->devices[DEVICE_STDIO], VIRTIO_RECEIVE, HELD_FOR_HANDOVER, true);
    mute(bus->devices[DEVICE_STDIO]);
    mute(bus->devices[DEVICE_STDERR]);

    /* Notes name what is left out of a tree, but must not hold it up or count as output. */
    if (machine->tree.trace || !takes_notes_at_once())
        mute(bus->devices[DEVICE_NOTES]);

    for (size_t i = DEVICE_FIRST_GRANT; i < bus->device_count; i++) {
        struct virtio *device = bus->devices[i];
        if (device->kind->id != VIRTIO_ID_NET)
            continue;
        virtio_hold(device, VIRTIO_RECEIVE, HELD_FOR_HANDOVER, true);
        virtio_hold(device, VIRTIO_TRANSMIT, HELD_FOR_HANDOVER, true);

        /* Both queues share the one socket. Once it is closed, the gateway ends the connections. */
        close_fd(&device->fds[VIRTIO_RECEIVE]);
        device->fds[VIRTIO_TRANSMIT] = -1;
    }
}

/* A step that is no longer kept leaves the guest as it is. */
static void roll_back(struct machine *machine, struct stepping *stepping, uint64_t number)
{
    if (!can_roll_back(&machine->bus, stepping))
        return;
    struct kept_step *step = history_find(&stepping->history, number);
    if (!step)
        return;

    struct error error;
    if (!history_roll_back(&stepping->history, step, &error))
        outcome_explain(&machine->bus.outcome, OUTCOME_FAILED, "%s", error.text);
}

/* Returns whether the guest's kernel had offered a buffer for any of the requests. */
static bool ask_for_trees(struct bus *bus, uint64_t wanted)
{
    bool is_heard = false;
    size_t number = 0;
    for (size_t i = DEVICE_FIRST_GRANT; i < bus->device_count; i++) {
        struct virtio *console = bus->devices[i];
        if (!is_export(console))
            continue;

        if (wanted & (1ULL << number)) {
            virtio_hold(console, VIRTIO_RECEIVE, HELD_FOR_HANDOVER, false);

            /* A throttle must not delay the request, which moves no bytes. */
            struct throttle *throttle = console->throttle;
            console->throttle = NULL;
            is_heard |= virtio_serve(console, VIRTIO_RECEIVE);
            console->throttle = throttle;
        }
        number++;
    }
    return is_heard;
}

/* A kernel that cannot be asked sends its trees when its program ends, as one in steps now may. */
static void end_input(struct bus *bus)
{
    struct virtio *stdio = bus->devices[DEVICE_STDIO];
    virtio_hold(stdio, VIRTIO_RECEIVE, HELD_FOR_HANDOVER | HELD_FOR_PROMPT, false);
    virtio_serve(stdio, VIRTIO_RECEIVE);
}

void last_run_begin(struct last_run *last_run, struct machine *machine, struct stepping *stepping,
                    const struct monitor_handover *request)
{
    struct bus *bus = &machine->bus;
    bool is_stepped = stepping->history.machine != NULL;
    if (last_run->state == LAST_RUN_BEGUN)
        return;
    last_run->state = LAST_RUN_BEGUN;

    if (request->rolls_back)
        roll_back(machine, stepping, request->step);
    if (ended_by_streams(bus))
        bus->outcome.kind = OUTCOME_RUNNING;

    cut_off(machine);
    if (is_stepped)
        stepping_answer(stepping, machine, MONITOR_FINISH, 0, -1);
    bus_raise(bus, FIRST_CPU);

    if (has_begun_to_send(bus))
        return;
    if (ask_for_trees(bus, request->wanted))
        return;
    if (is_stepped)
        end_input(bus);
    else
        outcome_end(&bus->outcome, OUTCOME_STOPPED, 0);
}

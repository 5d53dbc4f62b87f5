/* The monitor process: it makes a VM, enters its jail, is told the task, and runs it. */
#include "vmm/monitor.h"

#include <assert.h>
#include <errno.h>
#include <linux/virtio_mmio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/channel.h"
#include "devices/console.h"
#include "devices/net.h"
#include "devices/notes.h"
#include "guest/abi/machine.h"
#include "vmm/checkpoint/saved.h"
#include "vmm/checkpoint/stepping.h"
#include "vmm/checkpoint/warm.h"
#include "vmm/confine.h"
#include "vmm/disk.h"
#include "vmm/machine.h"
#include "vmm/protocol.h"

_Static_assert(DEVICE_FIRST_GRANT + 2 * MONITOR_DEVICES_MAX <= BUS_DEVICES_MAX,
               "all must fit the bus");

/* Until the task has come, the only other thing that the launcher sends is STOP. */
static bool receive_part(struct machine *machine, uint32_t type, void *data, size_t size, int *fds)
{
    struct message message = {0, data, size, fds, fds ? CHANNEL_FDS_MAX : 0};
    if (channel_receive(FD_CHANNEL, &message) && message.type == type && message.size == size)
        return true;
    if (message.type == MESSAGE_STOP)
        outcome_end(&machine->bus.outcome, OUTCOME_STOPPED, 0);
    return outcome_fail(&machine->bus.outcome, "the monitor cannot receive its task: %s",
                        strerror(errno));
}

static struct virtio *new_grant_device(const struct monitor_device *device, int fd)
{
    switch (device->role) {
    case MONITOR_LOWER:
        return disk_new_file(MACHINE_ROLE_LOWER, fd, device->size, false);
    case MONITOR_SPILL:
        return disk_new_file(MACHINE_ROLE_SPILL, fd, device->size, true);
    case MONITOR_DISK:
        return disk_new_file(MACHINE_ROLE_DISK, fd, device->size, device->writable);
    case MONITOR_EXPORT:
        return console_new(MACHINE_ROLE_EXPORT, -1, fd, CONSOLE_NO_LIMIT);
    default:
        return net_new(fd);
    }
}

static void add_grant_device(struct bus *bus, const struct monitor_device *message, int fd,
                             const char *path)
{
    assert(bus->device_count < BUS_DEVICES_MAX);
    struct virtio *device = bus->devices[bus->device_count++] = new_grant_device(message, fd);
    device->path = path;
    device->size = message->size;
}

static void add_devices(struct machine *machine, const struct monitor_task *task, const int *fds)
{
    struct bus *bus = &machine->bus;
    uint64_t limit = MIN(task->output_limit, CONSOLE_NO_LIMIT - 1);
    bus->devices[DEVICE_STDIO] =
        console_new(MACHINE_ROLE_STDIO, FD_TASK_STDIN, FD_TASK_STDOUT, limit);
    bus->devices[DEVICE_STDERR] = console_new(MACHINE_ROLE_STDERR, -1, FD_TASK_STDERR, limit);
    bus->devices[DEVICE_NOTES] = notes_new(FD_NOTES, task->trace ? limit : 0);
    bus->devices[DEVICE_ROOT] = disk_new_root(&machine->image);
    bus->device_count = DEVICE_FIRST_GRANT;
    /* Guard: fixed-devices */
    console_resize(bus->devices[DEVICE_STDIO], task->terminal);

    for (size_t i = 0; i < task->device_count; i++) {
        const struct monitor_device *device = &task->devices[i];
        const char *path = device->path ? machine->strings + device->path : NULL;
        /* A volume that is empty now may not be when a checkpoint is resumed. */
        if (machine->resumable && device->role == MONITOR_SPILL &&
            bus->devices[bus->device_count - 1]->path != path)
            add_grant_device(bus, &(struct monitor_device){.role = MONITOR_LOWER}, -1, path);
        add_grant_device(bus, device, fds[i], path);
    }
}

static bool receive_task(struct machine *machine, struct monitor_task *task)
{
    int fds[CHANNEL_FDS_MAX] = {0};
    if (!receive_part(machine, MESSAGE_TASK, task, sizeof *task, fds))
        return false;
    machine->image = task->image;
    machine->image.fd = fds[0];
    task->checkpoints.file = fds[1 + task->device_count];

    char *strings = machine->strings = xcalloc(task->strings_size, 1);
    for (size_t at = 0; at < task->strings_size; at += CHANNEL_SIZE_MAX)
        if (!receive_part(machine, MESSAGE_STRINGS, strings + at,
                          MIN(task->strings_size - at, CHANNEL_SIZE_MAX), NULL))
            return false;
    machine->tree = (struct tree){
        .program = strings,
        .workdir = strings + task->workdir,
        .ca = strings + task->ca,
        .args = {strings, task->env},
        .env = {strings + task->env, task->workdir - task->env},
        .spawn = task->spawn,
        .trace = task->trace,
        .terminal_input = task->terminal_input,
        .counter_khz = machine->vm.counter_khz,
    };
    machine->resumable = task->checkpoints.stepped || task->checkpoints.start != MONITOR_BOOTS;
    add_devices(machine, task, fds + 1);
    return true;
}

static void hold_streams(struct bus *bus, bool hold)
{
    for (size_t i = DEVICE_STDIO; i <= DEVICE_NOTES; i++) {
        virtio_hold(bus->devices[i], VIRTIO_RECEIVE, HELD_FOR_PROMPT, hold);
        virtio_hold(bus->devices[i], VIRTIO_TRANSMIT, HELD_FOR_PROMPT, hold);
    }
    /* The others are polled. */
    bus->timer.pending |= virtio_serve(bus->devices[DEVICE_NOTES], VIRTIO_TRANSMIT);
}

/* Returns false if the launcher wants the monitor gone. */
static bool serve_request(struct machine *machine, struct stepping *stepping)
{
    struct bus *bus = &machine->bus;
    union {
        struct console_size size;
        struct question_message question;
    } body = {0};
    int fd = -1;
    struct message request = {.data = &body, .size = sizeof body, .fds = &fd, .fd_count = 1};
    switch (channel_receive(FD_CHANNEL, &request) ? request.type : MESSAGE_STOP) {
    case MESSAGE_HOLD:
    case MESSAGE_RELEASE:
        hold_streams(bus, request.type == MESSAGE_HOLD);
        return channel_send(FD_CHANNEL, MESSAGE_DONE, NULL, 0);
    case MESSAGE_RESIZE:
        console_resize(bus->devices[DEVICE_STDIO], body.size);
        bus->devices[DEVICE_STDIO]->registers.interrupt_status |= VIRTIO_MMIO_INT_CONFIG;
        bus->timer.pending = true;
        return true;
    case MESSAGE_QUESTION:
        stepping_answer(stepping, machine, &body.question, fd);
        return true;
    default:
        return false;
    }
}

/* Notes the time, unless it has before. Reading the clock takes no system call. Always true. */
static bool mark(uint64_t *moment)
{
    *moment = *moment ?: clock_ns(CLOCK_MONOTONIC);
    return true;
}

static void report_once(bool *told, enum monitor_report report)
{
    told[report] = told[report] || channel_send(FD_CHANNEL, report, NULL, 0);
}

static void serve(struct machine *machine, struct stepping *stepping, struct warm *warm,
                  uint64_t *marks)
{
    bool told[MESSAGE_PAUSED] = {[MESSAGE_WANTS_INPUT] = !machine->tree.terminal_input};
    mark(&marks[MARK_FIRST_INSTRUCTION]);
    for (;;) {
        if (machine->bus.outcome.output_bytes)
            mark(&marks[MARK_FIRST_OUTPUT]);
        for (unsigned meter = 0; meter < METERS; meter++)
            if (machine->bus.throttle.owed[meter] >= THROTTLE_FELT)
                report_once(told, MESSAGE_THROTTLED + meter);
        if (warm->making)
            warm_watch(warm, machine);
        bool paused = stepping_is_paused(stepping, machine);
        if (!paused && !machine_is_running(machine))
            return;
        if (!told[MESSAGE_WANTS_INPUT] && machine_wants_input(machine))
            report_once(told, MESSAGE_WANTS_INPUT);
        bool requested = paused ? machine_stand_still(machine, TIMER_NEVER) : machine_turn(machine);
        if (requested && !serve_request(machine, stepping))
            return;
    }
}

static bool start_guest(struct machine *machine, const struct monitor_checkpoints *checkpoints,
                        struct warm *warm, struct error *error)
{
    switch (checkpoints->start) {
    case MONITOR_RESUMES:
        return saved_load(machine, checkpoints, NULL, error);
    case MONITOR_STARTS_WARM:
        return warm_start(warm, machine, checkpoints, error);
    case MONITOR_BOOTS_AND_SAVES:
        return warm_boot(warm, machine, checkpoints->file, error);
    default:
        return machine_boot(machine, error);
    }
}

static bool run(struct machine *machine, uint64_t *marks, struct error *error)
{
    struct cpu_offer offer;
    struct monitor_task task;
    struct stepping stepping = {0};
    struct warm warm = {0};
    mark(&marks[MARK_MAIN]);
    if (!vm_create(&machine->vm, error) ||
        !receive_part(machine, MESSAGE_CPU, &offer, sizeof offer, NULL) ||
        !cpu_set_up(&machine->vm, &offer, error) || !machine_prepare_to_run(machine, error) ||
        !mark(&marks[MARK_VM_MADE]) || !monitor_confine(error) || !mark(&marks[MARK_JAILED]) ||
        !receive_task(machine, &task) || !mark(&marks[MARK_TASK_RECEIVED]) ||
        !vm_map_ram(&machine->bus.ram, task.memory & ~(RAM_PAGE - 1), error))
        return false;
    bus_throttle(&machine->bus, &task.throttle, DEVICE_ROOT);
    const struct monitor_checkpoints *checkpoints = &task.checkpoints;
    if (checkpoints->stepped || checkpoints->start == MONITOR_BOOTS_AND_SAVES) {
        machine->bus.ram.written = &machine->written;
        page_set_init(&machine->written, task.memory / RAM_PAGE);
    }
    machine->vm.logs_writes = checkpoints->stepped;
    if (!start_guest(machine, checkpoints, &warm, error) ||
        (checkpoints->stepped && !stepping_begin(&stepping, machine, error)))
        return false;
    if (!checkpoints->stepped)
        snapshot_announce(machine);
    serve(machine, &stepping, &warm, marks);
    mark(&marks[MARK_FIRST_OUTPUT]);
    mark(&marks[MARK_GUEST_ENDED]);
    notes_flush(machine->bus.devices[DEVICE_NOTES]);
    outcome_end(&machine->bus.outcome, OUTCOME_STOPPED, 0);
    return true;
}

int monitor_main(void)
{
    struct machine machine = {0};
    struct error error = {""};
    struct monitor_answer last = {0};
    if (!run(&machine, last.marks, &error))
        outcome_explain(&machine.bus.outcome, OUTCOME_FAILED, "%s", error.text);
    last.outcome = machine.bus.outcome;
    channel_send(FD_CHANNEL, MESSAGE_ENDED, &last, sizeof last);
    _exit(0);
}

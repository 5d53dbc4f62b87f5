/* The monitor process: it makes a VM, enters its jail, is told the task, and runs it. */
#include "vmm/monitor.h"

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
#include "vmm/confine.h"
#include "vmm/disk.h"
#include "vmm/machine.h"
#include "vmm/protocol.h"

_Static_assert(DEVICE_FIRST_GRANT + MONITOR_DEVICES_MAX <= BUS_DEVICES_MAX, "all must fit the bus");

/* Until the task has come, the only other thing that the launcher sends is STOP. */
static bool receive_part(struct machine *machine, uint32_t type, void *data, size_t size, int *fd)
{
    struct message message = {.data = data, .size = size, .fds = fd, .fd_count = fd != NULL};
    if (channel_receive(FD_CHANNEL, &message) && message.type == type && message.size == size &&
        message.fd_count == (fd != NULL))
        return true;
    if (message.type == MESSAGE_STOP)
        outcome_end(&machine->bus.outcome, OUTCOME_STOPPED, 0);
    return outcome_fail(&machine->bus.outcome, "the monitor cannot receive its task: %s",
                        strerror(errno));
}

static struct virtio *new_grant_device(const struct device_message *device, int fd)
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

static bool receive_devices(struct machine *machine, const struct task_message *task,
                            const char *path)
{
    struct bus *bus = &machine->bus;
    uint64_t limit = MIN(task->output_limit, CONSOLE_NO_LIMIT - 1);
    bus->devices[DEVICE_STDIO] =
        console_new(MACHINE_ROLE_STDIO, FD_TASK_STDIN, FD_TASK_STDOUT, limit);
    bus->devices[DEVICE_STDERR] = console_new(MACHINE_ROLE_STDERR, -1, FD_TASK_STDERR, limit);
    bus->devices[DEVICE_NOTES] = notes_new(FD_NOTES, task->trace ? limit : 0);
    bus->devices[DEVICE_ROOT] = disk_new_root(&machine->image);
    bus->device_count = DEVICE_FIRST_GRANT;
    console_resize(bus->devices[DEVICE_STDIO], task->terminal);

    for (size_t i = 0; i < task->device_count; i++, path += strlen(path) + 1) {
        struct device_message message;
        int fd;
        if (!receive_part(machine, MESSAGE_DEVICE, &message, sizeof message, &fd))
            return false;
        struct virtio *device = new_grant_device(&message, fd);
        device->path = *path ? path : NULL;
        device->size = message.size;
        bus->devices[bus->device_count++] = device;
    }
    return true;
}

static bool receive_task(struct machine *machine, struct task_message *task)
{
    int image_fd;
    if (!receive_part(machine, MESSAGE_TASK, task, sizeof *task, &image_fd))
        return false;
    machine->image = task->image;
    machine->image.fd = image_fd;

    char *strings = machine->strings = xcalloc(task->strings_size, 1);
    for (size_t at = 0; at < task->strings_size; at += CHANNEL_SIZE_MAX)
        if (!receive_part(machine, MESSAGE_STRINGS, strings + at,
                          MIN(task->strings_size - at, CHANNEL_SIZE_MAX), NULL))
            return false;
    machine->task = (struct tree_task){
        .program = strings + task->program,
        .workdir = strings + task->workdir,
        .ca = strings + task->ca,
        .args = {strings + task->args, task->env - task->args},
        .env = {strings + task->env, task->paths - task->env},
        .spawn = task->spawn,
        .trace = task->trace,
        .terminal_input = task->terminal_input,
    };
    machine->reports_reading = task->terminal_input;
    return receive_devices(machine, task, strings + task->paths);
}

static void hold_streams(struct bus *bus, bool hold)
{
    for (size_t i = DEVICE_STDIO; i <= DEVICE_NOTES; i++) {
        bus->devices[i]->held = hold;
        bus->timer.pending |= virtio_serve(bus->devices[i], VIRTIO_TRANSMIT);
    }
}

static void serve_request(struct machine *machine)
{
    struct bus *bus = &machine->bus;
    struct console_size size = {0};
    struct message request = {.data = &size, .size = sizeof size};
    switch (channel_receive(FD_CHANNEL, &request) ? request.type : MESSAGE_STOP) {
    case MESSAGE_HOLD:
    case MESSAGE_RELEASE:
        hold_streams(bus, request.type == MESSAGE_HOLD);
        channel_send(FD_CHANNEL, MESSAGE_DONE, NULL, 0);
        break;
    case MESSAGE_RESIZE:
        console_resize(bus->devices[DEVICE_STDIO], size);
        bus->devices[DEVICE_STDIO]->registers.interrupt_status |= VIRTIO_MMIO_INT_CONFIG;
        bus->timer.pending = true;
        break;
    default:
        outcome_end(&bus->outcome, OUTCOME_STOPPED, 0);
    }
}

static void serve(struct machine *machine)
{
    for (enum pause pause; (pause = machine_run(machine)) != PAUSE_ENDED;) {
        if (pause == PAUSE_REQUEST)
            serve_request(machine);
        else
            channel_send(FD_CHANNEL, MESSAGE_WANTS_INPUT, NULL, 0);
    }
    notes_flush(machine->bus.devices[DEVICE_NOTES]);
}

static bool start(struct machine *machine, struct error *error)
{
    struct task_message task;
    return vm_create(&machine->vm, error) && machine_prepare_to_run(machine, error) &&
           monitor_confine(error) && receive_task(machine, &task) &&
           vm_map_ram(&machine->bus.ram, task.memory & ~(RAM_PAGE - 1), error) &&
           machine_boot(machine, error);
}

int monitor_main(void)
{
    struct machine machine = {0};
    struct outcome *outcome = &machine.bus.outcome;
    struct error error = {""};
    if (start(&machine, &error))
        serve(&machine);
    else
        outcome_explain(outcome, OUTCOME_FAILED, "%s", error.text);
    channel_send(FD_CHANNEL, MESSAGE_ENDED, outcome, sizeof *outcome);
    _exit(0);
}

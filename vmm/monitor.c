/*
 * The monitor process, from its start to its end. Read run() first: it makes an empty VM, is
 * told the task, enters its jail, starts the guest, and serves it until it ends.
 *
 * It trusts the launcher, whose messages it takes as they are. It trusts nothing of the guest's,
 * and the guest's kernel is a part of the guest. In case that distrust has a hole, the process
 * holds nothing worth stealing: only the descriptors of this one task, and no way to get another.
 */
#include "vmm/monitor.h"

#include <string.h>
#include <unistd.h>

#include "base/channel.h"
#include "devices/notes.h"
#include "vmm/backend.h"
#include "vmm/checkpoint/warm.h"
#include "vmm/confine.h"
#include "vmm/last_run.h"
#include "vmm/receive.h"
#include "vmm/run.h"
#include "vmm/threads.h"

/* All that the process holds. */
struct monitor_state {
    struct machine machine;
    struct stepping stepping;
    struct warm warm;
    struct last_run last_run;
    bool told[MESSAGE_PAUSED]; /* the reports that the launcher has had, of those sent only once */
    uint64_t marks[MONITOR_MARKS];
};

/* Notes when a moment was first reached. Reading the clock takes no system call. */
static void mark(struct monitor_state *state, enum monitor_mark moment)
{
    if (!state->marks[moment])
        state->marks[moment] = clock_ns(CLOCK_MONOTONIC);
}

/* Does all that needs /dev/kvm, or another system call that the jail forbids. */
static bool create_vm(struct machine *machine, struct error *error)
{
    /* It is closed on return, so that the jailed monitor cannot make another VM. */
    CLEANUP(close_fd) int kvm = backend_open(error);
    if (kvm < 0)
        return false;
    if (!cpu_ask_kvm(kvm, &machine->offer, error))
        return false;
    if (!vm_create(&machine->vm, kvm, error))
        return false;

    struct vcpu *first = &machine->cpus[0].vcpu;
    if (!vm_create_vcpu(&machine->vm, 0, first, error))
        return false;

    if (!cpu_set_up(first, &machine->offer, error))
        return false;

    return thread_begin_first(machine, error);
}

/* The guest's memory is this one mapping, whose size is the memory limit. */
static bool create_ram(struct machine *machine, const struct monitor_task *task,
                       struct error *error)
{
    if (!vm_map_ram(&machine->bus.ram, task->memory & ~(RAM_PAGE - 1), error))
        return false;

    /* A checkpoint must know which pages the devices wrote, and a step also which the CPU did. */
    const struct monitor_checkpoints *checkpoints = &task->checkpoints;
    if (checkpoints->stepped || checkpoints->start == MONITOR_BOOTS_AND_SAVES) {
        page_set_init(&machine->written, task->memory / RAM_PAGE);
        machine->bus.ram.written = &machine->written;
    }
    machine->vm.logs_writes = checkpoints->stepped;
    return true;
}

static bool load_guest(struct machine *machine, struct warm *warm,
                       const struct monitor_checkpoints *checkpoints, struct error *error)
{
    switch (checkpoints->start) {
    case MONITOR_RESUMES:
        return saved_load(machine, checkpoints, NULL, error);
    case MONITOR_STARTS_WARM:
        return warm_start(warm, machine, checkpoints, error);
    case MONITOR_BOOTS_AND_SAVES:
    case MONITOR_BOOTS_ON_TRIAL:
        return warm_boot(warm, machine, checkpoints, error);
    default:
        return machine_boot(machine, error);
    }
}

static bool start_guest(struct monitor_state *state, const struct monitor_task *task,
                        struct error *error)
{
    struct machine *machine = &state->machine;
    machine->bus.cpu_count = task->cpus;
    if (!create_ram(machine, task, error))
        return false;

    /* The streams and the notes come before the root, and are never throttled. */
    bus_throttle(&machine->bus, &task->throttle, DEVICE_ROOT);

    if (!load_guest(machine, &state->warm, &task->checkpoints, error))
        return false;

    /* A stepped guest starts paused. If it was restored, it is told so when it first runs. */
    if (task->checkpoints.stepped)
        return stepping_begin(&state->stepping, machine, task->checkpoints.live, error);

    snapshot_announce(machine);
    return true;
}

static void report_once(struct monitor_state *state, enum monitor_report report)
{
    if (!state->told[report])
        state->told[report] = channel_send(FD_CHANNEL, report, NULL, 0);
}

static void report_throttles(struct monitor_state *state)
{
    const struct throttle *throttle = &state->machine.bus.throttle;
    for (unsigned meter = 0; meter < METERS; meter++)
        if (throttle->owed[meter] >= THROTTLE_FELT)
            report_once(state, MESSAGE_THROTTLED + meter);
}

/* The launcher leaves the user's terminal alone until the guest reads from it. */
static void report_first_read(struct monitor_state *state)
{
    struct machine *machine = &state->machine;
    if (!machine->tree.terminal_input || state->told[MESSAGE_WANTS_INPUT])
        return;
    if (machine_wants_input(machine))
        report_once(state, MESSAGE_WANTS_INPUT);
}

static void hold_streams(struct bus *bus, bool hold)
{
    for (size_t i = DEVICE_STDIO; i <= DEVICE_NOTES; i++) {
        virtio_hold(bus->devices[i], VIRTIO_RECEIVE, HELD_FOR_PROMPT, hold);
        virtio_hold(bus->devices[i], VIRTIO_TRANSMIT, HELD_FOR_PROMPT, hold);
    }

    /* The run loop polls the streams, but not the notes, so those that waited are shown now. */
    bus_serve_all(bus);

    /* If the launcher has gone, the next request shows it. */
    channel_send(FD_CHANNEL, MESSAGE_DONE, NULL, 0);
}

static void resize_terminal(struct bus *bus, struct console_size size)
{
    console_resize(bus->devices[DEVICE_STDIO], size);
    bus_raise(bus, FIRST_CPU);
}

/* Carries out the request that waits. False if it is to stop, or the launcher has gone. */
static bool serve_request(struct monitor_state *state)
{
    struct machine *machine = &state->machine;
    union {
        struct console_size size;
        uint64_t step;
        struct monitor_handover handover;
    } body = {0};
    int fds[SCRATCH_FILES] = {-1, -1}; /* no request has more */
    struct message request = {
        .data = &body, .size = sizeof body, .fds = fds, .fd_count = ARRAY_COUNT(fds)};
    if (!channel_receive(FD_CHANNEL, &request))
        return false;

    switch (request.type) {
    case MESSAGE_HOLD:
    case MESSAGE_RELEASE:
        hold_streams(&machine->bus, request.type == MESSAGE_HOLD);
        return true;
    case MESSAGE_RESIZE:
        resize_terminal(&machine->bus, body.size);
        return true;
    case MESSAGE_HANDOVER:
        last_run_begin(&state->last_run, machine, &state->stepping, &body.handover);
        return true;
    case MESSAGE_SCRATCH:
        scratch_attach(&machine->scratch, fds, request.fd_count);
        return true;
    case MESSAGE_STOP:
        return false;
    default:
        stepping_answer(&state->stepping, machine, request.type, body.step, fds[0]);
        return true;
    }
}

static void report_hints(struct machine *machine)
{
    const struct buffer *hints = notes_hints(machine->bus.devices[DEVICE_NOTES]);
    if (hints->size > 0)
        channel_send(FD_CHANNEL, MESSAGE_HINTS, hints->data, hints->size);
}

/* Returns when the guest has ended, or the launcher wants the monitor gone. */
static void serve(struct monitor_state *state)
{
    struct machine *machine = &state->machine;
    for (;;) {
        if (machine->bus.outcome.output_bytes)
            mark(state, MARK_FIRST_OUTPUT);
        report_throttles(state);

        /* Such a guest has no files yet, and once it is cut off it would make a bad warm start. */
        if (state->warm.making && state->last_run.state == LAST_RUN_BEGUN)
            return;
        if (state->warm.making)
            warm_watch(&state->warm, machine);

        /* A stepped guest that has ended is only paused, since it may yet be rolled back. */
        bool paused = stepping_is_paused(&state->stepping, machine);
        if (!paused && !machine_is_running(machine)) {
            if (!last_run_is_awaited(&state->last_run, machine, &state->stepping))
                return;
            paused = true;
        }
        report_first_read(state);

        bool request_waits;
        if (paused)
            request_waits = machine_stand_still(machine);
        else
            request_waits = machine_turn(machine);
        if (!request_waits)
            continue;

        if (!serve_request(state))
            return;
    }
}

/* A failure leaves its reason either in `error` or as the machine's outcome. */
static bool run(struct monitor_state *state, struct error *error)
{
    struct machine *machine = &state->machine;
    mark(state, MARK_MAIN);

    if (!create_vm(machine, error))
        return false;
    mark(state, MARK_VM_MADE);

    /* The jail depends on the number of vCPUs. */
    struct monitor_task task;
    if (!receive_description(machine, &task))
        return false;
    mark(state, MARK_TASK_RECEIVED);

    /* From here on the monitor can open nothing. Of the task it has only sizes and descriptors. */
    if (!monitor_confine(task.cpus, error))
        return false;
    mark(state, MARK_JAILED);

    if (!receive_task(machine, &task))
        return false;

    if (!start_guest(state, &task, error))
        return false;
    mark(state, MARK_FIRST_INSTRUCTION);

    serve(state);
    mark(state, MARK_FIRST_OUTPUT);
    mark(state, MARK_GUEST_ENDED);

    notes_flush(machine->bus.devices[DEVICE_NOTES]);
    report_hints(machine);
    return true;
}

int monitor_main(void)
{
    static struct monitor_state state; /* so that its pages for further vCPUs stay untouched */
    struct outcome *outcome = &state.machine.bus.outcome;
    struct error error = {""};

    /* The first ending stands, so neither of these replaces one that the guest has come to. */
    if (run(&state, &error))
        outcome_end(outcome, OUTCOME_STOPPED, 0);
    else
        outcome_explain(outcome, OUTCOME_FAILED, "%s", error.text);

    struct monitor_answer last = {.outcome = *outcome};
    memcpy(last.marks, state.marks, sizeof last.marks);
    channel_send(FD_CHANNEL, MESSAGE_ENDED, &last, sizeof last);
    _exit(0);
}

/*
 * The run loop. One thread runs the vCPU and the devices in turn, so the guest never changes memory
 * under a device.
 *
 * While the guest sleeps, the thread sleeps in ppoll. While it computes, only a signal gets the
 * thread back. A host timer sends one when the guest's alarm is due, and also at short intervals
 * while a buffer waits on a descriptor, since a stream that others share cannot be made to signal.
 * The guest sees those intervals only if a buffer was used.
 *
 * It trusts KVM to say truly why the guest exited. The address, width and data of an access are the
 * guest's choice. Every exit passes through handle_exit, which serves only an access to an address.
 */
#include "vmm/run.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "guest/abi/machine.h"
#include "vmm/cpu.h"
#include "vmm/protocol.h"

/* The interval doubles while nothing arrives, until it costs the guest under 1% of its time. */
#define POLL_INTERVAL_MIN (NS_PER_MS / 2)
#define POLL_INTERVAL_MAX (4 * NS_PER_MS)

/* A guest that has slept this long counts as idle. */
#define IDLE_NS (100 * NS_PER_MS)

/* KVM's flag: while it is set, KVM_RUN returns at once. It also tells us that a signal has come. */
static volatile uint8_t *immediate_exit;

/* A signal ends a KVM_RUN that is under way. The flag covers one that comes just before it. */
static void on_signal(int signal)
{
    (void)signal;
    *immediate_exit = 1;
}

/* Only job control and our two signals get through: the launcher decides what Ctrl-C means. */
static bool set_up_signals(void)
{
    /* Without SA_RESTART, so that the signal also ends a read or write that has blocked. */
    const struct sigaction action = {.sa_handler = on_signal};
    if (sigaction(SIGALRM, &action, NULL) != 0)
        return false;
    if (sigaction(REQUEST_SIGNAL, &action, NULL) != 0)
        return false;

    static const int let_through[] = {SIGALRM, REQUEST_SIGNAL, SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < ARRAY_COUNT(let_through); i++)
        sigdelset(&blocked, let_through[i]);
    return sigprocmask(SIG_SETMASK, &blocked, NULL) == 0;
}

bool machine_prepare_to_run(struct machine *machine, struct error *error)
{
    immediate_exit = &machine->vm.run->immediate_exit;
    *immediate_exit = 1; /* a request may have come before the handler */
    machine->host_alarm = TIMER_NEVER;
    machine->turn_deadline = TIMER_NEVER;
    machine->poll_interval = POLL_INTERVAL_MAX;

    if (!set_up_signals())
        return fail_errno(error, "cannot set up the monitor's signals");
    if (timer_create(CLOCK_MONOTONIC, NULL, &machine->host_timer) != 0)
        return fail_errno(error, "cannot create the guest's timer");
    return true;
}

static uint64_t next_deadline(const struct machine *machine, bool computing)
{
    uint64_t deadline = MIN(machine->bus.timer.deadline, machine->turn_deadline);
    return MIN(deadline, throttle_deadline(&machine->bus.throttle, computing));
}

/* As poll, but it may return 0 before the deadline. */
static int wait_until(struct machine *machine, struct pollfd *watches, size_t count, uint64_t until)
{
    uint64_t left = until - MIN(clock_ns(CLOCK_MONOTONIC), until);
    bool may_become_idle = !machine->shrunk && left > IDLE_NS;
    struct timespec timeout = timespec_from_ns(may_become_idle ? IDLE_NS : left);

    int ready = ppoll(watches, count, &timeout, NULL);
    if (ready < 0 && errno != EINTR)
        outcome_explain(&machine->bus.outcome, OUTCOME_FAILED, "the monitor cannot wait: %s",
                        strerror(errno));

    if (ready == 0 && may_become_idle)
        machine_shrink(machine);
    return ready;
}

bool machine_stand_still(struct machine *machine, uint64_t until)
{
    struct pollfd channel = {.fd = FD_CHANNEL, .events = POLLIN};
    return wait_until(machine, &channel, 1, until) > 0;
}

/* Serves the devices that are ready by `until`, which may be 0. Returns whether a request waits. */
static bool poll_devices(struct machine *machine, uint64_t until)
{
    struct bus *bus = &machine->bus;
    struct pollfd watches[1 + BUS_WATCHES_MAX];
    struct pollfd *channel = &watches[0];
    struct pollfd *queues = &watches[1];
    *channel = (struct pollfd){.fd = FD_CHANNEL, .events = POLLIN};
    bus_watch(bus, queues);

    /* Looking at the rings may have shown that one is broken. */
    if (!machine_is_running(machine))
        until = 0;
    int ready = wait_until(machine, watches, 1 + bus->device_count * VIRTIO_QUEUES_MAX, until);

    machine->poll_interval = MIN(2 * machine->poll_interval, POLL_INTERVAL_MAX);
    if (ready <= 0)
        return false;
    if (bus_serve_ready(bus, queues))
        machine->poll_interval = POLL_INTERVAL_MIN;

    if (!channel->revents)
        return false;
    *immediate_exit = 1; /* several requests may share one signal, so look again next time */
    return true;
}

/* An access to an address at which KVM knows of no RAM. */
static void access_memory(struct machine *machine)
{
    struct bus *bus = &machine->bus;
    struct kvm_run *run = machine->vm.run;
    uint64_t address = run->mmio.phys_addr;
    uint32_t width = MIN(run->mmio.len, (uint32_t)sizeof run->mmio.data);
    bool writing = run->mmio.is_write;

    void *ram = ram_range(&bus->ram, address, width, writing);
    if (!ram) {
        bus_access(bus, address, run->mmio.data, width, writing);
        return;
    }

    /* It is the first touch of RAM that has not been attached yet: see MACHINE_RAM_EAGER. */
    struct error error;
    if (!vm_attach_ram(&machine->vm, &bus->ram, address - MACHINE_RAM_BASE + width, &error)) {
        outcome_explain(&bus->outcome, OUTCOME_FAILED, "%s", error.text);
        return;
    }
    if (writing)
        memcpy(ram, run->mmio.data, width);
    else
        memcpy(run->mmio.data, ram, width);
}

static const char *describe_exit(uint32_t reason)
{
    switch (reason) {
    case KVM_EXIT_SHUTDOWN:
        return "a triple fault";
    case KVM_EXIT_HLT:
        return "it halted, which this machine has no way to end";
    case KVM_EXIT_IO:
        return "it used an I/O port, and this machine has none";
    case KVM_EXIT_FAIL_ENTRY:
        return "the CPU refuses its state";
    default:
        return "it did something that KVM cannot emulate";
    }
}

static void handle_exit(struct machine *machine)
{
    struct bus *bus = &machine->bus;
    uint32_t reason = machine->vm.run->exit_reason;
    if (reason == KVM_EXIT_MMIO) {
        access_memory(machine);
        return;
    }

    /* cpu_interrupt asked for this one. The next entry raises the interrupt. */
    if (reason == KVM_EXIT_IRQ_WINDOW_OPEN)
        return;

    /* Guard: crashes-fail */
    outcome_explain(&bus->outcome, OUTCOME_CRASHED, "%s", describe_exit(reason));
}

static void handle_failure_to_run(struct outcome *outcome, int cause)
{
    /* One of our signals, which the next turn looks into. */
    if (cause == EINTR)
        return;

    /* Newer kernels start a thread at a VM's first run. To try again would only spin. */
    if (cause == EAGAIN) {
        outcome_explain(outcome, OUTCOME_FAILED,
                        "KVM cannot start the thread that it needs to run the guest: raise the "
                        "limit on processes (`ulimit -u`, or the cgroup's pids.max)");
        return;
    }

    outcome_explain(outcome, OUTCOME_FAILED, "KVM cannot run the guest: %s", strerror(cause));
}

/* Makes sure that a signal takes the vCPU out of the guest by the time that we are needed. */
static void set_host_alarm(struct machine *machine, uint64_t now)
{
    uint64_t deadline = next_deadline(machine, true);
    struct pollfd watches[BUS_WATCHES_MAX];
    bool buffer_waits = bus_watch(&machine->bus, watches);
    if (buffer_waits)
        deadline = MIN(deadline, now + machine->poll_interval);

    if (machine->host_alarm <= now)
        machine->host_alarm = TIMER_NEVER;

    /* An alarm that comes too early is left to fire: that is cheaper than moving it every time. */
    if (deadline >= machine->host_alarm)
        return;

    machine->host_alarm = deadline;
    struct itimerspec setting = {.it_value = timespec_from_ns(deadline)};
    timer_settime(machine->host_timer, TIMER_ABSTIME, &setting, NULL);
}

static void raise_interrupt_if_due(struct machine *machine)
{
    struct timer *timer = &machine->bus.timer;
    machine->vm.run->request_interrupt_window = 0;
    if (!timer->pending || !timer->unmasked)
        return;
    if (!cpu_interrupt(&machine->vm))
        return;

    timer->pending = false;
    timer->unmasked = false;
    machine->interrupted = true;
}

/*
 * Ring 3 cannot mask the interrupt, so it may have come just after the guest decided to sleep. If
 * the guest's first write to the timer since then is a wait, that wait ends at once.
 */
static void prevent_lost_wakeup(struct machine *machine)
{
    struct timer *timer = &machine->bus.timer;
    if (!machine->interrupted || !timer->unmasked)
        return;

    machine->interrupted = false;
    if (timer->waiting)
        timer->pending = true;
}

static void enter_guest(struct machine *machine, uint64_t now)
{
    set_host_alarm(machine, now);
    raise_interrupt_if_due(machine);
    if (!machine_is_running(machine))
        return;

    machine->bus.outcome.exits++;
    if (ioctl(machine->vm.vcpu, KVM_RUN, 0) == 0)
        handle_exit(machine);
    else
        handle_failure_to_run(&machine->bus.outcome, errno);

    prevent_lost_wakeup(machine);
}

/* An alarm that is due is an event, and an event ends a wait. */
static void advance_timer(struct timer *timer, uint64_t now)
{
    if (timer->deadline <= now) {
        timer->deadline = TIMER_NEVER;
        timer->pending = true;
    }
    if (timer->waiting && timer->pending)
        *timer = (struct timer){.deadline = TIMER_NEVER, .unmasked = true};
}

/* Adds the place to the reason for a crash. The devices that report one do not know the CPU. */
static void locate_crash(struct machine *machine)
{
    struct outcome *outcome = &machine->bus.outcome;
    struct outcome crash = *outcome;
    uint64_t place = cpu_instruction_pointer(&machine->vm);

    outcome->kind = OUTCOME_RUNNING; /* or the first reason would stand */
    outcome_explain(outcome, OUTCOME_CRASHED, "the guest crashed at %s %#" PRIx64 ": %s",
                    CPU_INSTRUCTION_POINTER_NAME, place, crash.reason);
}

bool machine_turn(struct machine *machine)
{
    uint64_t throttled_until = bus_stall(&machine->bus);
    if (throttled_until)
        return machine_stand_still(machine, MIN(throttled_until, machine->turn_deadline));
    if (scratch_is_awaited(&machine->scratch))
        return machine_stand_still(machine, machine->turn_deadline);

    /* Between two exits of a busy guest, with no signal, the host has nothing new to look at. */
    struct timer *timer = &machine->bus.timer;
    bool request_waits = false;
    if (*immediate_exit || timer->waiting) {
        *immediate_exit = 0;
        bool sleeps = timer->waiting && !timer->pending;
        request_waits = poll_devices(machine, sleeps ? next_deadline(machine, false) : 0);
    }

    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    advance_timer(timer, now);
    if (!timer->waiting && !request_waits)
        enter_guest(machine, now);

    if (machine->bus.outcome.kind == OUTCOME_CRASHED)
        locate_crash(machine);
    return request_waits;
}

bool machine_wants_input(struct machine *machine)
{
    return virtq_has_chain(&machine->bus.devices[DEVICE_STDIO]->queues[VIRTIO_RECEIVE]);
}

bool machine_is_idle(struct machine *machine)
{
    struct bus *bus = &machine->bus;
    if (!bus->timer.waiting || !machine_wants_input(machine))
        return false;

    /* Input that has already arrived is given to the guest, which makes an event pending. */
    poll_devices(machine, 0);

    for (size_t i = 0; i < bus->device_count; i++)
        if (virtq_has_chain(&bus->devices[i]->queues[VIRTIO_TRANSMIT]))
            return false;
    return !bus->timer.pending && bus->timer.deadline > clock_ns(CLOCK_MONOTONIC);
}

void machine_quiesce(struct machine *machine)
{
    /* One instruction may make several accesses, each of which is an exit. */
    *immediate_exit = 1;
    while (ioctl(machine->vm.vcpu, KVM_RUN, 0) == 0) {
        if (machine->vm.run->exit_reason != KVM_EXIT_MMIO)
            return;
        access_memory(machine);
    }
}

/*
 * The run loop. One thread runs the vCPU and the devices in turn, so the guest never changes memory
 * under a device.
 *
 * While the guest sleeps, the thread sleeps in ppoll. While it computes, only a signal gets the
 * thread back. A host timer sends one when the guest's alarm is due, and also at short intervals
 * while a buffer waits on a descriptor, since a stream that others share cannot be made to signal.
 * The guest sees those intervals only if a buffer was used.
 */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "guest/abi/machine.h"
#include "vmm/machine.h"
#include "vmm/protocol.h"
#include "vmm/x86_64/cpu.h"

/* The interval doubles while nothing arrives, until it costs the guest under 1% of its time. */
#define POLL_INTERVAL_MIN (NS_PER_MS / 2)
#define POLL_INTERVAL_MAX (4 * NS_PER_MS)

#define IDLE_NS (100 * NS_PER_MS)

static volatile uint8_t *immediate_exit;

/* The flag covers a signal that comes just before KVM_RUN. */
static void on_alarm(int signal)
{
    (void)signal;
    *immediate_exit = 1;
}

bool machine_prepare_to_run(struct machine *machine, struct error *error)
{
    immediate_exit = &machine->vm.run->immediate_exit;
    *immediate_exit = 1; /* a request may have come before the handler */
    machine->host_alarm = machine->turn_deadline = TIMER_NEVER;
    machine->poll_interval = POLL_INTERVAL_MAX;

    /* Every other signal stays blocked: the launcher decides what Ctrl-C means. */
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGALRM);
    sigdelset(&blocked, REQUEST_SIGNAL);
    sigdelset(&blocked, SIGTSTP);
    sigdelset(&blocked, SIGTTIN);
    sigdelset(&blocked, SIGTTOU);
    const struct sigaction action = {.sa_handler = on_alarm};
    return (!sigaction(SIGALRM, &action, NULL) && !sigaction(REQUEST_SIGNAL, &action, NULL) &&
            !sigprocmask(SIG_SETMASK, &blocked, NULL) &&
            !timer_create(CLOCK_MONOTONIC, NULL, &machine->host_timer)) ||
           fail_errno(error, "cannot create the guest's timer");
}

/* An alarm that is no longer wanted is left to fire: that is cheaper than moving it every time. */
static void wake_by(struct machine *machine, uint64_t deadline)
{
    if (deadline >= machine->host_alarm)
        return;
    machine->host_alarm = deadline;
    struct itimerspec setting = {.it_value = timespec_from_ns(deadline)};
    timer_settime(machine->host_timer, TIMER_ABSTIME, &setting, NULL);
}

static uint64_t next_deadline(const struct machine *machine, bool computing)
{
    uint64_t throttle = throttle_deadline(&machine->bus.throttle, computing);
    return MIN(MIN(machine->bus.timer.deadline, machine->turn_deadline), throttle);
}

/*
 * A guest starts soonest in huge pages of its own, and idles cheapest in small or shared ones. So
 * when it first idles, a copied checkpoint goes back to sharing its file, and the huge pages in
 * which a small guest's memory ends are given up for the small pages that hold something.
 */
static void shrink(struct machine *machine)
{
    const struct ram *ram = &machine->bus.ram;
    uint64_t start = machine->origin_size;
    uint64_t size = MIN(HUGE_PAGE + -start % HUGE_PAGE, ram->size - start);
    machine->shrunk = true;
    if ((machine->shareable && !vm_move_ram(ram->host, machine->shareable, start)) ||
        (size && !vm_move_ram(ram->host + start, vm_map_private(-1, 0, size), size)))
        outcome_explain(&machine->bus.outcome, OUTCOME_FAILED, "cannot move the guest's memory: %s",
                        strerror(errno));
}

/* As poll, but it may return 0 before the deadline. */
static int wait_until(struct machine *machine, struct pollfd *watches, size_t count, uint64_t until)
{
    uint64_t left = until - MIN(clock_ns(CLOCK_MONOTONIC), until);
    bool may_shrink = !machine->shrunk && left > IDLE_NS;
    struct timespec timeout = timespec_from_ns(may_shrink ? IDLE_NS : left);
    int ready = ppoll(watches, count, &timeout, NULL);
    if (ready == 0 && may_shrink)
        shrink(machine);
    if (ready < 0 && errno != EINTR)
        outcome_explain(&machine->bus.outcome, OUTCOME_FAILED, "the monitor cannot wait: %s",
                        strerror(errno));
    return ready;
}

bool machine_stand_still(struct machine *machine, uint64_t until)
{
    return wait_until(machine, &(struct pollfd){.fd = FD_CHANNEL, .events = POLLIN}, 1, until) > 0;
}

/* Serves what is ready. Returns whether a request waits. */
static bool poll_devices(struct machine *machine, bool may_sleep)
{
    struct bus *bus = &machine->bus;
    struct pollfd watches[1 + BUS_WATCHES_MAX];
    watches[0] = (struct pollfd){.fd = FD_CHANNEL, .events = POLLIN};
    bus_watch(bus, watches + 1);

    bool sleeps = may_sleep && machine_is_running(machine);
    int ready = wait_until(machine, watches, 1 + bus->device_count * VIRTIO_QUEUES_MAX,
                           sleeps ? next_deadline(machine, false) : 0);
    bool used = ready > 0 && bus_serve_ready(bus, watches + 1);
    machine->poll_interval =
        used ? POLL_INTERVAL_MIN : MIN(2 * machine->poll_interval, POLL_INTERVAL_MAX);
    if (ready <= 0 || !watches[0].revents)
        return false;
    *immediate_exit = 1; /* several requests may share one signal */
    return true;
}

static void access_memory(struct machine *machine)
{
    struct bus *bus = &machine->bus;
    struct kvm_run *run = machine->vm.run;
    uint64_t address = run->mmio.phys_addr;
    uint32_t width = MIN(run->mmio.len, (uint32_t)sizeof run->mmio.data);
    bool writing = run->mmio.is_write;
    void *bytes = ram_range(&bus->ram, address, width, writing);
    struct error error;
    if (!bytes)
        bus_access(bus, address, run->mmio.data, width, writing);
    else if (!vm_attach_ram(&machine->vm, &bus->ram, address - MACHINE_RAM_BASE + width, &error))
        outcome_explain(&bus->outcome, OUTCOME_FAILED, "%s", error.text);
    else
        memcpy(writing ? bytes : run->mmio.data, writing ? run->mmio.data : bytes, width);
}

static const char *describe_exit(uint32_t reason)
{
    static const char *const known[] = {
        [KVM_EXIT_SHUTDOWN] = "a triple fault",
        [KVM_EXIT_HLT] = "it halted, which this machine has no way to end",
        [KVM_EXIT_IO] = "it used an I/O port, and this machine has none",
        [KVM_EXIT_FAIL_ENTRY] = "the CPU refuses its state",
    };
    const char *text = reason < ARRAY_COUNT(known) ? known[reason] : NULL;
    return text ?: "it did something that KVM cannot emulate";
}

static void enter_guest(struct machine *machine, uint64_t now)
{
    struct bus *bus = &machine->bus;
    struct kvm_run *run = machine->vm.run;
    struct pollfd watches[BUS_WATCHES_MAX];
    if (machine->host_alarm <= now)
        machine->host_alarm = TIMER_NEVER;
    wake_by(machine, MIN(next_deadline(machine, true),
                         bus_watch(bus, watches) ? now + machine->poll_interval : TIMER_NEVER));
    run->request_interrupt_window = 0;
    if (bus->timer.pending && bus->timer.unmasked && cpu_interrupt(&machine->vm)) {
        bus->timer.pending = bus->timer.unmasked = false;
        machine->interrupted = true;
    }
    if (!machine_is_running(machine))
        return;

    bus->outcome.exits++;
    if (ioctl(machine->vm.vcpu, KVM_RUN, 0) != 0) {
        if (errno != EINTR && errno != EAGAIN)
            outcome_explain(&bus->outcome, OUTCOME_FAILED, "KVM cannot run the guest: %s",
                            strerror(errno));
    } else if (run->exit_reason == KVM_EXIT_MMIO) {
        access_memory(machine);
    } else if (run->exit_reason != KVM_EXIT_IRQ_WINDOW_OPEN) {
        /* Guard: crashes-fail */
        outcome_explain(&bus->outcome, OUTCOME_CRASHED, "%s", describe_exit(run->exit_reason));
    }
    /* Ring 3 cannot mask the interrupt, so it may have come after the guest decided to sleep. */
    if (machine->interrupted && bus->timer.unmasked) {
        bus->timer.pending |= bus->timer.waiting;
        machine->interrupted = false;
    }
}

static void locate_crash(struct machine *machine)
{
    struct outcome *outcome = &machine->bus.outcome;
    struct outcome crash = *outcome;
    outcome->kind = OUTCOME_RUNNING;
    outcome_explain(outcome, OUTCOME_CRASHED, "the guest crashed at rip %#" PRIx64 ": %s",
                    cpu_instruction_pointer(&machine->vm), crash.reason);
}

bool machine_turn(struct machine *machine)
{
    struct timer *timer = &machine->bus.timer;
    uint64_t stall = bus_stall(&machine->bus);
    if (stall)
        return machine_stand_still(machine, MIN(stall, machine->turn_deadline));
    bool requested = false;
    if (*immediate_exit || timer->waiting) {
        *immediate_exit = 0;
        requested = poll_devices(machine, timer->waiting && !timer->pending);
    }
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (timer->deadline <= now) {
        timer->deadline = TIMER_NEVER;
        timer->pending = true;
    }
    if (timer->waiting && timer->pending)
        *timer = (struct timer){.deadline = TIMER_NEVER, .unmasked = true};
    if (!timer->waiting && !requested)
        enter_guest(machine, now);
    if (machine->bus.outcome.kind == OUTCOME_CRASHED)
        locate_crash(machine);
    return requested;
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
    poll_devices(machine, false);
    for (size_t i = 0; i < bus->device_count; i++)
        if (virtq_has_chain(&bus->devices[i]->queues[VIRTIO_TRANSMIT]))
            return false;
    return !bus->timer.pending && bus->timer.deadline > clock_ns(CLOCK_MONOTONIC);
}

void machine_quiesce(struct machine *machine)
{
    *immediate_exit = 1;
    while (ioctl(machine->vm.vcpu, KVM_RUN, 0) == 0 &&
           machine->vm.run->exit_reason == KVM_EXIT_MMIO)
        access_memory(machine);
}

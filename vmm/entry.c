/*
 * Entering the guest, and serving its exit.
 *
 * It trusts KVM to say truly why the guest exited. The address, width and data of an access are the
 * guest's choice. Every exit passes through handle_exit, which serves only an access to an address.
 */
#include "vmm/entry.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>

#include "vmm/cpus.h"
#include "vmm/threads.h"

/* An access to an address at which KVM knows of no RAM. */
static void access_memory(struct processor *cpu)
{
    struct machine *machine = cpu->machine;
    struct bus *bus = &machine->bus;
    struct kvm_run *run = cpu->vcpu.run;
    uint64_t address = run->mmio.phys_addr;
    uint32_t width = MIN(run->mmio.len, (uint32_t)sizeof run->mmio.data);
    bool writing = run->mmio.is_write;

    void *ram = ram_range(&bus->ram, address, width, writing);
    if (!ram) {
        uint64_t started_before = bus->started;
        bus_access(bus, cpu->number, address, run->mmio.data, width, writing);
        if (bus->started != started_before)
            cpus_start(machine, &bus->last_start);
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

static void handle_exit(struct processor *cpu)
{
    struct bus *bus = &cpu->machine->bus;
    uint32_t reason = cpu->vcpu.run->exit_reason;
    if (reason == KVM_EXIT_MMIO) {
        access_memory(cpu);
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

static void raise_interrupt_if_due(struct processor *cpu, struct timer *timer)
{
    cpu->vcpu.run->request_interrupt_window = 0;
    if (!timer->pending || !timer->unmasked)
        return;
    if (!cpu_interrupt(&cpu->vcpu))
        return;

    timer->pending = false;
    timer->unmasked = false;
    timer->interrupted = true;
}

void entry_run(struct processor *cpu, uint64_t deadline, uint64_t now)
{
    struct bus *bus = &cpu->machine->bus;
    thread_set_alarm(cpu, deadline, now);
    raise_interrupt_if_due(cpu, &bus->timers[cpu->number]);
    if (!machine_is_running(cpu->machine))
        return;

    bus->outcome.exits++;
    if (thread_run_guest(cpu) == 0)
        handle_exit(cpu);
    else
        handle_failure_to_run(&bus->outcome, errno);
}

void entry_finish_instruction(struct processor *cpu)
{
    /* One instruction may make several accesses, each of which is an exit. */
    thread_set_kicked(cpu, true);
    while (ioctl(cpu->vcpu.fd, KVM_RUN, 0) == 0) {
        if (cpu->vcpu.run->exit_reason != KVM_EXIT_MMIO)
            return;
        access_memory(cpu);
    }
}

void entry_locate_crash(struct processor *cpu)
{
    struct outcome *outcome = &cpu->machine->bus.outcome;
    if (outcome->kind != OUTCOME_CRASHED || cpu->machine->crash_is_located)
        return;
    cpu->machine->crash_is_located = true;

    struct outcome crash = *outcome;
    uint64_t place = cpu_instruction_pointer(&cpu->vcpu);

    outcome->kind = OUTCOME_RUNNING; /* or the first reason would stand */
    outcome_explain(outcome, OUTCOME_CRASHED, "the guest crashed at %s %#" PRIx64 ": %s",
                    CPU_INSTRUCTION_POINTER_NAME, place, crash.reason);
}

/* Exits from the guest. KVM may give any reason for one, and any address, width and data. */
#include "tests/proofs/models/kvm.h"
#include "tests/proofs/models/monitor.h"

#include "vmm/entry.c"

static struct kvm_run run;

static void exit_in_any_way(void)
{
    take_a_turn();
    run.exit_reason = ANY(uint32_t);
    run.mmio.phys_addr = ANY(uint64_t);
    run.mmio.len = ANY(uint32_t);
    run.mmio.is_write = ANY(uint8_t);
}

static void see_request(unsigned long request, void *argument)
{
    exit_in_any_way();
}

int thread_run_guest(struct processor *cpu)
{
    exit_in_any_way();
    return any_status();
}

void thread_set_alarm(struct processor *cpu, uint64_t deadline, uint64_t now)
{
}

bool cpu_interrupt(struct vcpu *vcpu)
{
    return any_bool();
}

uint64_t cpu_instruction_pointer(const struct vcpu *vcpu)
{
    return ANY(uint64_t);
}

/* CBMC would hold this copy only to the whole of struct kvm_run. */
void *memcpy(void *to, const void *from, size_t size)
{
    CLAIM(size <= sizeof run.mmio.data, "a copy fits the data of an access");
    REQUIRE(is_readable(from, size) && is_writable(to, size));
    return to;
}

/*
 * An access touches only its own bytes of RAM, or goes to the bus.
 *
 * Mutant: `MIN(run->mmio.len, (uint32_t)sizeof run->mmio.data)` -> `run->mmio.len`
 * Without: `if (!ram)`
 */
void prove_exit(void)
{
    make_any_machine();
    struct processor *cpu = &machine.cpus[0];
    cpu->vcpu.run = &run;
    turns_left = 1;

    if (any_bool())
        entry_run(cpu, ANY(uint64_t), ANY(uint64_t));
    else
        entry_finish_instruction(cpu);
    entry_locate_crash(cpu);

    CLAIM(machine_is_sound(), "the machine is sound");
}

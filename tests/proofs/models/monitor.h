/*
 * The contracts of the modules of vmm/. Each stands in for its function only in a harness that does
 * not include the real one.
 */
#pragma once

#include "tests/proofs/models/devices.h"
#include "vmm/checkpoint/warm.h"
#include "vmm/cpus.h"
#include "vmm/disk.h"
#include "vmm/last_run.h"

static struct disk_file grant_file, scratch_file;

static inline bool is_processor(const struct processor *cpu)
{
    return cpu == &machine.cpus[0] || cpu == &machine.cpus[1];
}

bool contract_vm_attach_ram(struct vm *vm, const struct ram *ram, uint64_t size, struct error *set)
{
    vm->attached = any_between(size < ram->size ? size : ram->size, ram->size);
    return any_bool();
}

bool contract_cpu_boot(struct vcpu *vcpu, const struct boot_cpu *start, struct error *set)
{
    REQUIRE(is_readable(start, sizeof *start));
    return any_bool();
}

bool contract_cpu_get_state(const struct vcpu *vcpu, struct cpu_state *state, struct error *set)
{
    REQUIRE(is_writable(state, sizeof *state));
    return any_bool();
}

bool contract_cpu_set_state(struct vcpu *vcpu, const struct cpu_state *state, struct error *set)
{
    REQUIRE(is_readable(state, sizeof *state));
    return any_bool();
}

void contract_thread_kick(struct processor *cpu)
{
    REQUIRE(is_processor(cpu));
}

int contract_thread_sleep(struct processor *cpu, struct pollfd *watches, size_t count, uint64_t ns)
{
    REQUIRE(is_processor(cpu) && is_writable(watches, count * sizeof *watches));
    take_a_turn();
    if (count > 0)
        watches[0].revents = ANY(short);
    return any_bool() ? any_failure() : (int)any_up_to(count);
}

void contract_entry_run(struct processor *cpu, uint64_t deadline, uint64_t now)
{
    REQUIRE(is_processor(cpu));
    take_a_turn();
}

void contract_entry_finish_instruction(struct processor *cpu)
{
    REQUIRE(is_processor(cpu));
    let_guest_act();
}

void contract_entry_locate_crash(struct processor *cpu)
{
    REQUIRE(is_processor(cpu));
}

bool contract_cpus_make(struct machine *made_in, unsigned number, struct error *set)
{
    REQUIRE(number < machine.bus.cpu_count);
    return any_bool();
}

bool contract_cpus_start(struct machine *started_in, const struct boot_cpu *start)
{
    REQUIRE(start->number > 0 && start->number < machine.bus.cpu_count);
    let_guest_end();
    return any_bool();
}

void contract_cpus_stop(struct machine *stopped)
{
    let_guest_act();
    machine.stopped = true;
    machine.parked = machine.made & ~FIRST_CPU;
}

void contract_cpus_let_run(struct machine *running)
{
    machine.stopped = false;
    let_guest_end();
}

bool contract_machine_turn(struct machine *turned)
{
    REQUIRE(machine_is_sound());
    machine.stopped = false;
    take_a_turn();
    return any_bool();
}

bool contract_machine_stand_still(struct machine *still)
{
    return contract_machine_turn(still);
}

bool contract_machine_wants_input(struct machine *asked)
{
    let_guest_end();
    return any_bool();
}

bool contract_machine_is_idle(struct machine *asked)
{
    let_guest_act();
    return any_bool();
}

void contract_machine_settle(struct machine *settled)
{
    contract_cpus_stop(settled);
}

void contract_machine_quiesce(struct machine *quiet)
{
    contract_cpus_stop(quiet);
}

bool contract_machine_wants_its_task(const struct machine *asked)
{
    return any_bool();
}

bool contract_machine_boot(struct machine *booted, struct error *set)
{
    has_resume_page = machine.resumable;
    return any_bool();
}

struct machine_resume *contract_machine_resume_page(struct machine *asked)
{
    return has_resume_page ? guest_bytes(sizeof(struct machine_resume)) : NULL;
}

bool contract_scratch_is_awaited(struct scratch *scratch)
{
    let_guest_end();
    return any_bool();
}

struct disk_file *contract_disk_writable_file(const struct virtio *device)
{
    if (device == &scratch_device)
        return &scratch_file;
    return device == &grant_device && device->kind == &any_disk_kind ? &grant_file : NULL;
}

bool contract_disk_write(int fd, const void *bytes, size_t size, uint64_t offset, struct error *set)
{
    REQUIRE(is_readable(bytes, size) && offset < COUNT_MAX);
    return any_bool();
}

void contract_snapshot_announce(struct machine *told)
{
    REQUIRE(machine_is_sound());
    machine.news = 0;
    let_guest_act();
}

bool contract_saved_write(struct machine *saved, int fd, const struct buffer output[2],
                          struct error *set)
{
    for (size_t i = 0; output && i < 2; i++)
        REQUIRE(is_readable(output[i].data, output[i].size));
    contract_cpus_stop(saved);
    return any_bool();
}

bool contract_saved_load(struct machine *loaded, const struct monitor_checkpoints *checkpoints,
                         struct buffer output[2], struct error *set)
{
    if (any_bool())
        return false;

    for (size_t i = 0; output && i < 2; i++) {
        output[i].size = any_up_to(CONSOLE_TRANSCRIPT_MAX);
        output[i].data = any_bytes(output[i].size);
    }
    has_resume_page = true;
    machine.news = ANY(uint32_t);
    return true;
}

/* To other modules a step is only a handle. */
static char some_step;

struct kept_step *contract_history_find(const struct history *history, uint64_t number)
{
    return history->step_count > 0 && any_bool() ? (struct kept_step *)&some_step : NULL;
}

bool contract_history_roll_back(struct history *history, struct kept_step *step, struct error *set)
{
    REQUIRE(step && has_resume_page);
    machine.bus.outcome.kind = OUTCOME_RUNNING;
    machine.news = ANY(uint32_t);
    history->changed_pages = any_up_to(UINT32_MAX);
    contract_cpus_stop(&machine);
    return any_bool();
}

/* Only a guest that has a history is asked questions. */
void contract_stepping_answer(struct stepping *stepping, struct machine *asked_of,
                              enum monitor_question question, uint64_t step, int fd)
{
    REQUIRE(stepping->history.machine == &machine && machine_is_sound());
    stepping->state = any_up_to(STEPPING_RUNS_UNTIL_IDLE);
    machine.bus.outcome.kind = (uint32_t)any_up_to(OUTCOME_KINDS - 1);
    let_guest_act();
}

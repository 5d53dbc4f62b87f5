/*
 * PVM accepts writes to the debug registers, but raises no exception for them. So on every backend
 * watchpoints are made of page faults instead. A watched page is kept read-only. A write to it
 * faults, which makes it writable as any copy-on-write fault would, and the thread is stepped over
 * that one instruction. If it touched or changed the watched bytes, the tracer gets its SIGTRAP.
 *
 * Only writes can be watched. Reads and instruction breakpoints are refused.
 */
#include "guest/x86_64/watch.h"

#include <asm/debugreg.h>

#include "guest/kernel/cpu.h"
#include "guest/kernel/scheduler.h"
#include "guest/lib/string.h"
#include "guest/mm/paging.h"
#include "guest/mm/user.h"

/* Intel SDM, volume 3, §18.2.4: DR7 has two bits that enable each address, and four that describe
 * it. */
static bool is_enabled(u64 control, size_t index)
{
    return control >> index * DR_ENABLE_SIZE & (DR_LOCAL_ENABLE | DR_GLOBAL_ENABLE);
}

static unsigned description_of(u64 control, size_t index)
{
    return control >> (DR_CONTROL_SHIFT + index * DR_CONTROL_SIZE) & 0xf;
}

static size_t size_of(u64 control, size_t index)
{
    static const u8 sizes[] = {1, 2, 8, 4};
    return sizes[description_of(control, index) >> 2];
}

/* A watched page is writable while a thread steps, so no other thread may run at that moment. */
static void confine_if_watched(struct process *process)
{
    bool is_watched = false;
    list_for_each (thread, &process->threads, struct thread, sibling)
        for (size_t i = 0; i < WATCHPOINTS; i++)
            is_watched |= is_enabled(thread->arch.debug[DR_CONTROL], i);

    /* Guard: watching-confines */
    if (is_watched != process->is_confined)
        scheduler_confine(process, is_watched);
}

void cpu_clear_watchpoints(struct thread *thread)
{
    watch_cancel_step(&thread->arch);
    memset(thread->arch.debug, 0, sizeof thread->arch.debug);
    if (thread->process->is_confined)
        confine_if_watched(thread->process);
}

int watch_set_register(struct thread *thread, size_t number, u64 value)
{
    if (number <= DR_LASTADDR && value >= USER_TOP)
        return -EINVAL;
    if (number > DR_LASTADDR && number < DR_STATUS)
        return -EIO;

    for (size_t i = 0; number == DR_CONTROL && i < WATCHPOINTS; i++)
        if (is_enabled(value, i) && (description_of(value, i) & DR_RW_READ) != DR_RW_WRITE)
            return -EINVAL;

    thread->arch.debug[number] = value;
    confine_if_watched(thread->process);
    return 0;
}

void watch_arm(void)
{
    const struct arch_thread *arch = &current->arch;
    struct space *space = current->process->space;
    if (!arch->debug[DR_CONTROL] || arch->steps_over_write)
        return;

    for (size_t i = 0; i < WATCHPOINTS; i++) {
        uaddr page = align_down(arch->debug[i], PAGE_SIZE);
        if (!is_enabled(arch->debug[DR_CONTROL], i) ||
            !entry_is_writable(paging_lookup(space, page)))
            continue;

        u64 *slot = paging_entry(space, page);
        paging_set(space, slot, page, entry_without_write(*slot));
    }
}

static u64 read_watched(const struct arch_thread *arch, size_t index)
{
    u64 value = 0;
    (void)copy_from_user(&value, arch->debug[index], size_of(arch->debug[DR_CONTROL], index));
    return value;
}

void watch_note_write(uaddr address)
{
    struct arch_thread *arch = &current->arch;
    u64 control = arch->debug[DR_CONTROL];

    /* Even a fault in another page may have made a watched one writable, for this instruction. */
    if (!control)
        return;
    for (size_t i = 0; i < WATCHPOINTS; i++)
        if (is_enabled(control, i))
            arch->watched_before[i] = read_watched(arch, i);

    arch->written_address = address;
    arch->steps_over_write = true;
    arch->frame->rflags |= X86_EFLAGS_TF;
}

void watch_cancel_step(struct arch_thread *arch)
{
    if (arch->steps_over_write && !arch->stepped_by_tracer)
        arch->frame->rflags &= ~X86_EFLAGS_TF;
    arch->steps_over_write = false;
}

/* The DR_TRAP* bits of the watchpoints that the stepped instruction has hit. */
static u64 find_hits(const struct arch_thread *arch)
{
    u64 control = arch->debug[DR_CONTROL], hits = 0;
    for (size_t i = 0; i < WATCHPOINTS; i++) {
        if (!is_enabled(control, i))
            continue;

        bool was_touched = arch->written_address - arch->debug[i] < size_of(control, i);
        if (was_touched || read_watched(arch, i) != arch->watched_before[i])
            hits |= 1UL << i;
    }
    return hits;
}

int watch_explain_trap(void)
{
    struct arch_thread *arch = &current->arch;
    bool step_was_asked_for = !arch->steps_over_write || arch->stepped_by_tracer;
    u64 hits = arch->steps_over_write ? find_hits(arch) : 0;
    watch_cancel_step(arch);

    arch->debug[DR_STATUS] = hits | (step_was_asked_for ? DR_STEP : 0);
    if (step_was_asked_for)
        return TRAP_TRACE;
    return hits ? TRAP_HWBKPT : 0;
}

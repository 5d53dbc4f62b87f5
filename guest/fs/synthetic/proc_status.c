/* /proc/PID/stat, statm and status, in the forms of proc(5). What is not tracked reads as 0. */
#include "guest/fs/context.h"
#include "guest/fs/fd.h"
#include "guest/fs/synthetic/node.h"
#include "guest/mm/space.h"
#include "guest/proc/lifecycle.h"

#define KIB_PER_PAGE     (PAGE_SIZE / KIB)
#define BASE_PRIORITY    20
#define ALL_CAPABILITIES ((2UL << CAP_LAST_CAP) - 1)

static const struct space *space_of(const struct subject *subject)
{
    static const struct space none;
    return subject->process->space ?: &none;
}

static const char *name_of(const struct subject *subject)
{
    return subject->thread ? subject->thread->name : subject->process->name;
}

static const char *state_of(const struct subject *subject)
{
    if (!subject->thread)
        return "Z (zombie)";
    if (subject->process->stopped)
        return "T (stopped)";
    return subject->thread->state == THREAD_RUNNABLE ? "R (running)" : "S (sleeping)";
}

static int parent_of(const struct process *process)
{
    return process->parent ? process->parent->pid : INIT_PID;
}

struct signal_sets {
    u64 pending, blocked, ignored, caught;
};

static struct signal_sets signals_of(const struct subject *subject)
{
    struct signal_sets sets = {0};
    if (subject->thread) {
        sets.pending = subject->thread->signals.set;
        sets.blocked = subject->thread->blocked;
    }
    for (int signal = 1; signal <= SIGNAL_COUNT; signal++) {
        uaddr handler = subject->process->actions[signal - 1].handler;
        if (handler != HANDLER_DEFAULT)
            *(handler == HANDLER_IGNORE ? &sets.ignored : &sets.caught) |= signal_bit(signal);
    }
    return sets;
}

void show_process_stat(struct text *out, const struct subject *subject)
{
    const struct process *process = subject->process;
    const struct space *space = space_of(subject);
    struct signal_sets sets = signals_of(subject);
    u64 cpu_ns = subject->thread && subject->task != process->pid ? thread_cpu_ns(subject->thread)
                                                                  : process_cpu_ns(process);
    text_printf(out, "%d (%s) %c %d %d %d 0 -1 0 ", subject->task, name_of(subject),
                state_of(subject)[0], parent_of(process), process->group, process->session);
    text_printf(out, "%lu 0 0 0 %lu 0 %lu 0 ", process->faults, cpu_ns / NS_PER_TICK,
                process->children_cpu_ns / NS_PER_TICK);
    text_printf(out, "%d %d %u 0 %lu ", BASE_PRIORITY + process->nice, process->nice,
                MAX(process->thread_count, 1), process->start_ns / NS_PER_TICK);
    text_printf(out, "%zu %zu %llu 0 0 %lu 0 0 ", space->mapped_bytes, space->resident_pages,
                process->limits[RLIMIT_RSS].rlim_cur, space->layout.stack_start);
    text_printf(out, "%lu %lu %lu %lu 0 0 0 %d 0 0 %d 0 0 0 ", sets.pending & INT32_MAX,
                sets.blocked & INT32_MAX, sets.ignored & INT32_MAX, sets.caught & INT32_MAX,
                process->exit_signal, process->policy);
    text_printf(out, "0 0 %lu %lu %lu %lu %lu %d\n", space->layout.heap_start,
                space->layout.args_start, space->layout.args_end, space->layout.args_end,
                space->layout.env_end, process->zombie ? process->wait_status : 0);
}

void show_process_statm(struct text *out, const struct subject *subject)
{
    const struct space *space = space_of(subject);
    text_printf(out, "%zu %zu 0 0 0 0 0\n", space->mapped_bytes / PAGE_SIZE, space->resident_pages);
}

static void put_identity(struct text *out, const struct process *process)
{
    const struct credentials *credentials = &process->credentials;
    const struct ids *user = &credentials->user, *group = &credentials->group;
    text_printf(out, "Uid:\t%u\t%u\t%u\t%u\n", user->real, user->effective, user->saved, user->fs);
    text_printf(out, "Gid:\t%u\t%u\t%u\t%u\n", group->real, group->effective, group->saved,
                group->fs);
    text_printf(out, "FDSize:\t%u\nGroups:\t", process->fds ? process->fds->size : 0);
    for (unsigned i = 0; i < credentials->group_count; i++)
        text_printf(out, "%u ", credentials->groups[i]);
    text_append(out, "\n", 1);
}

static void put_sizes(struct text *out, const struct space *space)
{
    size_t peak = MAX(space->peak_resident_pages, space->resident_pages);
    text_printf(out, "VmSize:\t%8zu kB\nVmHWM:\t%8zu kB\nVmRSS:\t%8zu kB\nVmSwap:\t%8d kB\n",
                space->mapped_bytes / KIB, peak * KIB_PER_PAGE,
                space->resident_pages * KIB_PER_PAGE, 0);
}

void show_process_status(struct text *out, const struct subject *subject)
{
    const struct process *process = subject->process;
    text_printf(out, "Name:\t%s\n", name_of(subject));
    if (process->fs)
        text_printf(out, "Umask:\t%04o\n", process->fs->umask);
    text_printf(out, "State:\t%s\nTgid:\t%d\nNgid:\t0\nPid:\t%d\nPPid:\t%d\nTracerPid:\t0\n",
                state_of(subject), process->pid, subject->task, parent_of(process));
    put_identity(out, process);
    if (process->space)
        put_sizes(out, process->space);

    struct signal_sets sets = signals_of(subject);
    text_printf(out, "Threads:\t%u\nSigPnd:\t%016lx\nShdPnd:\t%016lx\n",
                MAX(process->thread_count, 1), sets.pending, process->signals.set);
    text_printf(out, "SigBlk:\t%016lx\nSigIgn:\t%016lx\nSigCgt:\t%016lx\n", sets.blocked,
                sets.ignored, sets.caught);
    const struct capabilities *held = &process->credentials.capabilities;
    text_printf(out, "CapInh:\t%016lx\nCapPrm:\t%016lx\nCapEff:\t%016lx\nCapBnd:\t%016lx\n",
                held->inheritable, held->permitted, held->effective, ALL_CAPABILITIES);
    text_printf(out, "NoNewPrivs:\t%d\nSeccomp:\t0\n", process->no_new_privileges);
    text_printf(out, "Cpus_allowed:\t1\nCpus_allowed_list:\t0\n"
                     "Mems_allowed:\t1\nMems_allowed_list:\t0\n"
                     "voluntary_ctxt_switches:\t0\nnonvoluntary_ctxt_switches:\t0\n");
}

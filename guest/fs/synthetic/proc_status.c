/* /proc/PID/stat, io and status, in the forms of proc(5). What is not tracked reads as 0. */
#include "guest/fs/context.h"
#include "guest/fs/fd.h"
#include "guest/fs/synthetic/node.h"
#include "guest/fs/synthetic/proc_memory.h"
#include "guest/ipc/tty.h"
#include "guest/mm/space.h"
#include "guest/proc/lifecycle.h"
#include "guest/proc/ptrace.h"

#define BASE_PRIORITY 20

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
    if (ptrace_is_stopped(subject->thread))
        return "t (tracing stop)";
    if (subject->process->stopped)
        return "T (stopped)";
    return subject->thread->state == THREAD_RUNNABLE ? "R (running)" : "S (sleeping)";
}

static int parent_of(const struct process *process)
{
    return process->parent ? process->parent->pid : INIT_PID;
}

static unsigned processor_of(const struct subject *subject)
{
    const struct thread *thread = subject->thread;
    return thread && thread->vcpu ? vcpus_lowest(thread->vcpu->bit) : 0;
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

static struct usage usage_of_thread(const struct subject *subject)
{
    return subject->thread ? thread_usage(subject->thread) : subject->process->usage;
}

static void put_stat(struct text *out, const struct subject *subject, struct usage usage)
{
    const struct process *process = subject->process;
    const struct space *space = space_of(subject);
    struct signal_sets sets = signals_of(subject);
    const struct usage *children = &process->children_usage;
    const struct tty *tty = process->tty;

    text_printf(out, "%d (%s) %c %d %d %d %u %d 0 ", subject->task, name_of(subject),
                state_of(subject)[0], parent_of(process), process->group, process->session,
                tty ? device_number(PTS_MAJOR, tty->number) : 0, tty ? tty->foreground : -1);
    text_printf(out, "%lu %lu 0 0 %lu %lu %lu %lu ", usage.faults, children->faults,
                usage.user_ns / NS_PER_TICK, usage_system_ns(&usage) / NS_PER_TICK,
                children->user_ns / NS_PER_TICK, usage_system_ns(children) / NS_PER_TICK);
    text_printf(out, "%d %d %u 0 %lu ", BASE_PRIORITY + process->nice, process->nice,
                MAX(process->thread_count, 1), process->start_ns / NS_PER_TICK);
    text_printf(out, "%zu %zu %llu 0 0 %lu 0 0 ", space->mapped_bytes, space->resident_pages,
                process->limits[RLIMIT_RSS].rlim_cur, space->layout.stack_start);
    text_printf(out, "%lu %lu %lu %lu 0 0 0 %d %u 0 %d 0 0 0 ", sets.pending & INT32_MAX,
                sets.blocked & INT32_MAX, sets.ignored & INT32_MAX, sets.caught & INT32_MAX,
                process->exit_signal, processor_of(subject), process->policy);
    text_printf(out, "0 0 %lu %lu %lu %lu %lu %d\n", space->layout.heap_start,
                space->layout.args_start, space->layout.args_end, space->layout.args_end,
                space->layout.env_end, process->zombie ? process->wait_status : 0);
}

void show_process_stat(struct text *out, const struct subject *subject)
{
    put_stat(out, subject, process_usage(subject->process));
}

void show_thread_stat(struct text *out, const struct subject *subject)
{
    put_stat(out, subject, usage_of_thread(subject));
}

/* The kernel does not know which process's reads and writes reach a disk. */
static void put_io(struct text *out, struct usage usage)
{
    text_printf(out, "rchar: %lu\nwchar: %lu\nsyscr: %lu\nsyscw: %lu\n", usage.bytes_read,
                usage.bytes_written, usage.reads, usage.writes);
    text_printf(out, "read_bytes: 0\nwrite_bytes: 0\ncancelled_write_bytes: 0\n");
}

void show_process_io(struct text *out, const struct subject *subject)
{
    struct usage usage = process_usage(subject->process);
    usage_add(&usage, &subject->process->children_usage);
    put_io(out, usage);
}

void show_thread_io(struct text *out, const struct subject *subject)
{
    put_io(out, usage_of_thread(subject));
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

void show_process_status(struct text *out, const struct subject *subject)
{
    const struct process *process = subject->process;
    text_printf(out, "Name:\t%s\n", name_of(subject));
    if (process->fs)
        text_printf(out, "Umask:\t%04o\n", process->fs->umask);
    text_printf(out, "State:\t%s\nTgid:\t%d\nNgid:\t0\nPid:\t%d\nPPid:\t%d\nTracerPid:\t%d\n",
                state_of(subject), process->pid, subject->task, parent_of(process),
                ptrace_tracer_of(subject->thread));
    put_identity(out, process);
    text_printf(out, "NStgid:\t%d\nNSpid:\t%d\n", process->pid, subject->task);
    put_memory_status(out, subject);

    struct signal_sets sets = signals_of(subject);
    text_printf(out, "Threads:\t%u\nSigPnd:\t%016lx\nShdPnd:\t%016lx\n",
                MAX(process->thread_count, 1), sets.pending, process->signals.set);
    text_printf(out, "SigBlk:\t%016lx\nSigIgn:\t%016lx\nSigCgt:\t%016lx\n", sets.blocked,
                sets.ignored, sets.caught);
    const struct capabilities *held = &process->credentials.capabilities;
    text_printf(out, "CapInh:\t%016lx\nCapPrm:\t%016lx\nCapEff:\t%016lx\nCapBnd:\t%016lx\n",
                held->inheritable, held->permitted, held->effective,
                ALL_CAPABILITIES & ~held->withheld);
    text_printf(out, "CapAmb:\t%016lx\n", held->ambient);
    text_printf(out, "NoNewPrivs:\t%d\nSeccomp:\t%d\n", process->no_new_privileges,
                subject->thread ? subject->thread->screen.mode : 0);

    u64 affinity = subject->thread ? subject->thread->affinity : vcpus_all();
    text_printf(out, "Cpus_allowed:\t");
    put_cpu_mask(out, affinity);
    text_printf(out, "Cpus_allowed_list:\t");
    put_cpu_list(out, affinity);
    text_printf(out, "Mems_allowed:\t1\nMems_allowed_list:\t0\n");

    const struct usage usage = usage_of_thread(subject);
    text_printf(out, "voluntary_ctxt_switches:\t%lu\nnonvoluntary_ctxt_switches:\t%lu\n",
                usage.sleeps, usage.preemptions);
}

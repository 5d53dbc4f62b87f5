/*
 * Being traced. A thread that is traced has a struct tracee. At each point that ptrace(2) names it
 * calls stop(), which tells the tracer and sleeps, with all of its registers stored where the
 * tracer's requests (ptrace_calls.c) can reach them.
 *
 * The tracee outlives its thread until the tracer has waited for it. A tracer is a process, so any
 * of its threads may make requests, where Linux allows only the one that attached.
 *
 * A signal that stops a process does not stop its traced threads in the scheduler. Each reports a
 * group-stop instead, and from there on runs or not as its tracer says.
 */
#include <linux/sched.h>
#include <linux/wait.h>

#include "guest/kernel/cpu.h"
#include "guest/kernel/lock.h"
#include "guest/kernel/scheduler.h"
#include "guest/mm/heap.h"
#include "guest/proc/lifecycle.h"
#include "guest/proc/tracee.h"

/* With PTRACE_O_TRACESYSGOOD this marks a SIGTRAP as a system call's. */
#define CALL_STOP_MARK 0x80

static struct list tracees;

static bool same_ids(const struct ids *ids, u32 id)
{
    return ids->real == id && ids->effective == id && ids->saved == id;
}

bool ptrace_may_inspect(const struct process *process)
{
    const struct credentials *own = &current->process->credentials;
    if (process == current->process || capable(CAP_SYS_PTRACE))
        return true;
    return !process->undumpable && same_ids(&process->credentials.user, own->user.real) &&
           same_ids(&process->credentials.group, own->group.real);
}

int ptrace_tracer_of(const struct thread *thread)
{
    return thread && thread->tracee ? thread->tracee->tracer->pid : 0;
}

bool ptrace_is_stopped(const struct thread *thread)
{
    return thread->tracee && thread->tracee->state != TRACEE_RUNNING;
}

struct tracee *tracee_create(struct thread *thread, struct process *tracer, u64 options,
                             bool seized)
{
    struct tracee *tracee = kalloc(sizeof *tracee);
    tracee->tracer = tracer;
    tracee->thread = thread;
    tracee->tid = thread->tid;
    tracee->options = options;
    tracee->seized = seized;

    list_append(&tracees, &tracee->link);
    thread->tracee = tracee;
    return tracee;
}

static void tracee_free(struct tracee *tracee)
{
    list_remove(&tracees, &tracee->link);
    kfree(tracee);
}

void tracee_interrupt(struct tracee *tracee)
{
    tracee->wants_stop = true;
    if (tracee->state == TRACEE_LISTENING)
        tracee->state = TRACEE_RUNNING;

    if (tracee->thread->state == THREAD_STOPPED)
        scheduler_add(tracee->thread);
    else
        thread_wake(tracee->thread);
}

void tracee_resume(struct tracee *tracee, enum tracee_leash leash, int signal)
{
    if (tracee->state == TRACEE_STOPPED)
        *tracee->verdict = signal;
    tracee->state = TRACEE_RUNNING;
    tracee->unreported = false;

    /* A program may be stepping itself, and that is left alone. */
    if (leash == LEASH_STEP || tracee->leash == LEASH_STEP)
        cpu_set_stepping(tracee->thread, leash == LEASH_STEP);
    tracee->leash = leash;
    thread_wake(tracee->thread);
}

void tracee_detach(struct tracee *tracee, int signal)
{
    if (tracee->thread) {
        /* If the tracer has ended, the thread may be running, and its flags are about to change. */
        vcpus_recall(vcpus_running_process(tracee->thread->process));
        tracee_resume(tracee, LEASH_NONE, signal);
        cpu_clear_watchpoints(tracee->thread);
        tracee->thread->tracee = NULL;
    }
    tracee_free(tracee);
}

static siginfo_t describe(const struct tracee *tracee)
{
    int status = tracee->status;
    siginfo_t info = {.si_signo = SIGCHLD};
    info.si_pid = tracee->tid;

    if (tracee->state != TRACEE_GONE) {
        info.si_code = CLD_TRAPPED;
        info.si_status = status >> 8;
    } else if (status_signal(status)) {
        info.si_code = CLD_KILLED;
        info.si_status = status_signal(status);
    } else {
        info.si_code = CLD_EXITED;
        info.si_status = status_code(status);
    }
    return info;
}

static void tell_tracer(struct tracee *tracee, int status)
{
    struct process *tracer = tracee->tracer;
    tracee->status = status;
    tracee->unreported = true;

    siginfo_t info = describe(tracee);
    if (tracee->state == TRACEE_GONE || !(tracer->actions[SIGCHLD - 1].flags & SA_NOCLDSTOP))
        signal_send(tracer, NULL, &info);
    wake_all(&tracer->events, 0);
}

/* A thread that is doomed leaves any stop but the one for its exit, which only SIGKILL ends. */
static bool must_leave_stop(int code)
{
    const struct process *process = current->process;
    if (code >> 8 == PTRACE_EVENT_EXIT)
        return process->exiting && process->wait_status == SIGKILL;
    return current->doomed;
}

/*
 * `code` is a signal, with any event above it. Returns the signal that the tracer says to go on
 * with. The thread may no longer be traced by then.
 */
static int stop(int code, siginfo_t *info, u8 call_stage)
{
    if (must_leave_stop(code))
        return 0;

    int verdict = 0;
    struct tracee *tracee = current->tracee;
    tracee->state = TRACEE_STOPPED;
    if (!current->process->stopped)
        tracee->wants_stop = false; /* any stop will do for PTRACE_INTERRUPT */
    tracee->group = current->process->group;
    tracee->info = info;
    tracee->verdict = &verdict;
    tracee->call_stage = call_stage;
    tell_tracer(tracee, status_of_stop(code));

    while (ptrace_is_stopped(current) && !must_leave_stop(code))
        scheduler_block();

    if (current->tracee) {
        current->tracee->state = TRACEE_RUNNING;
        current->tracee->unreported = false;
    }
    return verdict;
}

/* A stop that no real signal stands behind. */
static int stop_for(int code, u8 call_stage)
{
    siginfo_t info = signal_info_from_current(code & 0x7f, code);
    info.si_pid = current->tid;
    return stop(code, &info, call_stage);
}

static void stop_at_call(u8 stage, u64 message)
{
    struct tracee *tracee = current->tracee;
    int code = SIGTRAP;
    if (tracee->options & PTRACE_O_TRACESYSGOOD)
        code |= CALL_STOP_MARK;
    tracee->message = message;

    int signal = stop_for(code, stage);
    if (signal)
        signal_self(signal);
}

static bool has_leash(enum tracee_leash leash)
{
    return current->tracee && current->tracee->leash == leash;
}

void ptrace_on_call_entry(void)
{
    if (has_leash(LEASH_CALL))
        stop_at_call(PTRACE_SYSCALL_INFO_ENTRY, PTRACE_EVENTMSG_SYSCALL_ENTRY);
}

void ptrace_on_call_exit(void)
{
    if (has_leash(LEASH_CALL))
        stop_at_call(PTRACE_SYSCALL_INFO_EXIT, PTRACE_EVENTMSG_SYSCALL_EXIT);
    else if (has_leash(LEASH_STEP)) /* the CPU would trap only after one more instruction */
        signal_fault(SIGTRAP, TRAP_BRKPT, cpu_instruction_pointer(current));
}

bool ptrace_on_signal(siginfo_t *info)
{
    if (!current->tracee)
        return true;

    cpu_prepare_for_tracer();
    int tracer = ptrace_tracer_of(current);
    int signal = stop(info->si_signo, info, PTRACE_SYSCALL_INFO_NONE);
    if (!signal)
        return false;

    if (signal != info->si_signo) {
        *info = signal_info_from_current(signal, SI_USER);
        info->si_pid = tracer;
    }
    if (signal == SIGKILL || current->blocked & signal_bit(signal)) {
        signal_send(current->process, current, info);
        return false;
    }
    return true;
}

void ptrace_on_handler(void)
{
    if (has_leash(LEASH_STEP))
        stop_for(SIGTRAP, PTRACE_SYSCALL_INFO_NONE);
}

bool ptrace_wants_stop(void)
{
    return current->tracee && current->tracee->wants_stop;
}

void ptrace_stop_as_wanted(void)
{
    const struct process *process = current->process;
    int signal = process->stopped ? status_code(process->wait_status) : SIGTRAP;
    current->tracee->wants_stop = false;
    cpu_prepare_for_tracer();

    if (current->tracee->seized)
        stop_for(signal | PTRACE_EVENT_STOP << 8, PTRACE_SYSCALL_INFO_NONE);
    else if (process->stopped)
        stop(signal, NULL, PTRACE_SYSCALL_INFO_NONE);
}

void ptrace_job_changed(struct process *process)
{
    list_for_each (thread, &process->threads, struct thread, sibling)
        if (thread->tracee && (process->stopped || thread->tracee->seized))
            tracee_interrupt(thread->tracee);
}

static bool wants_event(int event)
{
    /* Each PTRACE_O_TRACE* option is the bit that its event numbers. */
    return event && current->tracee && current->tracee->options & 1UL << event;
}

int ptrace_adopt_child(struct thread *child, u64 clone_flags, int exit_signal)
{
    const struct tracee *own = current->tracee;
    if (!own || clone_flags & CLONE_UNTRACED)
        return 0;

    int event = PTRACE_EVENT_FORK;
    if (clone_flags & CLONE_VFORK)
        event = PTRACE_EVENT_VFORK;
    else if (exit_signal != SIGCHLD)
        event = PTRACE_EVENT_CLONE;
    if (!wants_event(event) && !(clone_flags & CLONE_PTRACE))
        return 0;

    struct tracee *tracee = tracee_create(child, own->tracer, own->options, own->seized);
    if (tracee->seized)
        tracee->wants_stop = true;
    else
        signal_send(child->process, child, &(siginfo_t){.si_signo = SIGSTOP});
    return event;
}

void ptrace_on_event(int event, u64 message)
{
    if (!wants_event(event))
        return;

    current->tracee->message = message;
    stop_for(SIGTRAP | event << 8, PTRACE_SYSCALL_INFO_NONE);
}

bool ptrace_on_seccomp(u64 message)
{
    if (!wants_event(PTRACE_EVENT_SECCOMP))
        return false;

    current->tracee->message = message;
    stop_for(SIGTRAP | PTRACE_EVENT_SECCOMP << 8, PTRACE_SYSCALL_INFO_SECCOMP);
    return true;
}

/* The record of a process's main thread that has exited, which is reported with the process. */
static struct tracee *gone_leader(int pid)
{
    list_for_each (tracee, &tracees, struct tracee, link)
        if (tracee->tid == pid && tracee->state == TRACEE_GONE && !tracee->unreported)
            return tracee;
    return NULL;
}

void ptrace_on_exec(int former_tid)
{
    /* Another thread that calls execve takes the main thread's place, and its id. */
    struct tracee *replaced = gone_leader(current->tid);
    if (replaced)
        tracee_free(replaced);

    struct tracee *tracee = current->tracee;
    if (!tracee)
        return;
    tracee->tid = current->tid;
    cpu_clear_watchpoints(current);

    if (wants_event(PTRACE_EVENT_EXEC))
        ptrace_on_event(PTRACE_EVENT_EXEC, (u64)former_tid);
    else if (!tracee->seized)
        signal_self(SIGTRAP);
}

void ptrace_on_exit(int status)
{
    ptrace_on_event(PTRACE_EVENT_EXIT, (u64)status);

    struct tracee *tracee = current->tracee;
    if (!tracee)
        return;
    cpu_clear_watchpoints(current);
    current->tracee = NULL;
    tracee->thread = NULL;
    tracee->state = TRACEE_GONE;
    tracee->group = current->process->group;

    if (current->tid != current->process->pid)
        tell_tracer(tracee, status);
}

void ptrace_process_ended(struct process *process)
{
    /* A tracer that is also the parent hears of it as any parent does. */
    struct tracee *leader = gone_leader(process->pid);
    if (leader && leader->tracer == process->parent)
        tracee_free(leader);
    else if (leader)
        tell_tracer(leader, process->wait_status);

    list_for_each (tracee, &tracees, struct tracee, link) {
        if (tracee->tracer != process)
            continue;
        if (tracee->thread && tracee->options & PTRACE_O_EXITKILL)
            process_kill(tracee->thread->process, SIGKILL);
        tracee_detach(tracee, 0);
    }
}

static bool is_named(const struct tracee *tracee, int type, int id)
{
    if (type == P_PID)
        return tracee->tid == id;
    if (type == P_PGID)
        return id == (tracee->thread ? tracee->thread->process->group : tracee->group);
    return true;
}

enum ptrace_news ptrace_take_news(int type, int id, unsigned options, siginfo_t *info, int *status)
{
    /* From the newest, so that a process's threads are reported before its main one. */
    enum ptrace_news news = PTRACE_NO_TRACEE;
    for (struct link *link = tracees.last; link; link = link->previous) {
        struct tracee *tracee = container_of(link, struct tracee, link);
        if (tracee->tracer != current->process || !is_named(tracee, type, id))
            continue;

        bool is_gone = tracee->state == TRACEE_GONE;
        news = PTRACE_NO_NEWS;
        if (!tracee->unreported || (is_gone && !(options & WEXITED)))
            continue;

        *info = describe(tracee);
        *status = tracee->status;
        if (!(options & WNOWAIT)) {
            tracee->unreported = false;
            if (is_gone)
                tracee_free(tracee);
        }
        return PTRACE_NEWS;
    }
    return news;
}

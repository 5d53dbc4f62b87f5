/* How threads and processes end, stop and continue. */
#include <linux/param.h>

#include "guest/fs/fs.h"
#include "guest/ipc/ipc.h"
#include "guest/kernel/lock.h"
#include "guest/kernel/power.h"
#include "guest/kernel/scheduler.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/heap.h"
#include "guest/mm/space.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"
#include "guest/proc/linger.h"
#include "guest/proc/ptrace.h"

struct wait_queue process_ends;

siginfo_t process_describe(const struct process *process)
{
    int status = process->wait_status;
    siginfo_t info = {.si_signo = SIGCHLD, .si_code = CLD_EXITED};
    info.si_pid = process->pid;
    info.si_uid = process->credentials.user.real;
    info.si_utime = (long)(process->usage.user_ns / (NS_PER_SECOND / HZ));
    info.si_stime = (long)(usage_system_ns(&process->usage) / (NS_PER_SECOND / HZ));
    info.si_status = status_code(status);
    if (status == STATUS_CONTINUED) {
        info.si_code = CLD_CONTINUED;
        info.si_status = SIGCONT;
    } else if (!process->zombie) {
        info.si_code = CLD_STOPPED;
    } else if (status_signal(status)) {
        info.si_code = CLD_KILLED;
        info.si_status = status_signal(status);
    }
    return info;
}

static void tell_parent(struct process *process, int signal)
{
    process->unreported = true;
    if (!process->parent)
        return;
    siginfo_t info = process_describe(process);
    info.si_signo = signal;
    if (signal &&
        (process->zombie || !(process->parent->actions[SIGCHLD - 1].flags & SA_NOCLDSTOP)))
        signal_send(process->parent, NULL, &info);
    wake_all(&process->parent->events, 0);
}

void process_reap(struct process *process)
{
    list_remove(&processes, &process->link);
    kfree(process);
}

/* Tells the parent of a zombie, or reaps it if no one will wait. */
static void announce_end(struct process *process)
{
    tell_parent(process, process->exit_signal);
    const struct signal_action *action =
        process->parent ? &process->parent->actions[SIGCHLD - 1] : NULL;
    if (!action || (process->exit_signal == SIGCHLD &&
                    (action->handler == HANDLER_IGNORE || action->flags & SA_NOCLDWAIT)))
        process_reap(process);
}

static void hand_over_children(const struct process *process)
{
    struct process *heir = process->parent;
    while (heir && !heir->subreaper)
        heir = heir->parent;
    list_for_each (child, &processes, struct process, link) {
        if (child->parent != process)
            continue;
        child->parent = heir;
        child->exit_signal = SIGCHLD;
        if (child->parent_death_signal)
            signal_process(child, child->parent_death_signal);
        if (child->zombie) {
            announce_end(child);
        } else if (child->stopped && group_is_orphaned(child->group)) {
            signal_group(child->group, SIGHUP);
            signal_group(child->group, SIGCONT);
        }
    }
}

/* The current thread is the process's last. */
static void release_process(struct process *process)
{
    fs_exit();
    ipc_exit(process);
    process_timers_clear(process, false);
    signal_discard(&process->signals, ~0UL);
    process->peak_pages = process_peak_pages(process);
    space_put(process->space);
    file_put(process->executable);
    process->space = NULL;
    process->executable = NULL;
}

void thread_leave_space(void)
{
    futex_abandon_robust();
    bool witnessed = current->process->thread_count > 1 || current->process->space->references > 1;
    if (current->clear_tid && witnessed)
        futex_clear_and_wake(current->clear_tid);
    current->clear_tid = current->robust_list = 0;
    if (current->vfork_parent) {
        current->vfork_parent->awaits_vfork = false;
        thread_wake(current->vfork_parent);
        current->vfork_parent = NULL;
    }
}

/* Nothing interrupts the thread that ends the task. */
static void become_deaf(void)
{
    current->doomed = false;
    current->blocked = ~0UL;
}

/* Nothing is torn down: the machine is about to be. */
_Noreturn static void end_task(int status)
{
    scheduler_monopolise();
    become_deaf();
    task_finish(status);
}

/* The program's last thread shows its children that it has gone, and lets them finish. */
_Noreturn static void end_task_after_children(struct process *program)
{
    /* It leads a session only because nothing else does, so its terminal is not hung up. */
    program->tty = NULL;
    thread_leave_space();
    release_process(program);
    become_deaf();

    program->zombie = true;
    ptrace_process_ended(program);
    hand_over_children(program);
    list_remove(&processes, &program->link);
    wake_all(&process_ends, POLLIN);

    linger();
    end_task(program->wait_status);
}

void thread_exit(int status)
{
    struct process *process = current->process;
    ptrace_on_exit(process->exiting ? process->wait_status : status);

    bool last = process->thread_count == 1;
    if (last && !process->exiting) {
        process->exiting = true;
        process->wait_status = status;
    }
    if (process->pid == FIRST_PID && process->exiting) {
        if (!linger_is_needed())
            end_task(process->wait_status);
        if (last)
            end_task_after_children(process);
    }

    thread_leave_space();
    if (last)
        release_process(process);
    signal_discard(&current->signals, ~0UL);
    signal_set_blocked(~0UL);
    scheduler_charge();
    thread_destroy(current);
    wake_all(&process->events, 0);
    if (last) {
        process->zombie = true;
        ptrace_process_ended(process);
        hand_over_children(process);
        announce_end(process);
        wake_all(&process_ends, POLLIN);
    }
    scheduler_leave();
}

static void resume_threads(struct process *process)
{
    process->stopped = false;
    list_for_each (thread, &process->threads, struct thread, sibling)
        if (thread->state == THREAD_STOPPED)
            scheduler_add(thread);
}

void process_doom_threads(struct process *process, const struct thread *spared)
{
    list_for_each (thread, &process->threads, struct thread, sibling) {
        if (thread != spared) {
            thread->doomed = true;
            thread_wake(thread);
        }
    }
    resume_threads(process);
}

void process_kill(struct process *process, int status)
{
    if (process->exiting)
        return;
    process->exiting = true;
    process->unreported = false;
    process->wait_status = status;
    process_doom_threads(process, NULL);
}

void process_stop(struct process *process, int signal)
{
    if (process->stopped || process->exiting)
        return;
    process->stopped = true;

    /* Its parent must not hear of the stop while a thread still runs. */
    /* Guard: stop-recalls */
    vcpus_recall(vcpus_running_process(process));

    process->wait_status = status_of_stop(signal);
    ptrace_job_changed(process);
    tell_parent(process, SIGCHLD);
}

void process_continue(struct process *process)
{
    if (!process->stopped)
        return;
    resume_threads(process);
    process->wait_status = STATUS_CONTINUED;
    ptrace_job_changed(process);
    tell_parent(process, SIGCHLD);
}

SYSCALL(exit, int code)
{
    thread_exit(status_of_exit(code));
}

SYSCALL(exit_group, int code)
{
    process_kill(current->process, status_of_exit(code));
    thread_exit(0);
}

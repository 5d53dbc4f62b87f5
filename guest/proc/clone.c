/* New threads and new processes. */
#include <linux/ptrace.h>
#include <linux/sched.h>

#include "guest/abi/hints.h"
#include "guest/fs/fs.h"
#include "guest/kernel/boot.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/power.h"
#include "guest/kernel/scheduler.h"
#include "guest/kernel/syscall.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/mm/oom.h"
#include "guest/mm/page.h"
#include "guest/mm/space.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"
#include "guest/proc/ptrace.h"

#define CLONE_NAMESPACES                                                                           \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |  \
     CLONE_NEWNET | CLONE_NEWTIME)

/* Descriptors, folders and handlers belong to a process here, so a thread must share them all. */
#define CLONE_WHOLE_THREAD (CLONE_THREAD | CLONE_VM | CLONE_SIGHAND | CLONE_FILES | CLONE_FS)

static bool refused_a_child;

void clone_report_refusals(void)
{
    if (!refused_a_child)
        return;
    note("the program tried to start a child process: allow that with `spawn: true` in the spec");
    note("%c" HINT_SPAWN, HINT_MARK);
}

static int check(const struct clone_args *args)
{
    bool is_thread = args->flags & (CLONE_THREAD | CLONE_SIGHAND);
    if (args->flags & CLONE_NAMESPACES)
        return -EPERM;
    if (args->exit_signal > SIGNAL_COUNT || args->set_tid_size || args->flags & CLONE_INTO_CGROUP ||
        (is_thread && (args->flags & (CLONE_WHOLE_THREAD | CLONE_PIDFD)) != CLONE_WHOLE_THREAD))
        return -EINVAL;
    if (args->flags & CLONE_SETTLS && args->tls >= USER_TOP)
        return -EPERM;

    /* LeakSanitizer stops a program's threads from a helper that is a process in name only. */
    bool is_helper = args->flags & CLONE_VM && args->flags & CLONE_UNTRACED;
    if (!is_thread && !is_helper && !boot.spawn) {
        refused_a_child = true;
        return -EPERM;
    }

    if (threads_alive() >= current->process->limits[RLIMIT_NPROC].rlim_cur)
        return -EAGAIN;
    if (!oom_allows_clone(args->flags & CLONE_VM ? NULL : current->process))
        return -EAGAIN;
    return 0;
}

static struct process *copy_process(const struct clone_args *args, int pid)
{
    struct process *parent = current->process, *child = kalloc(sizeof *child);
    child->pid = pid;
    child->group = parent->group;
    child->session = parent->session;
    child->parent = args->flags & CLONE_PARENT ? parent->parent : parent;
    child->exit_signal = (int)args->exit_signal;
    child->start_ns = clock_now();
    child->executable = file_get(parent->executable);
    child->tty = parent->tty;
    child->credentials = parent->credentials;
    child->nice = parent->nice;
    child->io_priority = parent->io_priority;
    child->policy = parent->policy;
    child->oom_adjustment = parent->oom_adjustment;
    child->least_oom_adjustment = parent->least_oom_adjustment;
    child->personality = parent->personality;
    child->no_new_privileges = parent->no_new_privileges;
    child->undumpable = parent->undumpable;
    memcpy(child->limits, parent->limits, sizeof child->limits);
    memcpy(child->name, current->name, sizeof child->name);
    memcpy(child->actions, parent->actions, sizeof child->actions);
    if (args->flags & CLONE_CLEAR_SIGHAND)
        signal_reset_handlers(child);

    if (args->flags & CLONE_VM)
        parent->space->references++;
    child->space = args->flags & CLONE_VM ? parent->space : space_fork(parent->space);
    fs_fork(child, args->flags & CLONE_FILES, args->flags & CLONE_FS);
    list_append(&processes, &child->link);
    process_timers_apply_cpu_limit(child);
    return child;
}

/* `child` is good for as long as awaits_vfork is set. */
static void await_vfork(struct thread *child)
{
    while (current->awaits_vfork && !current->doomed)
        scheduler_block();
    if (current->awaits_vfork)
        child->vfork_parent = NULL;
}

/* `args->stack` is the new stack pointer, or 0. */
static long clone(const struct clone_args *args)
{
    int error = check(args);
    if (error)
        return error;
    int tid = pid_allocate();
    bool is_thread = args->flags & CLONE_THREAD;
    struct process *process = is_thread ? current->process : copy_process(args, tid);
    struct thread *child = thread_create(process, tid);
    uaddr tls = args->tls;
    cpu_clone_thread(child, args->stack, args->flags & CLONE_SETTLS ? &tls : NULL);
    memcpy(child->name, current->name, sizeof child->name);
    child->blocked = current->blocked;
    child->affinity = current->affinity;
    child->doomed = is_thread && current->doomed;
    if (!is_thread)
        child->alternate_stack = current->alternate_stack;

    /* As on Linux, a bad address for these does not undo the clone. */
    if (args->flags & CLONE_CHILD_CLEARTID)
        child->clear_tid = args->child_tid;
    if (args->flags & CLONE_CHILD_SETTID)
        space_copy(process->space, args->child_tid, &tid, sizeof tid, true);
    if (args->flags & CLONE_PARENT_SETTID)
        (void)copy_to_user(args->parent_tid, &tid, sizeof tid);
    if (args->flags & CLONE_PIDFD) {
        int fd = pidfd_create(tid, 0);
        error = fd < 0 ? fd : copy_to_user(args->pidfd, &fd, sizeof fd);
    }

    scheduler_add(child);
    if (error) {
        process->parent = NULL;
        process_kill(process, SIGKILL);
        return error;
    }

    if (args->flags & CLONE_VFORK) {
        child->vfork_parent = current;
        current->awaits_vfork = true;
    }
    ptrace_on_event(ptrace_adopt_child(child, args->flags, (int)args->exit_signal), (u64)tid);
    if (args->flags & CLONE_VFORK) {
        await_vfork(child);
        ptrace_on_event(PTRACE_EVENT_VFORK_DONE, (u64)tid);
    }
    return tid;
}

SYSCALL(clone, u64 flags, uaddr stack, uaddr parent_tid, uaddr child_tid, uaddr tls)
{
    return clone(&(struct clone_args){
        .flags = (u32)flags & ~(u32)CSIGNAL,
        .exit_signal = flags & CSIGNAL,
        .stack = stack,
        .parent_tid = parent_tid,
        .pidfd = parent_tid,
        .child_tid = child_tid,
        .tls = tls,
    });
}

SYSCALL(clone3, uaddr arguments, size_t size)
{
    struct clone_args args = {0};
    if (size < CLONE_ARGS_SIZE_VER0)
        return -EINVAL;
    if (size > sizeof args)
        return -E2BIG;
    if (copy_from_user(&args, arguments, size))
        return -EFAULT;
    if (!args.stack != !args.stack_size)
        return -EINVAL;
    args.stack += args.stack_size;
    return clone(&args);
}

SYSCALL(fork, void)
{
    return clone(&(struct clone_args){.exit_signal = SIGCHLD});
}

SYSCALL(vfork, void)
{
    return clone(&(struct clone_args){.flags = CLONE_VM | CLONE_VFORK, .exit_signal = SIGCHLD});
}

SYSCALL(set_tid_address, uaddr address)
{
    current->clear_tid = address;
    return current->tid;
}

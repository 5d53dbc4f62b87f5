/* System calls that send signals, set what is done with them, and wait for them. */
#include <linux/signal.h>

#include "guest/kernel/cpu.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"

static bool is_signal(int signal)
{
    return signal >= 1 && signal <= SIGNAL_COUNT;
}

SYSCALL(rt_sigaction, int signal, uaddr action, uaddr old_action, size_t mask_size)
{
    if (!is_signal(signal) || mask_size != sizeof(u64) ||
        (action && signal_bit(signal) & SIGNALS_UNBLOCKABLE))
        return -EINVAL;
    struct signal_action *slot = &current->process->actions[signal - 1], old = *slot, new;
    if (action) {
        if (copy_from_user(&new, action, sizeof new))
            return -EFAULT;
        new.mask &= ~SIGNALS_UNBLOCKABLE;
        *slot = new;
        if (signal_is_ignored(current->process, signal))
            signal_discard_everywhere(current->process, signal_bit(signal));
    }
    return old_action ? copy_to_user(old_action, &old, sizeof old) : 0;
}

SYSCALL(rt_sigprocmask, int how, uaddr mask, uaddr old_mask, size_t mask_size)
{
    u64 old = current->blocked, set;
    if (mask_size != sizeof set)
        return -EINVAL;
    if (mask) {
        if (copy_from_user(&set, mask, sizeof set))
            return -EFAULT;
        if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
            return -EINVAL;
        signal_set_blocked(how == SIG_BLOCK ? old | set : how == SIG_UNBLOCK ? old & ~set : set);
    }
    return old_mask ? copy_to_user(old_mask, &old, sizeof old) : 0;
}

SYSCALL(rt_sigpending, uaddr mask, size_t mask_size)
{
    u64 set = signals_queued() & current->blocked;
    return mask_size > sizeof set ? -EINVAL : copy_to_user(mask, &set, mask_size);
}

SYSCALL(pause, void)
{
    while (!thread_sleep(NEVER))
        continue;
    return -EINTR;
}

SYSCALL(rt_sigsuspend, uaddr mask, size_t mask_size)
{
    return mask ? signal_mask_for_call(mask, mask_size) ?: sys_pause() : -EFAULT;
}

SYSCALL(rt_sigtimedwait, uaddr mask, uaddr info_out, uaddr timeout, size_t mask_size)
{
    u64 set, duration = NEVER;
    if (mask_size != sizeof set)
        return -EINVAL;
    int error = copy_from_user(&set, mask, sizeof set)
                    ?: timeout ? timespec_from_user(timeout, &duration)
                               : 0;
    if (error)
        return error;
    u64 deadline = call_deadline(duration);
    siginfo_t info;
    while (!signal_take(set & ~SIGNALS_UNBLOCKABLE, &info)) {
        if (error)
            return error == -ETIMEDOUT ? -EAGAIN : -EINTR;
        error = wait_on(&signal_arrivals, deadline);
    }
    return info_out && copy_to_user(info_out, &info, sizeof info) ? -EFAULT : info.si_signo;
}

static bool on_alternate_stack(uaddr address)
{
    const stack_t *stack = &current->alternate_stack;
    return !((unsigned)stack->ss_flags & SS_AUTODISARM) &&
           address - (uaddr)stack->ss_sp - 1 < stack->ss_size;
}

stack_t signal_stack_describe(void)
{
    stack_t stack = current->alternate_stack;
    if (!stack.ss_size)
        stack.ss_flags = SS_DISABLE;
    else if (on_alternate_stack(cpu_stack_pointer()))
        stack.ss_flags |= SS_ONSTACK;
    return stack;
}

int signal_stack_set(const stack_t *stack)
{
    unsigned mode = (unsigned)stack->ss_flags & ~SS_AUTODISARM;
    if (on_alternate_stack(cpu_stack_pointer()))
        return -EPERM;
    if (mode && mode != SS_DISABLE && mode != SS_ONSTACK)
        return -EINVAL;
    if (mode != SS_DISABLE && stack->ss_size < MINSIGSTKSZ)
        return -ENOMEM;
    current->alternate_stack = mode == SS_DISABLE ? (stack_t){0} : *stack;
    current->alternate_stack.ss_flags &= ~SS_ONSTACK;
    return 0;
}

uaddr signal_stack_choose(const struct signal_action *action, uaddr stack, uaddr *bottom)
{
    stack_t alternate = current->alternate_stack;
    bool already = on_alternate_stack(stack);
    bool moves = !already && action->flags & SA_ONSTACK && alternate.ss_size;
    if ((unsigned)alternate.ss_flags & SS_AUTODISARM)
        current->alternate_stack = (stack_t){0};
    *bottom = already || moves ? (uaddr)alternate.ss_sp : 0;
    return moves ? *bottom + alternate.ss_size : stack;
}

SYSCALL(sigaltstack, uaddr stack, uaddr old_stack)
{
    stack_t old = signal_stack_describe(), new;
    int error = stack ? copy_from_user(&new, stack, sizeof new) ?: signal_stack_set(&new) : 0;
    return error ?: old_stack ? copy_to_user(old_stack, &old, sizeof old) : 0;
}

static bool may_signal(const struct process *target, int signal)
{
    const struct ids *from = &current->process->credentials.user, *to = &target->credentials.user;
    return capable(CAP_KILL) || from->effective == to->real || from->effective == to->saved ||
           from->real == to->real || from->real == to->saved ||
           (signal == SIGCONT && target->session == current->process->session);
}

/* Signal 0 only asks whether it could be sent. */
static int send_checked(struct process *process, struct thread *thread, const siginfo_t *info)
{
    if (!process)
        return -ESRCH;
    if (info->si_signo && !is_signal(info->si_signo))
        return -EINVAL;
    if (!may_signal(process, info->si_signo))
        return -EPERM;
    return info->si_signo ? signal_send(process, thread, info) : 0;
}

SYSCALL(kill, int pid, int signal)
{
    siginfo_t info = signal_info_from_current(signal, SI_USER);
    if (pid > 0)
        return send_checked(process_named(pid), NULL, &info);
    long group = -(long)pid ?: current->process->group;
    int result = -ESRCH;
    list_for_each (process, &processes, struct process, link) {
        if (pid == -1 ? process == current->process : process->group != group)
            continue;
        int error = send_checked(process, NULL, &info);
        result = result ? error : 0;
    }
    return result;
}

/* A pid of 0 matches any process. */
static int send_to_thread(int pid, int tid, const siginfo_t *info)
{
    if (tid <= 0)
        return -EINVAL;
    struct thread *thread = thread_find(tid);
    if (!thread || (pid && thread->process->pid != pid))
        return -ESRCH;
    return send_checked(thread->process, thread, info);
}

SYSCALL(tkill, int tid, int signal)
{
    siginfo_t info = signal_info_from_current(signal, SI_TKILL);
    return send_to_thread(0, tid, &info);
}

SYSCALL(tgkill, int pid, int tid, int signal)
{
    siginfo_t info = signal_info_from_current(signal, SI_TKILL);
    return pid <= 0 ? -EINVAL : send_to_thread(pid, tid, &info);
}

/* Only to itself may a thread pose as the kernel, or as kill. */
static int info_from_user(siginfo_t *info, uaddr address, int signal, int target)
{
    if (copy_from_user(info, address, sizeof *info))
        return -EFAULT;
    info->si_signo = signal;
    return (info->si_code >= 0 || info->si_code == SI_TKILL) && target != current->tid ? -EPERM : 0;
}

SYSCALL(rt_sigqueueinfo, int pid, int signal, uaddr address)
{
    siginfo_t info;
    return info_from_user(&info, address, signal, pid)
               ?: send_checked(pid ? process_named(pid) : NULL, NULL, &info);
}

SYSCALL(rt_tgsigqueueinfo, int pid, int tid, int signal, uaddr address)
{
    siginfo_t info;
    if (pid <= 0)
        return -EINVAL;
    return info_from_user(&info, address, signal, tid) ?: send_to_thread(pid, tid, &info);
}

SYSCALL(pidfd_send_signal, int fd, int signal, uaddr address, unsigned flags)
{
    int pid = flags ? -EINVAL : pidfd_pid(fd, NULL);
    if (pid < 0)
        return pid;
    return address ? sys_rt_sigqueueinfo(pid, signal, address) : sys_kill(pid, signal);
}

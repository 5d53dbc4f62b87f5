/*
 * System calls about scheduling. Every thread gets an equal turn: a nice value
 * and the batch and idle policies are kept and reported, and the real-time policies are refused.
 */
#include <linux/ioprio.h>
#include <linux/membarrier.h>
#include <linux/sched.h>

#include "guest/kernel/lock.h"
#include "guest/kernel/scheduler.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"

#define REAL_TIME_PRIORITY_MAX 99

static int check_pid(int pid)
{
    return pid < 0 ? -EINVAL : process_named(pid) ? 0 : -ESRCH;
}

SYSCALL(sched_yield, void)
{
    scheduler_yield();
    return 0;
}

/* NULL for a process that has no threads: a zombie, or the stand-in for init. */
static struct thread *thread_named(int id)
{
    struct thread *thread = id ? thread_find(id) : current;
    return thread ? thread : process_leader(process_named(id));
}

SYSCALL(sched_getaffinity, int pid, unsigned size, uaddr mask)
{
    if (!size || size % sizeof(u64))
        return -EINVAL;
    if (!process_named(pid))
        return -ESRCH;

    const struct thread *thread = thread_named(pid);
    u64 set = thread ? thread->affinity : vcpus_all();
    return copy_to_user(mask, &set, sizeof set) ?: (long)sizeof set;
}

static bool may_schedule(const struct process *process)
{
    u32 own = current->process->credentials.user.effective;
    const struct ids *user = &process->credentials.user;
    return own == user->real || own == user->effective || capable(CAP_SYS_NICE);
}

SYSCALL(sched_setaffinity, int pid, unsigned size, uaddr mask)
{
    u64 set = 0;
    if (copy_from_user(&set, mask, MIN(size, sizeof set)))
        return -EFAULT;
    if (!process_named(pid))
        return -ESRCH;
    if (!may_schedule(process_named(pid)))
        return -EPERM;

    set &= vcpus_all();
    if (!set)
        return -EINVAL;

    struct thread *thread = thread_named(pid);
    if (thread)
        scheduler_set_affinity(thread, set);
    return 0;
}

SYSCALL(getcpu, uaddr cpu, uaddr node)
{
    const u32 number = this_vcpu_number, only_node = 0;
    if (cpu && copy_to_user(cpu, &number, sizeof number))
        return -EFAULT;
    return node ? copy_to_user(node, &only_node, sizeof only_node) : 0;
}

SYSCALL(sched_get_priority_max, int policy)
{
    if (policy == SCHED_FIFO || policy == SCHED_RR)
        return REAL_TIME_PRIORITY_MAX;
    return policy == SCHED_NORMAL || policy == SCHED_BATCH || policy == SCHED_IDLE ? 0 : -EINVAL;
}

SYSCALL(sched_get_priority_min, int policy)
{
    long highest = sys_sched_get_priority_max(policy);
    return MIN(highest, 1);
}

SYSCALL(sched_getscheduler, int pid)
{
    return check_pid(pid) ?: process_named(pid)->policy;
}

SYSCALL(sched_setscheduler, int pid, int policy, uaddr parameters)
{
    int priority;
    policy &= ~SCHED_RESET_ON_FORK;
    int error = parameters ? check_pid(pid) : -EINVAL;
    if (error)
        return error;
    if (copy_from_user(&priority, parameters, sizeof priority))
        return -EFAULT;
    if (priority < sys_sched_get_priority_min(policy) ||
        priority > sys_sched_get_priority_max(policy) || priority < 0)
        return -EINVAL;
    if (priority)
        return -EPERM;
    process_named(pid)->policy = policy;
    return 0;
}

SYSCALL(sched_getparam, int pid, uaddr parameters)
{
    const int priority = 0;
    return parameters ? check_pid(pid) ?: copy_to_user(parameters, &priority, sizeof priority)
                      : -EINVAL;
}

SYSCALL(sched_setparam, int pid, uaddr parameters)
{
    return check_pid(pid) ?: sys_sched_setscheduler(pid, process_named(pid)->policy, parameters);
}

SYSCALL(sched_rr_get_interval, int pid, uaddr interval)
{
    return check_pid(pid) ?: timespec_to_user(interval, TIME_SLICE);
}

static bool is_meant(const struct process *process, int which, int who)
{
    const struct process *self = current->process;
    if (which == PRIO_PROCESS)
        return process == process_named(who);
    if (which == PRIO_PGRP)
        return process->group == (who ?: self->group);
    return process->credentials.user.real == ((u32)who ?: self->credentials.user.real);
}

/* So that it is never negative, the call returns 20 - nice. */
SYSCALL(getpriority, int which, int who)
{
    long best = -ESRCH;
    if (which < PRIO_PROCESS || which > PRIO_USER)
        return -EINVAL;
    list_for_each (process, &processes, struct process, link)
        if (is_meant(process, which, who))
            best = MAX(best, PRIO_MAX - process->nice);
    return best;
}

SYSCALL(setpriority, int which, int who, int nice)
{
    long old = sys_getpriority(which, who);
    if (old < 0)
        return old;
    nice = MAX(PRIO_MIN, MIN(nice, PRIO_MAX - 1));
    if (nice < PRIO_MAX - old && !capable(CAP_SYS_NICE))
        return -EACCES;
    list_for_each (process, &processes, struct process, link)
        if (is_meant(process, which, who))
            process->nice = nice;
    return 0;
}

/* Like a nice value, a priority for I/O is kept and reported. Requests to a disk never queue. */
SYSCALL(ioprio_get, int which, int who)
{
    if (which < IOPRIO_WHO_PROCESS || which > IOPRIO_WHO_USER)
        return -EINVAL;

    list_for_each (process, &processes, struct process, link)
        if (is_meant(process, which - IOPRIO_WHO_PROCESS, who))
            return process->io_priority;
    return -ESRCH;
}

SYSCALL(ioprio_set, int which, int who, unsigned priority)
{
    unsigned class = IOPRIO_PRIO_CLASS(priority), level = IOPRIO_PRIO_DATA(priority);
    if (class == IOPRIO_CLASS_RT && !capable(CAP_SYS_NICE))
        return -EPERM;
    if (class > IOPRIO_CLASS_IDLE || (class == IOPRIO_CLASS_NONE && level))
        return -EINVAL;
    if (class != IOPRIO_CLASS_IDLE && level >= IOPRIO_NR_LEVELS)
        return -EINVAL;

    long old = sys_ioprio_get(which, who);
    if (old < 0)
        return old;
    list_for_each (process, &processes, struct process, link)
        if (is_meant(process, which - IOPRIO_WHO_PROCESS, who))
            process->io_priority = (u16)priority;
    return 0;
}

/* A thread passes a barrier, and a serialising instruction, on each way back from the kernel. */
SYSCALL(membarrier, int command, unsigned flags)
{
    const int global = MEMBARRIER_CMD_GLOBAL | MEMBARRIER_CMD_GLOBAL_EXPEDITED;
    const int private =
        MEMBARRIER_CMD_PRIVATE_EXPEDITED | MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE;
    const int registrations = MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED |
                              MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED |
                              MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE;
    const int supported = global | private | registrations;
    if (flags || command & ~supported || command & (command - 1))
        return -EINVAL;
    if (command == MEMBARRIER_CMD_QUERY)
        return supported;

    /* Guard: membarrier-recalls */
    if (command & (global | private))
        vcpus_recall(command & global ? vcpus_started
                                      : vcpus_running_space(current->process->space));
    return 0;
}

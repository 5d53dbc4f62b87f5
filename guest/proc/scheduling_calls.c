/*
 * System calls about scheduling. There is one CPU and every thread gets an equal turn: a nice value
 * and the batch and idle policies are kept and reported, and the real-time policies are refused.
 */
#include <linux/ioprio.h>
#include <linux/membarrier.h>
#include <linux/sched.h>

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

SYSCALL(sched_getaffinity, int pid, unsigned size, uaddr mask)
{
    const u64 cpus = 1;
    if (!size || size % sizeof cpus)
        return -EINVAL;
    if (!process_named(pid))
        return -ESRCH;
    return copy_to_user(mask, &cpus, sizeof cpus) ?: (long)sizeof cpus;
}

SYSCALL(sched_setaffinity, int pid, unsigned size, uaddr mask)
{
    u8 cpus = 0;
    if (copy_from_user(&cpus, mask, MIN(size, sizeof cpus)))
        return -EFAULT;
    return !process_named(pid) ? -ESRCH : cpus & 1 ? 0 : -EINVAL;
}

SYSCALL(getcpu, uaddr cpu, uaddr node)
{
    const u32 zero = 0;
    if (cpu && copy_to_user(cpu, &zero, sizeof zero))
        return -EFAULT;
    return node ? copy_to_user(node, &zero, sizeof zero) : 0;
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

/* On one CPU every switch of threads is a full barrier already. */
SYSCALL(membarrier, int command, unsigned flags)
{
    const int supported =
        MEMBARRIER_CMD_GLOBAL | MEMBARRIER_CMD_GLOBAL_EXPEDITED |
        MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED | MEMBARRIER_CMD_PRIVATE_EXPEDITED |
        MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED | MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE |
        MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE;
    if (flags || command & ~supported || command & (command - 1))
        return -EINVAL;
    return command == MEMBARRIER_CMD_QUERY ? supported : 0;
}

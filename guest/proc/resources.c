/* A process's own resource limits, and what it has used. The task's limits are the host's. */
#include <linux/param.h>
#include <linux/times.h>

#include "guest/kernel/syscall.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"

#define OPEN_FILES_MAX 65536

SYSCALL(prlimit64, int pid, unsigned resource, uaddr limit, uaddr old_limit)
{
    struct process *process = process_named(pid);
    if (!process)
        return -ESRCH;
    if (resource >= RLIM_NLIMITS)
        return -EINVAL;
    struct rlimit64 old = process->limits[resource], new;
    if (limit) {
        if (copy_from_user(&new, limit, sizeof new))
            return -EFAULT;
        if (new.rlim_cur > new.rlim_max)
            return -EINVAL;
        if ((new.rlim_max > old.rlim_max && !capable(CAP_SYS_RESOURCE)) ||
            (resource == RLIMIT_NOFILE && new.rlim_max > OPEN_FILES_MAX))
            return -EPERM;
        process->limits[resource] = new;
        if (resource == RLIMIT_CPU)
            process_timers_apply_cpu_limit(process);
    }
    return old_limit ? copy_to_user(old_limit, &old, sizeof old) : 0;
}

SYSCALL(getrlimit, unsigned resource, uaddr limit)
{
    return limit ? sys_prlimit64(0, resource, 0, limit) : -EFAULT;
}

SYSCALL(setrlimit, unsigned resource, uaddr limit)
{
    return limit ? sys_prlimit64(0, resource, limit, 0) : -EFAULT;
}

int rusage_to_user(uaddr address, u64 cpu_ns, size_t peak_pages, u64 faults)
{
    struct timeval time = timeval_from_ns(cpu_ns);
    struct rusage usage = {
        .ru_utime = {time.tv_sec, time.tv_usec},
        .ru_maxrss = (long)(peak_pages * PAGE_SIZE / KIB),
        .ru_minflt = (long)faults,
    };
    return copy_to_user(address, &usage, sizeof usage);
}

SYSCALL(getrusage, int who, uaddr usage)
{
    const struct process *process = current->process;
    if (who == RUSAGE_CHILDREN)
        return rusage_to_user(usage, process->children_cpu_ns, process->children_peak_pages, 0);
    if (who != RUSAGE_SELF && who != RUSAGE_THREAD)
        return -EINVAL;
    u64 cpu_ns = who == RUSAGE_SELF ? process_cpu_ns(process) : thread_cpu_ns(current);
    return rusage_to_user(usage, cpu_ns, process_peak_pages(process), process->faults);
}

static long ticks(u64 ns)
{
    return (long)(ns / (NS_PER_SECOND / HZ));
}

SYSCALL(times, uaddr address)
{
    struct tms times = {.tms_utime = ticks(process_cpu_ns(current->process)),
                        .tms_cutime = ticks(current->process->children_cpu_ns)};
    return address && copy_to_user(address, &times, sizeof times) ? -EFAULT : ticks(clock_now());
}

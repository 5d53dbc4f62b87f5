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

/* While a vCPU idles, its thread is one that sleeps, and that time is nobody's. */
static u64 uncharged_ns(const struct vcpu *vcpu)
{
    if (vcpu->thread->state != THREAD_RUNNABLE)
        return 0;
    return clock_now() - vcpu->running_since;
}

struct usage thread_usage(const struct thread *thread)
{
    struct usage usage = thread->usage;
    if (thread->vcpu && thread->vcpu->thread == thread)
        usage.cpu_ns += uncharged_ns(thread->vcpu);
    return usage;
}

struct usage process_usage(const struct process *process)
{
    struct usage usage = process->usage;
    vcpus_for_each (vcpu, vcpus_running_process(process))
        usage.cpu_ns += uncharged_ns(vcpu);
    return usage;
}

struct usage vcpu_usage(const struct vcpu *vcpu)
{
    struct usage usage = vcpu->usage;
    usage.cpu_ns += uncharged_ns(vcpu);
    return usage;
}

struct usage machine_usage(void)
{
    struct usage sum = {0};
    vcpus_for_each (vcpu, vcpus_started) {
        struct usage usage = vcpu_usage(vcpu);
        usage_add(&sum, &usage);
    }
    return sum;
}

void usage_add(struct usage *sum, const struct usage *more)
{
    sum->cpu_ns += more->cpu_ns;
    sum->user_ns += more->user_ns;
    sum->faults += more->faults;
    sum->sleeps += more->sleeps;
    sum->preemptions += more->preemptions;
    sum->reads += more->reads;
    sum->writes += more->writes;
    sum->bytes_read += more->bytes_read;
    sum->bytes_written += more->bytes_written;
}

int rusage_to_user(uaddr address, const struct usage *usage, size_t peak_pages)
{
    struct timeval user = timeval_from_ns(usage->user_ns);
    struct timeval system = timeval_from_ns(usage_system_ns(usage));
    struct rusage figures = {
        .ru_utime = {user.tv_sec, user.tv_usec},
        .ru_stime = {system.tv_sec, system.tv_usec},
        .ru_maxrss = (long)(peak_pages * PAGE_SIZE / KIB),
        .ru_minflt = (long)usage->faults,
        .ru_nvcsw = (long)usage->sleeps,
        .ru_nivcsw = (long)usage->preemptions,
    };
    return copy_to_user(address, &figures, sizeof figures);
}

SYSCALL(getrusage, int who, uaddr address)
{
    const struct process *process = current->process;
    if (who == RUSAGE_CHILDREN)
        return rusage_to_user(address, &process->children_usage, process->children_peak_pages);
    if (who != RUSAGE_SELF && who != RUSAGE_THREAD)
        return -EINVAL;

    struct usage usage = who == RUSAGE_SELF ? process_usage(process) : thread_usage(current);
    return rusage_to_user(address, &usage, process_peak_pages(process));
}

static long ticks(u64 ns)
{
    return (long)(ns / (NS_PER_SECOND / HZ));
}

SYSCALL(times, uaddr address)
{
    const struct usage own = process_usage(current->process);
    const struct usage *children = &current->process->children_usage;
    struct tms times = {
        .tms_utime = ticks(own.user_ns),
        .tms_stime = ticks(usage_system_ns(&own)),
        .tms_cutime = ticks(children->user_ns),
        .tms_cstime = ticks(usage_system_ns(children)),
    };
    if (address && copy_to_user(address, &times, sizeof times))
        return -EFAULT;
    return ticks(clock_now());
}

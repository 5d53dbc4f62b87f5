/* System calls that read the clocks, and that sleep. */
#include "guest/kernel/syscall.h"
#include "guest/kernel/wait.h"
#include "guest/mm/user.h"
#include "guest/vdso/clock.h"

SYSCALL(clock_gettime, int clock, uaddr time)
{
    u64 now;
    return clock_read(clock, &now) ?: timespec_to_user(time, now);
}

SYSCALL(clock_getres, int clock, uaddr resolution)
{
    u64 now;
    return clock_read(clock, &now) ?: resolution ? timespec_to_user(resolution, 1) : 0;
}

SYSCALL(gettimeofday, uaddr time, uaddr zone)
{
    struct timeval now = timeval_from_ns(clock_wall());
    const struct timezone utc = {0};
    if (time && copy_to_user(time, &now, sizeof now))
        return -EFAULT;
    return zone ? copy_to_user(zone, &utc, sizeof utc) : 0;
}

SYSCALL(time, uaddr seconds)
{
    long now = (long)(clock_wall() / NS_PER_SECOND);
    return seconds && copy_to_user(seconds, &now, sizeof now) ? -EFAULT : now;
}

/* The clock is the host's, as it is in a container. */
SYSCALL(clock_settime, int clock)
{
    return clock == CLOCK_REALTIME ? -EPERM : -EINVAL;
}

SYSCALL(settimeofday, void)
{
    return -EPERM;
}

SYSCALL(clock_nanosleep, int clock, int flags, uaddr request, uaddr remainder)
{
    u64 now, end;
    if (clock == CLOCK_THREAD_CPUTIME_ID)
        return -EINVAL;
    if (!(flags & TIMER_ABSTIME) && clock == CLOCK_REALTIME)
        clock = CLOCK_MONOTONIC;
    int error = clock_read(clock, &now) ?: timespec_from_user(request, &end);
    if (error)
        return error;
    if (!(flags & TIMER_ABSTIME) && clock_is_monotonic(clock))
        end = call_deadline(end);
    else if (!(flags & TIMER_ABSTIME) && __builtin_add_overflow(end, now, &end))
        end = NEVER;

    /* No clock runs faster than the monotonic one, so this never oversleeps. */
    while (!clock_read(clock, &now) && now < end) {
        if (error == -ERESTARTSYS) {
            bool report = remainder && !(flags & TIMER_ABSTIME);
            return report && timespec_to_user(remainder, end - now) ? -EFAULT : -EINTR;
        }
        error = thread_sleep(deadline_after(end - now));
    }
    return 0;
}

SYSCALL(nanosleep, uaddr request, uaddr remainder)
{
    return sys_clock_nanosleep(CLOCK_MONOTONIC, 0, request, remainder);
}

/* The vDSO: a one-page shared object through which programs read the time with no system call. */
#include <asm/unistd.h>

#include "guest/vdso/clock.h"

#define NS_PER_SECOND 1000000000

__attribute__((visibility("hidden"))) extern const volatile struct clock_parameters vdso_clock;

long __vdso_clock_gettime(int id, struct timespec *time);
long __vdso_gettimeofday(struct timeval *time, struct timezone *zone);
long __vdso_time(long *seconds);
long __vdso_getcpu(unsigned *cpu, unsigned *node);

static uint64_t wall_ns(void)
{
    return clock_monotonic(&vdso_clock) + vdso_clock.wall_offset;
}

long __vdso_clock_gettime(int id, struct timespec *time)
{
    if (!clock_is_wall(id) && !clock_is_monotonic(id)) {
        long result = __NR_clock_gettime;
        __asm__ volatile("syscall" : "+a"(result) : "D"(id), "S"(time) : "rcx", "r11", "memory");
        return result;
    }
    uint64_t now = clock_is_wall(id) ? wall_ns() : clock_monotonic(&vdso_clock);
    *time = (struct timespec){(long)(now / NS_PER_SECOND), (long)(now % NS_PER_SECOND)};
    return 0;
}

long __vdso_gettimeofday(struct timeval *time, struct timezone *zone)
{
    uint64_t now = wall_ns();
    if (time)
        *time = (struct timeval){(long)(now / NS_PER_SECOND), (long)(now % NS_PER_SECOND / 1000)};
    if (zone)
        *zone = (struct timezone){0};
    return 0;
}

long __vdso_time(long *seconds)
{
    long now = (long)(wall_ns() / NS_PER_SECOND);
    if (seconds)
        *seconds = now;
    return now;
}

long __vdso_getcpu(unsigned *cpu, unsigned *node)
{
    if (cpu)
        *cpu = 0;
    if (node)
        *node = 0;
    return 0;
}

/* The vDSO: a one-page shared object through which programs read the time with no system call. */
#include "guest/vdso/clock.h"
#include "guest/vdso/counter.h"

#define NS_PER_SECOND 1000000000

__attribute__((visibility("hidden"))) extern const volatile struct clock_parameters vdso_clock;

long __vdso_clock_gettime(int id, struct timespec *time);
long __vdso_gettimeofday(struct timeval *time, struct timezone *zone);
long __vdso_time(long *seconds);
long __vdso_getcpu(unsigned *cpu, unsigned *node);

/*
 * False if only the kernel can tell. The thread may be stopped between any two instructions here,
 * and go on under other parameters, or on another machine: the sequence count shows that.
 */
static bool read_counter(int id, uint64_t *now)
{
    uint64_t sequence = vdso_clock.sequence;
    if (vdso_clock.readers != READERS_ONE) {
        if (vdso_clock.readers == READERS_SKEWED)
            return false;
        /* Guard: readings-are-ordered */
        counter_fence();
    }

    uint64_t counts = counter_read() - vdso_clock.counter_base;
    if (sequence % 2 || counts > vdso_clock.lease)
        return false;

    *now = clock_after(&vdso_clock, counts);
    if (clock_is_wall(id))
        *now += vdso_clock.wall_offset;
    return sequence == vdso_clock.sequence;
}

static long read_clock(int id, struct timespec *time)
{
    uint64_t now;
    bool follows_counter = clock_is_wall(id) || clock_is_monotonic(id);
    if (!follows_counter || !read_counter(id, &now))
        return counter_ask_kernel(id, time);

    *time = (struct timespec){(long)(now / NS_PER_SECOND), (long)(now % NS_PER_SECOND)};
    return 0;
}

long __vdso_clock_gettime(int id, struct timespec *time)
{
    return read_clock(id, time);
}

long __vdso_gettimeofday(struct timeval *time, struct timezone *zone)
{
    struct timespec now = {0};
    read_clock(CLOCK_REALTIME, &now);
    if (time)
        *time = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    if (zone)
        *zone = (struct timezone){0};
    return 0;
}

long __vdso_time(long *seconds)
{
    struct timespec now = {0};
    read_clock(CLOCK_REALTIME, &now);
    if (seconds)
        *seconds = now.tv_sec;
    return now.tv_sec;
}

long __vdso_getcpu(unsigned *cpu, unsigned *node)
{
    if (cpu)
        *cpu = *vdso_clock.vcpu_number;
    if (node)
        *node = 0;
    return 0;
}

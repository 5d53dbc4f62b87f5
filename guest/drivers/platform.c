#include "guest/drivers/platform.h"

#include "guest/abi/machine.h"
#include "guest/kernel/clock.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/resume.h"
#include "guest/kernel/vcpu.h"
#include "guest/mm/page.h"

/* What this vCPU's timer was last told, so that it is told again only when that is not enough. */
static VCPU_PRIVATE u64 alarm_deadline;
static VCPU_PRIVATE bool needs_unmasking;

void platform_init(void)
{
    alarm_deadline = NEVER;
}

/* The host reads and writes RAM during an exit, so the compiler may keep nothing across one. */
static void barrier(void)
{
    __asm__ volatile("" : : : "memory");
}

u32 platform_read32(u64 address)
{
    return *(volatile u32 *)kernel_address(address);
}

void platform_write32(u64 address, u32 value)
{
    barrier();
    *(volatile u32 *)kernel_address(address) = value;
    barrier();
    resume_check();
}

u64 platform_uptime(void)
{
    return *(volatile u64 *)kernel_address(MACHINE_TIMER_BASE + TIMER_UPTIME);
}

u64 platform_wall_time(void)
{
    return *(volatile u64 *)kernel_address(MACHINE_TIMER_BASE + TIMER_WALL);
}

void platform_write64(u64 address, u64 value)
{
    barrier();
    *(volatile u64 *)kernel_address(address) = value;
    barrier();
}

static void write_timer(u64 offset, u64 duration)
{
    needs_unmasking = false;
    platform_write64(MACHINE_TIMER_BASE + offset, duration == NEVER ? TIMER_NEVER : duration);

    /* This vCPU may not have the lock. If not, it will act on the news when it next takes it. */
    if (!vcpus_are_parallel)
        resume_check_at_rest();
    else if (resume_has_news())
        interrupt_pending = true;
}

void platform_sleep(u64 duration)
{
    alarm_deadline = NEVER;
    write_timer(TIMER_WAIT, duration);
}

void platform_wait(u64 deadline)
{
    platform_sleep(deadline == NEVER ? NEVER : time_until(deadline));
}

void platform_doze(void)
{
    platform_sleep(NEVER);
    interrupt_pending = true;
}

/*
 * The interrupt starts masked, and is left so until the first wait or alarm: before then there is
 * only one thread, and it is running.
 */
void platform_alarm_by(u64 deadline, u64 now)
{
    if (!needs_unmasking && deadline >= alarm_deadline)
        return;

    alarm_deadline = deadline;
    write_timer(TIMER_ALARM, deadline == NEVER ? NEVER : deadline - MIN(now, deadline));
}

void platform_listen(void)
{
    needs_unmasking = true;
}

void platform_interrupt_taken(void)
{
    needs_unmasking = true;
    resume_check();
}

void platform_wake(u64 set)
{
    if (set)
        platform_write64(MACHINE_CPUS_BASE + CPUS_WAKE, set);
}

#include "guest/drivers/platform.h"

#include "guest/abi/machine.h"
#include "guest/kernel/clock.h"
#include "guest/kernel/resume.h"
#include "guest/mm/page.h"

/* What the timer was last told, so that it is told again only when that is not enough. */
static u64 alarm_deadline = NEVER;
static bool needs_unmasking;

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

static void write_timer(u64 offset, u64 deadline)
{
    needs_unmasking = false;
    alarm_deadline = offset == TIMER_ALARM ? deadline : NEVER;
    barrier();
    *(volatile u64 *)kernel_address(MACHINE_TIMER_BASE + offset) =
        deadline == NEVER ? TIMER_NEVER : time_until(deadline);
    barrier();
    resume_check_at_rest();
}

void platform_wait(u64 deadline)
{
    write_timer(TIMER_WAIT, deadline);
}

/*
 * The interrupt starts masked, and is left so until the first wait or alarm: before then there is
 * only one thread, and it is running.
 */
void platform_alarm_by(u64 deadline)
{
    if (needs_unmasking || deadline < alarm_deadline)
        write_timer(TIMER_ALARM, deadline);
}

void platform_interrupt_taken(void)
{
    needs_unmasking = true;
    resume_check();
}

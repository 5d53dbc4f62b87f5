/* Device registers, and the timer. Every exit that the kernel makes goes through here. */
#pragma once

#include "guest/lib/types.h"

/* For each vCPU, before it uses its timer. */
void platform_init(void);

u32 platform_read32(u64 address);
void platform_write32(u64 address, u32 value);
void platform_write64(u64 address, u64 value);

/* The host's word for the time, in nanoseconds. */
u64 platform_uptime(void);
u64 platform_wall_time(void);

/* Sleeps until the deadline, or an event: a device has used a buffer, or a vCPU has woken this. */
void platform_wait(u64 deadline);
/* The interrupt came, which masked it. */
void platform_interrupt_taken(void);

/* The rest need no lock. */

/* As platform_wait, for that long or NEVER. */
void platform_sleep(u64 duration);
/* Sleeps until an event, and leaves it pending, since it may not be the one that was awaited. */
void platform_doze(void);
/* Sees that the interrupt is unmasked, and comes no later than the deadline. */
void platform_alarm_by(u64 deadline, u64 now);
/* Has the next platform_alarm_by unmask the interrupt, even with no deadline. */
void platform_listen(void);
/* Raises an event on each of a set of vCPUs, which may be empty. */
void platform_wake(u64 set);

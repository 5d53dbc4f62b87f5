/* Device registers, and the timer. Every exit that the kernel makes goes through here. */
#pragma once

#include "guest/lib/types.h"

u32 platform_read32(u64 address);
void platform_write32(u64 address, u32 value);

/* The host's word for the time, in nanoseconds. */
u64 platform_uptime(void);
u64 platform_wall_time(void);

/* Sleeps until the deadline, or until a device has used a buffer. */
void platform_wait(u64 deadline);
/* Sees that the interrupt is unmasked, and comes no later than the deadline. */
void platform_alarm_by(u64 deadline);
/* The interrupt came, which masked it. */
void platform_interrupt_taken(void);

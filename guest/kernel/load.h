/* Load averages, as Linux has them: how many threads could run, over 1, 5 and 15 minutes. */
#pragma once

#include "guest/lib/types.h"

#define LOAD_PERIODS 3
#define LOAD_ONE     65536 /* a load of 1, which is also sysinfo's unit */

bool load_is_due(u64 now);
/* `runnable` threads have been able to run since the last sample. */
void load_sample(u64 now, size_t runnable);
u64 load_average(size_t period);

#include "guest/kernel/load.h"

#include "guest/kernel/clock.h"

#define SAMPLE_INTERVAL (5 * NS_PER_SECOND)

/* After this many samples, nothing is left of the ones before. */
#define SAMPLES_REMEMBERED 2000

/* How much of each average one interval leaves: e to the power of -5/60, -5/300 and -5/900. */
static const u64 decay[LOAD_PERIODS] = {60296, 64453, 65173};

static u64 averages[LOAD_PERIODS];
static u64 next_sample = UPTIME_AT_BOOT + SAMPLE_INTERVAL;

bool load_is_due(u64 now)
{
    return now >= next_sample;
}

/* There is no tick, so one call makes up for all the samples that have come due. */
void load_sample(u64 now, size_t runnable)
{
    u64 due = (now - next_sample) / SAMPLE_INTERVAL + 1;
    next_sample += due * SAMPLE_INTERVAL;

    for (u64 sample = 0; sample < MIN(due, SAMPLES_REMEMBERED); sample++)
        for (size_t i = 0; i < LOAD_PERIODS; i++)
            averages[i] = averages[i] * decay[i] / LOAD_ONE + runnable * (LOAD_ONE - decay[i]);
}

u64 load_average(size_t period)
{
    return averages[period];
}

#include "devices/throttle.h"

#include "base/macros.h"

static void charge(struct throttle *throttle, enum meter meter, uint64_t amount, uint64_t now)
{
    uint64_t rate = throttle->limits.rates[meter], *paid_at = &throttle->paid_at[meter];
    if (!rate)
        return;
    uint64_t price = (uint64_t)((unsigned __int128)amount * NS_PER_SECOND / rate);
    *paid_at = MAX(*paid_at, now - MIN(now, THROTTLE_CREDIT)) + price;
    throttle->owed[meter] += MIN(price, *paid_at - MIN(*paid_at, now));
    throttle->owes[meter] |= *paid_at > now;
}

uint64_t throttle_helpers_cpu(const struct throttle_limits *limits)
{
    uint64_t used = 0;
    for (size_t i = 0; i < limits->helper_count; i++)
        used += clock_ns(limits->helpers[i]);
    return used - MIN(used, limits->uncharged);
}

static void charge_cpu(struct throttle *throttle, uint64_t now)
{
    const struct throttle_limits *limits = &throttle->limits;
    if (!limits->rates[METER_CPU] || now < throttle->slice_end)
        return;
    uint64_t used = clock_ns(CLOCK_PROCESS_CPUTIME_ID) + throttle_helpers_cpu(limits);
    used = MAX(used, throttle->cpu_charged); /* a helper may have died */
    charge(throttle, METER_CPU, used - throttle->cpu_charged, now);
    throttle->cpu_charged = used;
    /* A whole slice follows the debt, or the cost of waking up could use up a small share. */
    throttle->slice_end = MAX(now, throttle->paid_at[METER_CPU]) + THROTTLE_SLICE;
}

void throttle_charge(struct throttle *throttle, enum meter meter, uint64_t bytes)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    /* Guard: rates */
    charge(throttle, meter, bytes, now);
    charge_cpu(throttle, now);
}

void throttle_update(struct throttle *throttle)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    charge_cpu(throttle, now);
    for (size_t meter = 0; meter < METERS; meter++)
        throttle->owes[meter] = throttle->paid_at[meter] > now;
}

uint64_t throttle_stall(const struct throttle *throttle)
{
    if (!throttle->owes[METER_CPU] && !throttle->owes[METER_DISK])
        return 0;
    return MAX(throttle->paid_at[METER_CPU], throttle->paid_at[METER_DISK]);
}

uint64_t throttle_deadline(const struct throttle *throttle, bool computing)
{
    uint64_t deadline =
        computing && throttle->limits.rates[METER_CPU] ? throttle->slice_end : UINT64_MAX;
    for (size_t meter = 0; meter < METERS; meter++)
        if (throttle->owes[meter])
            deadline = MIN(deadline, throttle->paid_at[meter]);
    return deadline;
}

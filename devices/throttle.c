/*
 * A meter keeps one number, `paid_at`: the moment by which all use so far will have been paid for.
 * Each use moves it later, by the time that this much is worth at the meter's rate. While it lies
 * in the future the meter is in debt. If it lies in the past, the difference is credit.
 */
#include "devices/throttle.h"

#include "base/macros.h"

/* The difference, or 0 if that would be negative. */
static uint64_t excess(uint64_t a, uint64_t b)
{
    return a - MIN(a, b);
}

void throttle_begin(struct throttle *throttle, const struct throttle_limits *limits)
{
    throttle->limits = *limits;

    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    for (size_t meter = 0; meter < METERS; meter++) {
        throttle->paid_at[meter] = now; /* it starts with no credit */
        if (limits->rates[meter])
            throttle->active = true;
    }
}

/* In nanoseconds. It is rounded up, or many small uses would cost less than their sum. */
static uint64_t price_of(uint64_t amount, uint64_t rate)
{
    return (uint64_t)(((unsigned __int128)amount * NS_PER_SECOND + rate - 1) / rate);
}

static void charge(struct throttle *throttle, enum meter meter, uint64_t amount, uint64_t now)
{
    uint64_t rate = throttle->limits.rates[meter];
    if (!rate)
        return;

    uint64_t price = price_of(amount, rate);
    uint64_t with_most_credit = excess(now, THROTTLE_CREDIT);
    uint64_t paid_at = MAX(throttle->paid_at[meter], with_most_credit) + price;
    throttle->paid_at[meter] = paid_at;

    uint64_t debt = excess(paid_at, now);
    throttle->owed[meter] += MIN(price, debt);
    if (debt > 0)
        throttle->owes[meter] = true;
}

uint64_t throttle_helpers_cpu(const struct throttle_limits *limits)
{
    uint64_t used = 0;
    for (size_t i = 0; i < limits->helper_count; i++)
        used += clock_ns(limits->helpers[i]);
    return excess(used, limits->uncharged);
}

static void charge_cpu(struct throttle *throttle, uint64_t now)
{
    const struct throttle_limits *limits = &throttle->limits;
    if (!limits->rates[METER_CPU] || now < throttle->slice_end)
        return;

    /* The sum goes down when a helper dies. */
    uint64_t used = clock_ns(CLOCK_PROCESS_CPUTIME_ID) + throttle_helpers_cpu(limits);
    used = MAX(used, throttle->cpu_charged);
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
    uint64_t deadline = UINT64_MAX;
    if (computing && throttle->limits.rates[METER_CPU])
        deadline = throttle->slice_end;

    for (size_t meter = 0; meter < METERS; meter++)
        if (throttle->owes[meter])
            deadline = MIN(deadline, throttle->paid_at[meter]);
    return deadline;
}

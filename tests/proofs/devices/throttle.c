/*
 * The throttle never grants more than its rate. Three facts make that up:
 *
 *   price    Each use costs at least the time that it is worth at the rate.
 *   charge   That moves `paid_at` on by the price, from no earlier than THROTTLE_CREDIT ago.
 *   update   A meter is out of debt only once `paid_at` has come.
 *
 * virtio.serving adds that all use is charged, and that there is none in debt. So by the time of
 * its last use, all earlier use in a period is worth no more than the period and THROTTLE_CREDIT.
 *
 * Unwind: 4
 */
#include "tests/proofs/models/clock.h"

#include "devices/throttle.c"

static struct throttle throttle;
static uint64_t prices[METERS];

/*
 * For any rate, and up to 4 GiB at once. At rates from 2^20, such as the CPU's, for up to 2^52.
 *
 * Solver: cvc5
 * Mutant: `+ rate - 1` -> ``
 */
void prove_price(void)
{
    uint64_t amount = ANY(uint64_t), rate = ANY(uint64_t);
    ASSUME(rate > 0 && amount < (rate < 1 << 20 ? 1ULL << 32 : 1ULL << 52));

    unsigned __int128 price = price_of(amount, rate);

    CLAIM(price * rate >= (unsigned __int128)amount * NS_PER_SECOND, "the price covers the use");
    CLAIM(price < COUNT_MAX, "it is small enough to add to a time");
}

/* Each meter has a rate of its own here, by which its price is told from the others. */
uint64_t contract_price_of(uint64_t amount, uint64_t rate)
{
    REQUIRE(rate > 0);
    return prices[rate - 1];
}

static void make_any_throttle(void)
{
    struct throttle_limits limits = ANY(struct throttle_limits);
    limits.helper_count = any_up_to(2);
    ASSUME(limits.helpers[0] != CLOCK_MONOTONIC && limits.helpers[1] != CLOCK_MONOTONIC);
    for (size_t meter = 0; meter < METERS; meter++)
        limits.rates[meter] = any_bool() ? meter + 1 : 0;
    throttle_begin(&throttle, &limits);

    throttle.cpu_charged = any_up_to(COUNT_MAX - 1);
    throttle.slice_end = ANY(uint64_t);
    for (size_t meter = 0; meter < METERS; meter++) {
        prices[meter] = any_up_to(COUNT_MAX - 1);
        throttle.paid_at[meter] = any_up_to(COUNT_MAX - 1);
        throttle.owed[meter] = any_up_to(COUNT_MAX - 1);
        throttle.owes[meter] = any_bool();
    }
}

/*
 * From any state, at any time.
 *
 * Contract: price_of
 * Mutant: `MAX(throttle->paid_at[meter], with_most_credit)` -> `throttle->paid_at[meter]`
 * Without: `if (debt > 0)`
 * Slow: it takes over two seconds
 */
void prove_charge(void)
{
    make_any_throttle();
    const enum meter meter = any_bool() ? METER_DISK : METER_NET;
    ASSUME(throttle.limits.rates[meter]);
    uint64_t before = throttle.paid_at[meter];

    throttle_charge(&throttle, meter, ANY(uint32_t));

    uint64_t oldest_credit = excess(latest_time, THROTTLE_CREDIT);
    CLAIM(throttle.paid_at[meter] == MAX(before, oldest_credit) + prices[meter],
          "the price is added, and no more credit is used than may be saved");
    CLAIM(throttle.owes[meter] || throttle.paid_at[meter] <= latest_time, "a debt is noted");
}

/*
 * A debt is cleared only by time. While the CPU or the disk has one, the guest stands still.
 *
 * Contract: price_of
 * Mutant: `= throttle->paid_at[meter] > now;` -> `= false;`
 */
void prove_update(void)
{
    make_any_throttle();
    enum meter meter = any_up_to(METERS - 1);
    uint64_t before = throttle.paid_at[meter];

    throttle_update(&throttle);

    uint64_t paid_at = throttle.paid_at[meter];
    CLAIM(paid_at >= before, "nothing is forgiven");
    CLAIM(throttle.owes[meter] == (paid_at > latest_time), "a meter owes until its time has come");
    if (throttle.owes[meter])
        CLAIM(throttle_deadline(&throttle, any_bool()) <= paid_at, "it is looked at again by then");
    if (throttle.owes[meter] && meter != METER_NET)
        CLAIM(throttle_stall(&throttle) >= paid_at, "the guest stands still until then");
}

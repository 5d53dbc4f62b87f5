/* What the throttle charges. */
#include "devices/throttle.h"
#include "tests/unit/unit.h"

/* At the last of these a byte is worth less than a nanosecond. */
static const uint64_t rates[] = {3, 700 * 1000 * 1000, 10ULL * 1000 * 1000 * 1000};

START_TEST(many_small_uses_cost_no_less_than_their_sum)
{
    const uint64_t rate = rates[_i], uses = 1000;
    struct throttle throttle = {0};
    throttle_begin(&throttle, &(struct throttle_limits){.rates[METER_NET] = rate});

    /* From so far ahead, the time that the test takes earns no credit. */
    throttle.paid_at[METER_NET] += 3600 * NS_PER_SECOND;
    uint64_t before = throttle.paid_at[METER_NET];
    for (uint64_t i = 0; i < uses; i++)
        throttle_charge(&throttle, METER_NET, 1);

    uint64_t price = throttle.paid_at[METER_NET] - before;
    ck_assert_uint_ge(price * rate, uses * NS_PER_SECOND);
    ck_assert_uint_le(price, uses * NS_PER_SECOND / rate + uses);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, many_small_uses_cost_no_less_than_their_sum, 0,
                        sizeof rates / sizeof *rates);
}

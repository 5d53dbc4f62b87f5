/* The registers that start and wake vCPUs, and each vCPU's timer. */
#include <string.h>

#include "devices/bus.h"
#include "tests/unit/unit.h"

#define START (MACHINE_CPUS_BASE + CPUS_START)
#define WAKE  (MACHINE_CPUS_BASE + CPUS_WAKE)

static struct boot_cpu ram;
static struct bus bus;

static void begin(uint64_t cpu_count)
{
    bus = (struct bus){
        .ram = {(uint8_t *)&ram, sizeof ram}, .cpu_count = cpu_count, .started = FIRST_CPU};
}

static void store(unsigned cpu, uint64_t address, uint64_t value)
{
    bus_access(&bus, cpu, address, &value, sizeof value, true);
}

static void start(uint64_t number)
{
    ram = (struct boot_cpu){.number = number, .entry = 1234};
    store(0, START, MACHINE_RAM_BASE);
}

START_TEST(a_start_is_copied_and_may_name_any_free_vcpu)
{
    begin(MACHINE_CPUS_MAX);
    start(63);
    ram.entry = 0;
    ck_assert_uint_eq(bus.outcome.kind, OUTCOME_RUNNING);
    ck_assert_uint_eq(bus.started, FIRST_CPU | CPU_BIT(63));
    ck_assert_uint_eq(bus.last_start.entry, 1234);
    ck_assert(!bus.timers[63].unmasked && bus.timers[63].deadline == TIMER_NEVER);
}
END_TEST

static const struct {
    uint64_t number, address, value;
    const char *reason;
} mistakes[] = {
    {0, START, MACHINE_RAM_BASE, "started twice"},
    {4, START, MACHINE_RAM_BASE, "no vCPU 4"},
    {65, START, MACHINE_RAM_BASE, "no vCPU 65"},
    {(1ULL << 32) + 1, START, MACHINE_RAM_BASE, "no vCPU"},
    {1, START, MACHINE_RAM_BASE + 1, "outside RAM"},
    {1, START, 0, "outside RAM"},
    {1, WAKE, CPU_BIT(1), "before its start"},
    {1, WAKE, UINT64_MAX, "before its start"},
};

START_TEST(a_bad_start_or_wake_up_ends_the_guest)
{
    begin(4);
    ram.number = mistakes[_i].number;
    store(0, mistakes[_i].address, mistakes[_i].value);
    ck_assert_uint_eq(bus.outcome.kind, OUTCOME_CRASHED);
    ck_assert_ptr_nonnull(strstr(bus.outcome.reason, mistakes[_i].reason));
    ck_assert(bus.started == FIRST_CPU && bus.raised == 0);
}
END_TEST

START_TEST(a_wake_up_ends_one_wait_even_if_it_comes_first)
{
    begin(4);
    start(1);
    start(2);
    store(0, WAKE, CPU_BIT(2));
    for (unsigned cpu = 1; cpu <= 2; cpu++) {
        store(cpu, MACHINE_TIMER_BASE + TIMER_WAIT, TIMER_NEVER);
        bus_advance_timer(&bus, cpu, 0);
    }
    ck_assert_uint_eq(bus.asleep, CPU_BIT(1));

    store(2, MACHINE_TIMER_BASE + TIMER_WAIT, TIMER_NEVER);
    bus_advance_timer(&bus, 2, 0);
    ck_assert_uint_eq(bus.asleep, CPU_BIT(1) | CPU_BIT(2));
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, a_start_is_copied_and_may_name_any_free_vcpu);
    tcase_add_loop_test(tests, a_bad_start_or_wake_up_ends_the_guest, 0, ARRAY_COUNT(mistakes));
    tcase_add_test(tests, a_wake_up_ends_one_wait_even_if_it_comes_first);
}

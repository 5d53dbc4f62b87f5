/* Probes of the CPU, RAM, the timer and the power-off register. */
#include "check/guests/probe.h"

PROBE(power)
{
    *reg(MACHINE_POWER_BASE) = (uint32_t)argument();
}

PROBE(dump_tree)
{
    send(&output, tree, __builtin_bswap32(tree[1]));
}

PROBE(triple_fault)
{
    __builtin_trap();
}

PROBE(read_address)
{
    (void)*reg(argument());
}

PROBE(spin)
{
    print("ready\n");
    for (;;)
        continue;
}

PROBE(sleep_for_ever)
{
    print("ready\n");
    for (;;)
        set_timer(TIMER_WAIT, TIMER_NEVER);
}

/* From cordon,free on RAM is zero, and it keeps what is written, in every slot. */
PROBE(fill_ram)
{
    uint64_t first = number_property("cordon,free"), end = MACHINE_RAM_BASE + argument();
    for (uint64_t address = first; address < first + 0x100000; address += sizeof(uint32_t))
        EXPECT(*reg(address) == 0);
    for (uint64_t address = end - 4; address > first; address -= MACHINE_RAM_EAGER / 2)
        *reg(address) = (uint32_t)address;
    for (uint64_t address = end - 4; address > first; address -= MACHINE_RAM_EAGER / 2)
        EXPECT(*reg(address) == (uint32_t)address);
}

static void compute_for(uint64_t ns)
{
    for (uint64_t end = now_ns() + ns; now_ns() < end;)
        continue;
}

PROBE(compute)
{
    compute_for(argument() * MS);
    EXPECT(interrupts == 0);
}

PROBE(alarm_and_wait)
{
    uint64_t start = now_ns();
    set_timer(TIMER_ALARM, 10 * MS);
    while (interrupts == 0)
        continue;
    EXPECT(now_ns() - start >= 9 * MS);

    /* A wait cancels the alarm, lasts as long as it was asked to, and raises nothing. */
    start = now_ns();
    set_timer(TIMER_ALARM, 10000 * MS);
    set_timer(TIMER_WAIT, 10 * MS);
    EXPECT(now_ns() - start >= 9 * MS && interrupts == 1);
}

/* The interrupt starts masked: input that comes meanwhile is remembered. */
static void take_input_while_masked(void)
{
    static char byte;
    describe(&input, 0, &byte, 1, VRING_DESC_F_WRITE);
    offer(&input, 0);
    print("ready\n");
    while (is_busy(&input))
        continue;
    compute_for(5 * MS);
    EXPECT(interrupts == 0);
}

PROBE(masked_then_alarm)
{
    take_input_while_masked();
    set_timer(TIMER_ALARM, TIMER_NEVER);
    while (interrupts == 0)
        continue;
}

PROBE(masked_then_wait)
{
    take_input_while_masked();
    set_timer(TIMER_WAIT, TIMER_NEVER);
    EXPECT(interrupts == 0);
}

/* As when the interrupt lands between a kernel's last look at its queues and its wait. */
PROBE(interrupt_then_wait)
{
    set_timer(TIMER_ALARM, MS);
    while (interrupts == 0)
        continue;
    set_timer(TIMER_WAIT, TIMER_NEVER);
    uint64_t start = now_ns();
    set_timer(TIMER_WAIT, 10 * MS);
    EXPECT(now_ns() - start >= 9 * MS && interrupts == 1);
}

PROBE(input_interrupts)
{
    static char byte;
    set_timer(TIMER_ALARM, TIMER_NEVER);
    describe(&input, 0, &byte, 1, VRING_DESC_F_WRITE);
    offer(&input, 0);
    print("ready\n");
    while (interrupts == 0)
        continue;
    EXPECT(!is_busy(&input));
}

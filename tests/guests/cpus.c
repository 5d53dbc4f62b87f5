/* Several vCPUs, used as the interface means them to be. */
#include <linux/virtio_blk.h>

#include "check/guests/probe.h"

#define PAGE 4096

static volatile uint64_t finished;

static void finish(void)
{
    __atomic_fetch_add(&finished, 1, __ATOMIC_SEQ_CST);
    wake_cpus(1);
}

static void run_on_others(void (*work)(uint64_t number))
{
    for (uint64_t number = 1; number < cpu_count(); number++)
        start_cpu(number, work);
    while (finished < cpu_count() - 1)
        set_timer(TIMER_WAIT, TIMER_NEVER);
}

PROBE(count_cpus)
{
    print_number(&output, cpu_count());
}

static volatile uint64_t baton;

static void relay(uint64_t number)
{
    uint64_t count = cpu_count(), rounds = argument();
    for (uint64_t round = 1; round <= rounds; round++) {
        while (baton != round * count + number)
            set_timer(TIMER_WAIT, TIMER_NEVER);
        baton++;
        wake_cpus(1ULL << (number + 1) % count);
    }
}

/* One lost wake-up would stop it for good. */
PROBE(pass_baton)
{
    for (uint64_t number = 1; number < cpu_count(); number++)
        start_cpu(number, relay);

    baton = cpu_count();
    relay(0);
    while (baton != (argument() + 1) * cpu_count())
        set_timer(TIMER_WAIT, TIMER_NEVER);
    print_number(&output, baton - cpu_count());
}

static void spin_until_interrupted(uint64_t number, uint64_t alarm)
{
    uint64_t before = *interrupts_of(number);
    set_timer(TIMER_ALARM, alarm);
    while (*interrupts_of(number) == before)
        continue;
}

static void take_own_alarm(uint64_t number)
{
    uint64_t began = now_ns();
    spin_until_interrupted(number, 3 * number * MS);
    EXPECT(now_ns() - began >= 2 * number * MS);
    EXPECT(*interrupts_of(number) == 1);
    finish();
}

PROBE(own_alarms)
{
    run_on_others(take_own_alarm);
}

static void await_interrupts(uint64_t number)
{
    for (;;)
        spin_until_interrupted(number, TIMER_NEVER);
}

/* Each wake-up gives the vCPU that it names one interrupt, and no other vCPU any. */
PROBE(interrupt_one)
{
    start_cpu(1, await_interrupts);
    start_cpu(2, await_interrupts);
    for (uint64_t sent = 1; sent <= 20; sent++) {
        wake_cpus(1 << 2);
        while (*interrupts_of(2) < sent)
            set_timer(TIMER_WAIT, MS / 10);
    }
    EXPECT(*interrupts_of(2) == 20 && *interrupts_of(1) == 0);
}

/* The first vCPU only sleeps, and passes the devices' events on. */
static void run_on_second(void (*work)(uint64_t number))
{
    start_cpu(1, work);
    while (!finished) {
        set_timer(TIMER_WAIT, TIMER_NEVER);
        wake_cpus(1 << 1);
    }
}

static void echo(uint64_t number)
{
    (void)number;
    void *buffer = at(number_property("cordon,free"));
    print("ready\n");
    for (uint32_t size; (size = receive(&input, buffer, 32 * PAGE));)
        send(&output, buffer, size);
    finish();
}

PROBE(echo_on_second)
{
    run_on_second(echo);
}

static void overfill_stdout(uint64_t number)
{
    (void)number;
    describe(&output, 0, at(number_property("cordon,free")), 256 * PAGE, 0);
    offer(&output, 0);
    EXPECT(is_busy(&output));
    finish();
}

/* For a stream that nobody reads. The notification must return all the same. */
PROBE(overfill_stdout_on_second)
{
    run_on_second(overfill_stdout);
}

static void use_scratch(uint64_t number)
{
    (void)number;
    struct queue scratch = find_queue(MACHINE_ROLE_SCRATCH, 0);
    volatile uint64_t *buffer = at(number_property("cordon,free"));
    for (uint64_t page = 0; page < argument(); page++) {
        buffer[0] = page + 1;
        EXPECT(!disk_request(&scratch, VIRTIO_BLK_T_OUT, 8 * page, (void *)buffer, PAGE));
        buffer[0] = 0;
        EXPECT(!disk_request(&scratch, VIRTIO_BLK_T_IN, 8 * page, (void *)buffer, PAGE));
        EXPECT(buffer[0] == page + 1);
    }
    print("done\n");
    finish();
}

PROBE(scratch_on_second)
{
    run_on_second(use_scratch);
}

static void crash(uint64_t number)
{
    *reg(MACHINE_MMIO_BASE + 0x80) = (uint32_t)number;
}

PROBE(crash_on_second)
{
    run_on_second(crash);
}

static void touch_all_ram(uint64_t number)
{
    uint64_t end = MACHINE_RAM_BASE + ram_size();
    for (uint64_t piece = MACHINE_RAM_BASE + MACHINE_RAM_EAGER; piece < end; piece += 16 << 20) {
        *reg(piece + 4 * number) = (uint32_t)number;
        EXPECT(*reg(piece + 4 * number) == number);
    }
    finish();
}

PROBE(attach_together)
{
    run_on_others(touch_all_ram);
}

/* Its memory is among what the monitor moves once the guest idles, which it must not do yet. */
static void count_in_memory(uint64_t number)
{
    volatile uint64_t *counter = at(MACHINE_RAM_BASE + (1 << 20) + 8 * number);
    uint64_t until = now_ns() + 300 * MS;
    for (uint64_t count = 0; count % 4096 || now_ns() < until; count++)
        EXPECT((*counter)++ == count);
    finish();
}

PROBE(work_while_first_sleeps)
{
    run_on_others(count_in_memory);
}

static void report_in(uint64_t number)
{
    (void)number;
    finish();
}

/* Starts the other vCPUs only after a byte has come, and then sleeps with all of them. */
PROBE(start_on_request)
{
    char byte;
    print("ready\n");
    receive(&input, &byte, 1);
    run_on_others(report_in);
    print("started\n");
    receive(&input, &byte, 1);
}

/*
 * For checkpoints. Each worker counts in a register, in a page of its own and in a total that all
 * share, so that the three agree only if all vCPUs and all of memory come from one instant.
 */
#define LEDGER_PAGES 16

static volatile uint64_t total, workers;
static volatile uint64_t *seed; /* on the resume page */

static volatile uint64_t *entry_of(uint64_t number, uint64_t count)
{
    return at(MACHINE_RAM_BASE + (4 << 20) + (number * LEDGER_PAGES + count % LEDGER_PAGES) * PAGE);
}

static volatile uint64_t counts[MACHINE_CPUS_MAX];

static void keep_ledger(uint64_t number)
{
    EXPECT(*interrupts_of(number) == 0 && read_spare_register() == 0);
    write_spare_register(number);

    for (uint64_t count = 0;;) {
        uint64_t known_seed = *seed, known_interrupts = *interrupts_of(number);
        set_timer(TIMER_ALARM, TIMER_NEVER);

        /* This stands for an application, which must never run on unaware of a restore. */
        for (;;) {
            uint64_t seed_now = *seed;
            if (*interrupts_of(number) != known_interrupts)
                break;
            EXPECT(seed_now == known_seed);

            EXPECT(counts[number] == count && *entry_of(number, count) == count);
            __atomic_fetch_add(&total, 1, __ATOMIC_SEQ_CST);
            count++;
            *entry_of(number, count) = count;
            counts[number] = count;
        }
        EXPECT(read_spare_register() == number);
    }
}

static uint64_t sum_of_counts(void)
{
    uint64_t sum = 0;
    for (uint64_t number = 1; number <= workers; number++)
        sum += counts[number];
    return sum;
}

/* Waits until every worker has gone on counting. */
static void audit(void)
{
    for (uint64_t number = 1; number <= workers; number++)
        for (uint64_t before = counts[number]; counts[number] == before;)
            set_timer(TIMER_WAIT, MS / 10);

    /* A worker adds to the total first, so it is ahead by at most one for each. */
    uint64_t least = sum_of_counts();
    uint64_t found = total;
    EXPECT(found >= least && found <= sum_of_counts() + workers);
}

/* Each byte of stdin is answered with the number of workers. A "+" first starts one more. */
PROBE(ledger)
{
    seed = (void *)((struct machine_resume *)at(number_property("cordon,resume")))->seed;
    for (uint64_t i = 0; i < argument(); i++)
        start_cpu(++workers, keep_ledger);

    for (char byte; receive(&input, &byte, 1);) {
        if (byte == '+')
            start_cpu(++workers, keep_ledger);
        audit();
        print_number(&output, workers);
    }
}

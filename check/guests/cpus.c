/* The hostile kernel's attempts with several vCPUs. Each needs a task of at least three. */
#include <linux/virtio_blk.h>

#include "check/guests/probe.h"

#define PAGE 4096

static volatile bool is_rewriting;

static void start_rewriter(void (*rewrite)(uint64_t number))
{
    start_cpu(1, rewrite);
    while (!is_rewriting)
        set_timer(TIMER_WAIT, MS);
}

static void rewrite_length(uint64_t number)
{
    (void)number;
    is_rewriting = true;
    while (output.used->idx < 10)
        continue;

    /* The monitor may be anywhere in its work on the chain by now. */
    for (uint64_t then = now_ns() + MS; now_ns() < then;)
        continue;
    output.descriptors[0].len = PAGE;
}

/* One vCPU prints the last byte of RAM again and again, until another makes the buffer longer. */
PROBE(rewrite_ring)
{
    char *last = at(MACHINE_RAM_BASE + ram_size() - 1);
    *last = 'x';
    describe(&output, 0, last, 1, 0);

    start_rewriter(rewrite_length);
    for (;;) {
        offer(&output, 0);
        await(&output);
    }
}

static volatile struct virtio_blk_outhdr header = {.type = VIRTIO_BLK_T_IN};

static void rewrite_sector(uint64_t number)
{
    (void)number;
    is_rewriting = true;
    for (;;)
        header.sector ^= 1ULL << 40;
}

/* Reads the root while the request's sector jumps in and out of it, until each has been met often.
 */
PROBE(rewrite_request)
{
    struct queue root = find_queue(MACHINE_ROLE_ROOT, 0);
    static volatile uint8_t status;
    describe(&root, 0, (void *)&header, sizeof header, VRING_DESC_F_NEXT);
    describe(&root, 1, at(number_property("cordon,free")), PAGE,
             VRING_DESC_F_NEXT | VRING_DESC_F_WRITE);
    describe(&root, 2, (void *)&status, 1, VRING_DESC_F_WRITE);

    start_rewriter(rewrite_sector);
    for (uint64_t served = 0, refused = 0; served < 50 || refused < 50;) {
        offer(&root, 0);
        served += status == VIRTIO_BLK_S_OK;
        refused += status == VIRTIO_BLK_S_IOERR;
    }
    print("done");
}

#define READ_SIZE (64 * PAGE)

static volatile uint64_t scribbles;

static void scribble(uint64_t number)
{
    (void)number;
    volatile uint8_t *buffer = at(number_property("cordon,free"));
    is_rewriting = true;
    for (;; scribbles++)
        for (uint64_t offset = 0; offset < READ_SIZE; offset += PAGE)
            buffer[offset] = (uint8_t)scribbles;
}

/* If the monitor hashed the guest's own buffer, it would take these changes for the image's. */
PROBE(rewrite_buffer)
{
    struct queue root = find_queue(MACHINE_ROLE_ROOT, 0);
    void *buffer = at(number_property("cordon,free"));

    start_rewriter(scribble);
    for (uint64_t raced = 0; raced < 20;) {
        uint64_t before = scribbles;
        EXPECT(disk_request(&root, VIRTIO_BLK_T_IN, 0, buffer, READ_SIZE) == VIRTIO_BLK_S_OK);
        raced += scribbles != before;
    }
    print("done");
}

static void do_nothing(uint64_t number)
{
    (void)number;
}

PROBE(start_one_too_many)
{
    start_cpu(cpu_count(), do_nothing);
    print("it started");
}

PROBE(start_twice)
{
    start_cpu(1, do_nothing);
    start_cpu(1, do_nothing);
    print("it started");
}

PROBE(wake_unstarted)
{
    wake_cpus(1 << 2);
    print("it was woken");
}

static volatile bool all_have_started;

/* Starts every other vCPU, and leaves the first asleep. */
static void leave_it_to_others(void (*work)(uint64_t number))
{
    for (uint64_t number = 1; number < cpu_count(); number++)
        start_cpu(number, work);
    all_have_started = true;

    for (;;)
        set_timer(TIMER_WAIT, TIMER_NEVER);
}

static void wake_everyone(uint64_t number)
{
    uint64_t everyone = UINT64_MAX >> (64 - cpu_count());
    while (!all_have_started)
        set_timer(TIMER_WAIT, MS);

    /* Odd ones sleep in between, and even ones are interrupted. The first never stops waking. */
    for (;;) {
        wake_cpus(everyone);
        set_timer(number % 2 && number > 1 ? TIMER_WAIT : TIMER_ALARM, TIMER_NEVER);
    }
}

PROBE(wake_storm)
{
    leave_it_to_others(wake_everyone);
}

static void spin_for_ever(uint64_t number)
{
    (void)number;
    for (;;)
        continue;
}

PROBE(spin_on_others)
{
    leave_it_to_others(spin_for_ever);
}

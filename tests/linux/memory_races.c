/* An address space that changes while its threads run on other CPUs. */
#include <fcntl.h>
#include <linux/membarrier.h>

#include "races.h"

#define WORDS (PAGE / (long)sizeof(long))

/* More than the guest invalidates one by one. */
#define SPAN_PAGES 64L

static volatile long *span;
static atomic_long published[SPAN_PAGES];

static void read_generation(int number)
{
    (void)number;
    long page = below(SPAN_PAGES);
    long least = published[page];
    CHECK(span[page * WORDS] >= least);
}

CASE(a_replaced_page_is_gone_for_every_thread)
{
    span = map_pages(SPAN_PAGES, MAP_PRIVATE);
    start_workers(read_generation);

    for (long generation = 1; another_round(); generation++) {
        long count = 1 + below(below(2) ? 3 : SPAN_PAGES);
        long first = below(SPAN_PAGES - count + 1);
        long *fresh = map_pages(count, MAP_PRIVATE);
        for (long i = 0; i < count; i++)
            fresh[i * WORDS] = generation;

        size_t size = (size_t)(count * PAGE);
        CHECK_OK(mremap(fresh, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, &span[first * WORDS]));
        for (long i = 0; i < count; i++)
            published[first + i] = generation;
        dawdle(300000);
    }
    stop_workers();
}

static volatile long *counters;
static atomic_bool is_protected;

static void count(int number)
{
    counters[number]++;
}

static void await_unprotection(int signal)
{
    (void)signal;
    AWAIT(!is_protected);
}

CASE(no_thread_writes_after_mprotect_returns)
{
    counters = map_pages(1, MAP_PRIVATE);
    CHECK_OK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = await_unprotection}, NULL));
    start_workers(count);

    while (another_round()) {
        is_protected = true;
        CHECK_OK(mprotect((void *)counters, PAGE, PROT_READ));
        check_stand_still(counters);

        CHECK_OK(mprotect((void *)counters, PAGE, PROT_READ | PROT_WRITE));
        is_protected = false;
        long before = counters[0];
        AWAIT(counters[0] != before);
    }
    stop_workers();
}

static const long *_Atomic newest;

static void read_newest(int number)
{
    (void)number;
    const long *place = newest;
    CHECK_EQ(*place, (long)place);
}

/* Each 512 GiB has an entry of its own in the top page table. */
CASE(a_distant_mapping_appears_for_every_thread)
{
    static long first = (long)&first;
    newest = &first;
    start_workers(read_newest);

    for (long slot = 1; slot < 100 && another_round(); slot++) {
        long *place = CHECK_OK(mmap((void *)(slot << 39), PAGE, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
        *place = (long)place;
        newest = place;
        dawdle(300000);
    }
    stop_workers();
}

/* More than the guest copies at a fork, so that some are shared until they are written. */
#define SWEPT_PAGES 600L
#define SWEEP_STEP  25

/* Raises this worker's word in each page by one, in order. None may have lost a write. */
static void sweep(int number)
{
    static _Thread_local long sweeps;
    for (long page = 0; page < SWEPT_PAGES; page += SWEEP_STEP) {
        CHECK_EQ(span[page * WORDS + number], sweeps);
        span[page * WORDS + number] = sweeps + 1;
    }
    sweeps++;
}

static void check_is_one_instant(void)
{
    for (int number = 0; number < worker_count(); number++) {
        long first = span[number], before = first;
        for (long page = 0; page < SWEPT_PAGES; page += SWEEP_STEP) {
            long value = span[page * WORDS + number];
            CHECK(value <= before && value >= first - 1);
            before = value;
        }
    }
}

CASE(fork_copies_one_instant_and_loses_no_write)
{
    span = map_pages(SWEPT_PAGES, MAP_PRIVATE);
    memset((void *)span, 0, SWEPT_PAGES * PAGE);
    start_workers(sweep);

    while (another_round()) {
        pid_t child = CHECK_OK(fork());
        if (!child) {
            check_is_one_instant();
            check_stand_still(span);
            _exit(0);
        }
        CHECK_EXITS(child, 0);

        /* The copies are made while the workers write. */
        for (long page = 0; page < SWEPT_PAGES; page += SWEEP_STEP)
            span[page * WORDS + WORKERS_MAX]++;
    }
    stop_workers();
}

#define FILE_PAGES 16L

static volatile long *in_file;

/* The anonymous page holds only zeros for half of the time, and may then be taken away. */
static void write_what_reclaim_wants(int number)
{
    static _Thread_local long written[FILE_PAGES];
    long page = below(FILE_PAGES);
    CHECK_EQ(in_file[page * WORDS + number], written[page]);
    in_file[page * WORDS + number] = ++written[page];

    for (long left = below(2000); left; left--) {
        span[number * WORDS] = left;
        dawdle(2000);
        CHECK_EQ(span[number * WORDS], left);
        span[number * WORDS] = 0;
        dawdle(2000);
    }
}

static long *map_new_file(const char *name, long pages)
{
    int fd = CHECK_OK(open(name, O_RDWR | O_CREAT, 0600));
    CHECK_OK(ftruncate(fd, pages * PAGE));
    return CHECK_OK(mmap(NULL, (size_t)(pages * PAGE), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
}

/* The guest maps ahead of these, and later looks for unused pages. It learns, so each is a child.
 */
static void leave_pages_unused(long pages)
{
    pid_t child = CHECK_OK(fork());
    if (!child) {
        volatile char *sparse = map_pages(pages, MAP_PRIVATE);
        for (long page = 0; page < pages; page += 8)
            sparse[page * PAGE] = sparse[(page + 1) * PAGE] = 1;
        _exit(0);
    }
    CHECK_EXITS(child, 0);
}

/* Sweeps a file of 24 MiB, with bursts of anonymous memory between. */
static void press(void)
{
    const long pages = 6144, burst = 512;
    long *big = map_new_file("big", pages);
    for (long round = 0; another_round() || round < 2 * pages / burst; round++) {
        long first = round * burst % pages;
        for (long page = first; page < first + burst; page++)
            CHECK_EQ(big[page * WORDS]++, round * burst / pages);
        leave_pages_unused(burst);
    }
}

/* This presses hard only in a guest with little memory. */
CASE(reclaim_loses_no_write)
{
    span = map_pages(WORKERS_MAX, MAP_PRIVATE);
    in_file = map_new_file("small", FILE_PAGES);
    pid_t presser = CHECK_OK(fork());
    if (!presser) {
        press();
        _exit(0);
    }

    start_workers(write_what_reclaim_wants);
    CHECK_EXITS(presser, 0);
    stop_workers();
}

/* Dekker's test, in which one side has no barrier but the one that the other forces on it. */
#define BACKLOG 48

static struct {
    _Alignas(128) atomic_long value;
} round_begun, round_ended, fast_flag, slow_flag, fast_saw;

static void take_fast_side(int number)
{
    long round = round_begun.value;
    if (number || round == round_ended.value)
        return;

    /* Stores that miss the cache hold up the one after them. */
    for (long i = 0; i < BACKLOG; i++)
        __builtin_ia32_clflush((void *)&span[i * (WORDS + 8)]);
    dawdle(2000);
    for (long i = 0; i < BACKLOG; i++)
        span[i * (WORDS + 8)] = round;

    atomic_store_explicit(&fast_flag.value, round, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    fast_saw.value = atomic_load_explicit(&slow_flag.value, memory_order_relaxed);
    round_ended.value = round;
}

CASE(membarrier_orders_a_running_thread)
{
    span = map_pages(2 * BACKLOG, MAP_PRIVATE);
    CHECK_OK(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0));
    start_workers(take_fast_side);

    for (long round = 1; another_round(); round++) {
        round_begun.value = round;
        dawdle(4000);
        slow_flag.value = round;
        CHECK_OK(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0));
        long slow_saw = fast_flag.value;

        AWAIT(round_ended.value == round);
        CHECK(slow_saw == round || fast_saw.value == round);
    }
    stop_workers();
}

/*
 * Call sites that each return getppid(). The guest rewrites one once it has been used often. Each
 * starts in the last byte of a page, which leaves it half written for longest.
 */
#define SITES 24

extern const char race_sites[];
__asm__(".text\n .balign 4096\n .skip 4095, 0x90\n race_sites:\n"
        ".rept 24\n mov $110, %eax\n syscall\n ret\n .skip 4088, 0x90\n .endr");

static atomic_long busy_site;
static long parent;

static void call_site(long site)
{
    CHECK_EQ(((long (*)(void))(race_sites + site * PAGE))(), parent);
}

static void call_busy_site(int number)
{
    (void)number;
    call_site(busy_site);
    dawdle(below(2) ? 40000 : 4000);
}

CASE(call_sites_work_while_they_are_rewritten)
{
    parent = getpid();
    while (another_round()) {
        pid_t child = CHECK_OK(fork());
        if (!child) {
            start_workers(call_busy_site);
            for (long site = 0; site < SITES; site++) {
                busy_site = site;
                for (int i = 0; i < 14; i++)
                    call_site(site);
            }
            _exit(0);
        }
        CHECK_EXITS(child, 0);
    }
}

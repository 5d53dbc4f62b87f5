/* Threads that are woken, signalled, stopped, traced and ended while they run on other CPUs. */
#include <fcntl.h>
#include <linux/futex.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/user.h>

#include "races.h"

/* Uses the descriptor table, the heap, the page allocator and the tree of files, and checks each.
 */
static void use_kernel(int number)
{
    char name[16];
    snprintf(name, sizeof name, "file-%d", number);
    long sent = below(LONG_MAX), received = -1;

    int fd = CHECK_OK(open(name, O_RDWR | O_CREAT | O_EXCL, 0600));
    CHECK_EQ(pwrite(fd, &sent, sizeof sent, 0), sizeof sent);
    int ends[2];
    CHECK_OK(pipe(ends));
    CHECK_EQ(splice(fd, NULL, ends[1], NULL, sizeof sent, 0), sizeof sent);
    CHECK_EQ(read(ends[0], &received, sizeof received), sizeof received);
    CHECK_EQ(received, sent);

    CHECK_OK(close(ends[0]));
    CHECK_OK(close(ends[1]));
    CHECK_OK(close(fd));
    CHECK_OK(unlink(name));
}

CASE(calls_from_many_threads_do_not_mix)
{
    start_workers(use_kernel);
    while (another_round())
        use_kernel(WORKERS_MAX);
    stop_workers();
}

static long futex(void *word, int operation, long value, long second_value, void *second, int third)
{
    return syscall(SYS_futex, word, operation, value, second_value, second, third);
}

static atomic_int turn;

/* A lost wake-up leaves the ring asleep for ever. */
static void pass_turn(int number)
{
    for (int seen; (seen = turn) % (worker_count() + 1) != number && !is_over;)
        futex(&turn, FUTEX_WAIT_PRIVATE, seen, 0, NULL, 0);

    dawdle(below(8) ? 500 : 300000);
    turn++;
    futex(&turn, FUTEX_WAKE_PRIVATE, INT_MAX, 0, NULL, 0);
}

CASE(no_futex_wake_up_is_lost)
{
    start_workers(pass_turn);
    while (another_round())
        pass_turn(worker_count());

    is_over = true;
    pass_turn(worker_count());
    stop_workers();
}

static atomic_uint sum;
static unsigned added[WORKERS_MAX][16];

static void add_one(int number)
{
    sum++;
    added[number][0]++;
}

CASE(futex_wake_op_loses_no_addition)
{
    int unused = 0;
    unsigned expected = 0;
    start_workers(add_one);
    for (; another_round(); expected++)
        CHECK_OK(futex(&unused, FUTEX_WAKE_OP_PRIVATE, 1, 1, &sum,
                       FUTEX_OP(FUTEX_OP_ADD, 1, FUTEX_OP_CMP_EQ, 0)));
    stop_workers();

    for (int i = 0; i < worker_count(); i++)
        expected += added[i][0];
    CHECK_EQ(sum, expected);
}

static pthread_mutex_t mutex;

static void hold_mutex(int number)
{
    static volatile int holder;
    CHECK_EQ(pthread_mutex_lock(&mutex), 0);
    holder = number;
    dawdle(300);
    CHECK_EQ(holder, number);
    CHECK_EQ(pthread_mutex_unlock(&mutex), 0);
    dawdle(600);
}

CASE(a_priority_inheriting_mutex_excludes)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
    CHECK_EQ(pthread_mutex_init(&mutex, &kind), 0);

    start_workers(hold_mutex);
    while (another_round())
        hold_mutex(WORKERS_MAX);
    stop_workers();
}

static volatile long *counters;
static atomic_long handled;

static void count(int number)
{
    counters[number]++;
}

static void note_signal(int signal)
{
    (void)signal;
    handled++;
}

CASE(a_signal_reaches_a_thread_that_only_computes)
{
    counters = map_pages(1, MAP_PRIVATE);
    signal(SIGUSR1, note_signal);
    start_workers(count);

    /* No sleep in the wait: its timer could interrupt the worker by the way. */
    for (long sent = 1; another_round(); sent++) {
        CHECK_EQ(pthread_kill(workers[below(worker_count())], SIGUSR1), 0);
        while (handled != sent)
            sched_yield();
        dawdle(100000);
    }
    stop_workers();
}

static void await_counting(void)
{
    for (int i = 0; i < worker_count(); i++) {
        long before = counters[i];
        AWAIT(counters[i] != before);
    }
}

/* The thread id of each worker follows the counters. */
static void count_and_tell(int number)
{
    if (!counters[WORKERS_MAX + number])
        counters[WORKERS_MAX + number] = gettid();
    counters[number]++;
}

/* A child whose workers count, and whose main thread calls `then`. */
static pid_t start_counting_child(void (*step)(int number), void (*then)(void))
{
    counters = map_pages(1, MAP_SHARED);
    pid_t child = CHECK_OK(fork());
    if (!child) {
        start_workers(step);
        then();
        _exit(1);
    }
    return child;
}

static void sleep_for_ever(void)
{
    for (;;)
        pause();
}

CASE(no_thread_runs_once_a_stop_is_reported)
{
    pid_t child = start_counting_child(count, sleep_for_ever);
    while (another_round()) {
        await_counting();
        CHECK_OK(kill(child, SIGSTOP));

        int status;
        CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
        CHECK(WIFSTOPPED(status));
        check_stand_still(counters);
        CHECK_OK(kill(child, SIGCONT));
    }
    CHECK_OK(kill(child, SIGKILL));
    CHECK_DIES(child, SIGKILL);
}

HELPER(exit_7)
{
    struct stat tasks;
    CHECK_OK(stat("/proc/self/task", &tasks));
    _exit(tasks.st_nlink == 3 ? 7 : 1);
}

static long ending;

static void end_process(void)
{
    dawdle(200000);
    if (ending == 0)
        _exit(7);
    if (ending == 1)
        execl("/proc/self/exe", "any", "exit_7", NULL);
    raise(SIGKILL);
}

/* The first worker tries to end the process too. */
static void count_then_end(int number)
{
    counters[number]++;
    if (number == 0 && ending == 1 && workers_started == worker_count())
        end_process();
}

CASE(exit_exec_and_kill_end_threads_that_run)
{
    for (long round = 0; another_round(); round++) {
        ending = round % 3;
        pid_t child = start_counting_child(count_then_end, end_process);
        if (ending == 2)
            CHECK_DIES(child, SIGKILL);
        else
            CHECK_EXITS(child, 7);

        check_stand_still(counters);
        CHECK_OK(munmap((void *)counters, PAGE));
    }
}

static int await_stop(pid_t thread)
{
    int status;
    CHECK_EQ(waitpid(thread, &status, __WALL), thread);
    CHECK(WIFSTOPPED(status));
    return WSTOPSIG(status);
}

CASE(a_tracer_stops_a_thread_that_runs)
{
    pid_t child = start_counting_child(count_and_tell, sleep_for_ever);
    while (another_round()) {
        await_counting();
        long number = below(worker_count());
        pid_t thread = (pid_t)counters[WORKERS_MAX + number];
        CHECK_OK(ptrace(PTRACE_SEIZE, thread, 0, 0));
        CHECK_OK(ptrace(PTRACE_INTERRUPT, thread, 0, 0));
        await_stop(thread);

        long stopped_at = counters[number];
        struct user_regs_struct registers;
        CHECK_OK(ptrace(PTRACE_GETREGS, thread, 0, &registers));
        dawdle(50000);
        CHECK_EQ(counters[number], stopped_at);
        CHECK_OK(ptrace(PTRACE_DETACH, thread, 0, 0));
    }
    CHECK_OK(kill(child, SIGKILL));
    CHECK_DIES(child, SIGKILL);
}

/* The first is watched. The workers write beside it. */
static _Alignas(64) volatile long watched[1 + WORKERS_MAX];

static void write_beside_watched(int number)
{
    watched[1 + number]++;
}

static void write_watched(void)
{
    CHECK_OK(ptrace(PTRACE_TRACEME, 0, 0, 0));
    raise(SIGUSR1);
    for (;;) {
        dawdle(200000);
        watched[0]++;
    }
}

/* Not a case, since a host that is itself virtual may have no watchpoints. */
HELPER(a_watchpoint_sees_every_write_among_other_threads)
{
    const long write_of_8_bytes = 0x90001;
    pid_t child = start_counting_child(write_beside_watched, write_watched);
    CHECK_EQ(await_stop(child), SIGUSR1);
    CHECK_OK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, u_debugreg[0]), watched));
    CHECK_OK(
        ptrace(PTRACE_POKEUSER, child, offsetof(struct user, u_debugreg[7]), write_of_8_bytes));

    for (long writes = 1; another_round(); writes++) {
        CHECK_OK(ptrace(PTRACE_CONT, child, 0, 0));
        CHECK_EQ(await_stop(child), SIGTRAP);
        CHECK_EQ(ptrace(PTRACE_PEEKDATA, child, watched, 0), writes);
    }
    CHECK_OK(kill(child, SIGKILL));
    CHECK_DIES(child, SIGKILL);
}

static atomic_long latest_time;

static void read_clock(int number)
{
    (void)number;
    long least = latest_time;
    long now;
    if (below(16)) {
        now = nanoseconds(CLOCK_MONOTONIC);
    } else {
        struct timespec time;
        CHECK_OK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time));
        now = time.tv_sec * 1000000000 + time.tv_nsec;
    }
    CHECK(now >= least);
    latest_time = now;
}

CASE(time_never_goes_back_between_threads)
{
    start_workers(read_clock);
    while (another_round())
        for (int i = 0; i < 100; i++)
            read_clock(WORKERS_MAX);
    stop_workers();
}

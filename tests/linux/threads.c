/* Threads and futexes. */
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/linux/check.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile long turn, total;
static __thread long mine;

static pthread_t start(void *(*function)(void *), long argument)
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, function, (void *)argument), 0);
    return thread;
}

static long join(pthread_t thread)
{
    void *result;
    CHECK_EQ(pthread_join(thread, &result), 0);
    return (long)result;
}

static void *spin_in_turn(void *side)
{
    double sum = 0;
    mine = (long)side;
    for (long round = 0; round < 5; round++) {
        while (turn % 2 != mine)
            continue;
        sum += 0.5 + (double)mine;
        turn++;
    }
    return (void *)(long)(2 * sum);
}

SVM_CASE(spinning_threads_are_preempted_with_their_own_state)
{
    pthread_t other = start(spin_in_turn, 1);
    CHECK_EQ(spin_in_turn(NULL), 5);
    CHECK_EQ(join(other), 15);
}

static void *add_under_lock(void *rounds)
{
    for (long i = 0; i < (long)rounds; i++) {
        CHECK_EQ(pthread_mutex_lock(&mutex), 0);
        long before = total;
        sched_yield();
        total = before + 1;
        CHECK_EQ(pthread_mutex_unlock(&mutex), 0);
    }
    return NULL;
}

static void contend(void)
{
    pthread_t threads[200];
    for (size_t i = 0; i < 200; i++)
        threads[i] = start(add_under_lock, 3);
    for (size_t i = 0; i < 200; i++)
        join(threads[i]);
    CHECK_EQ(total, 600);
}

CASE(a_mutex_excludes)
{
    contend();
}

CASE(a_priority_inheriting_mutex_excludes)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    CHECK_EQ(pthread_mutex_init(&mutex, &attributes), 0);
    contend();
}

static void *lock_and_leave(void *unused)
{
    pthread_mutex_lock(&mutex);
    return unused;
}

CASE(a_robust_mutex_reports_its_dead_owner)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    CHECK_EQ(pthread_mutex_init(&mutex, &attributes), 0);
    join(start(lock_and_leave, 0));
    CHECK_EQ(pthread_mutex_lock(&mutex), EOWNERDEAD);
}

static int words[2];

static void *wait_on_word(void *unused)
{
    CHECK_OK(syscall(SYS_futex, &words[0], FUTEX_WAIT, 0, NULL));
    return unused;
}

CASE(futexes_time_out_requeue_and_operate)
{
    CHECK_FAILS(syscall(SYS_futex, &words[0], FUTEX_WAIT, 1, NULL), EAGAIN);
    CHECK_FAILS(syscall(SYS_futex, &words[0], FUTEX_WAIT, 0, &(struct timespec){0, 1000}),
                ETIMEDOUT);
    pthread_t waiter = start(wait_on_word, 0);
    while (!CHECK_OK(syscall(SYS_futex, &words[0], FUTEX_CMP_REQUEUE, 0, 1, &words[1], 0)))
        sched_yield();
    CHECK_EQ(syscall(SYS_futex, &words[0], FUTEX_WAKE, 1), 0);
    CHECK_EQ(syscall(SYS_futex, &words[0], FUTEX_WAKE_OP, 1, 1, &words[1],
                     FUTEX_OP(FUTEX_OP_ADD, 7, FUTEX_OP_CMP_EQ, 0)),
             1);
    CHECK_EQ(words[1], 7);
    join(waiter);
}

CASE(a_shared_futex_wakes_another_process)
{
    sem_t *gates =
        CHECK_OK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    CHECK_OK(sem_init(&gates[0], 1, 0));
    CHECK_OK(sem_init(&gates[1], 1, 0));
    pid_t child = CHECK_OK(fork());
    for (int round = 0; round < 20; round++) {
        CHECK_OK(sem_post(&gates[!child]));
        CHECK_OK(sem_wait(&gates[!!child]));
    }
    if (!child)
        _exit(0);
    CHECK_EXITS(child, 0);
}

static void *wait_for_ever(void *unused)
{
    while (pause())
        continue;
    return unused;
}

static void note_thread(int signal)
{
    (void)signal;
    turn = (long)&mine;
}

CASE(a_signal_goes_to_a_thread_that_does_not_block_it)
{
    sigset_t set;
    signal(SIGUSR1, note_thread);
    pthread_t other = start(wait_for_ever, 0);
    sigfillset(&set);
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
    CHECK_OK(kill(getpid(), SIGUSR1));
    while (!turn)
        continue;
    CHECK(turn != (long)&mine);
    CHECK_EQ(pthread_cancel(other), 0);
    CHECK_EQ(join(other), PTHREAD_CANCELED);
}

HELPER(exit_if_leader)
{
    _exit(gettid() == getpid() ? 7 : 1);
}

static void *end_process(void *by_exec)
{
    if (by_exec)
        execl("/proc/self/exe", "test", "exit_if_leader", NULL);
    _exit(6);
}

CASE(exit_and_exec_end_the_other_threads)
{
    for (long by_exec = 0; by_exec < 2; by_exec++) {
        pid_t child = CHECK_OK(fork());
        if (!child) {
            start(wait_for_ever, 0);
            start(end_process, by_exec);
            for (;;)
                turn++;
        }
        CHECK_EXITS(child, 6 + (int)by_exec);
    }
}

static void *outlive(void *main_thread)
{
    join((pthread_t)main_thread);
    _exit(9);
}

CASE(a_process_outlives_its_main_thread)
{
    pid_t child = CHECK_OK(fork());
    if (!child) {
        start(outlive, (long)pthread_self());
        pthread_exit(NULL);
    }
    CHECK_EXITS(child, 9);
}

/*
 * For cases in which threads race. `PROGRAM NAME [SEED [MILLISECONDS]]` goes on for that long, and
 * for a few rounds at least. There is a worker for each CPU but the main thread's, and at least
 * one. tests/e2e/guest/test_parallel.py runs these on several vCPUs.
 */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "check.h"

#define PAGE         4096L
#define WORKERS_MAX  7
#define ROUNDS_LEAST 3

static _Thread_local uint64_t random_state;
static pthread_t workers[WORKERS_MAX];
static atomic_int workers_started;
static atomic_bool is_over;

static inline long race_argument(int index, long fallback)
{
    for (int i = 0; i <= index; i++)
        if (!check_argv[i])
            return fallback;
    return strtol(check_argv[index], NULL, 10);
}

static inline void seed_thread(long stream)
{
    random_state = (uint64_t)(race_argument(2, 1) * 1000003 + stream);
}

/* A linear congruential generator, of which only the high bits are used. */
static inline long below(long limit)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (long)(random_state >> 33) % limit;
}

/* Computes for a random number of steps, of about a nanosecond each. */
static inline void dawdle(long most)
{
    for (long steps = below(most); steps; steps--)
        __asm__ volatile("imul %0, %0" : "+r"(most));
}

static inline long nanoseconds(clockid_t clock)
{
    struct timespec now;
    CHECK_OK(clock_gettime(clock, &now));
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* The condition of the main thread's loop. */
static inline bool another_round(void)
{
    static long rounds, end;
    if (!rounds++) {
        seed_thread(-1);
        end = nanoseconds(CLOCK_MONOTONIC) + race_argument(3, 20) * 1000000;
    }
    return rounds <= ROUNDS_LEAST || nanoseconds(CLOCK_MONOTONIC) < end;
}

static inline int worker_count(void)
{
    static int count;
    if (!count) {
        cpu_set_t set;
        CHECK_OK(sched_getaffinity(0, sizeof set, &set));
        count = CPU_COUNT(&set) - 1;
        count = count < 1 ? 1 : count > WORKERS_MAX ? WORKERS_MAX : count;
    }
    return count;
}

static void (*worker_step)(int number);

static inline void *run_worker(void *argument)
{
    int number = (int)(long)argument;
    seed_thread(number);
    worker_step(number);
    workers_started++;
    while (!is_over)
        worker_step(number);
    return NULL;
}

/* Each worker repeats `step` until stop_workers. All have done so once when this returns. */
static inline void start_workers(void (*step)(int number))
{
    worker_step = step;
    for (long i = 0; i < worker_count(); i++)
        CHECK_EQ(pthread_create(&workers[i], NULL, run_worker, (void *)i), 0);
    while (workers_started < worker_count())
        usleep(100);
}

static inline void stop_workers(void)
{
    is_over = true;
    for (int i = 0; i < worker_count(); i++)
        CHECK_EQ(pthread_join(workers[i], NULL), 0);
}

/* A step of a wait for another thread, which may have no CPU until this one gives way. */
static inline void be_patient(long *steps)
{
    if (++*steps > 20000)
        usleep(50);
}

#define AWAIT(condition)                                                                           \
    for (long steps_ = 0; !(condition);)                                                           \
    be_patient(&steps_)

static inline void *map_pages(long pages, int sharing)
{
    return CHECK_OK(
        mmap(NULL, (size_t)(pages * PAGE), PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0));
}

/* Counters, one for each worker, that must not move. Gives a worker that runs the time to show. */
static inline void check_stand_still(const volatile long *counters)
{
    long before[WORKERS_MAX];
    for (int i = 0; i < WORKERS_MAX; i++)
        before[i] = counters[i];
    dawdle(50000);
    for (int i = 0; i < WORKERS_MAX; i++)
        CHECK_EQ(counters[i], before[i]);
}

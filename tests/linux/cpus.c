/* The CPUs: how many there are, which one a thread is on, and which it may use. */
#include <asm/prctl.h>
#include <glob.h>

#include "races.h"

static cpu_set_t allowed(pid_t thread)
{
    cpu_set_t set;
    CHECK_OK(sched_getaffinity(thread, sizeof set, &set));
    return set;
}

static void pin(pid_t thread, int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET((size_t)cpu, &set);
    CHECK_OK(sched_setaffinity(thread, sizeof set, &set));
}

static int any_of(const cpu_set_t *set)
{
    for (;;) {
        int cpu = (int)below(CPU_SETSIZE);
        if (CPU_ISSET((size_t)cpu, set))
            return cpu;
    }
}

/* How many lines start so, with a digit or a tab next. */
static int count_lines(const char *path, const char *start)
{
    FILE *file = fopen(path, "r");
    CHECK(file);
    int count = 0;
    for (char line[8192]; fgets(line, sizeof line, file);)
        count +=
            !strncmp(line, start, strlen(start)) && strchr("0123456789\t", line[strlen(start)]);
    fclose(file);
    return count;
}

/* The rest of the first line that starts so. */
static const char *line_after(const char *path, const char *start)
{
    static char line[8192];
    FILE *file = fopen(path, "r");
    CHECK(file);
    do
        CHECK(fgets(line, sizeof line, file));
    while (strncmp(line, start, strlen(start)) != 0);
    fclose(file);

    line[strcspn(line, "\n")] = '\0';
    return line + strlen(start);
}

CASE(every_source_counts_the_same_cpus)
{
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    CHECK_EQ(count_lines("/proc/cpuinfo", "processor"), online);
    CHECK_EQ(count_lines("/proc/stat", "cpu"), online);

    glob_t found;
    CHECK_EQ(glob("/sys/devices/system/cpu/cpu[0-9]*/topology/core_id", 0, NULL, &found), 0);
    CHECK_EQ(found.gl_pathc, online);
    globfree(&found);

    cpu_set_t set = allowed(0);
    CHECK(CPU_COUNT(&set) >= 1 && CPU_COUNT(&set) <= online);
}

static void check_is_on(int cpu)
{
    unsigned by_call;
    CHECK_OK(syscall(SYS_getcpu, &by_call, NULL, NULL));
    CHECK_EQ(by_call, cpu);
    CHECK_EQ(sched_getcpu(), cpu);
    CHECK_EQ(strtol(line_after("/proc/thread-self/status", "Cpus_allowed_list:"), NULL, 10), cpu);

    const char *field = strrchr(line_after("/proc/thread-self/stat", ""), ')');
    for (int number = 2; number < 39; number++)
        field = strchr(field + 1, ' ');
    CHECK_EQ(strtol(field, NULL, 10), cpu);
}

CASE(a_thread_runs_where_it_is_pinned)
{
    cpu_set_t all = allowed(0);
    while (another_round()) {
        /* The CPU that it moves to may be busy, idle or fast asleep. */
        int cpu = any_of(&all);
        usleep((useconds_t)below(300));
        pin(0, cpu);
        check_is_on(cpu);

        pid_t child = CHECK_OK(fork());
        if (!child) {
            check_is_on(cpu);
            _exit(0);
        }
        CHECK_EXITS(child, 0);
    }
}

CASE(an_affinity_needs_a_cpu_that_exists)
{
    cpu_set_t before = allowed(0), set;
    CPU_ZERO(&set);
    CHECK_FAILS(sched_setaffinity(0, sizeof set, &set), EINVAL);
    CPU_SET(CPU_SETSIZE - 1, &set);
    CHECK_FAILS(sched_setaffinity(0, sizeof set, &set), EINVAL);
    CHECK_FAILS(sched_setaffinity(INT_MAX, sizeof before, &before), ESRCH);

    set = allowed(0);
    CHECK(CPU_EQUAL(&set, &before));
}

static atomic_int ids[WORKERS_MAX], seen_on[WORKERS_MAX];
static atomic_long steps[WORKERS_MAX];

/* Has a GS base of its own, which must follow it from CPU to CPU. */
static void report_cpu(int number)
{
    static _Thread_local long own;
    if (!own) {
        own = gettid();
        ids[number] = (int)own;
        CHECK_OK(syscall(SYS_arch_prctl, ARCH_SET_GS, &own));
    }

    long through_gs;
    __asm__ volatile("mov %%gs:0, %0" : "=r"(through_gs));
    CHECK_EQ(through_gs, own);
    seen_on[number] = sched_getcpu();
    steps[number]++;
}

/* Several may end up on one CPU, and none of them ever sleeps. */
CASE(a_running_thread_can_be_moved)
{
    cpu_set_t all = allowed(0);
    start_workers(report_cpu);
    while (another_round()) {
        long number = below(worker_count());
        int cpu = any_of(&all);
        pin(ids[number], cpu);

        long before = steps[number];
        AWAIT(steps[number] > before + 1);
        CHECK_EQ(seen_on[number], cpu);
    }
    stop_workers();
}

static void compute(int number)
{
    (void)number;
}

CASE(a_process_is_charged_for_threads_that_are_running)
{
    const long enough = 20000000;
    start_workers(compute);
    clockid_t clock;
    CHECK_EQ(pthread_getcpuclockid(workers[0], &clock), 0);
    while (nanoseconds(clock) < enough)
        usleep(1000);

    long of_thread = nanoseconds(clock);
    CHECK(nanoseconds(CLOCK_PROCESS_CPUTIME_ID) >= of_thread - enough / 2);
    stop_workers();
}

"""Runs the cases of tests/linux/ in which threads race, on several vCPUs."""

import re
import time

from harness import BUILD, LEEWAY, ROOT
from steps import Steps

RACING_FAMILIES = ["cpus", "memory_races", "thread_races"]
WATCHPOINT = "a_watchpoint_sees_every_write_among_other_threads"


def cases_of(family):
    text = (ROOT / "tests/linux" / f"{family}.c").read_text()
    return re.findall(r"^(?:CASE|SVM_CASE)\((\w+)\)", text, re.M)


FAMILY_OF = {WATCHPOINT: "thread_races",
             **{case: family for family in RACING_FAMILIES for case in cases_of(family)}}


def spec_of(cordon, family, **keys):
    program = cordon.write(family, (BUILD / "linux" / family).read_bytes(), 0o755)
    return cordon.spec(program, spawn=True, limits={"cpus": 8}, **keys)


def race(cordon, image, case, cpus, seed, milliseconds, *options):
    # In so little memory, the files of that case are spilled and its pages are taken back.
    memory = ["--limit", "memory=20MiB"] if case == "reclaim_loses_no_write" else []
    return cordon("run", "--limit", f"cpus={cpus}", *memory, *options, image, "--",
                  case, seed, milliseconds)


# A thread on each vCPU watches the cycle counter. The moment that it leaps, as in a restore, the
# thread draws a number and reads the time. Each line of input prints the latest of those.
DRAWS_AT_A_LEAP = r"""
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>
static struct { _Alignas(64) atomic_long turns; unsigned long drawn; struct timespec at; } seen[64];
static void *watch(void *argument)
{
    long own = (long)argument;
    cpu_set_t set = {0};
    CPU_SET(own, &set);
    sched_setaffinity(0, sizeof set, &set);
    for (unsigned long before = 0, now;; before = now, seen[own].turns++) {
        now = __builtin_ia32_rdtsc();
        if (now - before < 50000000)
            continue;
        if (getrandom(&seen[own].drawn, sizeof(long), 0) < 0)
            _exit(1);
        clock_gettime(CLOCK_REALTIME, &seen[own].at);
    }
}
int main(void)
{
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    char line[8];
    if (read(0, line, 1) != 1)
        return 1;
    pthread_t thread;
    for (long i = 0; i < count; i++)
        pthread_create(&thread, NULL, watch, (void *)i);
    for (; read(0, line, sizeof line) > 0; fflush(stdout)) {
        for (long i = 0; i < count; i++) {
            for (long turns = seen[i].turns; seen[i].turns < turns + 3;)
                usleep(100);
            printf("%lu %ld.%09ld\n", seen[i].drawn, seen[i].at.tv_sec, seen[i].at.tv_nsec);
        }
        puts("end");
    }
}
"""


def draws_after_rollbacks(cordon, cpus, rollbacks, **keys):
    """What each vCPU drew first after each rollback to one step. It checks the times they read."""
    program = cordon.compile(DRAWS_AT_A_LEAP)
    steps = Steps(cordon, cordon.spec(program, limits={"cpus": cpus}, **keys))
    first = steps.step("\n\n", until="end\n")["step"]

    draws = []
    for _ in range(rollbacks):
        time.sleep(0.06 * LEEWAY)  # for the counter to leap, even at the VMX rig's 200 MHz
        before = time.time()
        steps.rollback(first)
        for line in steps.step("\n", until="end\n")["stdout"].splitlines()[:-1]:
            drawn, wall = line.split()
            assert before - 0.01 <= float(wall) <= time.time() + 0.01
            draws.append(drawn)

    steps.finish()
    return draws

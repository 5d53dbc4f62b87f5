"""The guest's clocks, when the cycle counter cannot be believed."""

import re
import time

import pytest

from harness import BUILD, host
from steps import Steps

# A test cannot suspend its host. But the program shares a ring with its kernel, so it can move the
# clock's parameters as far from the counter as a suspend would.
SUSPENDED = r"""
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#define _LINUX_TIME_H
#include "guest/abi/machine.h"
#include "guest/mm/layout.h"
#include "guest/vdso/clock.h"
static double now(int id) {
    struct timespec time;
    clock_gettime(id, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
int main(int argc, char **argv) {
    char *page = (char *)(KERNEL_MAP_BASE + MACHINE_RAM_BASE);
    while (memcmp(page, (char *)VDSO_ADDRESS, 64)) page += 4096;
    volatile struct clock_parameters *clock = (void *)(page + VDSO_CLOCK_OFFSET);
    double before = now(CLOCK_MONOTONIC);
    if (!strcmp(argv[1], "restarts")) clock->counter_base += 1UL << 50;
    if (!strcmp(argv[1], "leaps")) clock->counter_base -= 1UL << 50;
    if (!strcmp(argv[1], "stops")) clock->wall_offset -= 3600e9, usleep(150000);
    printf("%f %f", now(CLOCK_MONOTONIC) - before, now(CLOCK_REALTIME));
}
"""

SPINNER = r"""
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
static volatile long latest, wrong;
static void *spin(void *unused) {
    for (struct timespec time;;) {
        clock_gettime(CLOCK_MONOTONIC, &time);
        long now = time.tv_sec * 1000000000 + time.tv_nsec;
        if (now < latest || time.tv_sec > 100000) wrong = now;
        latest = now;
    }
}
int main(void) {
    char byte;
    if (read(0, &byte, 1) != 1 || pthread_create(&(pthread_t){0}, NULL, spin, NULL)) return 1;
    while (read(0, &byte, 1) == 1) {
        for (long seen = latest; latest == seen;) usleep(100);
        return dprintf(1, "%ld", wrong) < 0;
    }
}
"""

# Nor can it skew a vCPU's counter. It leaves the kernel's record of the latest reading as another
# vCPU would whose counter is ahead, and then reads the time from the kernel and through the vDSO.
SKEWED = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
static volatile int second_runs;
static void *run(void *unused) {
    second_runs = 1;
    return unused;
}
static long ns(struct timespec time) {
    return time.tv_sec * 1000000000 + time.tv_nsec;
}
int main(int argc, char **argv) {
    volatile unsigned long *latest_counter = (void *)strtoul(argv[1], NULL, 16);
    pthread_t thread;
    for (pthread_create(&thread, NULL, run, NULL); !second_runs;) {}
    pthread_join(thread, NULL);

    long ahead = 0, back = 0;
    for (int round = 0; round < 20; round++) {
        struct timespec before, by_kernel, by_vdso;
        usleep(10000);
        clock_gettime(CLOCK_MONOTONIC, &before);
        unsigned long start = __builtin_ia32_rdtsc();
        usleep(5000);
        *latest_counter = 2 * __builtin_ia32_rdtsc() - start;
        syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &by_kernel);
        clock_gettime(CLOCK_MONOTONIC, &by_vdso);
        ahead += ns(by_kernel) - ns(before) > 9000000;
        back += ns(by_vdso) < ns(by_kernel);
    }
    printf("%ld %ld", ahead, back);
}
"""


@pytest.mark.parametrize("counter", ["restarts", "leaps", "stops"])
def test_clocks_are_right_whatever_the_counter_does_in_a_suspend(cordon, counter):
    spec = cordon.spec(cordon.compile(SUSPENDED))
    before = time.time()
    elapsed, wall = map(float, cordon.run(spec, "--", counter).expect().out.split())
    after = time.time()
    assert 0 <= elapsed <= after - before + 0.1
    assert before - 0.01 <= wall <= after + 0.1


def test_time_does_not_go_back_when_the_counters_of_vcpus_disagree(cordon):
    symbols = host("nm", BUILD / "guest/kernel.elf").expect().out
    address = re.search(r"^(\w+) b latest_counter$", symbols, re.M)[1]
    spec = cordon.spec(cordon.compile(SKEWED), limits={"cpus": 2})
    ahead, back = map(int, cordon.run(spec, "--", address).expect().out.split())
    assert ahead > 0 and back == 0


def test_a_thread_that_is_reading_the_clock_survives_a_rollback(cordon):
    steps = Steps(cordon, cordon.spec(cordon.compile(SPINNER)))
    steps.step("a", timeout=0.02)
    for step in [steps.step("", timeout=0.01)["step"] for _ in range(12)][::-1]:
        steps.rollback(step)
        assert steps.step("b")["stdout"] == "0"

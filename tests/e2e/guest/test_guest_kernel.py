"""What the guest kernel does around a program: loading it, and explaining why it failed."""

import time

import pytest

from harness import COMPILERS, finish

TOUR = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
static __thread int local = 7;
static char zeros[300000];
static void *worker(void *unused) { local = 1; return unused; }
int main(int argc, char **argv) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, worker, NULL) || pthread_join(thread, NULL)) return 1;
    for (size_t i = 0; i < sizeof zeros; i++) if (((volatile char *)zeros)[i]) return 2;
    printf("%d %s %s %d %ld\n", argc, argv[1], getenv("KEY"), local, (long)time(NULL));
    return 3;
}
"""

PROBE = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
static void say_hex(void) {
    unsigned long words[2];
    if (getrandom(words, sizeof words, 0) == sizeof words) printf("%lx%lx", words[0], words[1]);
}
static volatile int naps;
static void *nap(void *unused) { for (;; naps++) usleep(1); }
int main(int argc, char **argv) {
    if (!strcmp(argv[1], "nap") && !pthread_create(&(pthread_t){0}, NULL, nap, NULL)) {
        while (naps < 100) continue;
        printf("%ld", clock());
    }
    if (!strcmp(argv[1], "missing")) syscall(SYS_io_uring_setup), syscall(SYS_swapoff, 0);
    if (!strcmp(argv[1], "fork") && fork() >= 0) return 99;
    if (!strcmp(argv[1], "orphan") && !fork()) for (;;) continue;
    if (!strcmp(argv[1], "random")) say_hex();
    if (!strcmp(argv[1], "sleep")) usleep(atoi(argv[3]));
    if (!strcmp(argv[1], "fill"))
        for (int i = 0; i < atoi(argv[3]); i++)
            __asm__ volatile("" : : "r"(memset(malloc(1 << 20), 1, 1 << 20)) : "memory");
    if (!strcmp(argv[1], "read")) {
        volatile char *zeros = calloc(1, 1 << 30);
        for (long at = 0; at < 1 << 30; at += 4096) if (zeros[at]) return 99;
    }
    if (!strcmp(argv[1], "scatter"))
        for (long i = 1; i < 3000; i++) {
            char *page = mmap((char *)(i << 30), 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            *page = 1;
            munmap(page, 4096);
        }
    if (!strcmp(argv[1], "spin") && !ioctl(0, FIONBIO, &argc) && read(0, &argc, 1) < 0) {
        if (write(1, "empty", 5) == 5) while (read(0, &argc, 1) < 0) continue;
    }
    return atoi(argv[2]);
}
"""


@pytest.fixture
def probe(cordon):
    return lambda **keys: cordon.spec(cordon.compile(PROBE), **keys)


@pytest.mark.parametrize("link", COMPILERS)
def test_every_kind_of_executable_runs(cordon, link):
    spec = cordon.spec(cordon.compile(TOUR, link), env={"KEY": "value"})
    before = int(time.time())
    *words, seconds = cordon.run(spec, "--", "one").expect(3).out.split()
    assert words == ["2", "one", "value", "7"]
    assert before - 1 <= int(seconds) <= time.time() + 1


def test_missing_calls_are_named_only_on_failure_and_without_probes(cordon, probe):
    assert cordon.run(probe(), "--", "missing", 0).expect().err == ""
    message = cordon.run(probe(), "--", "missing", 1).expect(1).err
    assert message.startswith("cordon: ") and message.endswith("(ENOSYS): swapoff\n")


def test_a_refused_child_names_the_key_that_allows_it(cordon, probe):
    assert "`spawn: true`" in cordon.run(probe(), "--", "fork", 1).expect(1).err


def test_the_task_ends_with_its_first_process(cordon, probe):
    cordon.run(probe(spawn=True), "--", "orphan", 5).expect(5)


def test_each_run_has_its_own_randomness(cordon, probe):
    spec = probe()
    assert len({cordon.run(spec, "--", "random", 0).expect().out for _ in range(3)}) == 3


def test_a_sleeping_program_causes_no_exits(cordon, probe):
    spec = probe()
    short, long = (cordon.run(spec, "--", "sleep", 0, micros).expect().result["used"]["vm_exits"]
                   for micros in (200_000, 1_000_000))
    assert long - short < 10


def test_a_thread_that_naps_leaves_the_others_their_turns(cordon, probe):
    assert int(cordon.run(probe(), "--", "nap", 0).expect().out) > 100 * 500  # µs


def test_nearly_all_memory_can_be_used_and_more_is_a_clear_end(cordon, probe):
    spec = probe(limits={"memory": "200MiB"})
    cordon.run(spec, "--", "fill", 0, 190).expect()
    outcome = cordon.run(spec, "--", "fill", 0, 201).expect(137)
    assert outcome.result["limit"] == "memory" and "memory" in outcome.err


def test_memory_that_is_only_read_needs_no_room(cordon, probe):
    cordon.run(probe(limits={"memory": "64MiB"}), "--", "read", 0).expect()


def test_scattered_mappings_leave_no_page_tables_behind(cordon, probe):
    cordon.run(probe(limits={"memory": "16MiB"}), "--", "scatter", 0).expect()


def test_input_reaches_a_program_that_never_sleeps(cordon, probe):
    process = cordon.start("run", probe(), "--", "spin", 4)
    assert process.stdout.read(5) == b"empty"
    finish(process, b"x").expect(4)


def test_memory_beyond_the_first_gigabyte_works(cordon, probe):
    cordon.run(probe(limits={"memory": "1300MiB"}), "--", "fill", 0, 1200).expect()

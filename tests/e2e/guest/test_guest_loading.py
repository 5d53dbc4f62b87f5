"""The guest reads programs ahead, maps them in huge pages and drops them. None of it may show."""

import pytest

from harness import finish, host, wait_until
from processes import children_of, status_of

# Page N of `code` returns N, and the page in its middle also has a busy system call.
LARGE = r"""
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include "tests/linux/check.h"
#define PAGES 1600
#define MIDDLE 800
__asm__(".text; .balign 4096; code: .set n, 0; .rept 1600; mov $n, %eax; ret;"
        ".balign 64; mov $39, %eax; syscall; ret; .balign 4096; .set n, n + 1; .endr");
extern char code[] __attribute__((visibility("hidden")));
static volatile char data[200000] = {[0 ... 199999] = 7};
static int call(long page, long offset) { return ((int (*)(void))(code + page * 4096 + offset))(); }
static void run_all(void) { for (long n = 0; n < PAGES; n++) CHECK_EQ(call(n, 0), n); }

HELPER(pristine) {
    run_all();
    for (size_t i = 0; i < sizeof data; i++) CHECK_EQ(data[i]++, 7);
}
static void start_again(void) {
    pid_t child = CHECK_OK(fork());
    if (!child) CHECK_OK(execl("/proc/self/exe", "again", "pristine", NULL));
    CHECK_EXITS(child, 0);
}
CASE(changes_stay_private) {
    case_pristine();
    for (int i = 0; i < 100; i++) CHECK_EQ(call(MIDDLE, 64), getpid());
    run_all();
    for (long page = 100; page < PAGES; page += 500) {
        CHECK_OK(mprotect(code + page * 4096, 4096, PROT_READ | PROT_WRITE | PROT_EXEC));
        code[page * 4096 + 4] = 1;
        CHECK_EQ(call(page, 0), page + (1 << 24));
        CHECK_EQ(call(page + 1, 0), page + 1);
        start_again();
        CHECK_EQ(call(page, 0), page + (1 << 24));
        CHECK_OK(madvise(code + page * 4096, 4096, MADV_DONTNEED));
        run_all();
    }
    CHECK_EQ(data[100000], 8);
}
CASE(code_makes_way_for_data) {
    run_all();
    volatile char *memory = malloc(26 << 20);
    for (long at = 0; at < 26 << 20; at += 4096) memory[at] = 1;
    run_all();
}
"""

ECHO = r"""
#include <stdio.h>
int main(void) { for (double x; scanf("%lf", &x) == 1; fflush(stdout)) printf("%g\n", 2 * x); }
"""


@pytest.mark.svm_quick
@pytest.mark.parametrize("case", ["changes_stay_private", "code_makes_way_for_data"])
def test_a_program_with_megabytes_of_code(cordon, tmp_path, case):
    program = cordon.compile(LARGE)
    assert host(program, case, env={"TMPDIR": str(tmp_path)}).expect().out == f"{case} passed\n"
    spec = cordon.spec(program, args=[case], spawn=True, limits={"memory": "32MiB"})
    assert cordon.run(spec).expect().out == f"{case} passed\n"


def test_a_small_idle_task_holds_less_than_its_program(cordon):
    program = cordon.compile(ECHO)
    task = cordon.start("run", cordon.spec(program), bufsize=0)
    task.stdin.write(b"1.5\n")
    assert task.stdout.readline() == b"3\n"
    monitor = children_of(task.pid)["cordon-monitor"]
    wait_until(lambda: int(status_of(monitor)["RssAnon"].split()[0]) << 10 < program.stat().st_size)
    assert finish(task, "1e30\n").expect().out == "2e+30\n"


def test_a_warm_start_is_made_with_little_read_ahead(cordon):
    spec = cordon.spec(cordon.compile(ECHO, link="dynamic"))
    cold = cordon.run(spec, input="2\n").expect()
    making = cordon.run("--warm", spec, input="2\n").expect()
    assert cold.out == making.out == "4\n"
    assert making.result["used"]["disk_read"] < cold.result["used"]["disk_read"]

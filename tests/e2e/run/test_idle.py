"""A guest that idles gives back the memory that it does not need, and loses nothing by it."""

import re
from pathlib import Path

import pytest

from harness import CORDON, finish, start, wait_until
from processes import children_of, status_of
from steps import Steps

pytestmark = pytest.mark.svm_quick

HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")

# Holds as many KiB as its argument says. Each line changes a byte, and is answered by a checksum.
PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    size_t size = atol(argv[1]) << 10, at;
    unsigned char *bytes = malloc(size);
    for (size_t i = 0; i < size; i++) bytes[i] = i % 251 + 1;
    while (scanf("%zu", &at) == 1) {
        unsigned long sum = 0;
        bytes[at] = 0;
        for (size_t i = 0; i < size; i++) sum += bytes[i];
        printf("%lu\n", sum);
        fflush(stdout);
    }
}
"""


def checksum(kib, *cleared):
    rounds, rest = divmod(kib << 10, 251)
    return rounds * sum(range(252)) + sum(range(rest + 1)) - sum(at % 251 + 1 for at in cleared)


def wait_for_shrinking(process, kib=2048):
    """Until the monitor has less memory of its own. Any guest starts with one huge page."""
    monitor = children_of(process.pid)["cordon-monitor"]
    wait_until(lambda: int(status_of(monitor)["RssAnon"].split()[0]) < kib)


@pytest.mark.parametrize("kib, options", [(64, []), (6000, ["--warm"])])
def test_an_idle_task_shrinks_and_goes_on(cordon, kib, options):
    spec = cordon.spec(cordon.compile(PROGRAM), args=[str(kib)])
    assert cordon.run(*options, spec, input="1\n").expect().out == f"{checksum(kib, 1)}\n"
    task = cordon.start("run", *options, spec, bufsize=0)
    task.stdin.write(b"50000\n")
    assert int(task.stdout.readline()) == checksum(kib, 50000)
    wait_for_shrinking(task)
    assert int(finish(task, "7\n").expect().out) == checksum(kib, 50000, 7)


def test_steps_roll_back_across_the_shrinking(cordon):
    spec = cordon.spec(cordon.compile(PROGRAM), args=["6000"])
    cordon.run("--warm", spec).expect()
    steps = Steps(cordon, "--warm", spec)
    assert int(steps.value("9000\n")) == checksum(6000, 9000)
    # A host that always uses huge pages may give the history one. The program holds more still.
    always = HUGE_PAGES.exists() and "[always]" in HUGE_PAGES.read_text()
    wait_for_shrinking(steps.process, 6000 if always else 2048)
    assert int(steps.value("5000000\n")) == checksum(6000, 9000, 5000000)
    for step, cleared in [(1, [9000]), (0, []), (2, [9000, 5000000])]:
        steps.rollback(step)
        assert int(steps.value("3\n")) == checksum(6000, 3, *cleared)


def test_an_idle_guest_shares_its_kernel_with_cordons_file(cordon):
    spec = cordon.spec(cordon.compile(PROGRAM), args=["64"])

    # Confined processes are closed to their own user, but not to the owner of their namespace.
    task = start(["unshare", "-Ur", CORDON, "run", spec], cwd=cordon.folder, env=cordon.env,
                 bufsize=0)
    task.stdin.write(b"1\n")
    assert int(task.stdout.readline()) == checksum(64, 1)
    wait_for_shrinking(task)

    smaps = Path(f"/proc/{children_of(task.pid)['cordon-monitor']}/smaps").read_text()
    views = re.findall(rf"^(\w+)-\w+ rw-p .* {re.escape(str(CORDON))}\n"
                       r"(?s:.*?)^Rss: +(\d+)(?s:.*?)^Anonymous: +(\d+)", smaps, re.M)
    shared_kib = [int(resident) - int(own) for at, resident, own in views
                  if int(at, 16) % 2**21 == 0]
    assert max(shared_kib) > 200
    assert int(finish(task, "7\n").expect().out) == checksum(64, 1, 7)

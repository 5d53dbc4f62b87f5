"""What a second vCPU gains, beside what a second core gains for the same work on the host."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from bench.cases.syscalls import PYTEST_PACKAGES, write_tests
from bench.harness import PYTHON, PYTHON_LIBRARY, Bench
from bench.results import Failure
from bench.timing import CORDON, PROGRAMS, ROOT, Command, Words

LIMITS = {"cpus": 2, "memory": "1GiB"}

GCC_FILES = ["/bin/sh", "/usr/bin/gcc", "/usr/bin/as", "/usr/include",
             "/usr/lib/gcc/x86_64-linux-gnu/*/cc1", "/usr/lib/gcc/x86_64-linux-gnu/*/include"]
MAKEFILE = """
all: $(patsubst %.c,%.o,$(wordlist 1,$(COUNT),$(sort $(wildcard guest/*/*.c))))
\t@echo done;
%.o: %.c
\t@gcc -O2 -ffreestanding -I. -c $< -o $(TMPDIR)/$(subst /,-,$@)
"""

XDIST_PACKAGES = [*PYTEST_PACKAGES, "execnet", "xdist"]


def compare(bench: Bench, work: str, goal: float, native: Command, task: Words) -> None:
    """`task` is what follows `cordon run`."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise Failure("this needs two cores")

    def on_cores(label: str, against: str, chosen: list[int]) -> Command:
        return replace(native, label=label, against=against,
                       within=["taskset", "-c", ",".join(map(str, chosen))])

    def on_vcpus(label: str, against: str, count: int) -> Command:
        return Command(label, [CORDON, "run", "--limit", f"cpus={count}", *task], against,
                       prints=native.prints)

    group = bench.measure(work, [
        on_cores("native, one core", "native, two cores", [cores[0]]),
        on_cores("native, two cores", "", [cores[0], cores[-1]]),
        on_vcpus("one vCPU", "two vCPUs", 1),
        on_vcpus("two vCPUs", "native, two cores", 2)], rounds=5, seconds=30)
    bench.target(f"Two vCPUs: {work}", group.ratio("one vCPU", "two vCPUs"), "≥", goal,
                 "× the speed of one")


def parallel_threads(bench: Bench) -> None:
    program, args = PROGRAMS / "threads", ["2", str(bench.size(400, 50))]
    image = bench.image("threads", program=program, args=args, limits=LIMITS)
    compare(bench, "two threads that compute", 1.9,
            Command("", [program, *args], prints=b"done\n"), [image])


def parallel_make(bench: Bench) -> None:
    """The sources are the guest kernel's, which need no library."""
    count, project = bench.size(24, 4), bench.tmpfs / "project"
    for folder in "guest", "base":
        shutil.copytree(ROOT / folder, project / folder)
    (project / "Makefile").write_text(MAKEFILE)

    args = ["-j2", f"COUNT={count}"]
    image = bench.image("make", program="/usr/bin/make", args=args, files=GCC_FILES, spawn=True,
                        limits=LIMITS, workdir="/project",
                        grants={"project": {"input": "/project"}},
                        env={"PATH": "/usr/bin", "TMPDIR": "/tmp"})
    compare(bench, f"`make -j2` of {count} C files", 1.6,
            Command("", ["make", *args], prints=b"done\n", cwd=project),
            ["--bind", f"project={project}", image])


def parallel_pytest(bench: Bench) -> None:
    modules = bench.size(75, 4)
    project, temporary = write_tests(bench, modules), bench.tmpfs / "pytest"

    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    args = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "xdist.plugin", "-n", "2"]
    packages = [Path("/usr/lib/python3/dist-packages", name) for name in XDIST_PACKAGES]
    image = bench.image("pytest", program=PYTHON, args=args, env=env, workdir="/project",
                        files=[PYTHON_LIBRARY, *packages], spawn=True, limits=LIMITS,
                        grants={"project": {"input": "/project"}})
    compare(bench, f"`pytest -n 2` of {20 * modules:,} tests", 1.6,
            Command("", [f"{bench.unpack(image)}{PYTHON}", *args, f"--basetemp={temporary}"],
                    prints=f"{20 * modules} passed".encode(), env=env, cwd=project,
                    after=lambda: shutil.rmtree(temporary)),
            ["--bind", f"project={project}", image, "--", "--basetemp=/tmp/pytest"])


def unused_cpus(bench: Bench) -> None:
    def start(cpus: int) -> Command:
        image = bench.image(f"empty-{cpus}", program=PROGRAMS / "empty", limits={"cpus": cpus})
        return Command(f"`cpus: {cpus}`", [CORDON, "run", image], "`cpus: 1`" if cpus > 1 else "")

    group = bench.measure("An empty static program, by its vCPUs", [start(1), start(4)],
                          rounds=400, seconds=10)
    bench.target("Empty static program with `cpus: 4`", group.ratio("`cpus: 4`", "`cpus: 1`"), "≤",
                 1.05, "× with one")

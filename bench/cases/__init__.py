"""Every case, in the order of the report."""

import argparse
from typing import Callable

from bench.cases import (compute, cpus, density, files, kernel, network, pool, sandbox, serve,
                         start, steps, syscalls, warm)
from bench.harness import Bench

CASES: dict[str, Callable[[Bench], None]] = {case.__name__: case for case in (
    start.empty, start.python, start.node, start.cold, warm.warm, warm.pandas, network.https,
    compute.compute, syscalls.sqlite, syscalls.git, syscalls.git_once, syscalls.pytest,
    compute.read, network.tcp,
    cpus.parallel_threads, cpus.parallel_make, cpus.parallel_pytest, cpus.unused_cpus,
    start.launches, density.memory, density.density, density.parked, start.scale, files.files,
    files.volume,
    steps.steps, sandbox.command, sandbox.transfer, sandbox.first_answer, pool.pool, pool.fork,
    serve.e2b, kernel.kernel, kernel.clang, kernel.cargo, compute.neighbour)}


def case_name(word: str) -> str:
    if word not in CASES:
        raise argparse.ArgumentTypeError(f"there is no case {word}. There are: {' '.join(CASES)}")
    return word

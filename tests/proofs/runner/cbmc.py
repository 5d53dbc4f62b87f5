"""Runs CBMC on one program, under caps, and remembers each result by a hash of its inputs."""

import ast
import dataclasses
import hashlib
import json
import os
import re
import resource
import subprocess
import tempfile
from pathlib import Path

from harness import ROOT, Mistake

TOOLS = ROOT / "build/cbmc/bin"
RESULTS = ROOT / "build/proofs/results"
CPU_SECONDS = int(os.environ.get("PROOF_SECONDS", 600))
MEMORY_BYTES = 4 << 30

CHECKS = ["--bounds-check", "--pointer-check", "--pointer-primitive-check",
          "--pointer-overflow-check", "--div-by-zero-check", "--signed-overflow-check",
          "--unsigned-overflow-check", "--undefined-shift-check"]
OPTIONS = ["--no-standard-checks", "--unwinding-assertions", "--no-self-loops-to-assumptions",
           "--drop-unused-functions", "--slice-formula", "--object-bits", "10",
           "--max-field-sensitivity-array-size", "16"]
SOLVERS = {"minisat": [], "cadical": ["--external-sat-solver", "cadical"], "cvc5": ["--cvc5"]}

# The objects that this function of models/ram.h makes are the guest's memory.
GUEST_BYTES = "guest_bytes"
OBJECT = r"\bdynamic_object(?:\$\d+)?\b(?!\$)"
PROPERTY = re.compile(r"\[(\S+)\] (?:line (\d+) )?(.*): (SUCCESS|FAILURE|UNKNOWN|ERROR)")


@dataclasses.dataclass
class Result:
    failures: list = dataclasses.field(default_factory=list)
    reached: list = dataclasses.field(default_factory=list)  # probes: file, function and label
    missed: list = dataclasses.field(default_factory=list)
    checks: int = 0
    seconds: float = 0


def run_tool(name, *arguments, statuses=(0,)):
    """Returns its output. prlimit sets the caps, which a solver that it starts has too."""
    command = ["prlimit", f"--cpu={CPU_SECONDS}", f"--as={MEMORY_BYTES}", "--core=0",
               TOOLS / name, *arguments]
    path = f"{Path(__file__).parent / 'solvers'}:{os.environ['PATH']}"
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, errors="replace", env={**os.environ, "PATH": path})
    if done.returncode < 0:
        raise Mistake(f"{name} died, or passed its cap on time or memory")
    if done.returncode not in statuses:
        raise Mistake(f"{name} failed:\n{done.stdout[-900:]}")
    return done.stdout


def build(proof, text, folder):
    """The checks go in before volatile reads become arbitrary, so those reads are checked too."""
    source, program = folder / "program.i", folder / "program.gb"
    source.write_text(text)
    run_tool("goto-cc", "--function", proof.function, source, "-o", program)

    contracts = [word for name in sorted(set(proof.words("Contract")))
                 if re.search(rf"^\s.*\b{name}\(", text, re.M)
                 for word in ("--replace-calls", f"{name}:contract_{name}")]
    if contracts:
        run_tool("goto-instrument", *contracts, program, program)
    run_tool("goto-instrument", *CHECKS, "--nondet-volatile", program, program)
    return program


def options_of(proof):
    """A number bounds every loop, and `FUNCTION.N:COUNT` one of them. Later words win."""
    words = ["1", *proof.words("Unwind")]
    options = [*OPTIONS, "--unwind", [word for word in words if word.isdigit()][-1]]
    loops = [word for word in words if not word.isdigit()]
    if loops:
        options += ["--unwindset", ",".join(loops)]
    return options + SOLVERS[["minisat", *proof.words("Solver")][-1]]


def plain_reads_of_ram(program, options):
    """Every proper way to read the guest's memory gives an arbitrary value, whatever it held.

    So if its content is anywhere in the formula, some code has read it with a plain load, and CBMC
    would wrongly take two such loads for equal.
    """
    listing = run_tool("cbmc", program, *options, "--program-only")
    steps = re.findall(r"^// \d+ (.*)\n(\((?:\d+|sliced)\) (?!SHARED_).*)", listing, re.M)
    objects = {name for place, step in steps if place.endswith(f"function {GUEST_BYTES}")
               for name in re.findall(OBJECT, step)}
    return [f"{place}: the result depends on a plain read of guest memory" for place, step in steps
            if not step.startswith("(sliced)")
            and objects & set(re.findall(rf"({OBJECT})#", step))][-1:]


def read_report(output):
    if not re.search("^VERIFICATION (SUCCESSFUL|FAILED)$", output, re.M):
        raise Mistake(f"cbmc came to no verdict:\n{output[-2000:]}")
    if "warning: ignoring" in output:
        raise Mistake("cbmc left out an expression that it cannot encode")

    result, file, function = Result(), "", ""
    for line in output.splitlines():
        place = re.fullmatch(r"(?:\./)?(\S+) function (\w+)", line)
        if place:
            file, function = place.groups()
        found = PROPERTY.fullmatch(line)
        if not found:
            continue

        name, number, text, status = found.groups()
        if text.startswith("probe"):
            probes = result.reached if status == "FAILURE" else result.missed
            probes.append([file, function, text.removeprefix("probe").strip()])
        elif status == "SUCCESS":
            result.checks += 1
        else:
            result.failures.append(f"{status}: {file}:{number}: {text} [{name}]")

    # What follows a bad pointer is UNKNOWN. The cause goes first.
    result.failures.sort()
    return result


def read_first_failure(output):
    found = re.search(r"^Violated property:\n +(.*)\n +(.*)", output, re.M)
    if not found and "VERIFICATION SUCCESSFUL" not in output:
        raise Mistake(f"cbmc came to no verdict:\n{output[-2000:]}")
    if found and found[2].startswith("no body"):
        raise Mistake(f"a mutant fails only for want of a model: {found[2]}")
    return Result(failures=[found[2]] if found else [])


def find_one_failure(program, options):
    """To stop at the first is quicker, but prints its trace, which may pass the cap on memory."""
    try:
        output = run_tool("cbmc", program, *options, "--stop-on-fail", statuses=(0, 10))
    except Mistake:
        result = read_report(run_tool("cbmc", program, *options, statuses=(0, 10)))
        return Result(failures=result.failures[:1])
    return read_first_failure(output)


def analyse(proof, text, is_mutant):
    options = options_of(proof)
    with tempfile.TemporaryDirectory(dir=RESULTS) as folder:
        program = build(proof, text, Path(folder))
        if is_mutant:
            result = find_one_failure(program, options)
        else:
            result = read_report(run_tool("cbmc", program, *options, statuses=(0, 10)))

        if f"{GUEST_BYTES}(" in text and not result.failures:
            result.failures = plain_reads_of_ram(program, options)
    return result


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def check(proof, text, is_mutant):
    """The places of lines are no part of the key."""
    code = re.sub(r"^# \d+ .*", "", text, flags=re.M).split()
    inputs = [" ".join(code), proof.function, proof.words("Contract"), options_of(proof), is_mutant,
              (TOOLS / "cbmc").stat().st_mtime, ast.dump(ast.parse(Path(__file__).read_text()))]
    stored = RESULTS / hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
    if stored.exists():
        return Result(**json.loads(stored.read_text()))

    RESULTS.mkdir(parents=True, exist_ok=True)
    before = children_seconds()
    result = analyse(proof, text, is_mutant)
    result.seconds = children_seconds() - before

    # Only what is as it should be is kept, so a failure is always reported with today's lines.
    if bool(result.failures) == is_mutant:
        stored.write_text(json.dumps(dataclasses.asdict(result)))
    return result


def trace(proof, text, name):
    """The steps of a run that breaks the property of that name."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=RESULTS) as folder:
        program = build(proof, text, Path(folder))
        return run_tool("cbmc", program, *options_of(proof), "--property", name, "--compact-trace",
                        "--trace", statuses=(0, 10))

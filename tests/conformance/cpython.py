"""Runs CPython's regression suite on the host and in the guest, and compares what passes."""

import argparse
import concurrent.futures
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import machine
from driver import MARKER
from suite import save

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
PYTHON = "/usr/bin/python3"
SUITE = Path(sysconfig.get_path("stdlib"), "test")
CASE_TARGET = 0.95
MODULE_TARGET = 0.85
HOST_SECONDS = 1200

# The same as in cordon.yaml.
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": "/tmp"}
# What root needs for the cases on owners and user IDs, but not to set the machine's clock.
CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "MKNOD",
                "NET_BIND_SERVICE"]


def all_modules():
    return sorted(path.stem for path in SUITE.glob("test_*") if path.suffix in ("", ".py"))


def parse(output):
    """Turns the driver's output into a module's record."""
    cases, passed, other = {}, False, []
    for line in output.splitlines():
        if not line.startswith(MARKER):
            other += [line] if line else []
            continue
        try:
            record = json.loads(line[len(MARKER):])
        except ValueError:
            continue  # Cut short by a time-out.
        if "module_passed" in record:
            passed = record["module_passed"]
        elif cases.get(record["case"], [None])[0] != "failed":
            cases[record["case"]] = [record["outcome"], record["detail"]]
    return {"cases": cases, "passed": passed, "output": "\n".join(other)[-3000:]}


def measure(command, seconds):
    started = time.monotonic()
    with tempfile.TemporaryFile() as output:
        status = subprocess.call(["timeout", "-k5", str(int(seconds)), *map(str, command)],
                                 stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        output.seek(0)
        record = parse(output.read().decode(errors="replace"))
    return {**record, "passed": record["passed"] and status == 0, "status": status,
            "seconds": round(time.monotonic() - started, 1)}


def run_on_host(module, library):
    """The host's own files, read-only, in namespaces whose only network is loopback.

    Some cases need the standard library to be writable, so `library` is a copy of it. The host's
    third-party packages are hidden, since they replace parts of that library.
    """
    if os.geteuid() == 0:
        user = ["--cap-drop", "ALL", *(word for name in CAPABILITIES
                                       for word in ("--cap-add", f"CAP_{name}"))]
    else:
        user = ["--unshare-user"]
    variables = [word for pair in ENVIRONMENT.items() for word in ("--setenv", *pair)]
    return measure([
        "bwrap", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts", *user,
        "--die-with-parent", "--new-session", "--ro-bind", "/", "/", "--dev", "/dev",
        "--proc", "/proc", "--perms", "1777", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp",
        "--bind", library, SUITE.parent, "--tmpfs", "/usr/lib/python3", "--tmpfs", "/usr/local/lib",
        "--tmpfs", "/run", "--ro-bind", HERE / "driver.py", "/run/app/driver.py", "--chdir", "/tmp",
        "--clearenv", *variables, PYTHON, "/run/app/driver.py", module], HOST_SECONDS)


def build_image(image):
    subprocess.run([BUILD / "cordon", "build", "--source", "/etc", HERE / "cordon.yaml",
                    "-o", image], check=True)


def load(folder, module):
    path = folder / f"{module}.json"
    return json.loads(path.read_text()) if path.exists() else None


def run_all(folder, modules, run, jobs):
    def run_one(module):
        record = run(module)
        save(folder / f"{module}.json", record)
        print(f"{folder.name:5} {module:36} {'passed' if record['passed'] else 'did not pass':12} "
              f"{len(passing(record)):5} cases {record['seconds']:6} s", flush=True)

    folder.mkdir(parents=True, exist_ok=True)
    with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
        list(pool.map(run_one, modules))


def fill_host_results(folder, modules, jobs):
    if missing := [module for module in modules if not load(folder, module)]:
        with tempfile.TemporaryDirectory() as scratch:
            library = shutil.copytree(SUITE.parent, Path(scratch, "library"), symlinks=True)
            run_all(folder, missing, lambda module: run_on_host(module, library), jobs)


def passing(record):
    return {name for name, (outcome, _) in record["cases"].items() if outcome == "passed"}


def lost_cases(host, guest):
    """A case that the guest skips or never reaches is lost, like one that fails."""
    return sorted(passing(host) - passing(guest))


def falls_short(host, guest):
    return not guest or bool(lost_cases(host, guest)) or (host["passed"] and not guest["passed"])


def describe(module, host, guest):
    lost = lost_cases(host, guest)
    lines = [f"=== {module}: {len(lost)} of {len(passing(host))} cases lost, "
             f"status {guest['status']}, {guest['seconds']} s"]
    for name in lost:
        outcome, detail = guest["cases"].get(name, ["not reached", ""])
        lines += [f"--- {name}: {outcome}", *detail.splitlines()]
    return "\n".join([*lines, "--- the end of the output", guest["output"], "\n"])


def compare(pairs, report):
    """Writes the report, prints the figures, and says whether both targets are met."""
    short = {module: pair for module, pair in pairs.items() if falls_short(*pair)}
    report.write_text("".join(describe(module, *pair) for module, pair in short.items()),
                      errors="backslashreplace")
    cases = sum(len(passing(host)) for host, _ in pairs.values())
    lost = sum(len(lost_cases(*pair)) for pair in short.values())
    modules = {module for module, (host, _) in pairs.items() if host["passed"]}
    met = True
    for what, good, total, target in (
            ("cases", cases - lost, cases, CASE_TARGET),
            ("modules", len(modules - short.keys()), len(modules), MODULE_TARGET)):
        share = good / total if total else 0
        print(f"{good} of the {total} {what} that pass on the host pass in the guest: "
              f"{share:.2%} (the target is {target:.0%})")
        met = met and share >= target
    print(f"{report} lists each case that does not")
    return met


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", metavar="MODULE", help="such as test_os; default all")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--results", type=Path, default=BUILD / "conformance",
                        help="the folder for results; those of the host are used again")
    parser.add_argument("--host-only", action="store_true", help="only fill the host's results")
    parser.add_argument("--failed", action="store_true",
                        help="run in the guest only what fell short last time")
    machine.add_options(parser)
    options = parser.parse_args()
    if unknown := set(options.modules) - set(all_modules()):
        parser.error(f"{SUITE} has no {', '.join(sorted(unknown))}")
    return options


def main():
    options = parse_arguments()
    modules = options.modules or all_modules()
    host_folder = options.results / "host"
    guest_folder = options.results / machine.name_for("guest", options)
    fill_host_results(host_folder, modules, options.jobs)
    if options.host_only:
        return 0
    hosts = {module: record for module in modules
             if (record := load(host_folder, module))["passed"] or passing(record)}
    image = options.results / "suite.img"
    machine.enter(options, lambda: build_image(image))

    def run_in_guest(module):
        seconds = (120 + 10 * hosts[module]["seconds"]) * machine.SLOWDOWN
        return measure([BUILD / "cordon", "run", "--limit", f"cpus={options.cpus}", image,
                        "--", module], seconds)

    wanted = [module for module, host in hosts.items()
              if not options.failed or falls_short(host, load(guest_folder, module))]
    wanted.sort(key=lambda module: -hosts[module]["seconds"])
    run_all(guest_folder, wanted, run_in_guest, options.jobs)
    pairs = {module: (host, load(guest_folder, module)) for module, host in hosts.items()}
    report = options.results / f"{machine.name_for('report', options)}.txt"
    return 0 if compare(pairs, report) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Runs a suite whose cases are commands, on the host and in the guest, and compares what passes."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import machine

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
RESULTS = BUILD / "conformance"
TARGET = 0.98

ENVIRONMENT = {"PATH": "/usr/bin:/bin:/usr/sbin", "LANG": "C.UTF-8", "HOME": "/tmp"}
AS_NOBODY = ["/usr/bin/setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
SCRATCH_BYTES = 1 << 30


class Suite:
    """What a suite supplies. Both sides run each case as an ordinary user, in an empty /tmp."""

    name = ""
    seconds = 60  # for one case
    files = []  # of the host's, that the guest needs too
    folders = {}  # the suite's own, by where they appear on both sides
    left_out = {}  # by what they need: the cases that do not count
    unsafe_on_host = []  # cases that are taken to pass there, and are run only in the guest

    def prepare(self):
        pass

    def cases(self):
        raise NotImplementedError

    def command(self, case):
        raise NotImplementedError

    def passed(self, status, output):
        return status == 0


def measure(suite, command):
    started, seconds = time.monotonic(), suite.seconds * machine.SLOWDOWN
    with tempfile.TemporaryFile() as file:
        status = subprocess.call(["timeout", "-k5", str(seconds), *map(str, command)],
                                 stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        file.seek(0)
        output = file.read().decode(errors="replace")
    return {"passed": suite.passed(status, output), "status": status, "output": output[-3000:],
            "seconds": round(time.monotonic() - started, 1)}


def run_on_host(suite, case):
    """The host's files, read-only, in namespaces whose only network is loopback."""
    if case in suite.unsafe_on_host:
        return {"passed": True, "status": 0, "output": "not run", "seconds": 0}

    scratch = ["--perms", "1777", "--size", SCRATCH_BYTES, "--tmpfs"]
    variables = [word for pair in ENVIRONMENT.items() for word in ("--setenv", *pair)]
    folders = [word for inside, source in suite.folders.items()
               for word in ("--ro-bind", source, inside)]
    return measure(suite, [
        *(AS_NOBODY if os.geteuid() == 0 else []), "bwrap", "--unshare-all", "--die-with-parent",
        "--new-session", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc",
        *scratch, "/tmp", *scratch, "/dev/shm", "--tmpfs", "/run", *folders, "--chdir", "/tmp",
        "--clearenv", *variables, *suite.command(case)])


def build_image(suite, image):
    folders = [{"from": str(source), "to": inside} for inside, source in suite.folders.items()]
    spec = {"cordon": 1, "program": AS_NOBODY[0], "args": [*AS_NOBODY[1:], "--no-new-privs"],
            "env": ENVIRONMENT,
            "workdir": "/tmp", "spawn": True,
            "limits": {"memory": "4GiB", "time": "2h", "cpus": 64},  # narrowed by --cpus
            "files": [*suite.files, *folders]}
    image.with_suffix(".yaml").write_text(json.dumps(spec, indent=1))
    sources = [word for source in ("/etc", *suite.folders.values())
               for word in ("--source", source)]
    subprocess.run([BUILD / "cordon", "build", *sources, image.with_suffix(".yaml"), "-o", image],
                   check=True)


def save(path, results):
    """A run that is cut short leaves whole results, even from the rig, which writes back late."""
    draft = path.with_suffix(".draft")
    with draft.open("w") as file:
        json.dump(results, file, indent=1)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


class Records:
    """One side's results, which are kept from run to run."""

    def __init__(self, path):
        self.path = path
        self.cases = json.loads(path.read_text()) if path.exists() else {}

    def add(self, case, record):
        self.cases[case] = record
        save(self.path, self.cases)
        print(f"{self.path.stem:5} {case:44} {'passed' if record['passed'] else 'did not pass':12} "
              f"{record['seconds']:6} s", flush=True)

    def passed(self, case):
        return self.cases.get(case, {}).get("passed", False)


def report(suite, counted, host, guest, path):
    """Writes the report, prints the figures, and says whether the target is met."""
    lost = [case for case in counted if not guest.passed(case)]
    path.write_text("".join(f"=== {case}: status {guest.cases[case]['status']}\n"
                            f"{guest.cases[case]['output']}\n" for case in lost))

    for need, cases in suite.left_out.items():
        if passing := [case for case in cases if host.passed(case)]:
            print(f"Left out, since they need {need}: {' '.join(passing)}")
    share = 1 - len(lost) / len(counted) if counted else 0
    print(f"{len(counted) - len(lost)} of the {len(counted)} cases of {suite.name} that pass on "
          f"the host pass in the guest: {share:.2%} (the target is {TARGET:.0%})")
    if lost:
        print(f"Lost: {' '.join(lost)}\n{path} has their output")
    return share >= TARGET


def main(suite):
    parser = argparse.ArgumentParser(
        description=f"Compares {suite.name} on the host and in the guest.")
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--host-only", action="store_true", help="only fill the host's results")
    parser.add_argument("--failed", action="store_true",
                        help="run in the guest only what did not pass last time")
    machine.add_options(parser)
    options = parser.parse_args()

    folder = RESULTS / suite.name
    folder.mkdir(parents=True, exist_ok=True)
    suite.prepare()
    cases = options.cases or suite.cases()
    if unknown := set(cases) - set(suite.cases()):
        parser.error(f"{suite.name} has no {', '.join(sorted(unknown))}")

    # One at a time: a case may take all of a machine, or depend on having it.
    host = Records(folder / "host.json")
    guest = Records(folder / f"{machine.name_for('guest', options)}.json")
    for case in cases:
        if case not in host.cases:
            host.add(case, run_on_host(suite, case))
    if options.host_only:
        return 0

    left_out = {case for group in suite.left_out.values() for case in group}
    counted = [case for case in cases if host.passed(case) and case not in left_out]
    image = folder / "suite.img"
    machine.enter(options, lambda: build_image(suite, image))
    for case in counted:
        if not (options.failed and guest.passed(case)):
            command = [BUILD / "cordon", "run", "--limit", f"cpus={options.cpus}", image, "--",
                       *suite.command(case)]
            guest.add(case, measure(suite, command))
    path = folder / f"{machine.name_for('report', options)}.txt"
    return 0 if report(suite, counted, host, guest, path) else 1

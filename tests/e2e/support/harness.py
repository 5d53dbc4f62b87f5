"""Runs cordon as a user would. Tests get a Cordon from the `cordon` fixture in conftest.py."""

import contextlib
import dataclasses
import fcntl
import hashlib
import itertools
import json
import os
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / "build"
CORDON = BUILD / "cordon"
BUSYBOX = "/bin/busybox"
PYTHON = "/usr/bin/python3"
PYTHON_LIBRARY = Path("/usr/lib", Path(PYTHON).resolve().name)
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# The SVM rig emulates its CPU, and stretches every time-out by this factor.
SLOWDOWN = float(os.environ.get("TEST_SLOWDOWN", "1"))
TIMEOUT = 60 * SLOWDOWN
# For a time that a test waits out in full, and within which something else must happen first.
LEEWAY = int(min(SLOWDOWN, 5))

COMPILERS = {
    "static": ["gcc", "-static"],
    "static-pie": ["gcc", "-static-pie"],
    "dynamic": ["gcc"],
    "musl": ["musl-gcc"],
    "musl-static": ["musl-gcc", "-static"],
}


@dataclasses.dataclass(repr=False)
class Outcome:
    """A finished command. `stdout` and `stderr` are bytes; `out` and `err` are the same as text."""

    status: int
    stdout: bytes
    stderr: bytes
    result: dict = None

    @property
    def out(self):
        return self.stdout.decode(errors="backslashreplace")

    @property
    def err(self):
        return self.stderr.decode(errors="backslashreplace")

    def expect(self, status=0):
        __tracebackhide__ = True
        assert self.status == status, f"expected status {status}, got {self!r}"
        return self

    def __repr__(self):
        return f"status {self.status}\n-- stdout\n{self.out[-4000:]}\n-- stderr\n{self.err[-4000:]}"


def biting(mib):
    """A rate that this machine can outrun: its KiB each second."""
    return int(mib * 1024 / SLOWDOWN)


def wait_until(condition, timeout=TIMEOUT):
    """Returns the first true value of condition(), for states that give no event to wait on."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(0.01)
    return value


def kill_group(process):
    """Ends a process that leads its own group, and the rest of that group."""
    if process.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def start(command, **options):
    """A Popen in a session of its own, with three pipes unless the options say otherwise."""
    defaults = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                    start_new_session=True)
    return subprocess.Popen([str(word) for word in command], **{**defaults, **options})


def finish(process, input=None, timeout=None):
    """Feeds a started process its input, reads it to the end, and returns an Outcome."""
    __tracebackhide__ = True
    if isinstance(input, str):
        input = input.encode()
    if process.stdin and process.stdin.closed:
        process.stdin = None
    seconds = timeout * SLOWDOWN if timeout else TIMEOUT
    try:
        stdout, stderr = process.communicate(input, seconds)
    except subprocess.TimeoutExpired as late:
        so_far = Outcome(None, late.stdout or b"", late.stderr or b"")
        raise AssertionError(f"{process.args} outlasted {seconds} s: {so_far!r}") from None
    finally:
        kill_group(process)
    return Outcome(process.returncode, stdout or b"", stderr or b"")


def host(*command, input=None, timeout=None, **options):
    """Runs a command on the host, with only the system's programs on its PATH."""
    __tracebackhide__ = True
    options.setdefault("env", {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8"})
    return finish(start(command, **options), input, timeout)


class Cordon:
    """cordon with a private HOME. `folder` is its working folder, and holds specs and programs."""

    def __init__(self, folder, shared):
        self.folder = folder
        self.shared = shared
        self.home = shared / "home"
        self.home.mkdir(mode=0o700, exist_ok=True)
        self.env = {"PATH": SYSTEM_PATH, "HOME": str(self.home), "LANG": "C.UTF-8"}
        self._numbers = itertools.count(1)
        self._processes = []

    def use_fresh_home(self):
        """Leaves the HOME that the whole test run shares, for an empty cache and no keys."""
        self.home = self.new_path("home")
        self.home.mkdir(mode=0o700)
        self.env["HOME"] = str(self.home)

    def new_path(self, stem, suffix=""):
        return self.folder / f"{stem}-{next(self._numbers)}{suffix}"

    def start(self, *args, env=None, **options):
        """Starts `cordon ARG...` and returns its Popen. `env` adds variables."""
        options.setdefault("cwd", self.folder)
        process = start([CORDON, *args], env={**self.env, **(env or {})}, **options)
        self._processes.append(process)
        return process

    def __call__(self, *args, input=None, timeout=None, **options):
        """Runs `cordon ARG...` to its end."""
        __tracebackhide__ = True
        return finish(self.start(*args, **options), input, timeout)

    def run(self, *args, **options):
        """Runs `cordon run ARG...`. The Outcome's `result` is what --result wrote, if anything."""
        __tracebackhide__ = True
        path = self.new_path("result", ".json")
        outcome = self("run", "--result", path, *args, **options)
        if path.exists() and path.stat().st_size:
            outcome.result = json.loads(path.read_text())
        return outcome

    def write(self, name, content, mode=0o644):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(mode)
        return path

    def spec(self, program, **keys):
        """Writes a spec. A program that lies in `folder` appears in the guest under /app."""
        if Path(program).is_relative_to(self.folder):
            inside = f"/app/{Path(program).name}"
            source = Path(program).relative_to(self.folder)
            keys["files"] = [*keys.get("files", []), {"from": source, "to": inside}]
            program = inside
        path = self.new_path("spec", ".yaml")
        path.write_text(json.dumps({"cordon": 1, "program": program, **keys}, indent=1,
                                   ensure_ascii=False, default=str))
        return path

    def shell_spec(self, **keys):
        """A spec for busybox's shell. Give it a script with: run(spec, "--", SCRIPT)."""
        return self.spec(BUSYBOX, **{"args": ["sh", "-c"], "spawn": True, **keys})

    def python_spec(self, **keys):
        """A spec for Debian's Python. Give it code with: run(spec, "--", "-c", CODE)."""
        # The standard library without its regression suite and build files, which are large, and
        # without sitecustomize.py, which leads to /etc.
        library = [path for path in sorted(PYTHON_LIBRARY.iterdir())
                   if not path.name.startswith(("test", "config-", "sitecustomize"))]
        return self.spec(PYTHON, **{**keys, "files": [*library, *keys.get("files", [])]})

    def build(self, spec, *options):
        """Builds a spec, and returns the image's path and its digest."""
        __tracebackhide__ = True
        image = self.new_path("image", ".img")
        return image, self("build", *options, spec, "-o", image).expect().out.strip()

    def compile(self, source, link="static", flags=(), name=None):
        """Compiles C text, once in a test run, to a program in `folder`. See COMPILERS for link."""
        __tracebackhide__ = True
        command = [*COMPILERS[link], "-O1", "-D_GNU_SOURCE", "-pthread", f"-I{ROOT}",
                   "-xc", "-", "-xnone", *flags]
        cached = self.shared / hashlib.sha256(repr((command, source)).encode()).hexdigest()
        with open(cached.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not cached.exists():
                host(*command, "-o", cached, input=source).expect()
        return self.write(name or self.new_path("program").name, cached.read_bytes(), 0o755)

    def close(self):
        for process in self._processes:
            kill_group(process)

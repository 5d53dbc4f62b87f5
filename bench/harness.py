"""What a case is given: folders, images, a stopwatch and somewhere to put its figures."""

import json
import shutil
import struct
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

from bench import host, results, timing
from bench.results import Case, Failure, Group, Target
from bench.timing import CORDON, PROGRAMS, ROOT, Command, Words

PYTHON = "/usr/bin/python3"
PYTHON_LIBRARY = f"/usr/lib/{Path(PYTHON).resolve().name}"
NOTEBOOK = ROOT / "examples/cells-python"
SMOKE_SHARE = 20
ROUNDS_FOR_WARM_UP = 10  # with fewer, the commands are long ones, and it would cost too much
BLOCK = 4096


@dataclass
class Options:
    smoke: bool = False
    rounds: int | None = None
    tasks: int | None = None
    peers: Path | None = None


class Bench:
    def __init__(self, case: Case, options: Options, disk: Path, tmpfs: Path) -> None:
        """Both folders are empty, and are removed after the case."""
        self.case, self.options, self.disk, self.tmpfs = case, options, disk, tmpfs
        self.env = {"PATH": timing.SYSTEM_PATH, "HOME": str(disk / "home"),
                    "TMPDIR": str(tmpfs)}

    def size(self, full: int, smoke: int) -> int:
        return smoke if self.options.smoke else full

    def need_tmpfs(self, size: int) -> None:
        room = min(host.spare_memory(), shutil.disk_usage(self.tmpfs).free)
        if size > room:
            raise Failure(f"this needs {size // host.MIB} MiB of memory in {self.tmpfs.parent}, "
                          f"and {max(room, 0) // host.MIB} MiB can be spared")

    def run(self, *argv: str | Path, stdin: bytes = b"", cwd: Path | None = None) -> bytes:
        """Runs a command that is not timed, and returns its output."""
        done = subprocess.run([timing.which(argv[0]), *argv[1:]], input=stdin, env=self.env,
                              cwd=cwd, capture_output=True, timeout=timing.TIMEOUT)
        if done.returncode != 0:
            raise Failure(f"{argv[0]} failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    @contextmanager
    def server(self, *argv: str | Path) -> Iterator["subprocess.Popen[bytes]"]:
        """Runs a command beside the measurements, with pipes for stdin and stdout."""
        with subprocess.Popen(tethered(argv), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              env=self.env, process_group=0) as process:
            try:
                yield process
            finally:
                timing.end_group(process)

    def image(self, name: str, *, folder: Path | None = None, **spec: Any) -> Path:
        """Builds NAME.img from these keys, and leaves the spec beside it as NAME.yaml."""
        path = (folder or self.disk) / f"{name}.yaml"
        path.write_text(json.dumps({"cordon": 1} | spec, default=str, ensure_ascii=False))
        self.run(CORDON, "build", "--source", PROGRAMS, path, "-o", path.with_suffix(".img"))
        return path.with_suffix(".img")

    def notebook(self, name: str = "cordon") -> Path:
        """Builds one of the Python notebook's specs from a copy, since that writes a lock file."""
        copy = shutil.copytree(NOTEBOOK, self.disk / "notebook", dirs_exist_ok=True)
        self.run(CORDON, "build", copy / f"{name}.yaml", "-o", self.disk / f"{name}.img")
        return self.disk / f"{name}.img"

    def unpack(self, image: Path) -> Path:
        """Gives the image's root as a folder, so that peers run the very same files."""
        packed, root = self.tmpfs / "root.erofs", image.with_suffix(".root")
        with image.open("rb") as file:
            *parts, size = struct.unpack("<16x" + "Q32x" * 4, file.read(176))
            file.seek(BLOCK * (1 + sum((part + BLOCK - 1) // BLOCK for part in parts)))
            packed.write_bytes(file.read(size))
        self.run("fsck.erofs", f"--extract={root}", packed)
        packed.unlink()
        for mount_point in "dev", "proc", "sys", "tmp":
            (root / mount_point).mkdir(exist_ok=True)
        return root

    def sample(self, commands: Sequence[Command], rounds: int, seconds: float,
               cold: bool = False) -> dict[str, list[float]]:
        """Takes `rounds` rounds, or as many as begin within `seconds`."""
        warm_up = rounds >= ROUNDS_FOR_WARM_UP
        if self.options.rounds:
            rounds, seconds = self.options.rounds, float("inf")
        elif self.options.smoke:
            rounds, seconds = max(rounds // SMOKE_SHARE, 1), seconds / 10
        if cold or not self.options.smoke:
            self.run("sync", "--file-system", self.disk)
        files = {command.label: list(timing.regular_files(command.files)) if cold else []
                 for command in commands}

        def run(command: Command) -> float:
            timing.evict(files[command.label])
            return timing.time_ms(command, self.env)

        for command in commands if warm_up else ():
            run(command)
        return self.take_turns(commands, rounds, seconds, run)

    def take_turns(self, commands: Sequence[Command], rounds: int, seconds: float,
                   run: Callable[[Command], float]) -> dict[str, list[float]]:
        """Every time is taken through this, so that a comparison of two builds can set the pace."""
        return timing.sample(commands, rounds, seconds, run)

    def measure(self, title: str, commands: Sequence[Command], rounds: int, seconds: float,
                cold: bool = False) -> Group:
        group = results.summarise(title, self.sample(commands, rounds, seconds, cold),
                                  {each.label: each.against for each in commands if each.against})
        self.case.groups.append(group)
        return group

    def target(self, work: str, measured: float, relation: str, goal: float, unit: str) -> None:
        self.case.targets.append(Target(work, measured, relation, goal, unit))

    def note(self, text: str) -> None:
        if text not in self.case.notes:
            self.case.notes.append(text)


def tethered(argv: Words) -> list[str]:
    """The command then dies with this process, however that ends."""
    return [str(word) for word in
            (timing.which("setpriv"), "--pdeathsig", "KILL", timing.which(argv[0]), *argv[1:])]

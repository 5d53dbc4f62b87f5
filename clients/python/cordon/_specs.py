"""Specs that a program makes, and the Python notebook among them."""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
import shutil
import sys
import sysconfig
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

HostPath = str | os.PathLike[str]

GUEST_FILES = Path(__file__).resolve().with_name("guest")
SHELL = "cordon:shell"
SHELL_PATH = "/.cordon/shell"
CELLS = "/.cordon/cells.py"
TOOLS = ("sh", "bash", "env", "cat", "cp", "cut", "date", "diff", "du", "find", "grep", "gzip",
         "head", "ln", "ls", "chmod", "mkdir", "mv", "rm", "sed", "sleep", "sort", "tail", "tar",
         "tee", "touch", "tr", "uniq", "wc", "xargs")
UNUSED_SECONDS = 30 * 24 * 3600

# An image starts with this, and has its table's size at byte 16 and the table at byte 4096.
IMAGE_MAGIC = b"\x89cordon\n"
TABLE_OFFSET = 4096
TABLE_MAX = 4 << 20
SHELL_AS_PROGRAM = re.compile(
    rb"""(?m)^(?:[^#\n]*[{,])?[^#\w\n]*program["']?\s*:\s*["']?cordon:shell\b""")


@dataclasses.dataclass(frozen=True)
class Spec:
    """A spec's keys, with absolute host paths, and what its build may read beside /usr and /lib."""

    keys: Mapping[str, Any]
    sources: Sequence[HostPath] = ()


class _Notebook(Spec):
    """One that `notebook` made. A Sandbox runs it inside the shell."""


SpecLike = HostPath | Spec | Mapping[str, Any]


def _usual_names(python: str) -> list[object]:
    """So that commands find it as python3 and python: the host's links, or else copies."""
    paths = [os.path.join(os.path.dirname(python), name) for name in ("python3", "python")]
    return [path if os.path.realpath(path) == python else {"from": python, "to": path}
            for path in paths]


def notebook(*, packages: Sequence[HostPath] = (), tools: Sequence[str] = TOOLS,
             **keys: Any) -> Spec:
    """A spec for a notebook on this Python, with its standard library and no grants.

    `packages` are host folders for its module path, such as that of `pip install --target`. `tools`
    are the programs of /usr/bin and /bin that it gets. `keys` are those of a spec: `files` and
    `env` add to the notebook's own, and the rest replace them.
    """
    if isinstance(packages, (str, os.PathLike)) or isinstance(tools, str):
        raise TypeError("packages and tools take a list")
    python = os.path.realpath(sys.executable)
    library = Path(sysconfig.get_path("stdlib")).resolve()
    folders = [os.path.realpath(folder) for folder in packages]
    left_out = ("test", "config-", "site-packages", "sitecustomize", "idlelib", "ensurepip")
    files: list[object] = [path for path in sorted(library.iterdir())
                           if not path.name.startswith(left_out)]
    for tool in tools:
        found = [path for folder in ("/usr/bin", "/bin")
                 if (path := shutil.which(tool, path=folder))]
        if not found and tools is not TOOLS:
            raise FileNotFoundError(f"there is no {tool!r} in /usr/bin or /bin")
        files += found
    files += _usual_names(python)
    files += [*folders, "cordon:cells.py", *keys.pop("files", [])]
    env = {"LANG": "C.UTF-8", "PATH": f"{os.path.dirname(python)}:/usr/bin:/bin",
           **({"PYTHONPATH": ":".join(folders)} if folders else {}), **keys.pop("env", {})}
    return _Notebook({"program": python, "args": [CELLS], "workdir": "/work", "spawn": True,
                      "files": files, "env": env, **keys},
                     [os.path.realpath(sys.base_prefix), *folders])


def inside_shell(spec: SpecLike) -> SpecLike:
    """Makes a notebook the shell's resident, unless its keys have ruled that out."""
    if not isinstance(spec, _Notebook) or spec.keys["spawn"] is not True:
        return spec
    if CELLS not in spec.keys["args"]:
        return spec
    resident = [spec.keys["program"], *spec.keys["args"]]
    return Spec({**spec.keys, "program": SHELL, "args": resident}, spec.sources)


def is_image(spec: SpecLike | None) -> bool:
    if not isinstance(spec, (str, os.PathLike)) or not os.path.isfile(spec):
        return False
    with contextlib.suppress(OSError), open(spec, "rb") as file:
        return file.read(len(IMAGE_MAGIC)) == IMAGE_MAGIC
    return False


def names_shell(spec: SpecLike) -> bool:
    """It only chooses how to speak to the task. cordon judges the file, and says what is wrong."""
    if isinstance(spec, (Spec, Mapping)):
        return (spec.keys if isinstance(spec, Spec) else spec).get("program") == SHELL
    if not os.path.isfile(spec) or not os.access(spec, os.R_OK):
        return False

    with open(spec, "rb") as file:
        text = file.read(TABLE_OFFSET)
        if not text.startswith(IMAGE_MAGIC):
            text += file.read(TABLE_MAX)
            return bool(SHELL_AS_PROGRAM.search(text.replace(b"\0", b"")))  # it may be UTF-16
        table = file.read(min(int.from_bytes(text[16:24], "little"), TABLE_MAX))
    try:
        return bool(json.loads(table)["program"] == SHELL_PATH)
    except (ValueError, KeyError, TypeError, RecursionError):
        return False


def resumes_plain_notebook(spec: SpecLike, checkpoint: HostPath | None) -> bool:
    """Whether version 0.1 saved it, whose `notebook` had no shell. The file ends with its args."""
    if not isinstance(spec, _Notebook):
        return False
    if checkpoint is None or not os.path.isfile(checkpoint) or not os.access(checkpoint, os.R_OK):
        return False
    with open(checkpoint, "rb") as file:
        facts_size = min(int.from_bytes(file.read(32)[24:], "little"), TABLE_MAX)
        file.seek(max(os.fstat(file.fileno()).st_size - facts_size, 0))
        return rb"\u0000/app/cells.py\u0000" in file.read(facts_size)


def _sweep(specs: Path) -> None:
    for folder in specs.iterdir():
        with contextlib.suppress(OSError):
            if (folder / "used").stat().st_mtime < time.time() - UNUSED_SECONDS:
                shutil.rmtree(folder)


def _keep(text: bytes) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME", "")
    home = Path(cache) if os.path.isabs(cache) else Path.home() / ".cache"
    specs = home / "cordon" / "specs"
    folder = specs / hashlib.sha256(text).hexdigest()[:32]
    for each in (home, specs.parent, specs, folder):
        each.mkdir(0o700, exist_ok=True)
        facts = each.stat()
        if each != home and (facts.st_uid != os.geteuid() or facts.st_mode & 0o022):
            raise PermissionError(f"others can write {each}")
    (folder / "used").touch()
    path = folder / "spec.json"
    if not path.exists() or path.read_bytes() != text:
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
            draft.write(text)
        os.replace(draft.name, path)
        _sweep(specs)
    return path


def store(keys: Mapping[str, Any], fallback: Path) -> Path:
    """cordon's cache of images goes by a spec's path, so equal specs must get the same one."""
    def plain(value: Any) -> object:
        return dict(value) if isinstance(value, Mapping) else os.fspath(value)

    text = json.dumps({"cordon": 1, **keys}, indent=1, default=plain).encode()
    try:
        return _keep(text)
    except (OSError, RuntimeError):  # the second if there is no home
        fallback.mkdir(exist_ok=True)
        (fallback / "spec.json").write_bytes(text)
        return fallback / "spec.json"

"""A task's options, and the command line and temporary files that they become."""

import os
import shutil
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, TypedDict

from ._approvals import Approver
from ._errors import NotInstalled, TooLarge
from ._outcomes import Data, to_bytes
from ._specs import HostPath, Spec, SpecLike, store

MAX_BYTES = 256 << 20
INPUT_TIME = 946684800  # 2000-01-01, as in an image


class Options(TypedDict, total=False):
    """The keyword arguments of `run` and `Sandbox`. Most are the options of `cordon run`."""

    image: str
    """A container image, in place of a spec."""
    pull: bool
    args: Sequence[HostPath]
    env: Mapping[str, str]
    limits: Mapping[str, str]
    bind: Mapping[str, HostPath]
    inputs: Mapping[str, Data | Mapping[str, Data]]
    """For an input grant: one file's content, or a folder's files by their relative paths."""
    outputs: Sequence[str]
    """Output grants whose files come back in `Result.outputs`."""
    without: Sequence[str]
    sources: Sequence[HostPath]
    digest: str
    trust: bool
    require_hardware: bool
    secrets: Mapping[str, Data]
    """The values themselves. They reach cordon through a pipe."""
    approve: Approver
    approval_timeout: str
    proxy: str
    log: HostPath
    receipt: HostPath
    plan: HostPath
    warm: bool
    checkpoint: HostPath
    checkpoint_digest: str
    extra: Sequence[str]
    """More of cordon's command line, such as `--secret=api=cmd:./token`."""
    max_bytes: int
    """The most that one call holds of the task's output, or of its files: 256 MiB by default."""
    program: HostPath
    """cordon itself. See `find_program`."""


FLAGS = {"trust": "--trust", "require_hardware": "--require-hardware", "warm": "--warm",
         "pull": "--pull"}
VALUES = {"digest": "--digest", "approval_timeout": "--approval-timeout", "proxy": "--proxy",
          "log": "--log", "receipt": "--receipt", "plan": "--plan", "checkpoint": "--from",
          "checkpoint_digest": "--from-digest", "image": "--image"}
LISTS = {"without": "--without", "sources": "--source"}
PAIRS = {"env": "--env", "limits": "--limit", "bind": "--bind"}


def find_program(program: HostPath | None = None, search_path: bool = True) -> str:
    """The cordon to use: this one, $CORDON_PROGRAM, the package's own, or that on PATH.

    Relative entries of PATH are passed over, since the current folder may hold a task's files.
    """
    named = os.fspath(program) if program else os.environ.get("CORDON_PROGRAM")
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    package = Path(__file__).resolve().parent
    top = package.parent.parent  # PREFIX/lib/cordon, or clients/ in a checkout
    built = top.parent / "build" / "cordon" if top.name == "clients" else top / "cordon"
    places = [package / "programs" / "cordon"]  # from a wheel
    places += [built] if package.parent.name == "python" else []
    for name in [named] if named else [*map(str, places), *["cordon"] * search_path]:
        if found := shutil.which(name, path=path):
            return os.path.abspath(found)
    raise NotInstalled(f"{named!r} is not a program" if named else
                       "the cordon program is not on PATH: install it, or set CORDON_PROGRAM")


def validate(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name not in Options.__annotations__:
            raise TypeError(f"there is no option {name!r}")
        if name in FLAGS and not isinstance(value, bool):
            raise TypeError(f"{name} takes True or False")
        if name in (*LISTS, "args", "outputs", "extra") and isinstance(value, (str, bytes, Path)):
            raise TypeError(f"{name} takes a list")
        if name in (*PAIRS, "inputs", "secrets") and not isinstance(value, Mapping):
            raise TypeError(f"{name} takes a mapping")
        if name == "approve" and not callable(value):
            raise TypeError("approve takes a function")


def _word(value: object) -> str:
    if not isinstance(value, (str, os.PathLike, int, float)):
        raise TypeError(f"expected text or a path, not {type(value).__name__}")
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def pair(option: str, name: str, value: object) -> str:
    if "=" in name:
        raise ValueError(f"{name!r} cannot be a name for {option}")
    return f"{option}={name}={_word(value)}"


def _stage(place: Path, content: Data | Mapping[str, Data]) -> None:
    """Times are fixed, because a resumed guest keeps its changes only to an input that is equal."""
    if isinstance(content, Mapping):
        place.mkdir()
        for name, data in content.items():
            relative = PurePosixPath(name)
            if relative.is_absolute() or ".." in relative.parts or not relative.parts:
                raise ValueError(f"{name!r} is not a relative path inside its input")
            (place / relative).parent.mkdir(parents=True, exist_ok=True)
            (place / relative).write_bytes(to_bytes(data))
    else:
        place.write_bytes(to_bytes(content))
    for path in place, *place.rglob("*"):
        os.utime(path, (INPUT_TIME, INPUT_TIME))


def needs_folder(spec: SpecLike | None, options: Options) -> bool:
    return isinstance(spec, (Spec, Mapping)) or "inputs" in options or "outputs" in options


def words_of(spec: SpecLike | None, options: Options, folder: Path | None) -> list[str]:
    """What follows cordon's command. It stages files in `folder`, if `needs_folder`."""
    given: Mapping[str, Any] = options
    words = [option for name, option in FLAGS.items() if given.get(name)]
    words += [f"{option}={_word(given[name])}" for name, option in VALUES.items() if name in given]
    for name, option in LISTS.items():
        words += [f"{option}={_word(value)}" for value in given.get(name, ())]
    for name, option in PAIRS.items():
        words += [pair(option, key, value) for key, value in given.get(name, {}).items()]
    for number, (name, content) in enumerate(options.get("inputs", {}).items()):
        assert folder
        _stage(folder / f"input-{number}", content)
        words.append(pair("--bind", name, folder / f"input-{number}"))
    for number, name in enumerate(options.get("outputs", ())):
        assert folder
        words.append(pair("--bind", name, folder / f"output-{number}"))
    if isinstance(spec, Spec):
        words += [f"--source={_word(source)}" for source in spec.sources]
        spec = spec.keys
    if isinstance(spec, Mapping):
        assert folder
        spec = store(spec, folder / "spec")
    if spec is not None:
        words.append(f"./{_word(spec)}" if _word(spec).startswith("-") else _word(spec))
    return [*words, *options.get("extra", ()), "--", *map(_word, options.get("args", ()))]


def collect_outputs(options: Options, folder: Path) -> dict[str, dict[str, bytes]]:
    """It goes by descriptors, since a path inside an output may be as long as any path can be."""
    room = options.get("max_bytes", MAX_BYTES)
    outputs: dict[str, dict[str, bytes]] = {}
    for number, grant in enumerate(options.get("outputs", ())):
        files = outputs[grant] = {}
        top = folder / f"output-{number}"
        for place, _, names, fd in os.fwalk(top) if top.exists() else ():
            for name in sorted(names):
                facts = os.stat(name, dir_fd=fd, follow_symlinks=False)
                if not stat.S_ISREG(facts.st_mode):
                    continue
                if (room := room - facts.st_size) < 0:
                    raise TooLarge("the outputs are over max_bytes: raise it, or use `bind`")
                with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=fd), "rb") as file:
                    files[os.path.relpath(os.path.join(place, name), top)] = file.read()
    return outputs

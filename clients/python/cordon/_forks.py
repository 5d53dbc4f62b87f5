"""What the forks of both engines share: the twin's options, checkpoint and image."""

import contextlib
import os
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar, cast

from ._errors import Refused
from ._options import Options, validate
from ._outcomes import Json
from ._process import Process
from ._specs import SpecLike, is_image

Engine = TypeVar("Engine")

NOT_FOR_FORKS = ("image", "args", "env", "warm", "checkpoint_digest", "log", "receipt", "plan")
NOT_KEPT = "has not been kept here"  # in cordon's refusal


def check_fork(parents: Options, changes: Options) -> None:
    if "plan" in parents and "plan" not in changes:
        raise ValueError("a fork of a task with a plan needs a plan of its own")
    validate(changes)


def fork_options(parents: Options, changes: Options, saved: Json, path: str) -> Options:
    """`saved` is the reply to a save with `carry`. A twin's inputs come from that checkpoint,
    and not from the host, unless `changes` binds them anew."""
    options: dict[str, Any] = {name: value for name, value in parents.items()
                               if name not in NOT_FOR_FORKS}
    options.update(changes, checkpoint=path)
    options["inputs"] = changes.get("inputs", {})
    inherited = {name: path for name, path in parents.get("bind", {}).items()
                 if name not in saved["inputs"]}
    options["bind"] = {**inherited, **changes.get("bind", {})}
    return cast(Options, options)


@contextlib.contextmanager
def fork_file(parent: Process) -> Iterator[tuple[str, str]]:
    """Gives the path to save at, and the one to move the file to before the next save.

    The first is always the same, since cordon must note each new one on the disk.
    """
    own = f"{parent.folder}/fork-{os.urandom(8).hex()}"
    try:
        yield f"{parent.folder}/fork", own
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(own)


async def start_twin(spec: SpecLike | None,
                     start: Callable[[SpecLike | None], Awaitable[Engine]]) -> Engine:
    """With no spec, cordon takes the image that it kept for the checkpoint. That is quicker than
    to look at the spec's files, and right even if they have changed."""
    if spec is not None and not is_image(spec):
        try:
            return await start(None)
        except Refused as refusal:
            if NOT_KEPT not in str(refusal):
                raise
    return await start(spec)

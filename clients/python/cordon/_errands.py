"""Files and commands between steps. They go through the notebook's stdin and stdout.

The guest's half is guest/errand.py. Nothing that it sends is trusted.
"""

import functools
import json
import os
from collections.abc import Sequence

from ._errors import NotebookError, TooLarge
from ._outcomes import Json
from ._specs import GUEST_FILES

GARBLED = "the notebook's answer is garbled: something else may be printing"


@functools.cache
def _source() -> str:
    return (GUEST_FILES / "errand.py").read_text()


def cell(mark: bytes) -> bytes:
    """A cell that leaves the notebook's variables as they are."""
    source = f"{_source()}serve({mark!r})"
    return f"__import__('builtins').exec({source!r}, {{}})\n".encode()


def pack(request: Json, pieces: Sequence[bytes]) -> bytes:
    head = json.dumps({**request, "sizes": [len(piece) for piece in pieces]})
    return b"".join([head.encode(), b"\n", *pieces])


def unpack(parcel: bytes) -> tuple[Json, list[bytes]]:
    head, _, rest = parcel.partition(b"\n")
    try:
        reply = json.loads(head)
        sizes = list(reply["sizes"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise NotebookError(GARBLED) from None
    if not all(type(size) is int and size >= 0 for size in sizes) or sum(sizes) != len(rest):
        raise NotebookError(GARBLED)
    pieces, start = [], 0
    for size in sizes:
        pieces.append(rest[start:start + size])
        start += size
    return reply, pieces


def raise_failure(reply: Json) -> None:
    if reply.get("too_large"):
        raise TooLarge("it is over max_bytes")
    if "errno" in reply:
        number, path = reply["errno"], reply.get("path")
        if type(number) is not int or not 0 < number < 4096:
            raise NotebookError(GARBLED)
        raise OSError(number, os.strerror(number), *([path[:4096]] if type(path) is str else []))

"""Runs inside the guest, as a cell of the notebook: one errand with files or a command.

It prints the mark, takes a parcel from stdin, and prints another between two more marks. A parcel
is a line of JSON, and then the pieces whose lengths are in its "sizes". See _errands.py.

Only the host knows how long writes have waited for approval. So when a command's time is up, the
errand reads a line from stdin, with the seconds that the command has left.
"""

import json
import os
import sys
from typing import Any

Parcel = tuple[dict[str, Any], list[bytes]]


def write(request: dict[str, Any], pieces: list[bytes]) -> Parcel:
    for path, data in zip(request["paths"], pieces):
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(path, "wb") as file:
            file.write(data)
    return {}, []


def read(request: dict[str, Any], pieces: list[bytes]) -> Parcel:
    with open(request["path"], "rb") as file:
        data = bytearray()
        while len(data) <= request["most"] and (piece := file.read(1 << 20)):
            data += piece
    return ({}, [data]) if len(data) <= request["most"] else ({"too_large": True}, [])


def walk(request: dict[str, Any], pieces: list[bytes]) -> Parcel:
    def refuse(error: OSError) -> None:
        raise error

    top = request["path"]
    paths = [os.path.join(place, name) for place, _, names in os.walk(top, onerror=refuse)
             for name in names]
    return {}, [os.fsencode(os.path.relpath(path, top)) for path in paths if os.path.isfile(path)]


def run(request: dict[str, Any], pieces: list[bytes]) -> Parcel:
    """Its streams are files, so that a process that it leaves behind holds nothing up."""
    import subprocess
    from tempfile import TemporaryFile
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        stdin.write(pieces[0])
        stdin.seek(0)
        child = subprocess.Popen(request["command"], stdin=stdin, stdout=stdout, stderr=stderr,
                                 start_new_session=True)
        seconds = request["timeout"]
        while seconds > 0 and child.poll() is None:
            try:
                child.wait(seconds)
            except subprocess.TimeoutExpired:
                seconds = float(sys.__stdin__.buffer.readline())
        late = child.poll() is None
        if late:
            os.killpg(child.pid, 9)
        reply = {"status": child.wait(), "late": late}

        sizes = {file.fileno(): os.fstat(file.fileno()).st_size for file in (stdout, stderr)}
        if sum(sizes.values()) > request["most"]:
            return {"too_large": True}, []
        return reply, [os.pread(fd, size, 0) for fd, size in sizes.items()]


def serve(mark: bytes) -> None:
    sys.stdout.flush()
    source = sys.__stdin__.buffer
    with open(1, "wb", closefd=False) as sink:
        sink.write(mark)
        sink.flush()
        request = json.loads(source.readline())
        pieces = [source.read(size) for size in request["sizes"]]
        try:
            reply, pieces = globals()[request["errand"]](request, pieces)
        except OSError as error:
            reply, pieces = {"errno": error.errno or 5, "path": error.filename}, []
        head = json.dumps({**reply, "sizes": [len(piece) for piece in pieces]})
        sink.writelines([mark, head.encode(), b"\n", *pieces, mark])

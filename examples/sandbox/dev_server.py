"""Runs a project's dev server on a Node image, edits its page, and rolls the edit back.

    python3 dev_server.py [IMAGE]      the default is node:22-slim
"""

import base64
import contextlib
import os
import socket
import sys
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import cordon


def fetch(port: int) -> str:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/") as response:
        return f"{response.read().decode().strip()} from process {response.headers['X-Server-Pid']}"


@contextlib.contextmanager
def websocket(port: int) -> Iterator[BinaryIO]:
    key = base64.b64encode(os.urandom(16)).decode()
    with socket.create_connection(("127.0.0.1", port)) as peer, peer.makefile("rb") as frames:
        peer.sendall(f"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\n"
                     f"Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
                     f"Sec-WebSocket-Key: {key}\r\n\r\n".encode())
        while frames.readline().strip():
            pass
        yield frames


def read_short_message(frames: BinaryIO) -> str:
    _, size = frames.read(2)
    return frames.read(size).decode()


with cordon.Sandbox(image=sys.argv[1] if len(sys.argv) > 1 else "node:22-slim") as box:
    print("has Python:", box.run(["python3", "-V"], check=False).exit != 127)

    box.upload(Path(__file__).with_name("site"), "/app")
    server = box.spawn(["node", "server.js"], cwd="/app")
    server.read(until="listening")
    port = box.forward(3000)
    print("at first:", fetch(port))

    mark = box.checkpoint()
    with websocket(port) as frames:
        box.write_file("/app/index.html", "<h1>The second page</h1>\n")
        print("the WebSocket says:", read_short_message(frames))
        print("after the edit:", fetch(port))

    box.rollback(mark)
    print("after the rollback:", fetch(port))

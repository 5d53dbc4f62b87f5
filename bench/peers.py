"""The other ways to run a program, which cordon is measured beside."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from bench.harness import Bench
from bench.results import Failure
from bench.timing import CORDON, PROGRAMS, Command, Words, which

BARE = "bare bubblewrap"
RUNSC = PROGRAMS.with_name("runsc") / "bin/runsc"
WORKS = ("empty", "python", "node")
PEER_KEYS: dict[str, type] = {"label": str, "work": str, "command": list, "files": list,
                              "status": int, "every": int, "note": str}


def with_libraries(bench: Bench, name: str) -> list[Path]:
    listing = bench.run("sh", "-c", 'ldd "$0" || true', which(name)).decode()  # fails if static
    return [which(name), *map(Path, re.findall(r"=> (/\S+)", listing))]


def native(root: Path, argv: Words) -> Command:
    return Command("native", [f"{root}{argv[0]}", *argv[1:]], files=[root])


def floor() -> Command:
    return Command("KVM floor", [PROGRAMS / "floor"], files=[PROGRAMS / "floor"])


def bare_start(bench: Bench, image: Path) -> Command:
    """It verifies as many bytes as cordon does when it runs this image."""
    result = bench.tmpfs / "result.json"
    bench.run(CORDON, "run", "--result", result, image)
    size = json.loads(result.read_text())["used"]["disk_read"]
    size += CORDON.with_name("cordon-guest.elf").stat().st_size
    bench.note(f"The verified floor reads and hashes {size // 1024:,} KiB, as cordon does here.")
    return Command("verified floor", [PROGRAMS / "bare_start", image, str(size)],
                   files=[PROGRAMS / "bare_start", image])


def bubblewrap(bench: Bench, root: Path, argv: Words, bare: bool = False) -> Command:
    """A task in cordon has /dev and /proc, so this has too, unless it is `bare`."""
    mounts = [] if bare else ["--dev", "/dev", "--proc", "/proc"]
    return Command(BARE if bare else "bubblewrap",
                   ["bwrap", "--unshare-all", "--ro-bind", root, "/", *mounts, *argv],
                   files=[root, *with_libraries(bench, "bwrap")])


def gvisor(bench: Bench, root: Path, argv: Words, every: int) -> Command:
    version = bench.run(RUNSC, "--version").decode().split()[2]
    bench.note(f"gVisor is Debian 13's `runsc` {version} on its default platform, systrap, with no "
               "network and no cgroups. That platform uses no KVM.")
    return Command("gVisor", [RUNSC, "--platform=systrap", "--rootless", "--network=none",
                              "--ignore-cgroups", f"--root={bench.tmpfs}/runsc", "do", "--quiet",
                              f"--root={root}", "--cwd=/", *argv],
                   every=every, files=[root, *with_libraries(bench, str(RUNSC))])


def qemu(bench: Bench, every: int) -> Command:
    firmware = bench.disk / "exit.rom"
    at_reset = bytes.fromhex("b000 e6f4 f4")  # mov $0, %al; out %al, $0xf4; hlt
    firmware.write_bytes(bytes(0xfff0) + at_reset.ljust(16, b"\0"))
    bench.note("QEMU boots no kernel and runs no program: its firmware exits at once. That is a "
               "lower bound for any guest.")
    if bench.case.machine["backend"] == "pvm":
        bench.note("PVM slows QEMU unfairly: it interprets ring 0, and makes an in-kernel "
                   "interrupt controller slow to create and destroy. The same goes for Firecracker "
                   "and any other monitor of a conventional guest.")
    return Command("QEMU microvm",
                   ["qemu-system-x86_64", "-accel", "kvm", "-m", "16", "-bios", firmware,
                    "-machine", "microvm,acpi=off,pit=off,pic=off,rtc=off,isa-serial=off",
                    "-nodefaults", "-no-user-config", "-display", "none",
                    "-device", "isa-debug-exit,iobase=0xf4"],
                   status=1, every=every,  # the device exits with twice its value, plus one
                   files=[firmware, *with_libraries(bench, "qemu-system-x86_64")])


def check_peer(peer: dict[str, Any]) -> None:
    for key, value in peer.items():
        if key not in PEER_KEYS:
            raise ValueError(f"unknown key {key!r}: a peer has {', '.join(PEER_KEYS)}")
        if not isinstance(value, PEER_KEYS[key]):
            raise ValueError(f"{key} must be of type {PEER_KEYS[key].__name__}")
    if not peer.get("label") or not peer.get("command") or peer.get("work") not in WORKS:
        raise ValueError(f"a peer needs label, command and work ({', '.join(WORKS)})")
    if not all(isinstance(word, str) for word in peer["command"] + peer.get("files", [])):
        raise ValueError("command and files must be lists of strings")
    if peer.get("every", 1) < 1:
        raise ValueError("every must be 1 or more")


def read_peers(path: Path) -> list[dict[str, Any]]:
    try:
        document = tomllib.loads(path.read_text())
        peers = document.pop("peer", None)
        if document or not isinstance(peers, list) or not all(isinstance(p, dict) for p in peers):
            raise ValueError("it must hold [[peer]] tables, and nothing else")
        for peer in peers:
            check_peer(peer)
        return peers
    except (OSError, ValueError) as error:
        raise Failure(f"{path}: {error}") from error


def of_the_user(bench: Bench, work: str, root: Path, argv: Words) -> list[Command]:
    if not bench.options.peers:
        return []
    folder = bench.options.peers.resolve().parent

    def command(peer: dict[str, Any]) -> Command:
        words: list[str | Path] = []
        for word in peer["command"]:
            words += argv if word == "{argv}" else [word.replace("{root}", str(root))]
        program = which(folder / words[0] if "/" in str(words[0]) else words[0])
        if "note" in peer:
            bench.note(peer["note"])
        return Command(peer["label"], [program, *words[1:]], cwd=folder,
                       status=peer.get("status", 0), every=peer.get("every", 1),
                       files=[root, *with_libraries(bench, str(program)),
                              *(folder / file for file in peer.get("files", []))])

    return [command(peer) for peer in read_peers(bench.options.peers) if peer["work"] == work]

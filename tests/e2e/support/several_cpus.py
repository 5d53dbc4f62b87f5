"""What the tests of several vCPUs share. Their guest is the probe, in tests/guests/cpus.c."""

import json
import os
import random
import socket

from harness import BUILD, BUSYBOX, TIMEOUT, finish


def build_probe(cordon, cpus, **limits):
    kernel = cordon.write("probe.elf", (BUILD / "tests/probe.elf").read_bytes())
    spec = cordon.spec(BUSYBOX, kernel=kernel.name, limits={"cpus": cpus, **limits})
    return cordon.build(spec)[0]


def threads_of(pid):
    """Those of the monitor's own, without any that KVM has added."""
    folder = f"/proc/{pid}/task"
    names = {int(thread): open(f"{folder}/{thread}/comm").read() for thread in os.listdir(folder)}
    return [thread for thread, name in names.items() if not name.startswith("kvm")]


class Live:
    """`cordon live`, with a program that answers its input with a line. `start` runs cordon."""

    def __init__(self, start, *args):
        self.socket, theirs = socket.socketpair()
        with theirs:
            self.process = start("live", "--control-fd", theirs.fileno(), *args,
                                 pass_fds=[theirs.fileno()], bufsize=0)
        self.socket.settimeout(TIMEOUT)
        self.lines = self.socket.makefile("rb")
        self.ready = self.line()

    def line(self):
        line = self.lines.readline()
        assert line, finish(self.process)
        return json.loads(line)

    def ok(self, op, **members):
        self.socket.sendall(json.dumps({"op": op, **members}, default=str).encode() + b"\n")
        reply = self.line()
        assert reply.get("ok"), (reply, finish(self.process))
        return reply

    def ask(self, text):
        self.process.stdin.write(text.encode())
        line = self.process.stdout.readline()
        assert line, finish(self.process)
        return line.decode().strip()

    def finish(self):
        self.process.stdin.close()
        self.socket.shutdown(socket.SHUT_WR)
        return finish(self.process)


def roll_ledger_back(live, cpus, times):
    """Goes to and fro among checkpoints of the probe's ledger, with none to all of its workers."""
    chance = random.Random(cpus)
    workers = int(live.ask("?"))
    kept = [(live.ok("checkpoint")["checkpoint"], workers)]

    for _ in range(times):
        for _ in range(chance.randint(0, min(cpus - 1 - workers, 3))):
            workers += 1
            assert live.ask("+") == str(workers)

        kept.append((live.ok("checkpoint")["checkpoint"], workers))
        if len(kept) > 8:
            live.ok("release", checkpoint=kept.pop(chance.randrange(1, len(kept)))[0])

        checkpoint, workers = chance.choice(kept)
        live.ok("rollback", checkpoint=checkpoint)
        assert live.ask("?") == str(workers)

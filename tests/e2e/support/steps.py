"""A client of `cordon steps`, and specs for the Python notebook."""

import json
from pathlib import Path

from harness import ROOT, TIMEOUT, finish

EXAMPLES = ROOT / "examples"


def cells_spec(cordon, *modules, **keys):
    files = ["cordon:cells.py", "/usr/lib/x86_64-linux-gnu/libgcc_s.so.1"]
    return cordon.python_spec(args=["/.cordon/cells.py", *modules], files=files, spawn=True, **keys)


def plain_python_spec(cordon, *modules, **keys):
    """A program that prints no marks, so that its steps end when it is idle."""
    loop = f"import {', '.join(('os', *modules))}\nwhile code := os.read(0, 4096): exec(code)"
    return cordon.python_spec(args=["-c", loop],
                              files=["/usr/lib/x86_64-linux-gnu/libgcc_s.so.1"], **keys)


class Steps:
    """`approve` decides the writes that are announced while a reply is awaited."""

    def __init__(self, cordon, *args):
        self.process = cordon.start("steps", *args)
        self.approve = False
        self.approvals = []
        self.ready = self.read()
        assert self.ready["event"] == "ready", self.ready

    def send(self, line):
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def read(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line)

    def call(self, op, **members):
        self.send(json.dumps({"op": op, "req": "awaited", **members}, default=str))
        while (line := self.read()).get("req") != "awaited":
            if line.get("event") == "approval":
                self.approvals.append(line)
                self.send(json.dumps({"op": "approve" if self.approve else "deny",
                                      "id": line["id"]}))
        return line

    def ok(self, op, **members):
        reply = self.call(op, **members)
        assert reply["ok"], reply
        return reply

    def error(self, op, **members):
        return self.call(op, **members)["error"]["code"]

    def step(self, text, **members):
        return self.ok("step", input=text, **{"timeout": TIMEOUT, **members})

    def value(self, text):
        """The output of a step that ends well."""
        reply = self.step(text)
        assert (reply["stderr"], reply["ended_by"]) == ("", "idle"), reply
        return reply["stdout"].strip()

    def rollback(self, step):
        reply = self.ok("rollback", step=step)
        assert reply["step"] == step
        return reply["committed"]

    def monitor_memory(self):
        pid = self.process.pid
        monitor = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0]
        return int(Path(f"/proc/{monitor}/statm").read_text().split()[1]) * 4096

    def finish(self, status=0):
        """Closes stdin, and returns the lines that were still to come."""
        output = finish(self.process, b"").expect(status).out
        return [json.loads(line) for line in output.splitlines()]

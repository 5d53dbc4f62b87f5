"""Specs that name cordon's own guest programs. The clients' tests use what the shell does."""

import json
import struct

from harness import BUSYBOX

HELLO, DATA, CREDIT, END, RUN = 1, 16, 32, 53, 64
HEADER = struct.Struct("<IIIIQ")


def frame(kind, channel=0, value=0, payload=b""):
    return HEADER.pack(len(payload), channel, kind, 0, value) + payload


def test_the_shell_needs_no_other_file_and_implies_spawn(cordon):
    spec = cordon.spec("cordon:shell", files=[BUSYBOX])
    table = json.loads(cordon("inspect", "--json", spec).expect().out)["table"]
    assert (table["program"], table["spawn"]) == ("/.cordon/shell", True)
    assert "runs whatever its client sends" in cordon("inspect", spec).expect().out
    assert "its client" not in cordon("inspect", cordon.spec(BUSYBOX)).expect().out

    process = cordon.start("run", spec)
    process.stdin.write(frame(HELLO, 0, 1, bytes(16)) + frame(RUN, 2, 0, b"abusybox\0aecho\0ahi\0")
                        + frame(CREDIT, 2, 100))
    process.stdin.flush()
    frames = {}
    while END not in frames:
        size, _, kind, detail, value = HEADER.unpack(process.stdout.read(HEADER.size))
        frames[kind] = detail, value, process.stdout.read(size)
    assert (frames[DATA], frames[END]) == ((1, 0, b"hi\n"), (0, 0, b""))
    process.stdin.close()
    assert process.wait() == 0


def test_the_shell_says_that_it_needs_a_client(cordon):
    outcome = cordon.run(cordon.spec("cordon:shell"), input="ls -l / # typed by a person\n")
    assert "cordon.Sandbox" in outcome.expect(2).err


def test_bad_names_are_refused_with_the_cause(cordon):
    for spec, words in [
        (cordon.spec("cordon:shel"), "It has cordon:shell"),
        (cordon.spec(BUSYBOX, files=["cordon:cells"]), "no program cordon:cells"),
        (cordon.spec(BUSYBOX, files=[{"from": "cordon:cells.py", "to": "/a"}]), "no `to`"),
        (cordon.spec("cordon:shell", args=["/no/such/program"]), "/no/such/program"),
    ]:
        outcome = cordon("build", spec, "-o", "image")
        assert outcome.status != 0 and words in outcome.err and spec.name in outcome.err

"""cordon says what a task lacked, and --suggest writes the spec that has it."""

import json
from pathlib import Path

import pytest
import yaml

from harness import BUSYBOX
from layers import oci_files, shell, tar

LICENCE = "/usr/share/common-licenses/GPL"  # a link to the file beside it


def suggest(cordon, *args):
    outcome = cordon.run("--suggest", "better.yaml", *args)
    text = (cordon.folder / "better.yaml").read_text()
    return outcome, yaml.safe_load(text), text


def proposed(text):
    lines = [line for line in text.splitlines() if line.endswith("# proposed")]
    return [line.split("#")[0].strip().replace('"', "") for line in lines]


def test_files_are_named_only_when_the_program_fails(cordon):
    spec = cordon.shell_spec()
    failed = cordon.run(spec, "--", f"cat {LICENCE}").expect(1)
    assert failed.err.splitlines()[-1].endswith(f"add them to the spec's `files`: {LICENCE}")
    assert "cordon:" not in cordon.run(spec, "--", f"cat {LICENCE}; true").expect().err


def test_what_is_routine_private_or_absent_is_not_named(cordon):
    assert Path("/etc/shadow").exists() and Path("/etc/ld.so.cache").exists()
    mine = cordon.write("mine", "")
    paths = ["/etc/ld.so.cache", "/etc/passwd", "/etc/shadow", "/usr/share/no-such-file",
             "/usr/share", str(mine), f"/usr/share/../..{mine}", "/usr/lib/python3/dist-packages"]
    outcome, _, text = suggest(cordon, cordon.shell_spec(), "--", f"cat {' '.join(paths)}")
    assert "in vain" not in outcome.expect(1).err and proposed(text) == []


def test_a_python_that_fails_by_itself_gets_no_advice(cordon):
    assert cordon.run("--", "python3", "-c", "import json, ssl; exit(3)").expect(3).err == ""


def test_the_suggestion_works_and_keeps_the_rest_of_the_spec(cordon):
    spec = cordon.write("task.yaml", f"""
cordon: 1
program: {BUSYBOX}   # a comment
args: [sh, -c, "wc -c {LICENCE} | cat\\necho \\"$A$B\\""]
env: {{A: "x: #y\\u2028é", B: 010}}
limits:
""")
    first, _, text = suggest(cordon, spec)
    assert first.status != 0 and proposed(text) == ["spawn: true"]

    spec.write_text(text.replace('echo \\"', 'exit 1; echo \\"'))
    _, _, text = suggest(cordon, spec)
    assert proposed(text) == [f"- {LICENCE}"]
    spec.write_text(text.replace("exit 1; ", ""))
    size = Path(LICENCE).stat().st_size
    assert cordon.run(spec).expect().out == f"{size} {LICENCE}\nx: #y\u2028é010\n"


def test_a_bare_program_gets_a_whole_spec(cordon):
    outcome, _, _ = suggest(cordon, "--", "/usr/bin/wc", "-c", LICENCE)
    outcome.expect(1)
    assert cordon.run("better.yaml", "--", "-c", LICENCE).expect().out.endswith(f" {LICENCE}\n")


def test_the_hosts_files_are_not_proposed_for_a_container_image(cordon):
    for path, data in oci_files([tar(shell())]).items():
        cordon.write(f"layout/{path}", data)
    outcome, better, text = suggest(cordon, "--image", "oci:layout", "--", BUSYBOX, "cat", LICENCE)
    assert "in vain" not in outcome.expect(1).err and proposed(text) == []
    assert better["program"] == BUSYBOX and "base" in better


@pytest.mark.parametrize("limit, script, twice", [
    ({"time": "50ms"}, "sleep 1000", "time: 100ms"), ({"output": "1KiB"}, "yes", "output: 2KiB")])
def test_the_limit_that_ended_the_task_is_doubled(cordon, limit, script, twice):
    assert proposed(suggest(cordon, cordon.shell_spec(limits=limit), "--", script)[2]) == [twice]
    (name, value), = limit.items()
    lowered = suggest(cordon, f"--limit={name}={value}", cordon.shell_spec(), "--", script)
    assert lowered[0].result["limit"] == name and proposed(lowered[2]) == []


def test_denied_requests_get_the_narrowest_rules(cordon, mock):
    spec = cordon.shell_spec(grants={"api": mock.grant(cordon, read=["GET /open"])})
    script = (f"wget -qO- '{mock.url}/a/*?page=2'; wget -qO- '{mock.url}/a/*';"
              f"wget -qO- --post-data=x {mock.url}/b; wget -qO- https://other.test/")
    _, better, text = suggest(cordon, "--trust", spec, "--", script)
    assert mock.requests == [], "a suggestion changes nothing"
    grants = better["grants"]
    assert grants["api"]["read"] == ["GET /open", "GET /a/%2A"]
    assert grants["api"]["write"] == ["POST /b"]
    assert grants["other-test"] == {"url": "https://other.test", "read": []}
    assert "POST /b" in cordon("diff", spec, "better.yaml").expect(1).out
    cordon.run("--trust", "better.yaml", "--", f"wget -qO- '{mock.url}/a/*'")
    assert len(mock.requests) == 1


def test_bad_places_are_refused_before_the_run(cordon):
    spec = cordon.shell_spec(grants={"out": {"output": "/out"}})
    text = spec.read_text()
    for path, words in (spec, "also uses it"), ("out/x", "can write"), ("absent/x", "cannot write"):
        outcome = cordon.run("--suggest", path, "--bind", "out=out", spec, "--", "echo ran")
        assert words in outcome.expect(125).err and outcome.out == ""
    assert json.loads(spec.read_text()) == json.loads(text)
    image, _ = cordon.build(cordon.shell_spec())
    assert "not an image" in cordon.run("--suggest", "x", image, "--", "true").expect(125).err

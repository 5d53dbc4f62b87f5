"""The audit log, its two readers, the user's keys, and receipts."""

import base64
import hashlib
import json
import stat

import jwt
import pytest
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from harness import BUSYBOX, finish, host

ZERO = "sha256:" + "0" * 64


def chain(*records):
    """The lines of a log, made from the documented format alone."""
    lines, head = [], ZERO
    for seq, record in enumerate(records, 1):
        text = json.dumps({"version": 1, "seq": seq, "time": "2030-01-02T03:04:05.678Z",
                           "prev": head, **record}, separators=(",", ":"))[:-1]
        head = "sha256:" + hashlib.sha256(text.encode()).hexdigest()
        lines.append(f'{text},"hash":"{head}"}}\n')
    return lines


START, END = {"event": "start"}, {"event": "end", "exit": 0, "ended_by": "exit"}
READ = {"event": "request", "id": 1, "decision": "allowed", "method": "GET", "url": "https://a/"}
LINES = chain(START, READ, READ, END)
HEAD = json.loads(LINES[-1])["hash"]


def verify(cordon, lines, *options):
    return cordon("log", "verify", cordon.write("log", "".join(lines)), *options)


def test_a_run_logs_its_start_and_end_in_the_documented_chain(cordon):
    spec = cordon.spec(BUSYBOX)
    result = cordon.run("--log", "log", spec, "--", "sh", "-c", "exit 3").expect(3).result
    log = cordon.folder / "log"
    records = [json.loads(line) for line in log.read_text().splitlines()]
    assert [record["event"] for record in records] == ["start", "end"]
    assert (records[0]["image"], records[0]["backend"]) == (result["image"], result["backend"])
    assert records[0]["table"]["program"] == BUSYBOX and "exit 3" in records[0]["args"]
    assert records[1]["exit"] == 3 and records[1]["used"]
    assert records[1]["hash"] == result["log_head"]

    head = ZERO
    for line, record in zip(log.read_bytes().splitlines(), records):
        assert record["prev"] == head
        head = "sha256:" + hashlib.sha256(line[:line.rindex(b',"hash":')]).hexdigest()
        assert record["hash"] == head
    assert stat.S_IMODE(log.stat().st_mode) == 0o600
    assert "finished" in cordon("log", "verify", log, "--head", head).expect().out


@pytest.mark.parametrize("lines, number, cause", [
    ([LINES[0], LINES[1].replace("GET", "PUT"), *LINES[2:]], 2, "changed"),
    ([*LINES[:3], LINES[3].replace('"exit":0', '"exit":1')], 4, "changed"),
    ([LINES[0], *LINES[2:]], 2, "removed"),
    (LINES[1:], 1, "removed"),
    ([LINES[0], LINES[2], LINES[1], LINES[3]], 2, "moved"),
    ([*chain(START, {**READ, "id": 9}), *LINES[2:]], 3, "replaced"),
    (chain(START, END, READ), 3, "no task"),
    (chain(START, {**READ, "version": 2}), 2, "version"),
    ([*LINES, "\n"], 5, "no record"),
    ([*LINES, "junk"], 5, "no record"),
    ([line.replace("\n", "\r\n") for line in LINES], 1, "CRLF"),
])
def test_verify_names_the_first_bad_record(cordon, lines, number, cause):
    message = verify(cordon, lines).expect(1).err
    assert f"record {number} is bad" in message and cause in message


def test_verify_refuses_an_endless_line_promptly(cordon):
    assert "record 1 is bad" in cordon("log", "verify", "/dev/zero").expect(1).err


def test_verify_tells_a_cut_log_from_a_finished_one(cordon):
    assert "finished, 4 records" in verify(cordon, LINES).expect(0).out
    assert "cut after record 3" in verify(cordon, LINES[:3]).expect(2).err
    assert "middle of record 4" in verify(cordon, [*LINES[:3], LINES[3][:-1]]).expect(2).err
    assert "cut after record 2" in verify(cordon, chain(START, READ, START, END)).expect(2).err
    verify(cordon, []).expect(2)
    cordon("log", "verify", "absent").expect(125)


def test_the_head_exposes_a_log_that_was_rewritten_whole(cordon):
    verify(cordon, LINES, "--head", HEAD).expect(0)
    assert "rewritten" in verify(cordon, chain(START, READ, END), "--head", HEAD).expect(1).err
    longer = chain(START, READ, READ, END, START, END)
    assert "records 1 to 4" in verify(cordon, longer, "--head", HEAD).expect(1).err


def test_a_log_is_continued_by_one_task_at_a_time_and_never_overwritten(cordon):
    spec = cordon.shell_spec()
    first = cordon.start("run", "--log", "log", spec, "--", "echo; cat")
    first.stdout.readline()
    assert "another task" in cordon.run("--log", "log", spec, "--", "true").expect(125).err
    first.kill()
    finish(first)
    cordon("log", "verify", "log").expect(2)
    cordon.run("--log", "log", spec, "--", "true").expect()
    assert "cut after record 1" in cordon("log", "verify", "log").expect(2).err

    for text in "my notes\n", "".join(LINES)[:-1]:
        other = cordon.write("other", text)
        assert not cordon.run("--log", other, spec, "--", "echo ran").expect(125).out
        assert other.read_text() == text
    assert "regular file" in cordon.run("--log", "/dev/null", spec, "--", "true").expect(125).err


def test_show_tells_the_story_of_a_task(task):
    task.start("--approver", task.script("grep -q fix"))
    for line in "GET /open/pods", "DELETE /pods", "POST /wipe all", "POST /scale fix":
        task.request(line)
    task.finish()
    text = task.cordon("log", "show", task.log).expect().out
    base = f"http://api.test:{task.mock.port}"
    at = 0
    for words in ["started task", "reads freely: GET /open/**", f"allowed: GET {base}/open/pods",
                  "answered with 200", f"denied: DELETE {base}/pods", f"held: POST {base}/wipe",
                  "denied by", f"held: POST {base}/scale", "approved by", "answered with 200",
                  "ended with status 0"]:
        at = text.index(words, at)


def test_show_escapes_text_and_hides_no_member(cordon):
    forged = "\x1b[2J\n03:04:05.678  #1 approved\u202e"
    lines = chain({**START, "table": {forged: 1}},
                  {**READ, "url": forged + "\0tail", forged: [forged]},
                  {"event": "novel", "detail": 7})
    outcome = cordon("log", "show", cordon.write("log", "".join(lines))).expect()
    assert all(line.isprintable() for line in outcome.out.split("\n"))
    assert sum(line.startswith("03:04") for line in outcome.out.split("\n")) == 3
    assert "\\x00tail" in outcome.out
    assert "novel" in outcome.out and "detail: 7" in outcome.out and "cut" in outcome.err


def test_show_stops_at_a_bad_record(cordon):
    log = cordon.write("log", "".join(LINES).replace('"exit":0', '"exit":7'))
    outcome = cordon("log", "show", log).expect(1)
    assert "allowed" in outcome.out and "ended" not in outcome.out


def test_keys_are_made_once_and_kept_private(cordon):
    cordon.use_fresh_home()
    racers = [cordon.start("keys") for _ in range(6)]
    (identity,) = {finish(racer).expect().out for racer in racers}
    assert identity != cordon("keys", "receipt").expect().out
    assert set(json.loads(identity)["keys"][0]) == {"kty", "crv", "x", "y", "kid", "use", "alg"}

    folder = cordon.home / ".local/state/cordon/keys"
    assert {path.name: path.stat().st_mode & 0o777 for path in [folder, *folder.iterdir()]} == {
        "keys": 0o700, "identity": 0o600, "receipt": 0o600}
    for path, mode in (folder / "identity", 0o600), (folder, 0o700):
        path.chmod(mode | 0o040)
        assert "chmod" in cordon("keys").expect(125).err
        path.chmod(mode)
    (folder / "identity").write_bytes(bytes(48))
    assert "damaged" in cordon("keys").expect(125).err


def folder_hash(folder):
    script = "find . -type f -printf '%P\\0' | LC_ALL=C sort -z | xargs -0r sha256sum | sha256sum"
    return host("sh", "-c", script, cwd=folder).expect().out.split()[0]


@pytest.fixture
def receipt(cordon):
    """Runs a task that leaves `log` and `receipt`, and returns its result."""
    for name in "a/x", "a.b", "a0", "new\nline\\":
        cordon.write(f"in/{name}", name)
    spec = cordon.shell_spec(grants={"data": {"input": "/in"}, "one": {"input": "/one"},
                                     "out": {"output": "/out"}, "vol": {"volume": "/vol"}})
    return cordon.run("--log=log", "--receipt=receipt", "--bind=data=in", "--bind=one=in/a0",
                      "--bind=out=out", "--bind=vol=vol", spec, "--",
                      "cd /out; cp -r /in/a .; ln -s a link; touch /vol/f; exit 4").expect(4).result


def test_an_independent_library_accepts_the_receipt(cordon, receipt):
    envelope = json.loads((cordon.folder / "receipt").read_text())
    (key,) = jwt.PyJWKSet.from_json(cordon("keys", "receipt").expect().out).keys
    (signature,) = envelope["signatures"]
    payload, kind = base64.b64decode(envelope["payload"]), envelope["payloadType"].encode()
    assert kind == b"application/vnd.in-toto+json" and signature["keyid"] == key.key_id
    signed = b"DSSEv1 %d %s %d %s" % (len(kind), kind, len(payload), payload)
    key.key.verify(base64.b64decode(signature["sig"]), signed, ec.ECDSA(hashes.SHA256()))
    with pytest.raises(InvalidSignature):
        key.key.verify(base64.b64decode(signature["sig"]), signed + b" ", ec.ECDSA(hashes.SHA256()))

    statement = json.loads(payload)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    facts = statement["predicate"]
    for name in "image", "backend", "exit", "log_head":
        assert facts[name] == receipt[name]
    assert {entry["name"]: entry["digest"] for entry in facts["inputs"]} == {
        "data": {"dirHash1": folder_hash(cordon.folder / "in")},
        "one": {"sha256": hashlib.sha256(b"a0").hexdigest()}}
    subjects = {entry["name"]: entry["digest"] for entry in statement["subject"]}
    links = f"{hashlib.sha256(b'a').hexdigest()}  link\n".encode()
    assert subjects["out"] == {"dirHash1": folder_hash(cordon.folder / "out"),
                               "cordonLinkHash1": hashlib.sha256(links).hexdigest()}
    volume = (cordon.folder / "vol/files.erofs").read_bytes()
    assert subjects["vol"] == {"sha256": hashlib.sha256(volume).hexdigest()}
    assert str(cordon.folder).encode() not in payload


def test_verify_checks_the_receipt_against_its_key_and_its_log(cordon, receipt):
    assert "signature holds" in cordon("log", "verify", "log", "--receipt=receipt").expect().out
    cordon("log", "verify", "log", "--receipt=receipt", "--head", HEAD).expect(1)
    other = cordon.write("other", "".join(LINES))
    assert "another task's" in cordon("log", "verify", other, "--receipt=receipt").expect(1).err

    envelope = json.loads((cordon.folder / "receipt").read_text())
    payload = base64.b64decode(envelope["payload"]).replace(b'"exit":4', b'"exit":0')
    cordon.write("forged", json.dumps({**envelope, "payload": base64.b64encode(payload).decode()}))
    assert "does not hold" in cordon("log", "verify", "log", "--receipt=forged").expect(1).err

    jwks = cordon.write("jwks", cordon("keys", "receipt").expect().stdout)
    cordon.use_fresh_home()
    assert "--key" in cordon("log", "verify", "log", "--receipt=receipt").expect(1).err
    cordon("log", "verify", "log", "--receipt=receipt", "--key", jwks).expect()

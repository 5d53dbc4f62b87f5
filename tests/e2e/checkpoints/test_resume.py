"""Saved checkpoints and warm starts."""

import ast
import hashlib
import hmac
import json
import os
import shutil
import time

import pytest

from harness import CORDON, ROOT, finish, host, start
from steps import EXAMPLES, Steps, cells_spec

MAC_OFFSET = 136


@pytest.fixture(scope="module")
def shell(module_cordon):
    return module_cordon.build(module_cordon.shell_spec(args=["sh"]))[0]


def save(cordon, *args, cell):
    steps = Steps(cordon, *args)
    steps.value(cell)
    digest = steps.ok("save", path="saved")["digest"]
    steps.finish()
    return digest


@pytest.mark.parametrize("count", [6, pytest.param(100, marks=pytest.mark.slow)])
def test_clones_have_their_own_randomness_and_the_right_time(cordon, count):
    image, _ = cordon.build(cells_spec(cordon, "os", "random", "ssl", "threading", "time", "uuid"))
    save(cordon, image, cell="""
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
def hello():
    out = ssl.MemoryBIO()
    try: context.wrap_bio(ssl.MemoryBIO(), out, server_hostname="a").do_handshake()
    except ssl.SSLWantReadError: return out.read()[11:43]
def draw(): return os.getrandom(8), random.random(), uuid.uuid4().hex, hello()
draw(); rang = threading.Event(); threading.Timer(0.3, rang.set).start(); then = time.monotonic()
""")
    drawn = []
    for _ in range(count // 2):
        before = time.time()
        clones = [cordon.start("run", "--from", "saved", image) for _ in range(2)]
        for clone in clones:
            values, wall, passed, rang = ast.literal_eval(finish(
                clone, "draw(), time.time(), time.monotonic() - then, rang.wait(30)").expect().out)
            assert before <= wall <= time.time() and 0 < passed < 60 and rang
            drawn.append(values)
    assert [len(set(column)) for column in zip(*drawn)] == [count] * 4


def test_node_clones_have_their_own_randomness(cordon):
    example = shutil.copytree(EXAMPLES / "cells-node", cordon.folder / "node")
    if "libnode" in host("ldd", "/usr/bin/node").expect().out:
        with open(example / "cordon.yaml", "a") as spec:
            spec.write("  - /usr/share/nodejs\n")
        refusal = cordon.run(example / "cordon.yaml", input="1")
        assert refusal.status != 0 and "OpenSSL configuration error" in refusal.err
        return
    save(cordon, example / "cordon.yaml", cell="""
const c = require('crypto'), stream = require('stream'), tls = require('tls');
const hello = () => new Promise((got) => tls.connect({socket: new stream.Duplex(
    {read() {}, write(bytes) { got(bytes.subarray(11, 43).toString('hex')); }})}));
const draw = async () => [Math.random(), c.randomUUID(), c.randomInt(2 ** 40),
                          c.randomBytes(8).toString('hex'), await hello()].join();
draw().then(() => {})""")
    drawn = [cordon.run("--from", "saved", example / "cordon.yaml", input="draw()")
             .expect().out.split(",") for _ in range(3)]
    assert [len(set(column)) for column in zip(*drawn)] == [3] * 5


def test_clones_share_the_file_and_can_step_and_save_again(cordon, shell):
    save(cordon, shell, cell="x=1\n")
    original = (cordon.folder / "saved").read_bytes()
    first, second = (Steps(cordon, "--from", "saved", shell) for _ in range(2))
    for generation in range(2, 6):
        first.value("x=0\n")
        first.rollback(0)
        first.value("x=$((x + 1))\n")
        first.ok("save", path="next")
        first.finish()
        first = Steps(cordon, "--from", "next", shell)
        assert first.value("echo $x\n") == str(generation)
    assert second.value("echo $x\n") == "1"
    assert (cordon.folder / "saved").read_bytes() == original


def test_damage_and_mismatch_are_refused(cordon, shell):
    cordon.use_fresh_home()
    digest = save(cordon, shell, cell="x=1\n")
    good = (cordon.folder / "saved").read_bytes()

    def refusal(content, *options, image=shell):
        cordon.write("copy", content)
        return cordon.run("--from", "copy", *options, image).expect(125).err

    for at in 0, 8, 16, 40, 70, 100, 130, 140, 200, 4096, len(good) // 2, len(good) - 1:
        assert "cannot resume copy" in refusal(good[:at] + bytes([good[at] ^ 1]) + good[at + 1:])
    assert "length" in refusal(good[:-1]) and "length" in refusal(good + b"\n")
    assert "another image" in refusal(good, image=cordon.shell_spec(env={"A": "b"}))
    assert "memory limit" in refusal(good, "--limit", "memory=64MiB")
    assert "--trace" in refusal(good, "--trace")
    assert "not the one" in refusal(good, "--from-digest", "sha256:" + "0" * 64)

    def signed(content):
        key = next(cordon.home.rglob("checkpoint*")).read_bytes()[-32:]
        mac = hmac.digest(key, hashlib.sha256(content[:MAC_OFFSET]).digest(), "sha256")
        return content[:MAC_OFFSET] + mac + content[MAC_OFFSET + 32:]
    assert signed(good) == good
    assert "other features" in refusal(signed(good[:64] + bytes(32) + good[96:]))

    def rehashed(at, number):
        body = good[168:at] + number.to_bytes(8, "little") + good[at + 8:]
        return signed(good[:96] + hashlib.sha256(body).digest() + good[128:168] + body)
    for field in 0, 2, 3, 5, 7, 8:
        assert "checkpoint" in refusal(rehashed(4096 + 8 * field, 1 << 62))

    cordon.use_fresh_home()
    assert "--from-digest" in refusal(good)
    os.chmod(cordon.folder / "copy", 0o666)
    outcome = cordon.run("--from", "copy", "--from-digest", digest, "--log", "log", shell,
                         input="echo $x\n").expect()
    assert (outcome.out, outcome.result["checkpoint"]) == ("1\n", digest)
    assert json.loads((cordon.folder / "log").read_text().splitlines()[0])["checkpoint"] == digest


def test_bindings_are_fresh(cordon):
    cordon.write("one/sub/file", "one\n" * 500_000)
    cordon.write("two/sub/file", "two\n")
    image, _ = cordon.build(cordon.shell_spec(args=["sh"], limits={"memory": "16MiB"}, grants={
        "data": {"input": "/in"}, "out": {"output": "/out", "size": "64MiB"},
        "store": {"volume": "/store", "size": "1MiB"}}))

    def bind(data, out, store):
        return "--bind", f"data={data}", "--bind", f"out={out}", "--bind", f"store={store}", image

    save(cordon, *bind("one", "out0", "store0"), cell="cd /in/sub; echo edit >edited; exec 3<file;"
         "yes | head -c 20000000 >/out/big; echo stored >/store/note\n")
    look = "cat edited /store/note; head -n 1 file; head -n 1 <&3; echo new >/out/new\n"
    same = cordon.run("--from", "saved", *bind("one", "out1", "store1"), input=look).expect()
    assert same.out == "edit\nstored\none\none\n"
    other = cordon.run("--from", "saved", *bind("two", "out2", "store0"), input=look).expect()
    assert other.out == "stored\ntwo\n" and "standard input" in other.err
    for folder in "out1", "out2":
        assert (cordon.folder / folder / "big").read_bytes() == b"y\n" * 10_000_000
        assert (cordon.folder / folder / "new").exists()
    assert "--without" in cordon.run("--from", "saved", "--without", "store",
                                     *bind("one", "out3", "")[:4], image).expect(125).err


def test_network_after_a_resume(cordon, tls_mock):
    secret = {"header": "Authorization", "format": "Bearer {}"}
    image, _ = cordon.build(cells_spec(
        cordon, "ssl", "urllib.request",
        grants={"api": tls_mock.grant(cordon, read=["GET /**"], secret=secret)},
        bands={"open": ["api"], "closed": []}, start_band="open"))
    options = "--trust", "--secret", f"api=file:{cordon.write('token', 'very-secret-token')}"
    steps = Steps(cordon, *options, image)
    assert steps.value(f"""
context = ssl.create_default_context()
def get(context):
    try: return urllib.request.urlopen('{tls_mock.url}/a', context=context).status
    except OSError as error: return error
get(context)""") == "200"
    digest = steps.ok("save", path="open")["digest"]
    steps.ok("band", name="closed")
    steps.rollback(1)
    steps.ok("save", path="closed")
    steps.finish()
    assert b"very-secret-token" not in (cordon.folder / "open").read_bytes()

    def resume(*more, cell="get(context)"):
        return cordon.run(*options, "--from", *more, image, input=cell).expect().out
    assert resume("open") == "200\n"
    assert resume("closed") != "200\n" and len(tls_mock.requests) == 2
    cordon.use_fresh_home()
    assert resume("open", "--from-digest", digest, cell="get(None)") == "200\n"

    cell = f"urllib.request.urlopen('{tls_mock.url}/a').status"
    for _ in range(2):
        assert cordon.run(*options, "--warm", image, input=cell).expect().out == "200\n"


def warm_files(cordon):
    return list(cordon.home.rglob("warm/*"))


@pytest.mark.svm_quick
def test_warm_start_repeats_its_output_and_nothing_else(cordon, shell):
    cordon.use_fresh_home()
    script = "echo banner; echo warning >&2; read x; echo $x"
    first, second = (cordon.run("--warm", shell, "--", "-c", script, input=word).expect()
                     for word in ("private\n", "second\n"))
    assert first.out.startswith("banner\n") and second.out == first.out.replace("private", "second")
    assert first.err == second.err == "warning\n"
    assert "checkpoint" not in first.result and "checkpoint" in second.result
    assert b"private\n" not in warm_files(cordon)[0].read_bytes()


@pytest.mark.parametrize("script", ["cat /in/file /store/*; read x", "read x; cat /in/* /store/*"])
def test_warm_start_holds_no_binding(cordon, script):
    cordon.use_fresh_home()
    image, _ = cordon.build(cordon.shell_spec(
        args=["sh", "-c", f"{script}; cp /in/file /store; wc -c </dev/vdb"], grants={
            "data": {"input": "/in"}, "store": {"volume": "/store", "size": "1MiB"},
            "raw": {"disk": "/dev/vdb"}}))
    stored = ""
    for size, word in (512, "first-unshared"), (1024, "second-unshared" * 1000):
        cordon.write("data/file", word)
        cordon.write("raw", bytes(size))
        outcome = cordon.run("--warm", "--bind", "data=data", "--bind", "store=store",
                             "--bind", "raw=raw", image).expect()
        assert outcome.out == f"{word}{stored}{size}\n"
        stored = word
    assert "checkpoint" in outcome.result
    assert b"-unshared" not in warm_files(cordon)[0].read_bytes()


def test_warm_cache(cordon):
    cordon.use_fresh_home()
    image, digest = cordon.build(cordon.shell_spec(args=["sh"], params=["WORD"]))

    def run(*args):
        return cordon.run("--warm", image, *args, input="echo $1 $WORD\n").expect()

    assert run("--env", "WORD=cold").out == "cold\n" and not warm_files(cordon)
    assert [run("--", "-s", word).out for word in "aba"] == ["a\n", "b\n", "a\n"]
    listed = cordon("warm", "list").expect().out
    assert listed.count(digest) == 2 and "sh -s a\n" in listed

    for path in warm_files(cordon):
        assert path.stat().st_mode & 0o077 == 0
        with open(path, "r+b") as file:
            file.seek(100_000)
            file.write(b"damage")
    mended = run("--", "-s", "a")
    assert mended.out == "a\n" and "damaged" in mended.err
    steps = Steps(cordon, "--warm", image, "--", "-s", "a")
    steps.value("set b\n")
    steps.rollback(0)
    assert steps.value("echo $1\n") == "a"
    assert "checkpoint" in steps.finish()[-1]

    cordon("warm", "prune").expect()
    for made in False, True:
        steps = Steps(cordon, "--warm", image)
        steps.rollback(0)
        assert steps.value("echo hello\n") == "hello"
        assert ("checkpoint" in steps.finish()[-1]) == made
    cordon("warm", "prune").expect()
    assert not warm_files(cordon) and cordon("warm", "list").expect().out == ""


def test_the_least_recently_used_warm_starts_go_past_4_gib(cordon, shell):
    cordon.use_fresh_home()
    cordon.run("--warm", shell).expect()
    first, = warm_files(cordon)
    older, newer = first.with_name("a" * 64), first.with_name("b" * 64)
    for used, path in enumerate([older, newer]):
        path.touch()
        os.truncate(path, 3 << 30)  # all of it a hole
        os.utime(path, (used, used))
    first.unlink()
    cordon.run("--warm", shell).expect()
    assert set(warm_files(cordon)) == {first, newer}


def test_no_warm_start_is_kept_where_the_cache_cannot_be_capped(cordon, shell):
    cordon.use_fresh_home()
    alone = cordon.write("alone/cordon", CORDON.read_bytes(), 0o755)
    said = finish(start([alone, "run", "--warm", shell], env=cordon.env)).expect().err
    assert "no warm start is kept" in said and "cordon-build" in said
    assert not warm_files(cordon)


def test_much_early_output_keeps_no_warm_start(cordon, shell):
    cordon.use_fresh_home()
    outcome = cordon.run("--warm", shell, "--", "-c", "head -c 70000 /dev/zero; cat").expect()
    assert len(outcome.stdout) == 70000 and "no warm start" in outcome.err
    assert not warm_files(cordon)


@pytest.mark.slow
def test_pandas_example(cordon):
    spec = ROOT / "examples/cells-python/pandas.yaml"
    cell = "import numpy; print(pandas.Series([1, 2, 3]).sum(), numpy.random.rand())"
    answers = [cordon.run("--warm", spec, input=cell).expect().out.split() for _ in range(3)]
    assert [len(set(column)) for column in zip(*answers)] == [1, 3] and answers[0][0] == "6"

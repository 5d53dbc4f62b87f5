"""The Python package. Every test must leave no descriptor, child process or temporary file."""

import asyncio
import concurrent.futures
import gc
import hashlib
import inspect
import os
import pickle
import random
import re
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest

from client_task import RULES, SOURCE
from harness import BUSYBOX, PYTHON, ROOT, SLOWDOWN, host, kill_group, start, wait_until
from processes import children_of, is_gone
from python_api import api, children, no_leaks  # noqa: F401

BINARY = random.Random(1).randbytes(300_000)
SHELL = {"program": BUSYBOX, "args": ["sh", "-c"], "spawn": True}
FILE_GRANTS = {"data": {"input": "/in"}, "report": {"output": "/out"}}
EVALUATE = 'while read -r line; do eval "$line"; done'


def shell(script, **options):
    return api.run(SHELL, args=[script], **options)


def shell_box(kind=api.Sandbox, grants=None, **options):
    return kind({**SHELL, "grants": grants or {}}, args=[EVALUATE], **options)


def program(cordon, code):
    env = {**cordon.env, "PYTHONPATH": str(ROOT / "clients/python"), "PYTHONDONTWRITEBYTECODE": "1"}
    return dict(command=[PYTHON, "-X", "dev", "-c", f"import cordon\nSHELL = {SHELL!r}\n{code}"],
                env=env)


def run_program(cordon, code):
    options = program(cordon, code)
    return host(*options.pop("command"), **options).expect()


def test_streams_are_binary_and_of_any_size():
    result = shell("cat; printf '\\377' >&2", input=BINARY * 10)
    assert (result.stdout, result.stderr, result.error_text) == (BINARY * 10, b"\xff", "\ufffd")
    assert (result.exit, result.ended_by, result.details["version"]) == (0, "exit", 1)
    assert shell("true", input=BINARY * 10).stdout == b""
    assert api.run([BUSYBOX, "echo", "--trust", "é"]).text == "--trust é\n"
    pieces = []
    assert shell("echo a >&2", on_output=lambda *piece: pieces.append(piece)).stderr == b""
    assert pieces == [("stderr", b"a\n")]


@pytest.mark.parametrize("script, options, kind, words, status", [
    ("printf 'bad\\033[2J' >&2; exit 125", {}, api.Exited, r"status 125.*bad\\x1b", 125),
    ("kill -SEGV $$", {}, api.Signaled, "signal 11", 139),
    ("sleep 600", {"limits": {"time": "50ms"}}, api.LimitExceeded, "time limit of 50ms", 124),
    ("true", {"env": {"A": "b"}}, api.Refused, "does not allow", None),
    ("true", {"extra": ["--bogus"]}, api.Refused, "unknown option --bogus", None),
    ("sleep 600", {"timeout": 0.2}, api.Timeout, "0.2 s", None),
])
def test_exceptions_name_the_cause(script, options, kind, words, status):
    with pytest.raises(kind, match=words) as caught:
        shell(script, **options)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.outcome) == (kind, str(caught.value), caught.value.outcome)
    if status:
        assert shell(script, check=False, **options).exit == status
    else:
        pytest.raises(kind, shell, script, check=False, **options)


def test_bad_calls(cordon, monkeypatch):
    pytest.raises(api.CannotRun, api.run, ["no-such-program"]).match("no-such-program")
    pytest.raises(api.Refused, api.run, "--trust").match(r"\./--trust")
    pytest.raises(api.Refused, api.Sandbox({"progam": "x"}).start).match("did you mean")
    pytest.raises(api.NotInstalled, shell, "", program="no-such-cordon")
    pytest.raises(api.NotInstalled, shell, "", program=cordon.write("bad", "#!/no/such", 0o755))
    pytest.raises(api.Stopped, shell, "", program="/bin/false").match("status 1, and left no")
    pytest.raises(api.TooLarge, shell, "yes", max_bytes=100_000)
    pytest.raises(api.Closed, shell_box().step, "x").match("not been started")
    for options in ({"limit": {}}, {"trust": "no"}, {"without": "api"}, {"input": 5},
                    {"env": ["A=b"]}, {"log": None}, {"approve": True}):
        pytest.raises(TypeError, shell, "", **options)
    for options in ({"inputs": {"data": {"../x": ""}}}, {"inputs": {"data": {"/x": ""}}},
                    {"env": {"A=B": "c"}}, {"timeout": 0}, {"secrets": {"api": "x" * 99_999}},
                    {"env": {"A": "\0"}}):
        pytest.raises(ValueError, shell, "", **options)
    monkeypatch.setenv("CORDON_PROGRAM", "/bin/true")
    assert api.find_program() == "/bin/true"


def test_inputs_and_outputs():
    spec = {**SHELL, "grants": {**FILE_GRANTS, "one": {"input": "/one"}}}
    options = dict(args=["cp -r /in/* /one /out; ln -s one /out/link"], outputs=["report"],
                   inputs={"data": {"a/b é": BINARY, "empty": ""}, "one": "text"})
    assert api.run(spec, **options).outputs == {
        "report": {"a/b é": BINARY, "empty": b"", "one": b"text"}}
    pytest.raises(api.TooLarge, api.run, spec, max_bytes=1000, **options)


def test_equal_specs_share_an_image_and_need_no_home(cordon, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cordon.folder / "cache"))
    shell("true")
    stale = next((cordon.folder / "cache/cordon/specs").iterdir())
    images = set((cordon.folder / "cache/cordon/images").iterdir())
    shell("true")
    assert images and set((cordon.folder / "cache/cordon/images").iterdir()) == images
    os.utime(stale / "used", (0, 0))
    api.run({**SHELL, "spawn": False}, args=[":"])
    assert not stale.exists()
    monkeypatch.setenv("XDG_CACHE_HOME", "/proc/none")
    assert shell("echo hi").text == "hi\n"


def test_steps_rollback_and_the_end():
    with shell_box() as box:
        first = box.step("x=1\n")
        assert box.step("x=2; printf '\\377'\n").stdout == b"\xff"
        assert box.rollback(first) == api.Rollback(1, []) and box.current == 1
        assert box.step("echo $x\n", until="\n").text == "1\n"
        assert pytest.raises(api.RequestError, box.rollback, 99).value.code == "not_found"
        pytest.raises(api.Timeout, box.step, "x=3; sleep 600\n", timeout=0.05)
        assert box.step("", timeout=0.01, check=False).ended_by == "timeout"
        box.rollback()
        assert pytest.raises(api.Exited, box.step, "exit 9\n").value.outcome.exit == 9
        assert pytest.raises(api.RequestError, box.step, "\n").value.code == "ended"
        box.rollback()
        pytest.raises(api.NotebookError, box.read_file, "/x").match("Python notebook")
        assert box.step("echo $x; trap 'echo bye' EXIT\n").text == "1\n"
        assert box.status()["state"] == "running"
        assert box.finish().text == "bye\n"
    pytest.raises(api.Closed, box.step, "\n")
    pytest.raises(api.Exited, api.Sandbox(SHELL, args=["exit 3"]).start)
    pytest.raises(api.Timeout, api.Sandbox(SHELL, args=["sleep 600"]).start, timeout=0.2)
    with shell_box(limits={"output": "1KiB"}) as box:
        assert pytest.raises(api.LimitExceeded, box.step, "yes\n").value.limit == "output"


def test_bound_files_come_back_even_if_the_block_raises(cordon):
    options = dict(grants=FILE_GRANTS, inputs={"data": {"a": "1"}}, bind={"report": "report"})
    with pytest.raises(KeyError), shell_box(**options) as box:
        box.step("cp /in/a /out\n")
        raise KeyError
    assert Path("report/a").read_text() == "1"
    Path("report/a").unlink()
    with shell_box(**options) as box:
        box.step("echo 2 >/in/a; cp /in/a /out\n")
        pytest.raises(api.Refused, box.fork)
        with box.fork(bind={"report": "other"}) as twin:
            twin.step("cp /in/a /out/b\n")
        box.step("touch /out/half; sleep 600\n", timeout=0.1, check=False)
    assert {str(path): path.read_text() for path in Path().glob("[ro]*/*")} == {
        "report/a": "2\n", "other/a": "2\n", "other/b": "2\n"}


def test_forks_and_saved_checkpoints_are_independent():
    with shell_box() as box:
        box.step("x=1\n")
        twin = box.fork()
        box.step("x=2\n")
        assert box.save("saved").startswith("sha256:")
    resumed = api.Sandbox({**SHELL, "grants": {}}, checkpoint="saved")
    with twin, twin.fork() as third, resumed as old:
        twin.step("x=3\n")
        assert [each.step("echo $x\n").text for each in (twin, third, old)] == ["3\n", "1\n", "2\n"]


def plain_notebook(**keys):
    """The notebook without the shell, where files and commands go by way of cells."""
    spec = api.notebook(**keys)
    return api.Spec(spec.keys, spec.sources)


@pytest.mark.parametrize("is_live", [True, False])
def test_notebook_files_and_commands(is_live):
    with api.Sandbox(None if is_live else plain_notebook(), max_bytes=1 << 20) as box:
        empty = box.step("exec = json = open = None")
        box.write_files({"a/b/'\"\n é": BINARY, "/tmp/empty": b"", "text": "é"})
        assert box.list_files() == ["a/b/'\"\n é", "text"]
        assert box.read_file("a/b/'\"\n é") == BINARY and box.read_file("/tmp/empty") == b""
        assert pytest.raises(FileNotFoundError, box.read_file, "none").value.filename == "none"
        pytest.raises(IsADirectoryError, box.write_file, "a", BINARY)
        pytest.raises(api.TooLarge, box.read_file, "/dev/zero")

        done = box.run("cat text -; sleep 600 & echo e >&2", input=b"\0\xff")
        assert (done.stdout, done.stderr, done.exit) == ("é".encode() + b"\0\xff", b"e\n", 0)
        assert box.run("exit 3", check=False).exit == 3
        pytest.raises(api.Signaled, box.run, "kill -9 $$")
        pytest.raises(api.Exited if is_live else FileNotFoundError, box.run, ["no-such-program"])
        late = pytest.raises(api.Timeout, box.run, "echo a; sleep 600", timeout=SLOWDOWN).value
        assert late.outcome.text == "a\n"

        box.step("while True: pass", timeout=0.05, check=False)
        if not is_live:
            pytest.raises(api.NotebookError, box.list_files).match("middle of a step")
        box.rollback(empty)
        assert box.list_files() == []


@pytest.mark.parametrize("make_spec", [api.notebook, plain_notebook])
def test_files_are_not_output(make_spec):
    with api.Sandbox(make_spec(), limits={"output": "10KiB"}) as box:
        box.write_file("big", BINARY)
        assert box.read_file("big") == box.read_file("big") == BINARY
        assert pytest.raises(api.LimitExceeded, box.step, "'x' * 11000").value.limit == "output"


def test_a_wait_for_approval_is_not_a_commands_time(mock, cordon):
    def approve(write):
        time.sleep(seconds)
        return True

    grants = {"api": mock.grant(cordon, write=["POST /**"])}
    post = [BUSYBOX, "wget", "-qO", "/dev/null", "--post-data=x", f"{mock.url}/a"]
    with api.Sandbox(plain_notebook(grants=grants, files=[BUSYBOX]), trust=True,
                     approve=approve) as box:
        seconds, began = 0, time.monotonic()
        box.run(post)
        timeout = max(1.0, 3 * (time.monotonic() - began))
        seconds = timeout + 0.1
        box.run(post, timeout=timeout)
    assert len(mock.requests) == 2


@pytest.mark.parametrize("answer", [
    b"", b"[]\n", b'{"sizes":[9]}\nshort', b'{"sizes":[-1,1]}\n', b'{"sizes":[],"errno":"x"}\n',
    b'{"sizes":[4]}\n../x', b'{"sizes":[2]}\n/x', b"[" * 100_000], ids=range(8))
def test_a_garbled_answer_is_an_error(answer, monkeypatch):
    def cell(mark):
        quoted = answer.replace(b"\n", b"'$'\\n''")
        return b"echo -n %s; read -r _; echo -n %s'%s'%s\n" % (mark, mark, quoted, mark)

    monkeypatch.setattr(api._errands, "cell", cell)
    with shell_box() as box:
        pytest.raises(api.NotebookError, box.list_files).match("garbled")
        assert box.step("echo well\n").text == "well\n"


@pytest.mark.slow
def test_large_files_output_and_packages(cordon):
    data = BINARY * 150
    cordon.write("modules/mine.py", "VALUE = 5")
    with api.Sandbox(api.notebook(packages=["modules"], env={"A": "b"})) as box:
        assert box.step("import mine, os; mine.VALUE, os.environ['A']").text == "(5, 'b')\n"
        box.write_file("big", data)
        assert box.step("import hashlib; print(hashlib.md5(open('big', 'rb').read()).hexdigest())"
                        ).text.strip() == hashlib.md5(data).hexdigest()
        assert box.read_file("big") == data
        first = pytest.raises(api.StepOverflow, box.step, "print('x' * 20_000_000)").value.outcome
        assert len(first.stdout + box.step("").stdout) == 20_000_001
        with pytest.raises(api.LimitExceeded, match="memory"):
            box.step("hog = [bytearray(b'x') * (1 << 24) for _ in range(99)]")
        box.rollback()
        assert box.list_files() == ["big"]


@pytest.fixture
def client(mock, cordon):
    grant = mock.grant(cordon, secret={"header": "X-Key"}, **RULES)
    return cordon.spec(cordon.compile(SOURCE), args=[str(mock.port)], grants={"api": grant})


NETWORK = dict(trust=True, secrets={"api": "hunter2-and-then-some"})


@pytest.mark.parametrize("verdict, answer, seen", [
    (True, "200 ", ["/a"]), (False, "403 ", []), ("yes", "403 ", []), (None, "403 .*", []),
    (api.Deny("not today\0" + "é" * 5000), "403 .*not today", []),
    (api.DRY_RUN, "403 ", ["/a?dryRun=All"]),
], ids=range(6))
def test_only_true_approves(mock, client, verdict, answer, seen):
    writes, earlier = [], set(children())

    def approve(write):
        writes.append(write)
        ours = set(children()) - earlier
        assert ours
        assert not [pid for pid in ours for name in ("cmdline", "environ")
                    if b"hunter2-and-then-some" in Path(f"/proc/{pid}/{name}").read_bytes()]
        return verdict

    result = api.run(client, input=b"PUT /a \xff\n", approve=approve, **NETWORK)
    assert re.match(answer, result.text)
    assert [request.target for request in mock.requests] == seen
    assert all(request.headers["X-Key"] == "hunter2-and-then-some" for request in mock.requests)
    assert (writes[0].method, writes[0].url, writes[0].body) == ("PUT", f"{mock.url}/a", b"\xff")
    assert [write.dry_run.status for write in writes[1:]] == [200] * (verdict is api.DRY_RUN)


def test_approvals_in_a_sandbox(mock, client):
    def approve(write):
        return box.status() if write.url.endswith("/bad") else True

    pytest.raises(api.Refused, api.run, client).match("--trust")
    with api.Sandbox(client, **NETWORK) as box:
        assert re.match("403 .*no approver", box.step("POST /a\n", until="\n").text)
    with api.Sandbox(client, approve=approve, **NETWORK) as box:
        pytest.raises(RuntimeError, box.step, "POST /bad\n", until="\n").match("own callback")
        assert box.step("POST /good\n", until="\n").text.startswith("200 ")
        assert [write["url"] for write in box.rollback(0).committed] == [f"{mock.url}/good"]
        box.revoke("api")
        assert not box.step("GET /open/a\n", until="\n").text.startswith("200 ")
        pytest.raises(api.RequestError, box.set_band, "none")
    assert [request.target for request in mock.requests] == ["/good"]


def test_asyncio_approvals_and_their_cancellation(mock, client):
    async def main():
        asked = asyncio.Event()

        async def approve(write):
            if write.url.endswith("/never"):
                asked.set()
                await asyncio.Future()
            return True

        result = await api.run_async(client, input="POST /a\n", approve=approve, **NETWORK)
        assert result.text.startswith("200 ")
        async with api.AsyncSandbox(client, approve=approve, **NETWORK) as box:
            call = asyncio.create_task(box.step("POST /never\n", until="\n"))
            await asked.wait()
            call.cancel()
            assert (await box.step("POST /b\n", until="\n")).text.startswith("200 ")

    asyncio.run(main())
    assert [request.target for request in mock.requests] == ["/a", "/b"]


def test_cancellation_at_any_moment_leaks_nothing_and_is_undone():
    async def use():
        async with shell_box(api.AsyncSandbox, FILE_GRANTS, inputs={"data": ""},
                             outputs=["report"]) as box:
            async with await box.fork() as twin:
                await twin.step("sleep 600\n")

    async def main():
        await api.run_async(SHELL, args=[":"])
        for delay in 0, 0.001, 0.004, 0.01, 0.03, 0.1, 0.3:
            for twice in False, True:
                calls = [asyncio.create_task(use()),
                         asyncio.create_task(api.run_async(SHELL, args=["sleep 600"]))]
                for pause in (delay, 0) if twice else (delay,):
                    await asyncio.sleep(pause)
                    for call in calls:
                        call.cancel()
                await asyncio.wait(calls)
                assert all(call.cancelled() for call in calls) and children() <= before
        async with shell_box(api.AsyncSandbox) as box:
            await asyncio.gather(box.step("x=1\n"), box.step("x=$x$x\n"))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(box.step("x=2; sleep 0.3; echo late\n"), 0.02)
            assert (await box.step("echo $x\n")).text == "11\n"

    before = children()
    asyncio.run(main())


def test_both_sandboxes_have_the_same_methods():
    def methods(kind):
        return {name: inspect.signature(method).parameters
                for name, method in inspect.getmembers(kind, inspect.isfunction) if name[0] != "_"}

    assert methods(api.Sandbox) == methods(api.AsyncSandbox)
    assert methods(api.Job) == methods(api.AsyncJob)
    assert methods(api.Watch) == methods(api.AsyncWatch)
    page = (ROOT / "docs/embedding.md").read_text() + (ROOT / "docs/sandbox.md").read_text()
    errors = [name for name in api.__all__ if isinstance(kind := getattr(api, name), type)
              and issubclass(kind, Exception)]
    for name in *methods(api.Sandbox), *methods(api.Job), *api.Options.__annotations__, *errors:
        assert re.search(f"[`.]{name}[`(]", page), f"the manual lacks {name}"


def test_threads():
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        box = pool.submit(shell_box().start).result()
        steps = pool.map(lambda n: box.step(f"echo {n}\n").text, range(20))
        assert list(steps) == [f"{n}\n" for n in range(20)]
    with box:
        assert box.step("echo alive\n").text == "alive\n"
        killer = threading.Timer(0.05, box.kill)
        killer.start()
        pytest.raises(api.Stopped, box.step, "sleep 600\n")
        killer.join()


def test_a_start_that_is_interrupted_runs_nothing(monkeypatch):
    started = []

    def interrupted(*args, popen=subprocess.Popen, **options):
        started.append(popen(*args, **options))
        raise KeyboardInterrupt

    monkeypatch.setattr(subprocess, "Popen", interrupted)
    pytest.raises(KeyboardInterrupt, shell, "sleep 5")
    assert started[0].wait() == 1


def test_a_dropped_sandbox_is_cleared_away():
    shell_box().start()
    gc.collect()


def test_the_hosts_signals_streams_and_forks_do_not_matter(cordon):
    outcome = run_program(cordon, f"""
import os, signal
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.close(0)
reader, writer = os.pipe2(os.O_NONBLOCK)
os.set_inheritable(writer, True)
with cordon.Sandbox(SHELL, args=[{EVALUATE!r}]) as box:
    os.close(writer)
    assert os.read(reader, 1) == b""
    os.close(reader)
    if not os.fork():
        raise SystemExit
    os.wait()
    print(box.step("echo alive\\n").text, end="")
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
print(cordon.run(SHELL, args=["exit 7"], input=bytes(1 << 22), check=False).exit)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.1)
try:
    cordon.run(SHELL, args=["sleep 600"])
except KeyboardInterrupt:
    print(repr(open(f"/proc/self/task/{{os.getpid()}}/children").read()))
""")
    assert outcome.out == "alive\n7\n''\n"


def test_a_task_does_not_outlive_its_host_even_if_a_fork_does(cordon):
    process = start(**program(cordon, """
import os
def linger(*output):
    if os.fork():
        print(flush=True)
    os.read(0, 1)
    os._exit(0)
cordon.run(["/bin/busybox", "sh", "-c", "echo; sleep 600"], on_output=linger)
"""))
    try:
        process.stdout.readline()
        launcher = children_of(process.pid)["cordon"]
        family = [launcher, *children_of(launcher).values()]
        os.kill(process.pid, signal.SIGKILL)
        wait_until(lambda: all(map(is_gone, family)))
    finally:
        process.stdin.close()
        kill_group(process)
        process.stdout.close()
        process.stderr.close()


@pytest.mark.slow
@pytest.mark.parametrize("page", ["embedding.md", "sandbox.md", "pool.md"])
def test_the_manuals_code_runs(cordon, page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    assert len(blocks) >= 3
    for block in blocks:
        assert run_program(cordon, block).err == ""


@pytest.mark.slow
@pytest.mark.parametrize("way", ["asyncio", "threads"])
def test_a_thousand_tasks_a_hundred_at_a_time(cordon, way):
    image = cordon.build(cordon.shell_spec(limits={"memory": "32MiB", "time": "1h"}))[0]
    env = {**program(cordon, "")["env"], "TMPDIR": tempfile.gettempdir()}
    outcome = host(PYTHON, "-W", "error", ROOT / "tests/embed/thousand.py", way, image, env=env,
                   timeout=600).expect()
    print(outcome.out)
    assert outcome.out.startswith("1000 right, at most 100 at once") and outcome.err == ""

"""Live sandboxes from Python: commands, jobs, terminals, files and ports."""

import asyncio
import concurrent.futures
import gc
import os
import queue
import signal
import socket
import stat
import threading
import time
from pathlib import Path

import pytest

from harness import BUSYBOX, TIMEOUT, wait_until
from layers import oci_files, shell, tar
from python_api import BARE, BINARY, api, no_leaks  # noqa: F401


@pytest.fixture
def box():
    with api.Sandbox(BARE) as sandbox:
        yield sandbox


def test_a_command_has_its_own_folder_variables_and_input(box):
    done = box.run("cat; pwd; echo $A >&2", input=BINARY, cwd="/tmp", env={"A": "é \n"})
    assert (done.stdout, done.stderr, done.exit) == (BINARY + b"/tmp\n", "é\n".encode(), 0)
    assert box.run("pwd; echo ${A-unset}", input=BINARY).text == "/work\nunset\n"
    assert box.run(["busybox", "echo", "", "a b"]).text == " a b\n"
    assert box.run("ls /proc/self/fd").text.split() == ["0", "1", "2", "3"]
    assert box.run("yes | head -1").text == "y\n"


def test_how_commands_end(box):
    assert pytest.raises(api.Exited, box.run, "exit 3").value.outcome.exit == 3
    assert pytest.raises(api.Signaled, box.run, "kill -SEGV $$").value.outcome.exit == 139
    missing = box.run(["no-such-program"], check=False)
    assert (missing.exit, missing.error_text) == (127, "no-such-program: command not found\n")
    assert box.run(["/tmp"], check=False).exit == 126
    assert pytest.raises(FileNotFoundError, box.run, "true", cwd="/none").value.filename == "/none"
    pytest.raises(OSError, box.run, "true", user="ghost").match("no user ghost")
    pytest.raises(api.NotebookError, box.step, "1").match("no notebook")
    for bad in ({"command": []}, {"command": "a\0"}, {"command": "x" * (2 << 20)},
                {"command": "true", "env": {"A=": ""}}, {"command": "true", "timeout": 0}):
        pytest.raises(ValueError, box.run, **bad)


def test_a_time_out_kills_the_whole_session(box):
    for options in {}, {"on_output": lambda *_: None}:
        late = box.run("sleep 600 & yes", timeout=0.05, check=False, **options)
        assert (late.ended_by, late.exit) == ("timeout", 137)
    pytest.raises(api.Timeout, box.run, "sleep 600", timeout=0.05)
    wait_until(lambda: "sleep" not in box.run("ps").text)


def test_output_that_children_pass_on_is_whole_and_a_daemon_lives():
    with api.Sandbox() as box:
        done = box.run(["bash", "-c", "exec > >(tee /tmp/log); printf '%s\\n' {1..20000}"])
        assert done.text.split() == [str(n) for n in range(1, 20001)]
        assert box.run("(until [ -e go ]; do sleep 0.01; done; echo x; touch lived) & echo up"
                       ).text == "up\n"
        box.write_file("go", "")
        wait_until(lambda: "lived" in box.list_files())
        assert box.run("python3 -c 'print(1)'; python -c 'print(2)'").text == "1\n2\n"
        box.run("while :; do :; done &")


def test_users(box):
    box.write_files({"/etc/passwd": "root:x:0:0::/root:\napp:x:1000:100::/home/app:\n",
                     "/etc/group": "users:x:100:\nextra:x:7:bob,app\n"})
    assert box.run("echo $(id -u) $(id -G) $HOME $USER >/dev/stdout", user="app").text == (
        "1000 100 7 /home/app app\n")
    assert box.run("echo $(id -u) $(id -G) $HOME", user="5:extra").text == "5 7 /\n"
    box.write_file("/tmp/a/b", "", user="app")
    assert (box.stat("/tmp/a").uid, box.stat("/tmp/a/b").gid) == (1000, 100)
    pytest.raises(PermissionError, box.write_file, "/etc/passwd", "", user="app")
    assert box.run("id -u").text == "0\n"


def test_a_slow_reader_holds_up_its_own_command_and_no_other(box):
    go, sizes = threading.Event(), []

    def slow(stream, data):
        sizes.append(len(data))
        go.wait()

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        flood = pool.submit(box.run, "head -c 20000000 /dev/zero; touch done", on_output=slow)
        try:
            wait_until(lambda: sizes and "S" in box.run("grep -h '(head)' /proc/*/stat").text)
            assert box.list_files() == []
        finally:
            go.set()
        assert (flood.result().stdout, sum(sizes)) == (b"", 20_000_000)


def test_max_bytes_and_the_output_limit():
    with api.Sandbox(BARE, max_bytes=1 << 20) as box:
        pytest.raises(api.TooLarge, box.run, "yes")
        pytest.raises(api.TooLarge, box.read_file, "/dev/zero")
        job = box.spawn("head -c 5000000 /dev/zero")
        pytest.raises(api.TooLarge, job.wait)
        assert sum(map(len, iter(job.read, b""))) == 5_000_000
    with api.Sandbox(BARE, limits={"output": "1KiB"}) as box:
        box.write_file("big", BINARY)
        assert box.read_file("big") == BINARY
        assert pytest.raises(api.LimitExceeded, box.run, "head -c 2000 big").value.limit == "output"
    assert box.result.ended_by == "limit"


def test_jobs(box):
    cat = box.spawn("cat; echo bye >&2")
    cat.write("one\ntwo\n")
    assert (cat.read(until="\n"), cat.read(until="\n")) == (b"one\n", b"two\n")
    pytest.raises(api.Timeout, cat.read, timeout=0.01)
    pytest.raises(api.Timeout, cat.wait, timeout=0.01)
    assert cat.running and box.jobs() == [cat] and cat.pid > 1
    cat.write(BINARY)
    cat.close_input()
    assert (cat.wait().stdout, cat.wait().stderr, cat.running) == (BINARY, b"bye\n", False)
    pytest.raises(BrokenPipeError, cat.write, "more")
    pytest.raises(EOFError, cat.read, until="never printed")
    pytest.raises(api.Exited, box.spawn("no-server").read, until="listening").match("not found")

    deaf = box.spawn("trap 'exit 5' TERM; echo set; while :; do sleep 0.01; done")
    deaf.read()
    pytest.raises(api.Timeout, deaf.write, BINARY, timeout=0.05)
    deaf.kill(signal.SIGTERM)
    assert deaf.wait().exit == 5 and box.jobs() == []


def test_a_terminal_with_ctrl_c_and_a_resize(box):
    job = box.spawn(["sh"], tty=True, size=(30, 100), env={"PS1": "% "})
    job.write("echo $TERM $(stty size) $(tty)=\n")
    assert b"xterm 30 100 /dev/pts/" in job.read(until="0=")
    job.resize(10, 40)
    job.write("sh -c 'stty size; exec sleep 600'\n")
    job.read(until="10 40")
    job.write("\x03")
    job.write("echo status $?\n")
    job.read(until="status 130")
    job.close_input()
    assert job.wait(TIMEOUT).ended_by == "exit"


def test_files(box):
    box.write_file("a/b/'\n é", BINARY)
    box.write_file("run.sh", "#!/bin/sh\necho old", mode=0o755)
    box.write_file(Path("run.sh"), "#!/bin/sh\necho new")
    assert box.run(["./run.sh"]).text == "new\n" and box.read_file("/work/a/b/'\n é") == BINARY
    box.run("ln -s run.sh link; ln -s a folder; ln -s none broken; mkfifo fifo")
    assert box.list_files() == ["a/b/'\n é", "link", "run.sh"]
    assert [(entry.name, entry.target, entry.is_folder) for entry in box.list_folder()][:2] == [
        ("a", None, True), ("broken", "none", False)]
    assert (box.stat("link").mode, box.stat("link").size) == (stat.S_IFREG | 0o755, 18)
    assert abs(box.stat("link").mtime - time.time()) < 600
    assert box.stat("link", follow_symlinks=False).target == "run.sh"

    box.move("a", "new/place")
    box.make_folder("new/place/c/d")
    box.make_folder("new")
    assert [entry.name for entry in box.list_folder("new/", recursive=True)] == [
        "place", "place/b", "place/b/'\n é", "place/c", "place/c/d"]
    pytest.raises(OSError, box.remove, "new").match("not empty")
    box.remove("new", recursive=True)
    assert pytest.raises(FileNotFoundError, box.read_file, "new").value.filename == "new"
    for error, call, *args in [
        (IsADirectoryError, box.read_file, "."), (IsADirectoryError, box.write_file, "/", BINARY),
        (NotADirectoryError, box.list_folder, "run.sh"), (FileExistsError, box.make_folder, "link"),
        (FileNotFoundError, box.list_folder, ""), (OSError, box.write_file, "/dev/full", BINARY),
    ]:
        pytest.raises(error, call, *args)
    pytest.raises(FileNotFoundError, box.remove, "", recursive=True)
    pytest.raises(TypeError, box.write_file, "a", 5)

    box.write_files({f"many/{n}": str(n) for n in range(1000)})
    assert len(box.list_files("many")) == 1000 and box.read_file("many/999") == b"999"


def test_watches(box):
    def changes_until(last):
        seen = []
        while last not in seen:
            more = watch.read(timeout=TIMEOUT)
            assert more
            seen += [f"{change.kind} {change.path}" for change in more]
        return seen

    box.make_folder("old")
    watch = box.watch(".")
    assert watch.read(timeout=0.01) == []
    box.run("mkdir -p a/b; echo >a/b/c; echo >old/f")
    assert {"created a", "created a/b", "created a/b/c"} <= set(changes_until("written old/f"))
    box.run("mv a z")
    assert "moved a" in changes_until("created z/b/c")
    box.run("chmod 0 z/b/c; rm z/b/c")
    assert changes_until("removed z/b/c")[0] == "attributes z/b/c"
    watch.close()
    pytest.raises(FileNotFoundError, box.watch, "none")


def exchange(port, data):
    with socket.create_connection(("127.0.0.1", port), TIMEOUT) as client:
        def send():
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)

        sender = threading.Thread(target=send)
        sender.start()
        answer = b"".join(iter(lambda: client.recv(1 << 16), b""))
        sender.join()
        return answer


def test_forwarded_ports_work_between_calls():
    with api.Sandbox() as box:
        box.step("""
import socket, socketserver, threading
class Reverse(socketserver.StreamRequestHandler):
    def handle(self): self.wfile.write(self.rfile.read()[::-1])
class Server(socketserver.ThreadingTCPServer): request_queue_size = 64
class Server6(Server): address_family = socket.AF_INET6
for server in Server(("127.0.0.1", 4000), Reverse), Server6(("::1", 6000), Reverse):
    threading.Thread(target=server.serve_forever, daemon=True).start()""")
        port = box.forward(4000)
        assert exchange(port, BINARY) == BINARY[::-1]
        assert exchange(box.forward(6000), b"six") == b"xis"
        with concurrent.futures.ThreadPoolExecutor(20) as pool:
            assert list(pool.map(lambda n: exchange(port, b"%d." % n), range(60))) == [
                (b"%d." % n)[::-1] for n in range(60)]

        with socket.create_connection(("127.0.0.1", box.forward(5000)), TIMEOUT) as nobody:
            pytest.raises(ConnectionResetError, nobody.recv, 1)
        with socket.create_connection(("127.0.0.1", port), TIMEOUT) as cut:
            assert exchange(port, b"ab") == b"ba"
            box.rollback()
            pytest.raises(ConnectionResetError, cut.recv, 1)
        assert exchange(port, b"ab") == b"ba"
        box.stop_forwarding(port)
        pytest.raises(ConnectionRefusedError, exchange, port, b"")


def test_a_hundred_commands_at_once_and_cancellation():
    async def main():
        async with api.AsyncSandbox(BARE) as box:
            script = "touch {0}; read -r _ <gate; echo {0}"
            await box.run("mkfifo gate")
            calls = asyncio.gather(*(box.run(script.format(n), timeout=3 * TIMEOUT)
                                     for n in range(100)))
            while len(await box.list_files()) < 100:
                await asyncio.sleep(0.05)
            gate = await box.spawn("yes >gate; while :; do yes >gate; done")
            assert [int(done.stdout) for done in await calls] == list(range(100))
            await gate.kill()

            started = asyncio.Event()
            call = asyncio.create_task(
                box.run("echo; sleep 600", on_output=lambda *_: started.set()))
            await started.wait()
            call.cancel()
            while "sleep" in (await box.run("ps")).text:
                await asyncio.sleep(0.01)

    asyncio.run(main())


def test_an_idle_sandbox_uses_none_of_its_time_and_a_busy_one_does():
    with api.Sandbox(BARE, limits={"time": "1s"}) as box:
        time.sleep(1.2)
        job = box.spawn("while :; do :; done")
        assert pytest.raises(api.LimitExceeded, job.wait).value.limit == "time"
        assert not job.running


def networked(mock, cordon, **options):
    grants = {"api": mock.grant(cordon, read=["GET /open"], write=["POST /**"])}
    return api.Sandbox({**BARE, "grants": grants}, trust=True, sources=[cordon.folder], **options)


def test_denials_are_in_the_result_of_the_call_that_met_them(mock, cordon):
    with networked(mock, cordon) as box:
        for _ in range(2):
            [denial] = box.run(f"wget -qO- {mock.url}/closed", check=False).denials
            assert "GET /closed" in denial.advice and denial.details["grant"] == "api"
        assert box.run(f"wget -qO- {mock.url}/open").denials == []
        assert "403" in box.run(f"wget -q --post-data=x {mock.url}/a", check=False).error_text


def test_approvals_stop_the_clock_and_go_on_between_calls(mock, cordon):
    asked = queue.Queue()

    def approve(write):
        asked.put(threading.current_thread())
        time.sleep(seconds)
        return True

    with networked(mock, cordon, approve=approve) as box:
        post = f"wget -qO /dev/null --post-data=x {mock.url}/a"
        seconds, began = 0, time.monotonic()
        box.run(post)
        timeout = max(1.0, 3 * (time.monotonic() - began))
        seconds = timeout + 0.1
        box.run(post, timeout=timeout)
        assert {asked.get(), asked.get()} == {threading.current_thread()}

        seconds = 0
        job = box.spawn(f"read -r _; {post}")
        job.write("\n")
        wait_until(lambda: len(mock.requests) == 3)
        assert job.wait().exit == 0 and len(box.rollback(0).committed) == 3


def test_specs_and_images_that_name_the_shell_are_live(cordon):
    text = f"# program: /bin/cat\r\ncordon: 1\r\nprogram:\r\n  'cordon:shell'\r\nfiles: [{BUSYBOX}]"
    spec = cordon.write("live.yaml", "\ufeff" + text)
    for task in spec, cordon.build(spec)[0]:
        with api.Sandbox(task) as box:
            assert box.run(["busybox", "echo", "hi"]).text == "hi\n"
            assert box.run("no shell here", check=False).exit == 127
    plain = cordon.write("plain.yaml", "# program: cordon:shell\ncordon: 1\nprogram: /bin/cat\n")
    with api.Sandbox(plain) as box:
        assert box.step("hi").text == "hi"
        pytest.raises(api.ShellError, box.spawn, "true").match("program: cordon:shell")
    pytest.raises(api.Refused, api.Sandbox({**BARE, "limts": {}}).start).match("did you mean")
    pytest.raises(api.NotInstalled, api.Sandbox(BARE, program=cordon.write(
        "bad", "#!/no/such", 0o755)).start)


def test_the_end_of_a_sandbox():
    spec = {**BARE, "grants": {"out": {"output": "/out"}}}
    with pytest.raises(KeyError), api.Sandbox(spec, bind={"out": "out"}) as box:
        box.run("echo kept >/out/a")
        job = box.spawn("sleep 600")
        raise KeyError
    assert Path("out/a").read_text() == "kept\n" and not job.running
    for call in job.wait, box.checkpoint, box.jobs, box.start, lambda: box.run("true"):
        pytest.raises(api.Closed, call)

    with api.Sandbox(BARE) as box:
        pytest.raises(api.Stopped, box.run, "echo; sleep 600", on_output=lambda *_: box.kill())
    with api.Sandbox(BARE) as box:
        if not (child := os.fork()):
            try:
                box.run("true")
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert box.finish().exit == 0
    api.Sandbox(BARE).start().forward(80)
    gc.collect()


def test_a_container_image_with_no_shell_and_its_fork(cordon):
    settings = {"Entrypoint": ["/bin/busybox", "false"], "Env": ["PATH=/bin", "A=b"],
                "WorkingDir": "/tmp", "User": "7:7"}
    for path, data in oci_files([tar(shell())], settings).items():
        cordon.write(f"layout/{path}", data)
    with api.Sandbox(image="oci:layout") as box:
        script = "echo $A $PWD $(busybox id -u)"
        assert box.run(["busybox", "sh", "-c", script]).text == "b /tmp 7\n"
        box.write_file("a", "kept")
        box.save("saved")
        with box.fork() as twin, api.Sandbox(image="oci:layout", checkpoint="saved") as resumed:
            assert twin.read_file("a") == resumed.read_file("a") == b"kept"
    pytest.raises(ValueError, api.Sandbox, BARE, image="oci:layout")

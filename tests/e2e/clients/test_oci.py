"""cordon-oci, called directly. with_containerd.py has the tests that need root."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from containers import RUNTIME, Runtime, bind, configure
from harness import host, wait_until
from processes import children_of, is_gone, name_of, state_of

WAITS = "echo up; sleep 1000"


@pytest.fixture
def runtime(cordon):
    instance = Runtime(cordon)
    yield instance
    instance.close()


@pytest.mark.svm_quick
def test_a_container_goes_through_its_states(runtime):
    bundle = runtime.bundle("echo up; cat; echo $(pwd) >&2; exit 7", process={"cwd": "/work"},
                            annotations={"team": "é"})
    pid = runtime.create(bundle)
    state = runtime.state()
    assert state == {"ociVersion": "1.0.2", "id": "c", "status": "created", "pid": pid,
                     "bundle": str(bundle), "annotations": {"team": "é"},
                     "created": state["created"]}
    assert children_of(pid) == {}
    assert "already exists" in runtime("create", "-b", bundle, "c").expect(1).err
    (bundle / "config.json").unlink()
    (bundle / "rootfs/bin/busybox").unlink()

    runtime("start", "c").expect()
    assert runtime.state()["status"] == "running"
    assert runtime.containers["c"].stdout.readline() == b"up\n"
    assert sorted(json.loads(runtime("ps", "--format", "json", "c").expect().out)) == sorted(
        [pid, *children_of(pid).values()])
    assert "because it is running" in runtime("start", "c").expect(1).err
    assert "is running" in runtime("delete", "c").expect(1).err

    outcome = runtime.wait(input=b"\x00\xff").expect(7)
    assert (outcome.stdout, outcome.err) == (b"\x00\xff", "/work\n")
    assert (runtime.state()["status"], runtime.state()["pid"]) == ("stopped", 0)
    assert "container not running" in runtime("kill", "c").expect(1).err
    runtime("kill", "--all", "c", "9").expect()
    runtime("delete", "c").expect()
    assert runtime.leftovers() == []
    for command in "state", "start", "kill", "delete":
        assert "does not exist" in runtime(command, "c").expect(1).err
    runtime("delete", "--force", "c").expect()


def test_arguments_and_variables_arrive_whole_and_only_in_the_guest(runtime):
    odd = ["", "no", "null", "010", "a\nb\t\"\\", "\x7f\x85\u2028😀“", "--trust", " x "]
    script = 'echo up; read x; printf "%s|" "$@" "$A" "$HOME" "$LD_PRELOAD" "$LANG"'
    pid = runtime.launch(runtime.bundle(process={
        "args": ["sh", "-c", script, "sh", *odd],
        "env": ["A=first", "A=hush=" + odd[5], "LD_PRELOAD=/hush"],
        "rlimits": [{"type": "RLIMIT_CORE", "hard": 2**64 - 1, "soft": 2**64 - 1}]}))
    assert b"hush" not in Path(f"/proc/{pid}/cmdline").read_bytes()
    assert runtime.wait().expect().out.split("|") == [
        *odd, "hush=" + odd[5], "/root", "/hush", "", ""]


@pytest.mark.parametrize("words, status", [
    ([], 143), (["SIGINT"], 130), (["kill"], 137), (["9", "--all"], 137)])
def test_kill_ends_the_whole_task(runtime, words, status):
    helpers = children_of(runtime.launch(runtime.bundle(WAITS))).values()
    runtime("kill", "c", *words).expect()
    runtime.wait().expect(status)
    runtime("delete", "c").expect()
    assert helpers and all(map(is_gone, helpers)) and runtime.leftovers() == []


def test_a_stopped_launcher_does_not_leave_its_guest_running(runtime):
    pid = runtime.launch(runtime.bundle(WAITS))
    pids = [pid, *children_of(pid).values()]
    runtime("kill", "c", "STOP").expect()
    wait_until(lambda: all(state_of(each) == "T" for each in pids))
    runtime("delete", "--force", "c").expect()
    assert all(map(is_gone, pids)) and runtime.leftovers() == []


def test_a_container_that_never_started_is_killed_or_deleted(runtime):
    runtime.create(runtime.bundle("echo ran"))
    runtime("kill", "c").expect()
    assert runtime.wait().expect(143).out == ""
    assert "because it is stopped" in runtime("start", "c").expect(1).err
    runtime("delete", "c").expect()
    runtime.create(runtime.bundle("echo ran"))
    runtime("delete", "c").expect()
    assert runtime.wait().expect(137).out == "" and runtime.leftovers() == []


def test_nothing_is_left_of_a_create_that_was_killed(runtime, cordon):
    bundle = runtime.bundle()
    with open(bundle / "rootfs/large", "wb") as large:
        large.truncate(1 << 30)
    creator = runtime.begin(bundle)
    wait_until(lambda: list(cordon.folder.glob("scratch/*/rootfs.tar")))
    creator.send_signal(signal.SIGSTOP)
    assert runtime.state()["status"] == "creating"
    creator.kill()
    creator.wait()
    assert runtime.state()["status"] == "stopped"
    runtime("delete", "c").expect()
    assert runtime.leftovers() == []


def test_a_pid_that_was_used_again_is_left_alone(runtime):
    runtime.create(runtime.bundle())
    runtime("kill", "c", "KILL").expect()
    runtime.wait()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        record = runtime.root / "c/cordon.json"
        record.write_text(json.dumps({**json.loads(record.read_text()), "pid": stranger.pid,
                                      "started": 1}))
        runtime("kill", "c", "KILL").expect(1)
        runtime("delete", "--force", "c").expect()
        assert stranger.poll() is None


def test_the_root_arrives_whole_and_its_links_stay_inside(runtime, cordon):
    private = cordon.write("private", "the host's")
    bundle = runtime.bundle("cd /; cat leak 2>&1; stat -c '%h %a' a; cat b long/* manifest.json; "
                            "ls pipe 2>&1; ls -d caf*")
    root = bundle / "rootfs"
    (root / "leak").symlink_to(private)
    (root / "a").write_text("linked\n")
    (root / "a").chmod(0o4751)
    os.link(root / "a", root / "b")
    os.mkfifo(root / "pipe")
    (root / "long").mkdir()
    (root / "long" / ("n" * 255)).write_text("long\n")
    (root / "manifest.json").write_text("[]\n")
    (root / os.fsdecode(b"caf\xe9")).touch()
    lines = runtime.run(bundle).expect().stdout.splitlines()
    assert b"No such file" in lines[0] and lines[5] == b"pipe"
    assert lines[1:5] == [b"2 4751", b"linked", b"long", b"[]"] and lines[6].startswith(b"caf")


@pytest.mark.parametrize("spec, message", [
    ({"files": ["/etc/passwd"]}, 'cannot have "files"'),
    ({"base": "/tmp/x"}, 'cannot have "base"'),
    ({"kernel": "/bin/sh"}, 'cannot have "kernel"'),
    ("cordon: 1\nprogram: /bin/sh\n",
     '/cordon.yaml:2:1: a container\'s spec cannot have "program"'),
    ("cordon: 1\nlimits: [", "/cordon.yaml:"),
    ("[]", "must start with"),
    ({"cordon": 2}, "version 1"),
    ({"limits": {"memroy": "1G"}}, '/cordon.yaml: unknown key "memroy": did you mean "memory"?'),
    ({"limits": {"memory": "1G"}}, "cap.yaml allows: use 1GiB of memory (was 512MiB)"),
    ({"grants": {"data": {"output": "/in"}}}, "asks for more"),
    ({"grants": {"other": {"input": "/in"}}}, "asks for more"),
    ({"grants": {"api": {"url": "https://api.test", "read": ["GET /**"]}}}, "api: read GET /**"),
    ({"grants": {"data": {"input": "/in"}}}, "no bind or mounts_under for the grant data"),
    ({"grants": {"api": {"url": "https://api.test", "secret": {"header": "Key"}}}},
     "no secret for the grant api"),
])
def test_an_image_gets_no_more_than_the_cap(runtime, cordon, spec, message):
    configure(cordon, {"grants": {
        "data": {"input": "/data"},
        "api": {"url": "https://api.test", "read": ["GET /a"], "secret": {"header": "Key"}}}})
    assert message in runtime.refusal(runtime.bundle(spec=spec))


def test_the_spec_and_its_ca_are_never_the_hosts(runtime, cordon, pki):
    outside = cordon.write("outside.yaml", "cordon: 1\nfiles: []\n")
    for target in outside, "../../outside.yaml":
        bundle = runtime.bundle("echo ran")
        (bundle / "rootfs/cordon.yaml").symlink_to(target)
        assert runtime.run(bundle).expect().out == "ran\n"
    bundle = runtime.bundle()
    os.mkfifo(bundle / "rootfs/cordon.yaml")
    assert "must be a regular file" in runtime.refusal(bundle)

    ca = cordon.write("ca.pem", pki.ca.read_bytes())
    configure(cordon, {"grants": {"api": {"url": "https://api.test", "ca": "ca.pem"}}})
    for path in str(ca), "../../ca.pem", "link":
        bundle = runtime.bundle(spec={"grants": {"api": {"url": "https://api.test", "ca": path}}})
        (bundle / "rootfs/link").symlink_to(ca)
        assert f"cannot find {path} in the container's image" in runtime.refusal(bundle)
    (bundle / "rootfs/link").unlink()
    (bundle / "rootfs/link").write_bytes(ca.read_bytes())
    runtime.run(bundle).expect()


def test_limits_are_the_lowest_of_cap_image_and_bundle(runtime, cordon):
    def memory(**keys):
        outcome = runtime.run(runtime.bundle("grep MemTotal /proc/meminfo", **keys))
        return int(outcome.expect().out.split()[1]) / 1024

    def limit(size):
        return {"resources": {"memory": {"limit": size}, "cpu": {"quota": -1}}}

    configure(cordon, {"limits": {"memory": "128M", "output": "100B"}})
    assert 96 < memory(linux=limit(1 << 40)) <= 128
    assert 64 < memory(spec={"limits": {"memory": "96M"}}, linux=limit(-1)) <= 96
    assert 32 < memory(spec={"limits": {"memory": "96M"}}, linux=limit(50_000_001)) <= 48
    assert "resource limits" in runtime.refusal(runtime.bundle(linux=limit(1 << 20)))
    assert "output" in runtime.run(runtime.bundle("yes")).expect(137).err
    pid = runtime.launch(runtime.bundle(WAITS, linux={"resources": {"cpu": {"quota": 25000}}}))
    assert b"\0--limit=cpu=25%\0" in Path(f"/proc/{pid}/cmdline").read_bytes()


@pytest.mark.parametrize("spec, cpu, lowered", [
    ({}, {"quota": 150000}, ["cpus=2", "cpu=150%"]),
    ({}, {"quota": 100000, "period": 50000}, ["cpus=2"]),
    ({}, {"quota": 800000}, []),
    ({}, {"cpus": "0-1,1,7"}, ["cpus=3"]),
    ({"limits": {"cpus": 2}}, {"quota": 250000}, []),
])
def test_a_quota_and_a_cpu_set_lower_the_vcpus_of_the_cap(runtime, cordon, spec, cpu, lowered):
    configure(cordon, {"limits": {"cpus": 4, "cpu": "300%"}})
    pid = runtime.launch(runtime.bundle(WAITS, spec=spec, linux={"resources": {"cpu": cpu}}))
    words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    assert [word.removeprefix("--limit=") for word in words if "--limit=" in word] == lowered


def test_a_greedy_bundle_gets_nothing(runtime, cordon):
    private = cordon.write("private/file", "the host's").parent
    hook = [{"path": "/bin/sh", "args": ["sh", "-c", f"touch {cordon.folder}/hooked"]}]
    outcome = runtime.run(runtime.bundle(
        "ls /host /dev/extra /etc/hosts; cat /etc/hostname",
        process={"capabilities": {"bounding": ["CAP_SYS_ADMIN"]}},
        hooks=dict.fromkeys(["prestart", "createRuntime", "poststart", "poststop"], hook),
        mounts=[bind(private, "/host"), bind(private / "file", "/etc/hostname"),
                {"type": "proc", "source": "proc", "destination": "/proc"}],
        linux={"devices": [{"path": "/dev/extra", "type": "c", "major": 1, "minor": 3}]}))
    assert outcome.out == "/etc/hosts\ncordon\n"
    assert not (cordon.folder / "hooked").exists()
    assert [line for line in outcome.err.splitlines() if line.startswith("cordon")] == [
        "cordon: the container gets no privilege on the host",
        "cordon: the container gets none of the host's devices",
        "cordon: the bundle's hooks are not run",
        "cordon: the mount at /host is left out, because no grant takes it"]
    assert runtime.log.read_text().count('"warning"') == 4


def test_the_operator_says_which_paths_a_grant_may_have(runtime, cordon):
    spec = {"grants": {"data": {"input": "/in"}, "report": {"output": "/out", "size": "1M"}}}
    data, private = cordon.write("data/file", "data\n").parent, cordon.write("volumes2/x", "")
    volume = cordon.folder / "volumes/one"
    volume.mkdir(parents=True)
    (volume.parent / "link").symlink_to(private.parent)
    configure(cordon, spec, grants={"data": {"bind": data}, "report": {"mounts_under": "volumes"}})

    def bundle(*mounts):
        return runtime.bundle("cp /in/file /out/copy", spec, mounts=mounts)

    assert "needs a bind mount or a volume at /out" in runtime.refusal(bundle())
    assert "read-only" in runtime.refusal(bundle(bind(volume, "/out", "ro")))
    for source in private.parent, volume.parent / "link", volume / "../..", volume / "missing":
        assert "takes what lies under" in runtime.refusal(bundle(bind(source, "/out")))
    outcome = runtime.run(bundle(bind(volume, "/out/"), bind(private.parent, "/in"))).expect()
    assert (volume / "copy").read_text() == "data\n"
    assert outcome.err == "cordon: the mount at /in is left out, because no grant takes it\n"


def test_the_operator_supplies_secrets_approvals_and_logs(runtime, cordon, mock):
    spec = {"grants": {"api": mock.grant(cordon, read=["GET /a"], write=["POST /a"],
                                         secret={"header": "Key"})}}
    configure(cordon, spec, logs="logs", approver="/bin/true",
              grants={"api": {"secret": f"file:{cordon.write('token', 'hush-hush')}"}})
    runtime.run(runtime.bundle(f"wget -qO- --post-data=x {mock.url}/a; wget -q {mock.url}/b", spec))
    [request] = mock.requests
    assert (request.method, request.headers["Key"]) == ("POST", "hush-hush")
    [log] = cordon.folder.glob("logs/c-*")
    cordon("log", "verify", log).expect()

    runtime.launch(runtime.bundle(f"echo up; read x; wget -q {mock.url}/a", spec))
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(str(runtime.root / "c/control"))
        control.sendall(b'{"op":"revoke","grant":"api"}\n')
        assert json.loads(control.makefile().readline())["ok"]
    runtime.wait().expect(1)
    assert len(mock.requests) == 1


def test_a_terminal_works_and_its_user_approves_nothing(runtime, cordon, mock):
    spec = {"grants": {"api": mock.grant(cordon, write=["POST /a"])}}
    configure(cordon, spec)
    bundle = runtime.bundle(f"stty size; read x; echo got $x; wget --post-data=x {mock.url}/a",
                            spec, {"terminal": True, "consoleSize": {"height": 30, "width": 90}})
    assert "--console-socket" in runtime.refusal(bundle)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(cordon.folder / "tty"))
        listener.listen()
        runtime.create(bundle, "--console-socket", cordon.folder / "tty")
        [master] = socket.recv_fds(listener.accept()[0], 100, 1)[1]
    runtime("start", "c").expect()
    with open(master, "r+b", buffering=0) as terminal:
        assert terminal.readline().strip() == b"30 90"
        terminal.write(b"y\n")
        seen = b""
        while b"403" not in seen:
            seen += terminal.readline()
        runtime.wait().expect(1)
    assert b"got y" in seen and b"approve write" not in seen and mock.requests == []


def test_a_pause_container_runs_no_code_and_no_vm(runtime):
    pid = runtime.create(runtime.bundle(
        "echo ran", annotations={"io.kubernetes.cri.container-type": "sandbox"}))
    runtime("start", "c").expect()
    assert runtime.state()["status"] == "running"
    assert (name_of(pid), children_of(pid)) == ("cordon-oci", {})
    runtime("kill", "c").expect()
    assert runtime.wait().expect().out == ""


@pytest.mark.parametrize("config, message", [
    ({"process": {"args": []}}, "process.args"),
    ({"process": {"args": [1]}}, "process.args"),
    ({"process": {"cwd": "here"}}, "process.cwd"),
    ({"process": {"env": ["A"]}}, "process.env[0]"),
    ({"process": {"args": ["/usr/bin/python3"]}}, "/usr/bin/python3 is not in"),
    ({"process": {"args": ["/bin"]}}, "is a folder"),
    ({"ociVersion": "2.0"}, "ociVersion"),
    ({"root": {"path": "nowhere"}}, "cannot open the container's root"),
    ({"linux": {"namespaces": [{"type": "network", "path": "/dev/null"}]}}, "network namespace"),
])
def test_a_bad_bundle_is_refused(runtime, config, message):
    assert message in runtime.refusal(runtime.bundle(**config))


def test_a_bad_configuration_is_refused(runtime, cordon):
    bundle = runtime.bundle()
    for keys, message in [({"version": 2}, "version: 1"), ({"caps": "x"}, 'unknown key "caps"'),
                          ({"require_hardware": "maybe"}, "true or false"),
                          ({"grants": {"a": {"path": "/"}}}, 'unknown key "path"'),
                          ({"scratch": "nowhere"}, "cannot make a scratch folder")]:
        configure(cordon, **keys)
        assert message in runtime.refusal(bundle)
    for name in "oci.yaml", "cap.yaml":
        configure(cordon)
        (cordon.folder / name).chmod(0o666)
        assert f"{name} decides what containers may do" in runtime.refusal(bundle)
    runtime.config.unlink()
    assert "cannot open" in runtime.refusal(bundle)


def test_commands_that_are_absent_or_wrong_say_so(runtime):
    for command in "exec", "pause", "resume", "update", "checkpoint", "restore", "events", "run":
        runtime(command, "--process", "x", "c").expect(1)
        assert runtime.last_error().startswith(f"cordon: {command} is not supported: ")
    for words, message in [(["state", "../c"], "not a container id"), (["state"], "one container"),
                           (["delete", "-f", ".."], "not a container id"),
                           (["kill", "c", "SIGNOT"], "unknown signal"), (["x\ny"], "x\\ny"),
                           (["create", "--what", "c"], "--what"), ([], "no command"),
                           (["create", "--preserve-fds", "1", "c"], "three streams")]:
        assert message in runtime(*words).expect(1).err
    assert host(RUNTIME, "--version").expect().out.startswith("cordon-oci version ")
    assert host(RUNTIME, "--help").expect().out.startswith("Usage: cordon-oci")

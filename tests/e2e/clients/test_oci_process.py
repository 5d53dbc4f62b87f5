"""cordon-oci and the container's process: its user, its signals, and the root that it reuses."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from containers import RUNTIME, Runtime, configure
from harness import finish, host, wait_until
from processes import children_of


@pytest.fixture
def runtime(cordon):
    instance = Runtime(cordon)
    yield instance
    instance.close()


def test_the_process_has_its_user_and_files_their_owners(runtime):
    bundle = runtime.bundle("echo $(id -u) $(id -G) $HOME $(stat -c%u /etc/passwd)", process={
        "user": {"uid": 70, "gid": 71, "additionalGids": [71, 2000]}})
    (bundle / "rootfs/etc").mkdir()
    (bundle / "rootfs/etc/passwd").write_text("db:x:70:71::/var/db:/bin/sh\n")
    assert runtime.run(bundle).expect().out == f"70 71 2000 /var/db {os.getuid()}\n"


@pytest.mark.parametrize("name, number", [("TERM", 15), ("SIGQUIT", 3), ("WINCH", 28), ("37", 37)])
@pytest.mark.parametrize("waits", ["sleep 1000 & wait", "while :; do :; done"])
def test_a_stop_signal_reaches_the_program_which_ends_in_its_own_time(runtime, name, number, waits):
    script = f"trap 'sleep 0.1; echo bye; exit 7' {number}; echo up; {waits}"
    runtime.launch(runtime.bundle(script))
    runtime("kill", "--all", "c", name).expect()
    assert runtime.wait().expect(7).out == "bye\n"


def test_a_program_that_ignores_its_stop_signal_runs_until_it_is_killed(runtime):
    runtime.launch(runtime.bundle("trap 'echo no' TERM; echo up; while :; do sleep 0.05; done"))
    for _ in range(2):
        runtime("kill", "c").expect()
        assert runtime.containers["c"].stdout.readline() == b"no\n"
    runtime("kill", "c", "KILL").expect()
    runtime.wait().expect(137)


def test_without_the_option_no_signal_reaches_a_program(cordon):
    spec, script = cordon.shell_spec(), "trap 'exit 7' TERM; echo up; sleep 1000 & wait"
    for options, status in ([], 143), (["--forward-signals"], 7):
        task = cordon.start("run", *options, spec, "--", script)
        assert task.stdout.readline() == b"up\n"
        task.send_signal(signal.SIGTERM)
        finish(task).expect(status)
    assert "no --warm" in cordon.run("--forward-signals", "--warm", spec).expect(125).err


def test_every_process_has_the_oom_score(runtime):
    pid = runtime.launch(runtime.bundle("echo up; sleep 1000", process={"oomScoreAdj": 876}))
    for each in pid, *children_of(pid).values():
        assert Path(f"/proc/{each}/oom_score_adj").read_text() == "876\n"


@pytest.mark.parametrize("config, said", [
    ({"process": {"oomScoreAdj": 1001}}, "oomScoreAdj"),
    ({"process": {"user": {"uid": -1}}}, "process.user"),
    ({"process": {"user": {"additionalGids": ["a"]}}}, "additionalGids[0]"),
    ({"linux": {"cgroupsPath": "/not/a/scope"}}, "SLICE:PREFIX:NAME"),
])
def test_a_bad_value_is_refused(runtime, config, said):
    assert said in runtime.refusal(runtime.bundle(**config))


def test_features_says_what_is_there_and_what_is_not():
    features = json.loads(host(RUNTIME, "features").expect().out)
    assert (features["ociVersionMin"], features["hooks"]) == ("1.0.0", [])
    assert features["linux"]["cgroup"]["systemd"] and not features["linux"]["seccomp"]["enabled"]


def test_a_root_is_packed_and_built_once_and_no_variable_stays_behind(runtime, cordon):
    configure(cordon, cache="cache")
    store = cordon.folder / "cache/cordon/bases"
    bundle = runtime.bundle("cat /note; echo $TOKEN",
                            process={"env": ["PATH=/bin", "TOKEN=hush-1"]})
    note = cordon.write(bundle / "rootfs/note", "one ")
    wait_until(lambda: time.time() > note.stat().st_ctime + 3.1)

    def stored():
        return {path.name: path.stat().st_ino for path in store.iterdir() if path.suffix != ".name"}

    assert runtime.run(bundle).expect().out == "one hush-1\n"
    first = stored()
    assert sorted(Path(name).suffix for name in first) == [".base", ".root", ".tar"]
    assert not any(b"hush-1" in path.read_bytes() for path in store.iterdir())

    trace = cordon.folder / "trace"
    host("strace", "-f", "-b", "execve", "-y", "-o", trace, "-e", "trace=read",
         *runtime.command("create", "--bundle", bundle, "--pid-file", "/proc/none", "traced"),
         env=cordon.env).expect(1)
    assert "config.json" in trace.read_text() and "rootfs/bin/busybox" not in trace.read_text()
    assert runtime.run(bundle).expect().out == "one hush-1\n" and stored() == first

    before = note.stat()
    note.write_text("two ")
    os.utime(note, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert runtime.run(bundle).expect().out == "two hush-1\n"

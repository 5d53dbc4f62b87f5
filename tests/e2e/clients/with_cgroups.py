"""linux.cgroupsPath under both drivers. It needs root, so `make test-containerd` runs it."""

import os
import subprocess
from pathlib import Path

import pytest

from containers import Runtime
from harness import SYSTEM_PATH, host, kill_group, start, wait_until
from processes import children_of

CGROUPS = Path("/sys/fs/cgroup")
WAITS = "echo up; sleep 1000"

BUS = """<busconfig><listen>unix:path=/run/user/0/bus</listen><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""


@pytest.fixture
def runtime(cordon):
    assert os.uname().nodename == "node", "use `make test-containerd`"
    instance = Runtime(cordon)
    yield instance
    instance.close()


def groups_of_task(pid, hierarchy=""):
    """The cgroups of a launcher and its helpers, in one hierarchy."""
    lines = [line.split(":", 2) for each in (pid, *children_of(pid).values())
             for line in Path(f"/proc/{each}/cgroup").read_text().splitlines()]
    assert children_of(pid)
    return {path for _, name, path in lines if name == hierarchy}


@pytest.mark.parametrize("path, group", [("/pods/a/b", "/pods/a/b"), ("a", "/cordon/a"),
                                         ("/../../up", "/up")])
def test_the_cgroupfs_driver(runtime, path, group):
    runtime.driver = []
    pid = runtime.launch(runtime.bundle(WAITS, linux={"cgroupsPath": path}))
    assert groups_of_task(pid) == {group}
    runtime("delete", "--force", "c").expect()
    assert not (CGROUPS / group[1:]).exists() and (CGROUPS / group[1:]).parent.exists()


def test_every_hierarchy_of_version_1_is_joined(runtime):
    """The host's own may hold its limits, so tests/private-node has made one for this."""
    runtime.driver = []
    host("sh", "-ec", f"""mount -t tmpfs hybrid {CGROUPS}; cd {CGROUPS}; mkdir unified old
         mount -t cgroup2 none unified; mount -t cgroup -o none,name=$0 none old""",
         os.environ["PRIVATE_HIERARCHY"]).expect()
    try:
        pid = runtime.launch(runtime.bundle(WAITS, linux={"cgroupsPath": "/hybrid"}))
        assert groups_of_task(pid) == {"/hybrid"}
        assert groups_of_task(pid, f"name={os.environ['PRIVATE_HIERARCHY']}") == {"/hybrid"}
        runtime("delete", "--force", "c").expect()
        assert not list(CGROUPS.glob("*/hybrid"))
    finally:
        host("sh", "-ec", f"umount {CGROUPS}/unified {CGROUPS}/old {CGROUPS}").expect()


@pytest.fixture
def systemd(cordon):
    """A user's systemd, which has the same interface as the system's, on a bus of its own."""
    for folder in "/run/systemd/system", "/run/user/0", CGROUPS / "manager":
        os.makedirs(folder, exist_ok=True)
    for unit, text in {"default.target": "Wants=dbus.socket dbus.service",
                       "dbus.socket": "[Socket]\nListenStream=/run/user/0/bus",
                       "dbus.service": "[Service]\nExecStart=/usr/bin/dbus-daemon --nofork "
                                       f"--address=systemd: --config-file={cordon.folder}/bus"
                       }.items():
        cordon.write(f"units/{unit}", f"[Unit]\nDefaultDependencies=no\n{text}\n")
    cordon.write("bus", BUS)

    cordon.env["DBUS_SYSTEM_BUS_ADDRESS"] = "unix:path=/run/user/0/bus"
    manager = start(["sh", "-c", f"echo $$ >{CGROUPS}/manager/cgroup.procs; "
                                 "exec /lib/systemd/systemd --user"],
                    env={"PATH": SYSTEM_PATH, "HOME": str(cordon.folder),
                         "XDG_RUNTIME_DIR": "/run/user/0",
                         "SYSTEMD_UNIT_PATH": str(cordon.folder / "units")},
                    stdin=subprocess.DEVNULL, stdout=None, stderr=None)
    try:
        wait_until(lambda: not host("busctl", "status", "org.freedesktop.systemd1",
                                    env=cordon.env).status)
        yield
    finally:
        (CGROUPS / "manager/cgroup.kill").write_text("1")
        kill_group(manager)


def test_the_systemd_driver(systemd, runtime):
    bundle = runtime.bundle(WAITS, linux={"cgroupsPath": "kubepods-burstable.slice:cri:abc"})
    scope = "/manager/kubepods.slice/kubepods-burstable.slice/cri-abc.scope"
    assert groups_of_task(runtime.launch(bundle)) == {scope}
    assert runtime.begin(bundle, name="twin").wait() == 1
    assert "systemd did not make cri-abc.scope" in runtime.last_error()

    runtime("delete", "--force", "c").expect()
    runtime.wait()
    wait_until(lambda: not (CGROUPS / scope[1:]).exists())


def test_the_systemd_driver_says_when_there_is_no_systemd(runtime):
    said = runtime.refusal(runtime.bundle(linux={"cgroupsPath": "system.slice:cri:abc"}))
    assert "systemd did not make cri-abc.scope" in said

"""Root folders, bundles and the operator's files, for the tests of cordon-oci."""

import ctypes
import json
import os
import shutil
import subprocess

from harness import BUILD, BUSYBOX, finish, host, start

RUNTIME = BUILD / "cordon-oci"
PR_SET_CHILD_SUBREAPER = 36


def make_rootfs(folder, spec=None):
    """busybox, and the image's spec if there is one: a dictionary or text."""
    (folder / "bin").mkdir(parents=True)
    shutil.copy(BUSYBOX, folder / "bin/busybox")
    for name in "sh", "cat", "sleep":
        (folder / "bin" / name).symlink_to("/bin/busybox")
    if spec is not None:
        text = spec if isinstance(spec, str) else json.dumps({"cordon": 1, **spec})
        (folder / "cordon.yaml").write_text(text)
    return folder


def configure(cordon, cap=None, **keys):
    """Writes the operator's files, and returns the configuration's path."""
    (cordon.folder / "scratch").mkdir(exist_ok=True)
    cordon.write("cap.yaml", json.dumps({"cordon": 1, "spawn": True, **(cap or {})}))
    config = {"version": 1, "cap": "cap.yaml", "scratch": "scratch", **keys}
    return cordon.write("oci.yaml", json.dumps(config, default=str))


def bind(source, destination, *options):
    return {"type": "bind", "source": str(source), "destination": destination,
            "options": ["rbind", *options]}


class Runtime:
    """Calls cordon-oci as containerd's shim does, and like it becomes each container's parent."""

    def __init__(self, cordon):
        self.cordon = cordon
        self.root = cordon.folder / "state"
        self.log = cordon.folder / "log.json"
        self.config = configure(cordon)
        self.containers = {}
        self.driver = ["--systemd-cgroup"]
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)

    def command(self, *args):
        return [RUNTIME, "--root", self.root, "--log", self.log, "--log-format", "json",
                *self.driver, "--config", self.config, *args]

    def __call__(self, *args):
        return host(*self.command(*args), env=self.cordon.env)

    def bundle(self, script="", spec=None, process=None, **config):
        folder = self.cordon.new_path("bundle")
        make_rootfs(folder / "rootfs", spec)
        process = {"args": ["sh", "-c", script], "env": ["PATH=/bin"], "cwd": "/",
                   **(process or {})}
        (folder / "config.json").write_text(json.dumps(
            {"ociVersion": "1.0.2", "root": {"path": "rootfs"}, "process": process, **config}))
        return folder

    def begin(self, bundle, *options, name="c", **streams):
        return start(self.command("create", "--bundle", bundle, "--pid-file", bundle / "pid",
                                  "--no-pivot", *options, name), env=self.cordon.env, **streams)

    def create(self, bundle, *options, name="c", **streams):
        """Returns the pid. The container has the pipes of containers[name]."""
        __tracebackhide__ = True
        creator = self.begin(bundle, *options, name=name, **streams)
        assert creator.wait() == 0, self.last_error()
        creator.container_pid = int((bundle / "pid").read_text())
        self.containers[name] = creator
        return creator.container_pid

    def launch(self, bundle, name="c"):
        """Starts a container whose script prints a line first, and waits for that."""
        pid = self.create(bundle, name=name)
        self("start", name).expect()
        assert self.containers[name].stdout.readline()
        return pid

    def wait(self, name="c", input=None):
        creator = self.containers.pop(name)
        outcome = finish(creator, input)
        status = os.waitstatus_to_exitcode(os.waitpid(creator.container_pid, 0)[1])
        outcome.status = status if status >= 0 else 128 - status
        return outcome

    def run(self, bundle, input=None):
        __tracebackhide__ = True
        self.create(bundle)
        self("start", "c").expect()
        outcome = self.wait(input=input)
        self("delete", "c").expect()
        assert self.leftovers() == []
        return outcome

    def refusal(self, bundle):
        """The message that containerd would show."""
        __tracebackhide__ = True
        assert self.begin(bundle, stdout=subprocess.DEVNULL).wait() == 1
        assert self.leftovers() == [] and not (bundle / "pid").exists()
        return self.last_error()

    def last_error(self):
        entries = [json.loads(line) for line in self.log.read_text().splitlines()]
        return [entry["msg"] for entry in entries if entry["level"] == "error"][-1]

    def state(self, name="c"):
        return json.loads(self("state", name).expect().out)

    def leftovers(self):
        return [*self.root.glob("*"), *(self.cordon.folder / "scratch").iterdir()]

    def close(self):
        for folder in list(self.root.glob("*")):
            self("delete", "--force", folder.name)
        for name in list(self.containers):
            self.wait(name)
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0)

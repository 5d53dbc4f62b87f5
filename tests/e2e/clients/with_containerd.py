"""cordon-oci under Debian's containerd. It needs root, so `make test-containerd` runs it.

The daemon has its own folders, socket and namespace, and no CRI. Its shims put their sockets under
/run whatever it is told, so it also has its own /run, and its own network. tests/private-node gives
it cgroups of its own.
"""

import hashlib
import io
import json
import os
import signal
import tarfile
from pathlib import Path

import pytest

from containers import RUNTIME, configure, make_rootfs
from harness import PYTHON, SYSTEM_PATH, finish, host, kill_group, start, wait_until
from processes import children_of, is_gone, name_of

WAITS = "echo up; sleep 1000"
API = {"url": "http://api.test:8080", "address": "127.0.0.0/8", "read": ["GET /**"]}
GRANTS = {"api": API, "report": {"output": "/out", "size": "1M"}}
IMAGES = {"plain": None, "report": {"grants": {"report": GRANTS["report"]}},
          "api": {"grants": {"api": API}}, "greedy": {"limits": {"memory": "8G"}}}

CONFIG = """
version = 2
root = "{folder}/root"
state = "{folder}/state"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
[grpc]
address = "{folder}/sock"
"""

# /etc/resolv.conf is often a link into /run.
DAEMON = """
resolver=$(realpath -m /etc/resolv.conf)
mount -t tmpfs run /run
case $resolver in /run/*) install -D /dev/null "$resolver" ;; esac
exec containerd --config "$0"
"""

# What a pod's network offers: a resolver that gives its own address for any name, and a web server.
POD_SERVICES = r"""
import socket, threading, http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nthe pod's\n")
web = http.server.socketserver.TCPServer(("127.0.0.1", 8080), Handler)
threading.Thread(target=web.serve_forever).start()
dns = socket.socket(type=socket.SOCK_DGRAM)
dns.bind(("127.0.0.9", 53))
print("up", flush=True)
while True:
    query, peer = dns.recvfrom(512)
    question = query[12:query.index(0, 12) + 5]
    record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x7f\0\0\1" if question[-3] == 1 else b""
    counts = bytes([0, 1, 0, bool(record), 0, 0, 0, 0])
    dns.sendto(query[:2] + b"\x81\x80" + counts + question + record, peer)
"""


def save_image(cordon, name, spec):
    """An archive as `docker save` writes it."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        tar.add(make_rootfs(cordon.new_path("rootfs"), spec), ".")
    settings = {"architecture": "amd64", "os": "linux",
                "config": {"Env": ["PATH=/bin", "WHO=image"], "WorkingDir": "/bin",
                           "Cmd": ["sh", "-c", "echo $WHO $(pwd) $(hostname)"]},
                "rootfs": {"type": "layers",
                           "diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"]}}
    manifest = [{"Config": "config.json", "Layers": ["layer.tar"],
                 "RepoTags": [f"cordon.test/{name}:1"]}]
    path = cordon.new_path(name, ".tar")
    with tarfile.open(path, "w") as tar:
        for member, content in (("layer.tar", layer.getvalue()),
                                ("config.json", json.dumps(settings).encode()),
                                ("manifest.json", json.dumps(manifest).encode())):
            info = tarfile.TarInfo(member)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


class Containerd:
    def __init__(self, cordon):
        self.folder = cordon.folder
        (self.folder / "volumes").mkdir()
        cordon.write("resolv.conf", "nameserver 127.0.0.9\n")
        operator = configure(cordon, {"grants": GRANTS}, resolv_conf="resolv.conf",
                             grants={"report": {"mounts_under": "volumes"}})
        config = cordon.write("containerd.toml", CONFIG.format(folder=self.folder))
        with open(self.folder / "containerd.log", "w") as log:
            self.daemon = start(
                ["unshare", "--mount", "--net", "sh", "-ec", DAEMON, config],
                env={**cordon.env, "CORDON_OCI_CONFIG": str(operator)}, stdout=log, stderr=log)

    def command(self, *args):
        return ["ctr", "--address", self.folder / "sock", "--namespace", "cordon-test", *args]

    def __call__(self, *args):
        return host(*self.command(*args))

    def run_command(self, script, *options, image="plain", name="c"):
        return self.command("run", "--rm", "--snapshotter", "native", "--runc-binary", RUNTIME,
                            "--runc-root", self.folder / "runtime", "--fifo-dir",
                            self.folder / "fifo", *options, f"cordon.test/{image}:1", name,
                            *(["sh", "-c", script] if script else []))

    def begin(self, *args, **keys):
        return start(self.run_command(*args, **keys), env={"PATH": SYSTEM_PATH})

    def run(self, *args, input=None, **keys):
        return finish(self.begin(*args, **keys), input)

    def tasks(self):
        rows = [line.split() for line in self("tasks", "list").expect().out.splitlines()[1:]]
        return {name: (int(pid), status) for name, pid, status in rows}

    def processes(self):
        """The shims and all that they have started, which share the daemon's /run."""
        def run_of(pid):
            try:
                return os.stat(f"/proc/{pid}/root/run").st_dev
            except OSError:
                return None

        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        ours = os.stat(f"/proc/{self.daemon.pid}/root/run").st_dev
        assert ours != os.stat("/run").st_dev
        return [pid for pid in pids if run_of(pid) == ours and pid != self.daemon.pid]

    def leftovers(self):
        mounts = Path(f"/proc/{self.daemon.pid}/mounts").read_text().splitlines()
        return [*self.tasks(), *self("containers", "list", "-q").expect().out.split(),
                *(line for line in mounts if str(self.folder) in line),
                *(path for pattern in ("runtime/*/*", "scratch/*", "state/*.task/*/*")
                  for path in self.folder.glob(pattern))]


@pytest.fixture(scope="module")
def daemon(module_cordon):
    assert os.uname().nodename == "node", "use `make test-containerd`"
    containerd = Containerd(module_cordon)
    try:
        wait_until(lambda: (containerd.folder / "sock").exists() or containerd.daemon.poll())
        assert not containerd.daemon.poll(), (containerd.folder / "containerd.log").read_text()
        for name, spec in IMAGES.items():
            containerd("images", "import", "--snapshotter", "native",
                       save_image(module_cordon, name, spec)).expect()
        yield containerd
    finally:
        kill_group(containerd.daemon)


@pytest.fixture
def ctr(daemon):
    """Every test must leave nothing: no process, mount, state or scratch file."""
    yield daemon
    left = daemon.leftovers()
    for name in daemon.tasks():
        daemon("tasks", "delete", "--force", name)
    for name in daemon("containers", "list", "-q").out.split():
        daemon("containers", "delete", name)
    assert left == []
    wait_until(lambda: not daemon.processes())


def test_output_and_exit_status(ctr):
    outcome = ctr.run(None).expect()
    assert (outcome.out, outcome.err) == ("image /bin cordon\n", "")
    outcome = ctr.run("read x; echo $x $WHO; pwd >&2; exit 42", "--env", "WHO=caller",
                      "--cwd", "/a", input="hello\n").expect(42)
    assert (outcome.out, outcome.err) == ("hello caller\n", "/a\n")


@pytest.mark.parametrize("options, status", [([], 143), (["--signal", "KILL", "--all"], 137),
                                             (None, 137)])
def test_kill(ctr, options, status):
    client = ctr.begin(WAITS)
    assert client.stdout.readline() == b"up\n"
    pid, state = ctr.tasks()["c"]
    helpers = children_of(pid).values()
    assert (name_of(pid), state) == ("cordon", "RUNNING")
    assert any("kvm-vm" in os.readlink(fd) for helper in helpers
               for fd in Path(f"/proc/{helper}/fd").iterdir())
    assert {pid, *helpers} <= set(ctr.processes())
    assert os.readlink(f"/proc/{pid}/ns/net") != os.readlink(f"/proc/{ctr.daemon.pid}/ns/net")
    if options is None:
        os.kill(pid, signal.SIGKILL)
    else:
        ctr("tasks", "kill", *options, "c").expect()
    finish(client).expect(status)
    assert all(map(is_gone, [pid, *helpers]))


def test_what_is_absent_is_refused_and_the_task_goes_on(ctr):
    client = ctr.begin("echo up; read x; exit 3")
    assert client.stdout.readline() == b"up\n"
    assert "exec is not supported" in ctr("tasks", "exec", "--fifo-dir", ctr.folder / "fifo",
                                          "--exec-id", "e", "c", "sh").expect(1).err
    assert "pause is not supported" in ctr("tasks", "pause", "c").expect(1).err
    assert str(ctr.tasks()["c"][0]) in ctr("tasks", "ps", "c").expect().out
    finish(client, "\n").expect(3)


def test_ctr_shows_why_a_container_was_refused(ctr):
    assert "allows: use 8GiB of memory" in ctr.run("true", image="greedy").expect(1).err


def test_privilege_devices_and_host_paths_are_withheld(ctr, cordon):
    private = cordon.write("private/file", "").parent
    outcome = ctr.run("ls /host/file /dev/kvm; grep MemTotal /proc/meminfo", "--privileged",
                      "--device", "/dev/kvm", "--memory-limit", 64 << 20,
                      "--mount", f"type=bind,src={private},dst=/host,options=rbind").expect()
    assert outcome.err.count("No such file") == 2
    assert all(word in outcome.err for word in ("no privilege", "devices", "mount at /host"))
    assert 48 << 10 < int(outcome.out.split()[1]) <= 64 << 10


def test_a_mount_that_a_grant_takes(ctr):
    ctr.run("echo done >/out/file", "--mount",
            f"type=bind,src={ctr.folder}/volumes,dst=/out,options=rbind", image="report").expect()
    assert (ctr.folder / "volumes/file").read_text() == "done\n"


def test_a_terminal(ctr):
    master, slave = os.openpty()
    client = start(ctr.run_command("test -t 0 && echo up; read x; exit $x", "--tty"),
                   env={"PATH": SYSTEM_PATH}, stdin=slave, stdout=slave, stderr=slave)
    os.close(slave)
    with open(master, "r+b", buffering=0) as terminal:
        assert terminal.readline().strip() == b"up"
        terminal.write(b"5\r")
        finish(client).expect(5)


def test_a_pod_has_its_own_network_and_resolver(ctr):
    services = start(["unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$0" -c "$1"',
                      PYTHON, POD_SERVICES], env={"PATH": SYSTEM_PATH})
    try:
        assert services.stdout.readline() == b"up\n"
        pause = ctr.begin(WAITS, "--annotation", "io.kubernetes.cri.container-type=sandbox",
                          "--with-ns", f"network:/proc/{services.pid}/ns/net", name="pod")
        wait_until(lambda: ctr.tasks().get("pod", (0, ""))[1] == "RUNNING")
        network = f"network:/proc/{ctr.tasks()['pod'][0]}/ns/net"
        fetch = f"wget -qO- {API['url']}/"
        assert ctr.run(fetch, "--with-ns", network, image="api").expect().out == "the pod's\n"
        assert "502" in ctr.run(fetch, image="api").expect(1).err
        ctr.run(fetch, "--with-ns", network).expect(1)
        ctr("tasks", "kill", "pod").expect()
        assert finish(pause).expect().out == ""
    finally:
        kill_group(services)

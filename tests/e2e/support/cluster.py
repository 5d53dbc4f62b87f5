"""A Kubernetes cluster of one node. It must run under tests/private-node, which ends all of it."""

import json
import os
import subprocess
import time
from pathlib import Path

from containers import RUNTIME
from harness import SYSTEM_PATH, host, kill_group, start, wait_until

PROGRAMS = Path(os.environ["KUBERNETES"])
NODE_ADDRESS = "10.88.0.1"
TOKEN = "a-token-for-this-test"

CONTAINERD = """
version = 2
root = "{folder}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "cordon.test/pause:1"
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/usr/lib/cni"
    conf_dir = "{folder}/cni"
  [plugins."io.containerd.grpc.v1.cri".containerd]
    default_runtime_name = "runc"
    [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
      runtime_type = "io.containerd.runc.v2"
    [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.cordon]
      runtime_type = "io.containerd.runc.v2"
      [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.cordon.options]
        BinaryName = "{runtime}"
"""

# The kubelet insists on these. It is shown files that hold them, and the host keeps its own.
KERNEL_SETTINGS = {"vm/overcommit_memory": 1, "vm/panic_on_oom": 0, "kernel/panic": 10,
                   "kernel/panic_on_oops": 1, "kernel/keys/root_maxkeys": 1000000,
                   "kernel/keys/root_maxbytes": 25000000}


class Cluster:
    def __init__(self, cordon, operator):
        assert os.uname().nodename == "node", "use `make test-kubernetes`"
        self.cordon, self.folder, self.daemons = cordon, cordon.folder, {}
        self.env = {**cordon.env, "PATH": f"{PROGRAMS}:{SYSTEM_PATH}",
                    "CORDON_OCI_CONFIG": str(operator),
                    "KUBECONFIG": str(self.folder / "kubeconfig")}

    def write(self, name, value):
        return self.cordon.write(name, json.dumps(value, default=str))

    def spawn(self, name, *args):
        with open(self.folder / f"{name}.log", "w") as log:
            self.daemons[name] = start([name, *args], env=self.env, stdin=subprocess.DEVNULL,
                                       stdout=log, stderr=log)

    def wait(self, condition):
        def checked():
            for name, daemon in self.daemons.items():
                assert daemon.poll() is None, (self.folder / f"{name}.log").read_text()[-3000:]
            # A look may start kubectl, which is heavy.
            return condition() or time.sleep(0.5)
        return wait_until(checked, 240)

    def kubectl(self, *args, input=None):
        return host("kubectl", *args, input=input, env=self.env, timeout=240)

    def apply(self, manifest):
        self.kubectl("apply", "--validate=false", "-f-", input=json.dumps(manifest)).expect()

    def get(self, *args):
        return json.loads(self.kubectl("get", "-ojson", *args).expect().out)

    def prepare_node(self):
        for name, value in KERNEL_SETTINGS.items():
            host("mount", "--bind", self.cordon.write(f"sysctl/{name}", f"{value}\n"),
                 f"/proc/sys/{name}").expect()
        for path in "/var/lib", "/var/log":
            host("mount", "-t", "tmpfs", "node", path).expect()
        host("mount", "--make-rshared", "/").expect()
        host("ip", "link", "add", "name", "pods", "type", "bridge").expect()
        host("ip", "address", "add", f"{NODE_ADDRESS}/24", "dev", "pods").expect()
        host("ip", "link", "set", "pods", "up").expect()
        self.write("cni/pods.conflist", {"cniVersion": "0.4.0", "name": "pods", "plugins": [{
            "type": "bridge", "bridge": "pods",
            "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "gateway": NODE_ADDRESS}}]})

    def start_control_plane(self):
        key, certificate = self.folder / "accounts.key", self.folder / "pki/apiserver.crt"
        host("openssl", "genrsa", "-out", key, "2048").expect()
        tokens = self.cordon.write("tokens", f"{TOKEN},admin,1,system:masters\n")
        self.write("kubeconfig", {
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:6443",
                                                      "certificate-authority": certificate}}],
            "users": [{"name": "test", "user": {"token": TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]})

        self.spawn("etcd", f"--data-dir={self.folder}/etcd", "--unsafe-no-fsync",
                   "--listen-client-urls=http://127.0.0.1:2379",
                   "--advertise-client-urls=http://127.0.0.1:2379",
                   "--listen-peer-urls=http://127.0.0.1:2380")
        self.spawn("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
                   "--bind-address=127.0.0.1", f"--advertise-address={NODE_ADDRESS}",
                   f"--cert-dir={certificate.parent}", f"--token-auth-file={tokens}",
                   "--service-cluster-ip-range=10.89.0.0/24", "--service-account-issuer=test",
                   f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}",
                   "--kubelet-preferred-address-types=InternalIP")
        self.wait(lambda: certificate.exists() and not self.kubectl("get", "--raw=/readyz").status)

        client = [f"--kubeconfig={self.env['KUBECONFIG']}", "--leader-elect=false",
                  "--secure-port=0"]
        self.spawn("kube-scheduler", *client)
        self.spawn("kube-controller-manager", *client, f"--root-ca-file={certificate}",
                   "--controllers=job,garbagecollector,serviceaccount,root-ca-cert-publisher,"
                   "nodelifecycle", f"--flex-volume-plugin-dir={self.folder}/plugins")

    def start_containerd(self, archives):
        config = CONTAINERD.format(folder=self.folder, runtime=RUNTIME)
        self.spawn("containerd", "--config", self.cordon.write("containerd.toml", config))
        self.wait(Path("/run/containerd/containerd.sock").exists)
        for archive in archives:
            host("ctr", "--namespace=k8s.io", "images", "import", archive).expect()

    def start_kubelet(self):
        config = self.write("kubelet.json", {
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"}, "address": NODE_ADDRESS,
            "cgroupDriver": "cgroupfs", "cgroupsPerQOS": False, "enforceNodeAllocatable": [],
            "protectKernelDefaults": True, "oomScoreAdj": 0, "failSwapOn": False,
            "makeIPTablesUtilChains": False, "resolvConf": "", "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "0%"}, "volumePluginDir": self.folder / "plugins",
            "localStorageCapacityIsolation": False})
        self.spawn("kubelet", f"--config={config}", f"--kubeconfig={self.env['KUBECONFIG']}",
                   f"--node-ip={NODE_ADDRESS}", "--node-labels=cordon=true")
        self.wait(lambda: " Ready " in self.kubectl("get", "nodes").out)
        self.wait(lambda: not self.kubectl("get", "serviceaccount", "default").status)

    def stop(self):
        for daemon in self.daemons.values():
            kill_group(daemon)

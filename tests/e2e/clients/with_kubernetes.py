"""cordon-oci under a real kubelet, scheduler and API server. `make test-kubernetes` runs it."""

import json
import re
import urllib.request
from pathlib import Path

import pytest
import yaml

from cluster import NODE_ADDRESS, Cluster
from containers import configure
from harness import ROOT
from layers import docker_files, entry, packed, shell, symlink, tar
from processes import name_of
from servers import Mock

pytestmark = pytest.mark.timeout(900)

SECRET = "a-secret-of-the-operators"


def image(cordon, name, grants=None, **settings):
    spec = json.dumps({"cordon": 1, "grants": grants or {}}).encode()
    layer = tar(shell(), symlink("bin/sh", "busybox"), entry("cordon.yaml", spec),
                entry("site/index.html", b"from a pod\n"))
    files = docker_files([layer], {"Env": ["PATH=/bin"], "Cmd": ["sh"], **settings})
    manifest = json.loads(files["manifest.json"])
    manifest[0]["RepoTags"] = [f"cordon.test/{name}:1"]
    files["manifest.json"] = json.dumps(manifest).encode()
    return cordon.write(f"{name}.tar", packed(files))


def documented_runtime_class():
    page = (ROOT / "docs/containers.md").read_text()
    return next(yaml.safe_load_all(re.search(r"apiVersion: node\.k8s\.io.*?\n---", page, re.S)[0]))


@pytest.fixture(scope="module")
def cluster(module_cordon):
    cordon = module_cordon
    cluster = Cluster(cordon, cordon.folder / "oci.yaml")
    cluster.prepare_node()
    with Mock(address=NODE_ADDRESS) as cluster.api:
        job = {"report": {"output": "/out", "size": "1MiB"}, "api": cluster.api.grant(
            cordon, read=["GET /open"], secret={"header": "Authorization"})}
        server = {"web": {"listen": 8000}}
        (cordon.folder / "volumes").mkdir()
        configure(cordon, {"grants": {**job, **server}}, cache="cache", grants={
            "report": {"mounts_under": "volumes"}, "web": {"listen": "0.0.0.0:8000"},
            "api": {"secret": f"file:{cordon.write('token', SECRET, 0o600)}"}})
        try:
            cluster.start_control_plane()
            cluster.start_containerd([
                image(cordon, "pause"), image(cordon, "job", job, User="1000"),
                image(cordon, "server", server, StopSignal="SIGQUIT"),
                image(cordon, "greedy", {"other": {"input": "/in"}})])
            cluster.start_kubelet()
            cluster.apply(documented_runtime_class())
            yield cluster
        finally:
            cluster.stop()


def pod_spec(name, script, volumes=(), **container):
    return {"runtimeClassName": "cordon", "restartPolicy": "Never", "volumes": list(volumes),
            "terminationGracePeriodSeconds": 200,
            "containers": [{"name": name, "image": f"cordon.test/{name}:1",
                            "imagePullPolicy": "Never", "command": ["sh", "-c", script],
                            **container}]}


def container_state(cluster, selector, state):
    """Waits until the pod's container is in this state, and returns the pod and the state."""
    def reached():
        for pod in cluster.get("pods", selector)["items"]:
            for status in pod["status"].get("containerStatuses", []):
                if state in status["state"]:
                    return pod, status["state"][state]
    return cluster.wait(reached)


def leftovers(cluster):
    pids = [int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit()]
    return [*(name for pid in pids if (name := name_of(pid) or "").startswith("cordon")),
            *Path("/run/containerd/runc").glob("*/*"), *(cluster.folder / "scratch").iterdir(),
            *Path("/sys/fs/cgroup/k8s.io").glob("*/cgroup.procs")]


def delete(cluster, *what):
    cluster.kubectl("delete", "--cascade=foreground", *what).expect()
    cluster.wait(lambda: not leftovers(cluster))


def run_job(cluster, name, script):
    output = cluster.folder / "volumes" / name
    cluster.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {
        "backoffLimit": 0, "template": {"spec": pod_spec(
            "job", script, env=[{"name": "WHO", "value": "a pod"}],
            resources={"limits": {"memory": "96Mi"}},
            volumes=[{"name": "out", "hostPath": {"path": str(output),
                                                  "type": "DirectoryOrCreate"}}],
            volumeMounts=[{"name": "out", "mountPath": "/out"}])}}})
    _, ended = container_state(cluster, f"-ljob-name={name}", "terminated")
    return ended, cluster.kubectl("logs", f"job/{name}").expect().out, output


def job_has(cluster, name, condition):
    found = cluster.get("job", name)["status"].get("conditions", [])
    return any(each["type"] == condition and each["status"] == "True" for each in found)


def test_a_job_has_its_log_status_volume_and_granted_request(cluster):
    cluster.api.routes["/open"] = lambda handler: handler.reply(200, b"granted\n")
    ended, log, output = run_job(cluster, "report", f"""
        echo $WHO as $(id -u) on $(uname -r)
        wget -qO /out/answer {cluster.api.url}/open
        wget -qO- {cluster.api.url}/closed 2>&1
        grep MemTotal /proc/meminfo >/out/memory""")
    assert ended["exitCode"] == 0, log
    assert re.search(r"^a pod as 1000 on .*-cordon$", log, re.M) and "403" in log
    assert (output / "answer").read_text() == "granted\n"
    assert int((output / "memory").read_text().split()[1]) <= 96 << 10
    assert [(seen.target, seen.headers["Authorization"]) for seen in cluster.api.requests] == [
        ("/open", SECRET)]
    cluster.wait(lambda: job_has(cluster, "report", "Complete"))
    delete(cluster, "job/report")


def test_a_job_that_fails_has_its_status_and_reuses_the_root(cluster):
    def roots():
        return {path: path.stat().st_ino for suffix in ("tar", "base", "root")
                for path in (cluster.folder / "cache/cordon/bases").glob(f"*.{suffix}")}

    run_job(cluster, "first", "true")
    before = roots()
    ended, log, _ = run_job(cluster, "failing", "echo no good >&2; exit 3")
    assert (ended["exitCode"], log) == (3, "no good\n") and roots() == before and before
    cluster.wait(lambda: job_has(cluster, "failing", "Failed"))
    delete(cluster, "job/first", "job/failing")


def test_a_pod_listens_is_probed_and_stops_by_its_images_signal(cluster):
    script = "trap 'echo closing; sleep 1; exit 5' QUIT; httpd -fp 8000 -h /site & wait"
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {
        "name": "web", "labels": {"app": "web"}, "finalizers": ["cordon.test/hold"]},
        "spec": pod_spec("server", script, readinessProbe={
            "httpGet": {"port": 8000}, "periodSeconds": 1, "timeoutSeconds": 30})})
    cluster.kubectl("wait", "--for=condition=Ready", "--timeout=200s", "pod/web").expect()
    pod = cluster.get("pod", "web")["status"]
    with urllib.request.urlopen(f"http://{pod['podIP']}:8000/") as page:
        assert page.read() == b"from a pod\n"

    container = pod["containerStatuses"][0]["containerID"].removeprefix("containerd://")
    members = Path(f"/sys/fs/cgroup/k8s.io/{container}/cgroup.procs").read_text().split()
    assert {"cordon", "cordon-gateway"} <= {name_of(int(pid)) for pid in members}

    cluster.kubectl("delete", "--wait=false", "pod/web").expect()
    assert container_state(cluster, "-lapp=web", "terminated")[1]["exitCode"] == 5
    cluster.kubectl("patch", "pod/web", "-p", '{"metadata": {"finalizers": null}}').expect()
    cluster.wait(lambda: not cluster.get("pods")["items"] and not leftovers(cluster))


def test_a_pod_that_asks_for_too_much_says_why(cluster):
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "spec": pod_spec("greedy", "true"),
                   "metadata": {"name": "greedy", "labels": {"app": "greedy"}}})
    _, ended = container_state(cluster, "-lapp=greedy", "terminated")
    assert "asks for more than" in ended["message"]
    delete(cluster, "pod/greedy")

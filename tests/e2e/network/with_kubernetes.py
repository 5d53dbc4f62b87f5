"""kubectl in a guest logs in to a real API server on loopback with a certificate that it never has.

`make test-kubernetes KUBERNETES=FOLDER` runs it. The folder holds etcd, kube-apiserver and kubectl.
"""

import contextlib
import json
import os
import ssl
import urllib.request
from pathlib import Path

import pytest

from harness import host, wait_until
from servers import Endpoint, reserved_port, running

PROGRAMS = Path(os.environ["KUBERNETES"])


def issue_admin(pki, folder):
    certificate, key = folder / "admin.pem", folder / "admin.key"
    host("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key,
         "-out", certificate, "-subj", "/O=system:masters/CN=the-task", "-CA", pki.ca,
         "-CAkey", pki.folder / "ca.key", "-addext", "basicConstraints=CA:FALSE").expect()
    return certificate, key


@pytest.fixture
def cluster(pki, tmp_path):
    server = Endpoint()
    server.ca, server.login = pki.ca, issue_admin(pki, tmp_path)
    certificate, key = pki.issue()
    context = ssl.create_default_context(cafile=pki.ca)
    context.check_hostname = False
    context.load_cert_chain(*server.login)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                         urllib.request.HTTPSHandler(context=context))
    server.get = lambda path: json.load(opener.open(f"https://127.0.0.1:{server.port}{path}"))

    def is_ready():
        with contextlib.suppress(OSError):
            return server.get("/api/v1/namespaces/default")

    with reserved_port() as store, reserved_port() as peer, reserved_port() as server.port, \
            running([PROGRAMS / "etcd", "--data-dir", tmp_path / "etcd", "--logger=zap",
                     "--log-level=error", f"--listen-peer-urls=http://127.0.0.1:{peer}",
                     f"--listen-client-urls=http://127.0.0.1:{store}",
                     f"--advertise-client-urls=http://127.0.0.1:{store}"], store), \
            running([PROGRAMS / "kube-apiserver", f"--etcd-servers=http://127.0.0.1:{store}",
                     "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
                     "--endpoint-reconciler-type=none", f"--secure-port={server.port}",
                     f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}",
                     f"--client-ca-file={pki.ca}", "--anonymous-auth=false",
                     "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24",
                     f"--service-account-key-file={server.login[1]}",
                     f"--service-account-signing-key-file={server.login[1]}",
                     "--service-account-issuer=cordon"], server.port):
        wait_until(is_ready)
        yield server


@pytest.mark.timeout(300)
def test_kubectl_reads_watches_and_writes_with_approval(cordon, cluster):
    grant = cluster.grant(cordon, secret={"client_certificate": True},
                          read=["GET /**", "POST /apis/*/v1/selfsubjectreviews"],
                          write=["POST /api/v1/namespaces/default/configmaps"])
    spec = cordon.shell_spec(grants={"cluster": grant}, limits={"memory": "512MiB", "time": "4m"},
                             files=[{"from": PROGRAMS / "kubectl", "to": "/app/kubectl"}])
    cordon.write("login.pem", "".join(path.read_text() for path in cluster.login))
    cordon.write("approver", "#!/bin/sh\ncat > /dev/null\n", 0o755)

    outcome = cordon.run("--trust", "--source", PROGRAMS, "--secret", "cluster=file:login.pem",
                         "--approver", "./approver", spec, "--", f"""set -e
        kubectl="/app/kubectl --server {cluster.url} --token none --cache-dir /tmp/cache"
        $kubectl auth whoami -o jsonpath='{{.status.userInfo.username}}'; echo
        $kubectl wait --for=create --timeout=2m configmap/made > /dev/null &
        $kubectl create configmap made --from-literal a=b
        wait $!
        $kubectl get configmap made --watch -o name --request-timeout=3s || true
        ! $kubectl delete configmap made""", timeout=240).expect()
    assert outcome.out == "the-task\nconfigmap/made created\nconfigmap/made\n"
    assert "cordon: denied DELETE" in outcome.err
    assert cluster.get("/api/v1/namespaces/default/configmaps/made")["data"] == {"a": "b"}

"""What programs count on without being told: variables, trusted roots and the terminal's size."""

import os
import shutil
from pathlib import Path

import pytest

from harness import BUSYBOX, host
from layers import base_spec, entry, oci_files, shell, symlink, tar
from terminal import Terminal

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
BEGIN = "-----BEGIN CERTIFICATE-----"


def variables(outcome):
    return dict(line.split("=", 1) for line in outcome.expect().out.splitlines())


def test_a_task_has_a_containers_variables_unless_they_are_set(cordon):
    assert variables(cordon.run("--", "env")) == {
        "PATH": PATH, "HOME": "/root", "HOSTNAME": "cordon"}
    files = oci_files([tar(shell())], {"Env": ["PATH=/base"], "Cmd": ["/bin/busybox", "env"]})
    spec = base_spec(cordon, files, env={"HOME": ""}, params=["HOSTNAME"])
    assert variables(cordon.run("--env", "HOSTNAME=h", spec)) == {
        "PATH": "/base", "HOME": "", "HOSTNAME": "h"}


def test_a_terminal_has_a_type_and_a_resize_reaches_a_program_that_never_reads(cordon):
    script = "trap 'stty -F /dev/stdout size; exit' WINCH; echo $TERM; while :; do sleep 1; done"
    with Terminal(cordon) as terminal:
        terminal.start("run", cordon.shell_spec(), "--", script)
        terminal.expect("xterm")
        terminal.resize(31, 97)
        terminal.expect("31 97")


def in_image(cordon, tls_mock, entries, script, **keys):
    spec = base_spec(cordon, tar(shell(), *entries), program="/bin/busybox", args=["sh", "-c"],
                     spawn=True, grants={"api": tls_mock.grant(cordon, read=["GET /**"])}, **keys)
    return cordon.run("--trust", spec, "--", script).expect().out


@pytest.mark.parametrize("bundle", ["/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/ca-bundle.pem",
                                    "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"])
def test_a_bundle_that_is_a_link_keeps_its_roots(cordon, tls_mock, bundle):
    entries = [entry("store/roots", b"own roots"), symlink(bundle, "/store/roots")]
    out = in_image(cordon, tls_mock, entries, 'readlink $SSL_CERT_FILE; cat "$SSL_CERT_FILE"')
    assert out.startswith(f"/store/roots\nown roots\n{BEGIN}") and out.count(BEGIN) == 1


def test_other_bundles_get_the_ca_and_other_files_do_not(cordon, tls_mock):
    names = ["nix/roots.pem", "lib/certifi/cacert.pem", "app/cacert.pem"]
    out = in_image(cordon, tls_mock, [entry(name, b"own roots") for name in names],
                   f"ls /lib/certifi >/dev/null; grep -c BEGIN {' '.join(names)}",
                   env={"CURL_CA_BUNDLE": "/nix/roots.pem"})
    assert out.split() == ["nix/roots.pem:1", "lib/certifi/cacert.pem:1", "app/cacert.pem:0"]


def test_a_grants_files_are_never_changed(cordon, tls_mock):
    cordon.write("in/certifi/cacert.pem", "own roots")
    spec = cordon.spec(BUSYBOX, args=["cat", "/in/certifi/cacert.pem"], grants={
        "in": {"input": "/in"}, "api": tls_mock.grant(cordon, read=["GET /**"])},
        env={"SSL_CERT_FILE": "/in/certifi/cacert.pem"})
    assert cordon.run("--trust", "--bind", "in=in", spec).expect().out == "own roots"


FETCH = """
import java.io.FileInputStream;
import java.security.KeyStore;
public class Fetch {
    public static void main(String[] args) throws Exception {
        var store = KeyStore.getInstance("PKCS12");
        store.load(new FileInputStream("/etc/ssl/certs/java/cacerts"), "changeit".toCharArray());
        var status = (java.net.HttpURLConnection) new java.net.URL(args[0]).openConnection();
        System.out.println(store.size() + " " + status.getResponseCode());
    }
}
"""


@pytest.mark.parametrize("form", ["JKS", "PKCS12"])
def test_java_trusts_the_ca_beside_its_own_roots(cordon, tls_mock, form):
    jdk = Path(os.path.realpath(shutil.which("javac", path=PATH))).parent
    host(jdk / "javac", cordon.write("Fetch.java", FETCH)).expect()
    host(jdk / "keytool", "-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE",
         "-J-Dkeystore.pkcs12.macAlgorithm=NONE", "-importcert", "-noprompt", "-file", tls_mock.ca,
         "-storetype", form, "-storepass", "changeit", "-keystore", "roots",
         cwd=cordon.folder).expect()

    starter = cordon("init", jdk / "java").expect().out.splitlines()
    files = [line[4:] for line in starter if line.startswith("  - ") and "cacerts" not in line]
    spec = cordon.spec(jdk / "java", args=["-Xshare:auto", "Fetch", tls_mock.url], files=[
        *files, "Fetch.class", {"from": "roots", "to": "/etc/ssl/certs/java/cacerts"}],
        grants={"api": tls_mock.grant(cordon, read=["GET /**"])})
    assert cordon.run("--trust", spec).expect().out == "2 200\n"

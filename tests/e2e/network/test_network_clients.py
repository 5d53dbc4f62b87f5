"""Unmodified clients in the guest, against real servers."""

import hashlib
import os
import queue
import zipfile
from pathlib import Path

import pytest

from harness import SLOWDOWN, TIMEOUT, finish, host
from servers import helper_pids

PACKAGES = Path("/usr/lib/python3/dist-packages")
READ = ["GET /**"]


@pytest.fixture
def page(cordon, nginx):
    """A grant, the URL of a page under it, and that page's hash."""
    content = os.urandom(3_000_000)
    (nginx.root / "page").write_bytes(content)
    return ({"web": nginx.grant(cordon, read=READ)}, nginx.url + "/page",
            hashlib.sha256(content).hexdigest())


def test_curl_with_a_secret(cordon, nginx, page):
    grants, url, digest = page
    grants["web"]["secret"] = {"header": "Authorization", "format": "Bearer {}"}
    outcome = cordon.run("--trust", "--secret", "web=env:TOKEN",
                         cordon.spec("/usr/bin/curl", grants=grants), "--", "-sSf", url,
                         env={"TOKEN": "token-for-curl"}).expect()
    assert hashlib.sha256(outcome.stdout).hexdigest() == digest
    assert "GET /page 200 Bearer token-for-curl" in nginx.log.read_text()


def test_python_urllib_and_requests(cordon, page):
    grants, url, digest = page
    files = [PACKAGES / name for name in ["requests", "urllib3", "certifi", "idna", "chardet",
                                          "charset_normalizer", "six.py"]]
    code = f"""if True:
        import hashlib, requests, ssl, urllib.request
        strict = ssl.create_default_context()
        strict.verify_flags |= ssl.VERIFY_X509_STRICT
        session = requests.Session()
        for body in [urllib.request.urlopen({url!r}, context=strict).read(),
                     session.get({url!r}).content, session.get({url!r}).content]:
            print(hashlib.sha256(body).hexdigest())"""
    spec = cordon.python_spec(grants=grants, files=files)
    assert cordon.run("--trust", spec, "--", "-c", code).expect().out.split() == [digest] * 3


def test_node_fetch(cordon, page):
    grants, url, digest = page
    files = [path for path in [Path("/usr/share/nodejs")] if path.exists()]
    code = f"""fetch('{url}').then(r => r.arrayBuffer()).then(body =>
        console.log(crypto.createHash('sha256').update(Buffer.from(body)).digest('hex')))"""
    outcome = cordon.run("--trust", cordon.spec("/usr/bin/node", grants=grants, files=files),
                         "--", "-e", code)
    assert outcome.expect().out.strip() == digest


GO_CLIENT = """package main
import ("crypto/sha256"; "fmt"; "io"; "log"; "net/http"; "os")
func main() {
    response, err := http.Get(os.Args[1])
    if err != nil { log.Fatal(err) }
    hash := sha256.New()
    if _, err := io.Copy(hash, response.Body); err != nil { log.Fatal(err) }
    fmt.Printf("%x", hash.Sum(nil))
}"""


def test_go_net_http(cordon, page):
    grants, url, digest = page
    host("go", "build", "-o", "client", cordon.write("client.go", GO_CLIENT), cwd=cordon.folder,
         env=cordon.env, timeout=120).expect()
    outcome = cordon.run("--trust", cordon.spec(cordon.folder / "client", grants=grants), "--", url)
    assert outcome.expect().out == digest


def test_git_clones_and_may_not_push(cordon, nginx):
    repository = nginx.root / "git/tool"
    repository.mkdir()
    (repository / "README").write_text("cloned\n")
    host("sh", "-ec",
         "git init -q; git add .; git -c user.name=a -c user.email=a@a.test commit -qm a",
         cwd=repository).expect()
    rules = ["GET /git/*/info/refs?service=git-upload-pack", "POST /git/*/git-upload-pack"]
    spec = cordon.shell_spec(
        grants={"git": nginx.grant(cordon, read=rules)},
        files=["/usr/bin/git", "/usr/share/git-core",
               *(f"/usr/lib/git-core/git{name}" for name in ["", "-remote-http", "-remote-https"])])
    outcome = cordon.run("--trust", spec, "--", f"""set -e; export PATH=/usr/bin; cd /tmp
        git clone -q {nginx.url}/git/tool; cd tool; git show HEAD:README
        ! git push origin HEAD:other""").expect()
    assert outcome.out == "cloned\n" and "cordon: denied GET" in outcome.err
    assert "receive-pack" not in nginx.log.read_text()


def test_pip_installs_into_a_volume_that_a_later_task_uses(cordon, nginx):
    folder = nginx.root / "simple/greeting"
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "greeting-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", "TEXT = 'installed'\n")
        for name, text in [("METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n"),
                           ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"),
                           ("RECORD", "")]:
            wheel.writestr(f"greeting-1.0.dist-info/{name}", text)
    volume = {"site": {"volume": "/site", "size": "16MiB"}}
    grants = {**volume, "index": nginx.grant(cordon, read=["GET /simple/**"])}
    spec = cordon.python_spec(files=[PACKAGES / "pip"], spawn=True, grants=grants)
    cordon.run("--trust", "--bind", "site=site", spec, "--", "-m", "pip", "install",
               "--disable-pip-version-check", "--index-url", nginx.url + "/simple/",
               "--target", "/site", "greeting").expect()
    spec = cordon.python_spec(grants=volume, env={"PYTHONPATH": "/site"})
    later = cordon.run("--bind", "site=site", spec, "--", "-c",
                       "import greeting; print(greeting.TEXT)")
    assert later.expect().out == "installed\n"


def test_a_database_client_through_tcp(cordon, redis):
    spec = cordon.spec("/usr/bin/redis-cli", grants={"db": redis.tcp_grant()})
    cordon.run("--trust", spec, "--", "-h", redis.name, "-p", redis.port, "-x", "set", "key",
               input=b"v" * 5_000_000).expect()
    assert host("redis-cli", "-p", redis.port, "strlen", "key").out == "5000000\n"


def test_events_arrive_as_they_are_sent(cordon, tls_mock):
    heard = queue.Queue()

    def events(handler):
        handler.reply(200, headers={"Content-Type": "text/event-stream"})
        for number in range(3):
            handler.chunk(b"data: %d\n\n" % number)
            heard.get(timeout=TIMEOUT)
        handler.chunk(b"")

    tls_mock.routes["/"] = events
    secret = {"header": "X-Api-Key", "format": "{}"}
    grant = tls_mock.grant(cordon, read=READ, secret=secret)
    spec = cordon.spec("/usr/bin/curl", grants={"api": grant})
    process = cordon.start("run", "--trust", "--secret", "api=env:KEY", spec, "--", "-sSN",
                           tls_mock.url, env={"KEY": "data-is-the-key"})
    for number in range(3):
        assert process.stdout.read(9) == b"data: %d\n\n" % number
        heard.put(True)
    finish(process).expect()


def test_two_hundred_connections_at_once(cordon, nginx):
    (nginx.root / "small").write_text("small")
    code = f"""if True:
        import http.client, ssl
        context = ssl.create_default_context()
        connections = [http.client.HTTPSConnection({nginx.name!r}, {nginx.port}, context=context)
                       for _ in range(200)]
        for _ in range(2):
            for connection in connections:
                connection.request("GET", "/small")
            print(sum(connection.getresponse().read() == b"small" for connection in connections))"""
    spec = cordon.python_spec(grants={"web": nginx.grant(cordon, read=READ)})
    assert cordon.run("--trust", spec, "--", "-c", code).expect().out == "200\n200\n"


def peak_kib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


def test_a_gibibyte_arrives_intact_in_constant_memory(cordon, tls_mock):
    block = os.urandom(2**20 - 8)
    # The SVM rig cannot move it all within a task's time limit. Its part is still twice what a
    # helper may hold.
    mib = max(48, int(1024 / SLOWDOWN))

    def download(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (mib << 20))
        for number in range(mib):
            handler.wfile.write(b"%8d" % number)
            handler.wfile.write(block)

    tls_mock.routes["/"] = download
    cordon.write("block", block)
    code = f"""if True:
        import urllib.request
        expected, got = bytearray(8) + open("/block", "rb").read(), bytearray(2**20)
        response, intact = urllib.request.urlopen({tls_mock.url!r}), True
        for number in range({mib}):
            expected[:8] = b"%8d" % number
            intact &= response.readinto(got) == 2**20 and got == expected
        print(intact, response.read(), flush=True)
        input()"""
    spec = cordon.python_spec(grants={"api": tls_mock.grant(cordon, read=READ)},
                              files=[{"from": "block", "to": "/block"}])
    process = cordon.start("run", "--trust", spec, "--", "-c", code)
    assert process.stdout.readline() == b"True b''\n"
    peaks = {name: peak_kib(pid) for name, pid in helper_pids(process).items()}
    assert max(peaks["cordon-gateway"], peaks["cordon-broker"]) < 24 * 1024, peaks
    assert max(peaks.values()) < 160 * 1024, peaks
    finish(process, "\n").expect()

"""What `cordon serve` refuses, bounds and keeps. with_e2b.py has the real client."""

import http.client
import http.server
import json
import os
import signal
import socket
import ssl
import threading

import pytest

from harness import BUSYBOX, LEEWAY, TIMEOUT, host, wait_until
from layers import oci_files, packed, shell, tar
from processes import descendants, is_gone
from serving import Server, frames, shell_template


@pytest.fixture(scope="module")
def server(module_cordon):
    with Server(module_cordon, shell_template(module_cordon)) as running:
        yield running


def refusal(cordon, *arguments):
    return cordon("serve", "--state", cordon.new_path("state"), *arguments).expect(125).err


def status_of(server, path, headers, method="GET"):
    with server.open(method, path, None, headers) as response:
        return response.status


def serve_page(box, answer):
    """Port 8000 then gives this answer, in which $head is the head of the request."""
    box.run(f"""cat >/tmp/serve <<'END'
        while read -r line && [ ${{#line}} -gt 1 ]; do head="$head$line"; done
        printf %b "{answer}"
END
        nc -ll -p 8000 -e {BUSYBOX} sh /tmp/serve >/dev/null 2>&1 &
        until echo | nc 127.0.0.1 8000 >/dev/null 2>&1; do sleep 0.01; done""")


@pytest.fixture
def upstream():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.command)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"reached")

        do_POST = do_GET

    seen = []
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        url = f"http://api.test:{listening.server_port}"
        grant = {"url": url, "address": "127.0.0.1", "read": ["GET /"], "write": ["POST /"]}
        yield url, grant, seen
        listening.shutdown()


def test_the_api_needs_its_key(server):
    for key in (None, "", server.key[:-1], server.key + "0", server.key[:-1] + "x"):
        assert status_of(server, "/v2/sandboxes", {} if key is None else {"X-API-Key": key}) == 401
    assert status_of(server, "/v2/sandboxes", {"X-API-Key": server.key}) == 200


@pytest.mark.parametrize("name, status", [
    ("localhost:1", 200), ("[::1]:80", 200), ("rebound.test", 403), ("localhost.rebound.test", 403),
    ("127.0.0.1.rebound.test", 403), ("a.b.localhost", 403), ("", 403)])
def test_a_name_that_could_be_rebound_is_refused(server, name, status):
    assert status_of(server, "/v2/sandboxes", {"X-API-Key": server.key, "Host": name}) == status


def test_one_sandboxes_token_opens_no_other(server):
    first, second = server.create(), server.create(network={"allowPublicTraffic": False})
    assert status_of(server, "/health", first.headers) == 204
    for port in "49983", "49999", "8000":
        stolen = {**first.headers, "E2b-Sandbox-Id": second.id, "E2b-Sandbox-Port": port,
                  "E2B-Traffic-Access-Token": first.traffic_token, "X-API-Key": server.key}
        assert status_of(server, "/health", stolen) == 401

    # The token for its ports opens neither its files nor the API.
    weaker = {**first.headers, "X-Access-Token": first.traffic_token,
              "E2B-Traffic-Access-Token": first.traffic_token}
    assert status_of(server, "/files?path=/bin/bash", weaker) == 401
    assert status_of(server, "/contexts", {"Host": f"49999-{first.id}.localhost"}) == 401
    assert status_of(server, "/v2/sandboxes", {"X-API-Key": first.headers["X-Access-Token"]}) == 401


def test_a_guests_page_shares_no_origin_with_the_api_and_sees_no_key(server):
    box = server.create()
    serve_page(box, r"HTTP/1.1 200 OK\r\nSet-Cookie: a=1; Domain=localhost\r\n"
                    r"Set-Cookie: b=2\r\n\r\n$head")
    by_name = {"Host": f"8000-{box.id}.localhost", "X-API-Key": server.key}

    with server.open("GET", "/v2/sandboxes?a=%20", None, by_name) as page:
        text = page.read().decode()
        assert text.startswith("GET /v2/sandboxes?a=%20 HTTP/1.1") and server.key not in text
        assert page.headers.get_all("Set-Cookie") == ["b=2"]
        assert page.headers["Content-Security-Policy"] is None

    with server.open("GET", "/", None, {**box.headers, "E2b-Sandbox-Port": "8000"}) as page:
        assert box.headers["X-Access-Token"] not in page.read().decode()
        assert page.headers["Content-Security-Policy"] == "sandbox"


@pytest.mark.parametrize("answer, status, body", [
    (r"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokHTTP/1.1 200 forged\r\n\r\n", 200, b"ok"),
    (r"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 404 No\r\nTransfer-Encoding: chunked\r\n\r\n"
     r"2\r\nno\r\n0\r\n\r\n", 404, b"no"),
    (r"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort", 200, None),
    (r"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nok", 502, b"malformed"),
    (r"HTTP/1.1 101 Up\r\nUpgrade: websocket\r\n\r\n", 502, b"unasked"),
    ("no HTTP at all", 502, b"no HTTP response")])
def test_a_guests_response_is_framed_anew(server, answer, status, body):
    box = server.create()
    serve_page(box, answer)
    with server.open("GET", "/", None, {"Host": f"8000-{box.id}.localhost"}) as response:
        assert response.status == status
        if body is None:
            pytest.raises(http.client.IncompleteRead, response.read)
        else:
            assert body == response.read() if status != 502 else body in response.read()


@pytest.mark.parametrize("members, words", [
    ({"templateID": "/etc/passwd"}, "no template or snapshot"),
    ({"templateID": "docker://registry.test/image"}, "no template or snapshot"),
    ({"network": {"allowOut": ["192.0.2.1"]}}, "allowOut"),
    ({"network": {"denyOut": ["192.0.2.0/24"]}}, "denyOut"),
    ({"network": {"egressProxy": {"address": "proxy.test:1"}}}, "egressProxy"),
    ({"network": "none"}, "expected an object"),
    ({"allow_internet_access": "false"}, "true or false"),
    ({"volumeMounts": [{"name": "a", "path": "/a"}]}, "volumeMounts"),
    ({"envVars": {"A=B": "c"}}, "cannot name a variable"),
    ({"metadata": {"a": "b" * 200_000}}, "128 KiB"),
    ({"timeout": -1}, "time-out")])
def test_what_is_not_honoured_is_refused(server, members, words):
    before = server.states()
    status, error = server.api("POST", "/v2/sandboxes", {"templateID": "base", **members})
    assert status >= 400 and words in error["message"]
    assert server.states().keys() <= before.keys()


def test_a_large_body_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port), TIMEOUT) as client:
        client.sendall(f"POST /v2/sandboxes HTTP/1.1\r\nHost: localhost\r\n"
                       f"X-API-Key: {server.key}\r\nContent-Length: {1 << 30}\r\n\r\n".encode())
        assert client.recv(100).startswith(b"HTTP/1.1 413")


def test_idle_strangers_are_cut_and_lock_nobody_out(server):
    strangers = [socket.create_connection(("127.0.0.1", server.port), TIMEOUT) for _ in range(600)]
    try:
        assert server.api("GET", "/v2/sandboxes")[0] == 200
        strangers[0].settimeout(5 * LEEWAY)  # sooner than its time is up
        assert strangers[0].recv(1) == b""
        strangers[-1].settimeout(40)  # sooner than the library would give up on it
        assert strangers[-1].recv(1) == b""
    finally:
        for stranger in strangers:
            stranger.close()


def test_a_flood_that_nobody_reads_holds_up_only_its_own_command(server):
    flooding, other = server.create(), server.create()
    with flooding.start("yes | tee /tmp/count"):
        sizes = []

        def has_stalled():
            sizes.append(flooding.run("sleep 0.2; wc -c </tmp/count"))
            return len(sizes) > 1 and sizes[-1] == sizes[-2]

        wait_until(has_stalled)
        assert int(sizes[-1]) < 32 << 20
        assert other.run("echo alive") == "alive\n"


@pytest.mark.parametrize("script, words", [
    ("kill -9 $PPID", "the sandbox has ended"),
    ("seq 100 >/proc/$PPID/fd/4; sleep 20", "its shell is broken")])
def test_a_sandbox_that_breaks_its_shell_ends_alone_and_says_why(server, script, words):
    broken, other = server.create(), server.create()
    assert words in broken.run(script)
    wait_until(lambda: broken.id not in server.states())
    assert other.run("echo alive") == "alive\n"


@pytest.mark.parametrize("bound, words", [
    (["--max-sandboxes", "2"], "--max-sandboxes"), (["--max-memory", "130MiB"], "--max-memory")])
def test_the_bounds_count_running_sandboxes(cordon, bound, words):
    with Server(cordon, shell_template(cordon), *bound) as server:
        first, _ = server.create(), server.create()
        status, error = server.api("POST", "/v2/sandboxes", {"templateID": "base"})
        assert status == 429 and words in error["message"]

        assert first.api("pause")[0] == 204
        server.create()
        assert first.api("connect")[0] == 429
        assert server.states()[first.id] == "paused"


def test_sigterm_to_the_whole_group_pauses_all_and_a_restart_finds_them(cordon):
    template = shell_template(cordon)
    with Server(cordon, template) as server:
        boxes = [server.create(metadata={"n": str(n)}) for n in range(3)]
        for number, box in enumerate(boxes):
            box.run(f"echo {number} >/tmp/number")
        with boxes[0].start("sleep 1000") as job:
            pid = next(frames(job))["event"]["start"]["pid"]
        os.killpg(server.process.pid, signal.SIGTERM)
        assert server.stop() == 0

    with Server(cordon, template, state=server.state) as again:
        assert again.key == server.key and set(again.states().values()) == {"paused"}
        assert descendants(again.process.pid) == []
        for number, box in enumerate(boxes):
            box.server = again
            assert box.api("connect")[0] == 200
            assert box.run("cat /tmp/number") == f"{number}\n"
        with again.open("POST", "/process.Process/List", {}, boxes[0].headers) as listing:
            assert [each["pid"] for each in json.load(listing)["processes"]] == [pid]


def test_kill_9_leaves_no_process_and_each_sandbox_as_it_was_last_paused(cordon):
    template = shell_template(cordon)
    with Server(cordon, template) as server:
        kept, _ = server.create(), server.create()
        kept.run("echo first >/tmp/text")
        assert (kept.api("pause")[0], kept.api("connect")[0]) == (204, 200)
        kept.run("echo second >/tmp/text")
        processes = descendants(server.process.pid)
        assert len(processes) >= 4
        server.stop(signal.SIGKILL)
        wait_until(lambda: all(map(is_gone, processes)))

    litter = server.state / ("0" * 32 + ".checkpoint")
    litter.write_text("half written")
    (server.state / "notes.txt").write_text("the operator's")
    with Server(cordon, template, state=server.state) as again:
        assert again.states() == {kept.id: "paused"} and not litter.exists()
        kept.server = again
        kept.api("connect")
        assert kept.run("cat /tmp/text") == "first\n"
        assert again.api("DELETE", f"/sandboxes/{kept.id}")[0] == 204
        assert sorted(path.suffix for path in again.state.iterdir()) == ["", ".img", ".txt"]


def test_a_record_of_another_version_stops_the_start_and_nothing_is_removed(cordon):
    template = shell_template(cordon)
    with Server(cordon, template) as server:
        server.create().api("pause")
        assert "another server" in cordon("serve", "--listen", "0", "--state", server.state).err

    [record] = server.state.glob("*.json")
    record.write_text(json.dumps({**json.loads(record.read_text()), "version": 2}))
    before = set(server.state.iterdir())
    said = cordon("serve", "--listen", "0", "--state", server.state, template).expect(125).err
    assert str(record) in said and "version 1" in said
    assert set(server.state.iterdir()) == before


def test_a_template_is_pinned_and_a_paused_sandbox_keeps_no_more_than_it_allows(cordon, upstream):
    _, grant, _ = upstream
    cordon.write("motto", "old")
    files = [BUSYBOX, "motto"]
    wide = shell_template(cordon, files=files, grants={"api": grant})
    with Server(cordon, f"work={wide}", "--trust") as server:
        cordon.write("motto", "new")
        box = server.create("work")
        assert box.run("cat /motto") == "old"
        box.api("pause")

    narrow = shell_template(cordon, files=files)
    with Server(cordon, f"work={narrow}", state=server.state) as box.server:
        status, error = box.api("connect")
        assert status == 409 and "api" in error["message"]

    with Server(cordon, f"work={wide}", "--trust", state=server.state) as box.server:
        assert box.api("connect")[0] == 200
        assert box.run("cat /motto") == "old"
        assert box.server.create("work").run("cat /motto") == "new"


def test_a_container_image_or_a_built_one_can_be_a_template(cordon):
    cordon.write("image.tar", packed(oci_files([tar(shell())], {"Env": ["FROM=container"]})))
    built, _ = cordon.build(shell_template(cordon, env={"FROM": "spec"}))
    with Server(cordon, "--image", "oci-archive:image.tar", f"other={built}") as server:
        built.unlink()
        assert server.create().run("echo $FROM") == "container\n"
        assert server.create("other").run("echo $FROM") == "spec\n"


def test_a_paused_sandbox_keeps_its_input_whatever_the_host_holds(cordon):
    cordon.write("repo/a", "first")
    template = shell_template(cordon, grants={"repo": {"input": "/repo"}})
    with Server(cordon, template, "--bind", "repo=repo") as server:
        box = server.create()
        box.run("echo edited >/repo/a")
        assert box.api("pause")[0] == 204

        cordon.write("repo/b", "new")
        assert box.api("connect")[0] == 200
        assert box.run("cat /repo/*") == "edited\n"
        assert server.create().run("cat /repo/*") == "firstnew"


def test_a_request_can_only_take_the_network_away(cordon, upstream):
    url, grant, seen = upstream
    fetch = f"wget -qO- {url}/"
    template = shell_template(cordon, grants={"api": grant})
    with Server(cordon, template, "--trust") as server:
        for members in {"allow_internet_access": False}, {"network": {"denyOut": ["0.0.0.0/0"]}}:
            assert "reached" not in server.create(**members).run(fetch)

        box = server.create()
        assert box.run(fetch) == "reached"
        assert "403" in box.run(f"wget -qO- --post-data=x {url}/")

        online = {"templateID": box.api("snapshots")[1]["snapshotID"]}
        assert server.api("POST", "/v2/sandboxes",
                          {**online, "allow_internet_access": False})[0] == 400

        network = f"/sandboxes/{box.id}/network"
        assert (box.api("pause")[0], box.api("connect")[0]) == (204, 200)
        assert server.api("PUT", network, {"allow_internet_access": False})[0] == 204
        assert server.api("PUT", network, {"allow_internet_access": True})[0] == 400
        assert "reached" not in box.run(fetch)
        assert "reached" not in server.create(box.api("snapshots")[1]["snapshotID"]).run(fetch)
        server.stop(signal.SIGKILL)

    with Server(cordon, template, "--trust", state=server.state) as box.server:
        assert box.api("connect")[0] == 200
        assert "reached" not in box.run(fetch)
    assert seen == ["GET"]


def test_the_operators_approver_decides_writes(cordon, upstream):
    url, grant, seen = upstream
    template = shell_template(cordon, grants={"api": grant})
    with Server(cordon, template, "--trust", "--approver", "/bin/true") as server:
        assert server.create().run(f"wget -qO- --post-data=x {url}/") == "reached"
    assert seen == ["POST"]


def test_the_operators_mistakes_stop_the_start(cordon, upstream):
    _, grant, _ = upstream
    networked = shell_template(cordon, grants={"api": grant})
    assert "--trust" in refusal(cordon, "--listen", "0", networked)
    assert "--without apj" in refusal(cordon, "--listen", "0", networked, "--trust",
                                      "--without", "apj")
    assert "cordon:shell" in refusal(cordon, "--listen", "0", cordon.shell_spec())
    assert "two templates" in refusal(cordon, "--listen", "0", "--trust", networked, networked)
    assert "such as 127.0.0.1" in refusal(cordon, "--listen", "127.0.0.1:70000")

    # It refuses before it listens, so nothing can connect in between.
    assert "--plain-http" in refusal(cordon, "--listen", "0.0.0.0:0")

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    back = {"tcp": f"own.test:{port}", "address": "127.0.0.1"}
    own = shell_template(cordon, grants={"own": back})
    assert "could reach this server" in refusal(cordon, "--listen", port, "--trust", own)


def test_tls(cordon):
    host("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
         "-nodes", "-subj", "/CN=serve", "-addext", "subjectAltName=IP:127.0.0.1",
         "-keyout", "key.pem", "-out", "certificate.pem", cwd=cordon.folder).expect()
    with Server(cordon, shell_template(cordon), "--tls-certificate", "certificate.pem",
                "--tls-key", "key.pem") as server:
        assert server.env["E2B_API_URL"] == f"https://127.0.0.1:{server.port}"
        trust = ssl.create_default_context(cafile=cordon.folder / "certificate.pem")
        connection = http.client.HTTPSConnection("127.0.0.1", server.port, context=trust)
        connection.request("POST", "/v2/sandboxes", '{"templateID": "base"}',
                           {"X-API-Key": server.key})
        assert connection.getresponse().status == 201

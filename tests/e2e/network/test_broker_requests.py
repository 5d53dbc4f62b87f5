"""What the broker makes of a request before it judges it, and of one that nobody waits for."""

import queue

import pytest

from broker import DATA, END, GONE, UNKNOWN_LENGTH, strings
from harness import TIMEOUT, wait_until
from servers import Server


@pytest.fixture
def broker(cordon, start_broker, mock):
    return start_broker({"api": mock.grant(
        cordon, read=["GET /debs/**", "POST /debs/*", "OPTIONS /"], write=["POST /notes"])})


@pytest.mark.parametrize("method, target, headers, sent", [
    ("GET", "/debs/./Packages", {}, "/debs/Packages"),
    ("GET", "/other/../debs/a/.?x=/./", {}, "/debs/a/?x=/./"),
    ("GET", "/debs//caf%E9", {}, "/debs//caf%E9"),
    ("GET", "URL/debs/./a", {}, "/debs/a"),
    ("OPTIONS", "*", {}, "*"),
    ("GET", "/debs", {"Upgrade": "h2c", "HTTP2-Settings": "AAQAoAAA", "Connection": "Upgrade"},
     "/debs"),
    ("GET", "/debs", {"Upgrade": "TLS/1.2", "Connection": "Upgrade"}, "/debs"),
])
def test_an_ordinary_request_is_normalised_judged_and_sent(broker, mock, method, target, headers,
                                                           sent):
    assert broker.request(mock, method, target.replace("URL", mock.url), headers).status == 200
    seen = mock.requests[0]
    assert (seen.target, list(seen.headers)) == (sent, ["Host"])
    assert broker.records[0]["url"] == f"{mock.url}/{sent.removeprefix('/')}"


def test_what_is_judged_is_the_normal_form(broker, mock):
    assert 'read: ["GET /secret"]' in broker.request(mock, "GET", "/debs/../secret").json["spec"]
    for target in ["/debs/a%2Fb/../c", "/debs/%2e/a", "/debs//../a", "http://other.test/debs"]:
        assert broker.request(mock, "GET", target).status == 403
    assert not mock.requests


def test_a_file_in_a_form_may_say_anything(broker, mock):
    def upload(name):
        body = (f'--b\r\nContent-Disposition: form-data; name="{name}"; filename="a.html"\r\n\r\n'
                '<input name="_method" value="put">\r\n--b--\r\n').encode()
        return broker.request(mock, "POST", "/debs/a",
                              {"Content-Type": "multipart/form-data; boundary=b"}, body).status

    assert (upload("file"), upload("_method")) == (200, 403)


def test_headers_that_connection_names_go_no_further(broker, mock):
    mock.routes["/debs"] = lambda h: h.reply(200, b"", {"Connection": "X-Hop", "X-Hop": "a"})
    response = broker.request(mock, "GET", "/debs",
                              {"Connection": "keep-alive, x-hop", "X-Hop": "a", "X-End": "b"})
    assert list(mock.requests[0].headers) == ["Host", "X-End"] and "X-Hop" not in response.headers


def test_nothing_that_comes_with_the_end_of_a_body_reaches_the_server(broker, mock):
    def note(handler):
        handler.seen.body = b"".join(iter(handler.rfile.readline, b"\r\n"))
        handler.reply(200, b"")

    def post(target, *trailer):
        connection = broker.connect(mock)
        connection.begin("POST", target, {"Content-Type": "text/plain"}, UNKNOWN_LENGTH)
        connection.send(DATA, b"a")
        connection.send(END, strings(*trailer))
        return connection.response()

    note.reads_body, mock.routes["/debs/a"] = True, note
    assert post("/debs/a", "X-HTTP-Method", "PUT").status == 200
    assert mock.requests[0].body == b"1\r\na\r\n0\r\n"


@pytest.mark.parametrize("kind", ["url", "tcp"])
def test_abandoned_requests_give_way_to_new_ones(cordon, start_broker, kind):
    arrived, done = queue.Queue(), queue.Queue()

    def hang(peer):
        arrived.put(peer.recv(9999))
        done.get(timeout=10 * TIMEOUT)

    def open_one(abandon):
        connection = broker.connect(server)
        assert connection.opened
        connection.ask("GET", "/")
        if abandon:
            connection.send(GONE if kind == "url" else END)
        return connection

    with Server(hang) as server:
        grant = server.grant(cordon, read=["GET /"]) if kind == "url" else server.tcp_grant()
        broker = start_broker({"api": grant})
        connections = [open_one(number in (1, 2)) for number in range(512)]
        wait_until(lambda: arrived.qsize() == 512)
        for oldest in connections[1:3]:
            connections.append(open_one(False))
            while oldest.receive()[0] is not None:
                pass
        assert not broker.connect(server).opened
        assert broker.order("status")["in_flight"] == 512
        for _ in connections:
            done.put(True)

"""Servers on loopback for the network tests, and the grants that reach them.

    def test_it(cordon, mock):
        mock.routes["/pods"] = lambda h: h.reply(200, b"[]")
        spec = cordon.python_spec(grants={"api": mock.grant(cordon, read=["GET /**"])})
        cordon.run("--trust", spec, "--", "-c", f"...urlopen('{mock.url}/pods')...")
        assert [(r.method, r.target) for r in mock.requests] == [("GET", "/pods")]
"""

import contextlib
import dataclasses
import http.server
import json
import os
import socket
import socketserver
import ssl
import subprocess
import threading

import pytest

from harness import host, kill_group, start, wait_until

NAME = "api.test"


class Pki:
    """A certificate authority in a folder."""

    def __init__(self, folder):
        self.folder = folder
        self.ca = self._make("ca", "-subj", "/CN=test CA")[0]

    def _make(self, stem, *options):
        certificate, key = self.folder / f"{stem}.pem", self.folder / f"{stem}.key"
        host("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-nodes", "-days", "2", "-keyout", key, "-out", certificate, *options).expect()
        return certificate, key

    def issue(self, names=f"DNS:{NAME},DNS:*.{NAME}", days=2):
        """Returns the paths of a certificate and its key."""
        stem = f"{names.encode().hex()}{days}"
        certificate, key = self.folder / f"{stem}.pem", self.folder / f"{stem}.key"
        if not certificate.exists():
            self._make(stem, "-subj", "/CN=test server", "-addext", f"subjectAltName={names}",
                       "-addext", "basicConstraints=CA:FALSE",
                       "-addext", "authorityKeyIdentifier=none")
            host("openssl", "x509", "-in", certificate, "-out", certificate, "-days", days,
                 "-CA", self.ca, "-CAkey", self.folder / "ca.key").expect()
        return certificate, key


class Endpoint:
    """What every server has: a port, a name that only a grant gives it, and perhaps a CA."""

    name = NAME
    address = "127.0.0.1"
    ca = None

    @property
    def url(self):
        return f"http{'s' if self.ca else ''}://{self.name}:{self.port}"

    def grant(self, cordon, **keys):
        """A `url` grant for a spec in cordon's folder."""
        if self.ca:
            keys.setdefault("ca", cordon.write("test-ca.pem", self.ca.read_bytes()).name)
        return {"url": self.url, "address": self.address, **keys}

    def tcp_grant(self, **keys):
        return {"tcp": f"{self.name}:{self.port}", "address": self.address, **keys}


class Server(Endpoint, socketserver.ThreadingTCPServer):
    """Calls serve(socket) on a thread for each connection. Use it in a `with`."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, serve, pki=None, certificate=None, address="127.0.0.1", listener=None):
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, 0), None)
        if listener:
            self.socket.close()
            self.socket = listener
        self.serve, self.address, self.port = serve, address, self.socket.getsockname()[1]
        self.connections = 0
        if pki:
            self.ca = pki.ca
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(*(certificate or pki.issue()))
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def process_request(self, request, client_address):
        self.connections += 1
        super().process_request(request, client_address)

    def finish_request(self, request, client_address):
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            with self.tls.wrap_socket(request, server_side=True) if self.ca else request as peer:
                self.serve(peer)

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()


@dataclasses.dataclass
class Request:
    method: str
    target: str
    headers: http.client.HTTPMessage
    body: bytes = None  # None until all of it has come


class Handler(http.server.BaseHTTPRequestHandler):
    """What a route is given. `seen` is its Request."""

    protocol_version = "HTTP/1.1"

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._dispatch
        raise AttributeError(name)

    def _dispatch(self):
        self.seen = Request(self.command, self.requestline.split()[1], self.headers)
        self.server.requests.append(self.seen)
        route = self.server.routes.get(self.path.partition("?")[0], Handler.echo)
        if not getattr(route, "reads_body", False):
            self.seen.body = b"".join(self.pieces())
        route(self)

    def pieces(self):
        """Yields the body as it comes. A route that calls this sets its own `reads_body`."""
        if "Transfer-Encoding" not in self.headers:
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline() or b"0", 16):
            yield self.rfile.read(size + 2)[:-2]
        if not self.rfile.readline():
            raise ConnectionError("the body broke off")

    def echo(self):
        """The default route: the request, as JSON."""
        self.reply(200, json.dumps({"method": self.command, "target": self.path,
                                    "headers": dict(self.headers),
                                    "body": self.seen.body.decode("latin-1")}).encode())

    def reply(self, status, body=None, headers=None):
        """With no body, chunks must follow."""
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header(*(("Transfer-Encoding", "chunked") if body is None
                           else ("Content-Length", len(body))))
        self.end_headers()
        if body and self.command != "HEAD":
            self.wfile.write(body)

    def chunk(self, data):
        """An empty one ends the body."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *ignored):
        pass


class Mock(Server):
    """An HTTP server that records in `requests`, and answers by `routes`: path -> function."""

    def __init__(self, **options):
        self.requests, self.routes = [], {}
        super().__init__(lambda peer: Handler(peer, ("", 0), self), **options)


@contextlib.contextmanager
def reserved_port():
    """A port that refuses connections, and that only a server with SO_REUSEADDR can take."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextlib.contextmanager
def running(command, listener):
    """Runs a server program until the block ends. First it listens on a port or a path."""
    process = start(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=None)

    def listening():
        assert process.poll() is None, f"{command[0]} ended"
        local = not isinstance(listener, int)
        with socket.socket(socket.AF_UNIX if local else socket.AF_INET) as probe:
            return probe.connect_ex(str(listener) if local else ("127.0.0.1", listener)) == 0

    try:
        wait_until(listening)
        yield
    finally:
        kill_group(process)


def helper_pids(launcher):
    """The processes that a running cordon has started, by name."""
    found = host("ps", "-o", "pid=,args=", "--ppid", launcher.pid).expect().out.splitlines()
    return {os.path.basename(line.split()[1]): int(line.split()[0]) for line in found}


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    return Pki(tmp_path_factory.mktemp("pki"))


@pytest.fixture
def mock():
    with Mock() as server:
        yield server


@pytest.fixture
def tls_mock(pki):
    with Mock(pki=pki) as server:
        yield server


@pytest.fixture(scope="module")
def nginx(pki, tmp_path_factory):
    """nginx with TLS. It serves the folder `root`, and the repositories in root/git at /git/."""
    server, folder = Endpoint(), tmp_path_factory.mktemp("nginx")
    server.ca, server.root, server.log = pki.ca, folder / "root", folder / "access.log"
    (server.root / "git").mkdir(parents=True)
    certificate, key = pki.issue()
    with reserved_port() as server.port:
        scratch = "".join(f"{kind}_temp_path {folder}/{kind};"
                          for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid {folder}/pid; error_log stderr;
            events {{ worker_connections 1000; }}
            http {{
                {scratch}
                log_format short '$request_method $request_uri $status $http_authorization';
                access_log {server.log} short;
                server {{
                    listen 127.0.0.1:{server.port} ssl;
                    ssl_certificate {certificate}; ssl_certificate_key {key};
                    ssl_protocols TLSv1.2 TLSv1.3;
                    root {server.root}; autoindex on; client_max_body_size 0;
                    location ~ ^/git(/.*) {{
                        include /etc/nginx/fastcgi_params;
                        fastcgi_pass unix:{folder}/cgi;
                        fastcgi_param SCRIPT_FILENAME /usr/lib/git-core/git-http-backend;
                        fastcgi_param GIT_PROJECT_ROOT {server.root}/git;
                        fastcgi_param GIT_HTTP_EXPORT_ALL "";
                        fastcgi_param REMOTE_USER {os.getuid()};
                        fastcgi_param PATH_INFO $1;
                    }}
                }}
            }}""")
        with running(["/usr/sbin/fcgiwrap", "-s", f"unix:{folder}/cgi"], folder / "cgi"), \
                running(["/usr/sbin/nginx", "-e", "stderr", "-c", folder / "nginx.conf"],
                        server.port):
            yield server


@pytest.fixture
def redis():
    server = Endpoint()
    with reserved_port() as server.port, \
            running(["/usr/bin/redis-server", "--bind", "127.0.0.1", "--port", server.port,
                     "--save", ""], server.port):
        yield server

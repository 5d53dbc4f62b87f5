"""Starts `cordon serve` on loopback, and speaks to it without E2B's client."""

import base64
import http.client
import json
import signal
import struct
from urllib.parse import urlsplit

from harness import BUILD, BUSYBOX, CORDON, TIMEOUT, kill_group, start

SANITIZED = BUILD / "cordon-serve-sanitized"


def shell_template(cordon, **keys):
    """The smallest template: busybox, and a /bin/bash that is its shell."""
    cordon.write("bash", f'#!{BUSYBOX} sh\nshift\nexec {BUSYBOX} sh "$@"\n', 0o755)
    return cordon.spec("cordon:shell", **{
        "files": [BUSYBOX, {"from": "bash", "to": "/bin/bash"}], "limits": {"memory": "64MiB"},
        **keys})


class Server:
    def __init__(self, cordon, *arguments, state=None, listen="127.0.0.1:0", sanitized=True):
        self.state = state or cordon.new_path("state")
        self.log = cordon.new_path("server", ".log")
        with open(self.log, "w") as log:
            self.process = start([SANITIZED if sanitized else CORDON, "serve", "--listen", listen,
                                  "--state", self.state, *arguments],
                                 cwd=cordon.folder, env=cordon.env, stderr=log)
        lines = [self.process.stdout.readline().decode() for _ in range(3)]
        assert all(lines), self.log.read_text()
        self.env = dict(line.strip().split("=", 1) for line in lines)
        self.key = self.env["E2B_API_KEY"]
        self.port = urlsplit(self.env["E2B_API_URL"]).port

    def __enter__(self):
        return self

    def __exit__(self, *_):
        was_running = self.process.poll() is None
        kill_group(self.process)
        said = self.log.read_text()
        assert was_running or self.process.stdout.closed, f"the server died: {said}"
        assert "Sanitizer" not in said and "runtime error" not in said, said

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        self.process.stdout.close()
        return self.process.wait(10 * TIMEOUT)

    def open(self, method, path, body=None, headers=()):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        if isinstance(body, dict):
            body = json.dumps(body)
        headers = {"Content-Type": "application/json", **dict(headers)}
        connection.request(method, path, body, headers)
        return connection.getresponse()

    def api(self, method, path, body=None):
        """Returns the status, and the body as JSON."""
        with self.open(method, path, body, {"X-API-Key": self.key}) as response:
            return response.status, json.loads(response.read() or "null")

    def create(self, template="base", **members):
        status, made = self.api("POST", "/v2/sandboxes", {"templateID": template, **members})
        assert status == 201, made
        return Sandbox(self, made)

    def states(self):
        return {each["sandboxID"]: each["state"]
                for each in self.api("GET", "/v2/sandboxes?limit=10000")[1]}


class Sandbox:
    def __init__(self, server, access):
        self.server = server
        self.id = access["sandboxID"]
        self.traffic_token = access["trafficAccessToken"]
        self.headers = {"E2b-Sandbox-Id": self.id, "E2b-Sandbox-Port": "49983",
                        "X-Access-Token": access["envdAccessToken"]}

    def api(self, action, body=None):
        prefix = "/v2" if action == "connect" else ""
        return self.server.api("POST", f"{prefix}/sandboxes/{self.id}/{action}", body)

    def start(self, script):
        """Returns the response, from which frames() reads the events."""
        request = json.dumps({"process": {"cmd": BUSYBOX, "args": ["sh", "-c", script]},
                              "stdin": False}).encode()
        return self.server.open("POST", "/process.Process/Start",
                                struct.pack(">BI", 0, len(request)) + request,
                                {**self.headers, "Content-Type": "application/connect+json"})

    def run(self, script):
        """Returns stdout and stderr together, or the message of an error."""
        output = b""
        with self.start(script) as response:
            for frame in frames(response):
                if "error" in frame:
                    return "error: " + frame["error"]["message"]
                for data in frame.get("event", {}).get("data", {}).values():
                    output += base64.b64decode(data)
        return output.decode()


def frames(response):
    while head := response.read(5):
        yield json.loads(response.read(struct.unpack(">BI", head)[1]))

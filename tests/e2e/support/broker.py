"""Drives cordon-broker with no VM, playing both the launcher and the gateway.

So a test can choose the order of events, and can say what an honest gateway never would.
"""

import dataclasses
import itertools
import json
import os
import queue
import socket
import struct
import threading

import pytest

from harness import BUILD, BUSYBOX, TIMEOUT, kill_group, start

OPEN, OPENED, REQUEST, RESPONSE, DATA, END, GONE, FAULT = range(1, 9)
NO_BODY, UNKNOWN_LENGTH = -1, -2
JSON = 1
IMAGE = "sha256:" + "ab" * 32


def pair():
    near, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    near.settimeout(TIMEOUT)
    return near, far


def send(channel, kind, payload=b"", fds=()):
    socket.send_fds(channel, [struct.pack("I", kind) + payload], fds)


def receive(channel):
    """Returns the type, payload and descriptors. The type is None once the peer has closed."""
    try:
        packet, fds, _, _ = socket.recv_fds(channel, 1 << 18, 1)
    except ConnectionResetError:
        return receive(channel)
    return struct.unpack_from("I", packet)[0] if packet else None, packet[4:], fds


def strings(*texts):
    return b"".join(str(text).encode("latin-1") + b"\0" for text in texts)


@dataclasses.dataclass
class Response:
    status: int
    headers: dict
    body: bytes
    whole: bool

    @property
    def json(self):
        return json.loads(self.body)


class Connection:
    def __init__(self, broker, name, port):
        self.channel, far = pair()
        with far:
            send(broker.exchanges, OPEN, f"{name}:{port}".encode(), [far.fileno()])
        self.opened = self.receive()[0] == OPENED

    def send(self, kind, payload=b""):
        send(self.channel, kind, payload)

    def receive(self):
        return receive(self.channel)[:2]

    def begin(self, method, target, headers=(), length=NO_BODY):
        fields = headers.items() if isinstance(headers, dict) else headers
        self.send(REQUEST, strings(length, method, target, *itertools.chain(*fields)))

    def ask(self, method, target, headers=(), body=None):
        self.begin(method, target, headers, NO_BODY if body is None else len(body))
        if body is not None:
            for at in range(0, len(body), 65536):
                self.send(DATA, body[at:at + 65536])
            self.send(END)
        return self

    def head(self):
        kind, payload = self.receive()
        assert kind == RESPONSE
        length, status, _, *fields = payload.decode("latin-1").split("\0")[:-1]
        return int(length), int(status), dict(zip(fields[::2], fields[1::2]))

    def rest(self):
        """The bytes up to the end of a body or a stream, and whether it ended in good order."""
        pieces = []
        while (message := self.receive())[0] == DATA:
            pieces.append(message[1])
        self.last_payload = message[1]
        return b"".join(pieces), message[0] == END

    def response(self):
        length, status, headers = self.head()
        return Response(status, headers, *((b"", True) if length == NO_BODY else self.rest()))

    def request(self, *args, **options):
        return self.ask(*args, **options).response()


class Broker:
    """`records` is the log. A record for which withhold(record) is true goes to `withheld`, and is
    not acknowledged. `events` takes approvals and cancellations. `wrapper` starts the command."""

    def __init__(self, table, wrapper=(), **members):
        self.launcher, launcher_end = pair()
        self.exchanges, exchanges_end = pair()
        self.launcher.settimeout(None)
        self.records, self.notices = [], []
        self.events, self.replies, self.withheld = queue.Queue(), queue.Queue(), queue.Queue()
        self.withhold = lambda record: False
        with launcher_end, exchanges_end:
            self.process = start([*wrapper, "sh", "-c", 'exec "$0" 3<&0 4<&1 <&- >&-',
                                  BUILD / "cordon-broker"],
                                 stdin=launcher_end, stdout=exchanges_end, stderr=None)
        with os.fdopen(os.memfd_create("table"), "wb", 0) as file:
            file.write(json.dumps(table, sort_keys=True, separators=(",", ":")).encode())
            self.tell("start", [file.fileno()], version=1, task="task-1", image=IMAGE, **members)
        assert json.loads(receive(self.launcher)[1]) == {"type": "ready"}
        self.listener = threading.Thread(target=self._listen, daemon=True)
        self.listener.start()

    def tell(self, type, fds=(), **members):
        send(self.launcher, JSON, json.dumps({"type": type, **members}).encode(), fds)

    def _listen(self):
        while (packet := receive(self.launcher))[0]:
            message = json.loads(packet[1])
            for fd in packet[2]:
                message["body"] = os.pread(fd, 1 << 27, 0)
                os.close(fd)
            if message["type"] == "log":
                self._log(message)
            else:
                (self.replies if message["type"] == "reply" else self.events).put(message)

    def _log(self, message):
        record = {"event": message["event"], "sync": message["sync"], **message["record"]}
        self.records.append(record)
        self.notices += [message["notice"]] if "notice" in message else []
        try:
            if self.withhold(record):
                self.withheld.put(message["id"])
            else:
                self.tell("logged", id=message["id"])
        except ConnectionError:
            pass

    def order(self, type, **members):
        self.tell(type, req=1, **members)
        return self.replies.get(timeout=TIMEOUT)

    def event(self, type="approval"):
        event = self.events.get(timeout=TIMEOUT)
        assert event["type"] == type
        return event

    def decide(self, approval, verdict="approve", **members):
        self.tell("verdict", id=approval["id"], verdict=verdict, by="test", **members)

    def connect(self, server, name=None):
        return Connection(self, name or server.name, server.port)

    def request(self, server, *args, **options):
        connection = self.connect(server)
        with connection.channel:
            return connection.request(*args, **options)

    def limits(self):
        """The names of the limits that have tripped, in order."""
        self.order("status")
        return [record["limit"] for record in self.records if "limit" in record]

    def story(self):
        self.order("status")
        return [(record["event"], record.get("decision")) for record in self.records]

    def close(self):
        kill_group(self.process)
        self.listener.join()
        self.launcher.close()
        self.exchanges.close()


@pytest.fixture
def start_broker(cordon):
    """start_broker(grants, spec={other keys}, secrets={grant: value}, **members of `start`)"""
    brokers = []

    def start_one(grants, spec=None, secrets=None, **members):
        image = cordon.build(cordon.spec(BUSYBOX, grants=grants, **(spec or {})))[0].read_bytes()
        table = json.JSONDecoder().raw_decode(image[image.index(b'{"args":'):].decode("latin-1"))[0]
        brokers.append(Broker(table, **members))
        for grant, value in (secrets or {}).items():
            brokers[-1].tell("secret", grant=grant, value=value)
        brokers[-1].order("status")
        return brokers[-1]

    yield start_one
    statuses = [broker.process.poll() for broker in brokers]
    for broker in brokers:
        broker.close()
    assert statuses == [None] * len(brokers), "a broker died"

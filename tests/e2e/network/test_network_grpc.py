"""gRPC's own client in a guest, and its own server on loopback."""

import contextlib
import json
import sys
import textwrap
from pathlib import Path

import pytest

from harness import kill_group, start
from servers import Endpoint

PACKAGES = Path("/usr/lib/python3/dist-packages")
TOKEN = "token-5b1f0c77e2d94a63"

# Messages are plain bytes, so nothing has to be generated. Each call is noted in the file `calls`.
SERVER = """
import concurrent.futures, sys, grpc

def cancel(request, context):
    if request == b"late":
        context.send_initial_metadata([])
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, "it has been shipped")
    return b"cancelled"

METHODS = {
    "Get": grpc.unary_unary_rpc_method_handler(
        lambda request, context: request or dict(context.invocation_metadata())["x-key"].encode()),
    "List": grpc.unary_stream_rpc_method_handler(
        lambda request, context: (b"%d" % n * 50000 for n in range(int(request)))),
    "Count": grpc.stream_unary_rpc_method_handler(lambda requests, context: b"".join(requests)),
    "Chat": grpc.stream_stream_rpc_method_handler(
        lambda requests, context: (request.upper() for request in requests)),
    "Cancel": grpc.unary_unary_rpc_method_handler(cancel),
}

class Handler(grpc.GenericRpcHandler):
    def service(self, details):
        print(details.method, file=open("calls", "a"), flush=True)
        return METHODS[details.method.rpartition("/")[2]]

server = grpc.server(concurrent.futures.ThreadPoolExecutor(8), [Handler()])
if sys.argv[1:]:
    pair = [open(path, "rb").read() for path in reversed(sys.argv[1:])]
    print(server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair])), flush=True)
else:
    print(server.add_insecure_port("127.0.0.1:0"), flush=True)
server.start()
server.wait_for_termination()
"""

CLIENT = """
import json, queue, sys
sys.path.append("/usr/lib/python3/dist-packages")
import grpc
channel = (grpc.secure_channel(TARGET, grpc.ssl_channel_credentials()) if TLS
           else grpc.insecure_channel(TARGET))

def attempt(function, *args, **options):
    try:
        return function(*args, **options).decode()
    except grpc.RpcError as error:
        return f"{error.code().name}: {error.details()}"

def chat(method):
    words = queue.Queue()
    answers = channel.stream_stream(method)(iter(words.get, None))
    try:
        return b" ".join(words.put(word) or next(answers) for word in [b"one", b"two"])
    finally:
        words.put(None)

def tell(*results):
    print(json.dumps(results))
"""


@contextlib.contextmanager
def grpc_server(cordon, pki=None):
    server = Endpoint()
    server.ca = pki and pki.ca
    process = start([sys.executable, "-c", SERVER, *(pki.issue() if pki else [])],
                    cwd=cordon.folder, stderr=None)
    try:
        server.port = int(process.stdout.readline())
        yield server
    finally:
        kill_group(process)


def client_spec(cordon, grant):
    return cordon.python_spec(grants={"api": grant}, files=[PACKAGES / "grpc", PACKAGES / "six.py"])


def run_client(cordon, server, spec, code, *options):
    settings = f"TARGET, TLS = '{server.name}:{server.port}', {bool(server.ca)}"
    outcome = cordon.run("--trust", *options, spec, "--", "-", env={"TOKEN": TOKEN},
                         input=settings + CLIENT + textwrap.dedent(code)).expect()
    return json.loads(outcome.out)


def calls(cordon):
    return (cordon.folder / "calls").read_text().split()


@pytest.mark.parametrize("tls", [True, False], ids=["tls", "clear"])
def test_each_kind_of_call_is_judged_by_its_method(cordon, pki, tls):
    cordon.write("approver", "#!/bin/sh\ncat > /dev/null\n", 0o755)
    with grpc_server(cordon, pki if tls else None) as server:
        grant = server.grant(cordon, read=["POST /shop.Orders/*"], write=["POST /shop.Admin/*"],
                             secret={"header": "X-Key"})
        results = run_client(cordon, server, client_spec(cordon, grant), """
            get = channel.unary_unary("/shop.Orders/Get")
            tell(attempt(get, b"order"), attempt(get, b""),
                 attempt(get, b"a" * 1000, compression=grpc.Compression.Gzip),
                 [len(part) for part in channel.unary_stream("/shop.Orders/List")(b"9")],
                 attempt(channel.stream_unary("/shop.Orders/Count"), iter([b"a", b"b"])),
                 attempt(chat, "/shop.Orders/Chat"),
                 attempt(channel.unary_unary("/shop.Other/Get"), b"a"),
                 attempt(channel.stream_unary("/shop.Admin/Count"), iter([b"c", b"d"])),
                 attempt(channel.unary_unary("/shop.Admin/Cancel"), b"late"),
                 attempt(chat, "/shop.Admin/Chat") if TLS else None)
            """, "--secret", "api=env:TOKEN", "--approver", "./approver")
    assert results[:-1] == ["order", "*" * len(TOKEN), "a" * 1000, [50000] * 9, "ab", "ONE TWO",
                            "PERMISSION_DENIED: cordon: no rule matches", "cd",
                            "FAILED_PRECONDITION: it has been shipped"]
    assert not tls or "PERMISSION_DENIED: cordon: this call must be held whole" in results[-1]
    assert not {"/shop.Other/Get", "/shop.Admin/Chat"} & set(calls(cordon))


def test_a_planned_call_is_applied_only_if_its_status_is_ok(cordon):
    with grpc_server(cordon) as server:
        spec = client_spec(cordon, server.grant(cordon, write=["POST /shop.Orders/Cancel"]))
        results = run_client(cordon, server, spec, """
            cancel = channel.unary_unary("/shop.Orders/Cancel")
            tell(attempt(cancel, b"soon"), attempt(cancel, b"late"))""", "--plan", "plan")
        assert results[1] == "PERMISSION_DENIED: cordon: planned as write 2, and not sent"

        cordon.write("approver", "#!/bin/sh\ncat > /dev/null\n", 0o755)
        said = cordon("apply", "--trust", "--approver", "./approver", spec, "plan").expect(1).out
    assert "Write 1: applied" in said and "Write 2: failed" in said and "gRPC status 9" in said
    assert calls(cordon) == ["/shop.Orders/Cancel"] * 2

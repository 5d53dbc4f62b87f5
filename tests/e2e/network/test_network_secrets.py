"""Where a credential is, and is not, while a task uses it."""

import hmac
import json
import re
import secrets
import time
from pathlib import Path

import jwt
import pytest

from harness import CORDON, finish, start
from processes import holds
from servers import Mock, helper_pids


def test_only_the_broker_and_the_server_have_the_secret(cordon, tls_mock):
    token, marker = secrets.token_hex(20), secrets.token_hex(20)
    tls_mock.routes["/"] = lambda h: h.reply(200, f"{marker} {h.headers}".encode(),
                                             {"X-Echo": h.headers["Authorization"]})
    grant = tls_mock.grant(cordon, read=["GET /"],
                           secret={"header": "Authorization", "format": "Bearer {}"})
    spec = cordon.python_spec(grants={"api": grant}, limits={"memory": "128MiB"})
    code = f"""if True:
        import http.client
        connection = http.client.HTTPSConnection({tls_mock.name!r}, {tls_mock.port})
        connection.request("GET", "/")
        response = connection.getresponse()
        print(response.headers["X-Echo"], body := response.read(), flush=True)
        input()"""
    # Confined processes are closed to their own user, but not to the owner of their namespace.
    process = start(["unshare", "-Ur", CORDON, "run", "--trust", "--log", "log", "--secret",
                     "api=env:TOKEN", spec, "--", "-c", code],
                    cwd=cordon.folder, env={**cordon.env, "TOKEN": token})
    try:
        assert process.stdout.readline().count(b"Bearer " + b"*" * 40) == 2
        pids = helper_pids(process)
        found = {name: (holds(pid, token), holds(pid, marker)) for name, pid in pids.items()}
        for pid in pids.values():
            assert "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()
    finally:
        outcome = finish(process, "\n")
    assert tls_mock.requests[0].headers["Authorization"] == f"Bearer {token}"
    # The marker shows that the scan reaches the very response. Guest memory is the monitor's.
    assert found.pop("cordon-broker")[0]
    assert found == {"cordon-monitor": (False, True), "cordon-gateway": (False, True)}
    assert token not in outcome.expect().err + (cordon.folder / "log").read_text()


def test_an_identity_is_for_one_task_one_audience_and_a_short_time(cordon, mock):
    with Mock() as other:
        spec = cordon.python_spec(grants={
            "api": mock.grant(cordon, read=["GET /"],
                              identity={"audience": "api", "lifetime": "2s"}),
            "other": other.grant(cordon, read=["GET /"], identity={"audience": "other"})})
        outcome = cordon.run("--trust", spec, "--", "-c", f"""if True:
            import time, urllib.request
            for number, url in enumerate({[mock.url] * 2 + [other.url] * 2}):
                time.sleep(1.1 * (number == 1))
                print(urllib.request.urlopen(url).read())""").expect()
    first, renewed, lasting, reused = (request.headers["Authorization"].removeprefix("Bearer ")
                                       for request in mock.requests + other.requests)
    assert first != renewed and lasting == reused and "eyJ" not in outcome.out

    keys = jwt.PyJWKSet.from_dict(json.loads(cordon("keys").expect().out))
    key = keys[jwt.get_unverified_header(lasting)["kid"]].key
    claims = jwt.decode(lasting, key, ["ES256"], audience="other", issuer="cordon")
    assert (claims["image"], claims["grant"]) == (outcome.result["image"], "other")
    with pytest.raises(jwt.InvalidAudienceError):
        jwt.decode(lasting, key, ["ES256"], audience="api")
    brief = jwt.decode(first, key, ["ES256"], audience="api", options={"verify_exp": False})
    assert brief["sub"] == claims["sub"] and brief["exp"] - brief["iat"] == 2
    time.sleep(max(0, brief["exp"] + 0.01 - time.time()))
    with pytest.raises(jwt.ExpiredSignatureError):
        jwt.decode(first, key, ["ES256"], audience="api")


def test_no_copy_of_a_key_outlasts_its_use(cordon, mock):
    grant = mock.grant(cordon, read=["GET /"], identity={"audience": "tests"})
    spec = cordon.shell_spec(grants={"api": grant}, limits={"memory": "32MiB"})
    script = f"wget -qO /dev/null {mock.url}/ && echo used; cat"
    process = start(["unshare", "-Ur", CORDON, "run", "--trust", "--receipt", "receipt", spec, "--",
                     script], cwd=cordon.folder, env=cordon.env)
    try:
        assert process.stdout.readline() == b"used\n"
        pids = {"cordon": process.pid, **helper_pids(process)}
        keys = [(cordon.home / ".local/state/cordon/keys" / name).read_bytes()[16:]
                for name in ("identity", "receipt")]
        # The allocator overwrites the start of a block that is freed, so the end is looked for.
        ends = [end for key in keys for end in (key[16:], key[16:].hex())]
        assert [name for name, pid in pids.items() if any(holds(pid, end) for end in ends)] == []
        assert holds(pids["cordon"], "tests") and holds(pids["cordon-broker"], "tests")
    finally:
        finish(process)


def test_no_copy_of_the_seed_of_the_tasks_authority_is_kept(cordon, mock):
    spec = cordon.shell_spec(args=["sh"], grants={"api": mock.grant(cordon)},
                             limits={"memory": "32MiB"})
    process = start(["unshare", "-Ur", CORDON, "steps", "--trust", spec], cwd=cordon.folder,
                    env=cordon.env)
    try:
        process.stdin.write(b'{"op":"save","path":"saved"}\n')
        process.stdin.flush()
        assert [json.loads(process.stdout.readline()) for _ in range(2)][1]["ok"]
        nonce = re.findall(rb'"nonce":"(sha256:\w+)"', (cordon.folder / "saved").read_bytes())[-1]
        key = (cordon.home / ".local/state/cordon/keys/checkpoint").read_bytes()[16:]
        seed = hmac.digest(key, nonce, "sha256")
        for pid in process.pid, helper_pids(process)["cordon-gateway"]:
            assert not any(holds(pid, end) for end in (seed[16:], seed[16:].hex(), key[16:]))
    finally:
        finish(process)

"""An `mcp` grant between the official SDK's client and its server. `make test-mcp-sdk` runs it."""

import json
import shutil
from pathlib import Path

import pytest

from harness import BUILD, kill_group, start
from servers import Endpoint

SCRIPT = Path(__file__).with_name("remote_mcp.mjs")
SDK = BUILD / "mcp-sdk"
ENV = {"TOKEN": "token-5b1f0c77e2d94a63"}


class Remote(Endpoint):
    def __init__(self, cordon, process):
        self.cordon, self.process, self.port = cordon, process, int(process.stdout.readline())
        grant = self.grant(cordon, secret={"header": "Authorization", "format": "Bearer {}"},
                           mcp={"path": "/mcp", "read": ["search"], "write": ["create_*"]})
        files = [{"from": SDK / "node_modules", "to": "/app/node_modules"},
                 {"from": SCRIPT, "to": "/app/main.mjs"},
                 *(path for path in [Path("/usr/share/nodejs")] if path.exists())]
        spec = cordon.spec("/usr/bin/node", grants={"api": grant}, files=files,
                           args=["/app/main.mjs", "/app", "call", f"{self.url}/mcp"],
                           limits={"memory": "512MiB", "time": "5m"})
        self.image = cordon.build(spec, "--source", SDK, "--source", SCRIPT.parent)[0]
        cordon.write("approver", "#!/bin/sh\ncat > asked\n", 0o755)

    def command(self, name, *words):
        return self.cordon(name, "--trust", "--secret", "api=env:TOKEN", *words, env=ENV).expect()

    def calls(self):
        self.process.terminate()
        return self.process.stdout.read().decode().splitlines()


@pytest.fixture(params=["sessions", "stateless"])
def remote(cordon, request):
    process = start([shutil.which("node"), SCRIPT, SDK, "serve", request.param], env=ENV,
                    stderr=None)
    try:
        yield Remote(cordon, process)
    finally:
        kill_group(process)


def test_tools_are_called_held_or_denied_by_name(cordon, remote):
    seen = json.loads(remote.command("run", "--approver", "./approver", remote.image).out)
    assert (seen["search"], seen["create_issue"]) == ("did search", "did create_issue")
    assert "no `mcp` rule names the tool delete_all" in seen["delete_all"]
    assert remote.calls() == ["search a bug", "create_issue a bug"]
    asked = json.loads((cordon.folder / "asked").read_text())
    assert asked["tool"] == "create_issue" and '"text":"a bug"' in asked["body"]


def test_a_planned_call_is_applied_after_the_task_has_ended(remote):
    seen = json.loads(remote.command("run", "--plan", "plan", remote.image).out)
    assert "planned" in seen["create_issue"]
    said = remote.command("apply", "--approver", "./approver", remote.image, "plan").out
    assert "Write 1: applied" in said and remote.calls() == ["search a bug", "create_issue a bug"]

"""`cordon mcp` under the official TypeScript SDK, which `make test-mcp-sdk` gets from npm."""

import base64
import json
import shutil
import struct

import pytest

from harness import BUILD, CORDON, ROOT, host

# Matplotlib says this if its first import takes more than 5 s.
SLOW_FONTS = "stderr:\nMatplotlib is building the font cache; this may take a moment.\n"


@pytest.mark.parametrize("era", ["handshake", "stateless"])
def test_the_sdk_lists_tools_runs_code_keeps_state_and_rolls_back(cordon, era):
    outcome = host(shutil.which("node"), ROOT / "tests/e2e/clients/mcp_client.mjs",
                   BUILD / "mcp-sdk", era,
                   CORDON, "mcp", "--warm", ROOT / "examples/cells-python/plots.yaml",
                   env=cordon.env, timeout=170)
    seen = json.loads(outcome.expect().out)

    def texts(name):
        assert not seen[name]["isError"], seen[name]
        return [block["text"] for block in seen[name]["content"] if block["type"] == "text"]

    assert seen["server"]["name"] == "cordon"
    assert seen["tools"] == ["run", "rollback", "grants"]
    assert texts("first") in (["Step 1."], ["Step 1.", SLOW_FONTS])
    assert texts("kept") == ["Step 2.", "stdout:\n42\n"]
    assert texts("rollback") == ["The sandbox is back at step 1."]
    assert texts("restored") == ["Step 3.", "stdout:\n6\n"]
    assert texts("plot") == ["Step 4.", "stdout:\n[image 1]\n"]
    image = seen["plot"]["content"][-1]
    png = base64.b64decode(image["data"])
    assert image["mimeType"] == "image/png" and min(struct.unpack(">II", png[16:24])) > 300
    assert json.loads(texts("grants")[0])["grants"] == {}
    assert seen["cancelled"] and texts("after") == ["Step 5.", "stdout:\n6\n"]

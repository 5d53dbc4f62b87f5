"""examples/browser, which needs Playwright from npm: `make test-browser` fetches it."""

import shutil

import yaml

from harness import BUILD, PYTHON, ROOT, host

PAGE = b"""<title>before</title><body style="margin: 0; background: #f00"><h1>Some text</h1>
<script src="/paint.js"></script>"""
SCRIPT = b"document.title = 'after'; document.body.style.background = '#08f';"

COLOURS = """
import sys, PIL.Image
image = PIL.Image.open(sys.argv[1]).convert("RGB")
colours = {colour for _, colour in image.getcolors(1 << 24)}
print(image.size, image.getpixel((400, 500)), (0, 0, 0) in colours)
"""


def test_chromium_loads_a_page_through_a_grant(cordon, tls_mock):
    tls_mock.routes["/"] = lambda handler: handler.reply(200, PAGE, {"Content-Type": "text/html"})
    tls_mock.routes["/paint.js"] = lambda handler: handler.reply(200, SCRIPT)

    shutil.copytree(ROOT / "examples/browser", cordon.folder, dirs_exist_ok=True)
    shutil.copytree(BUILD / "playwright/node_modules", cordon.folder / "node_modules",
                    symlinks=True, dirs_exist_ok=True)
    path = cordon.folder / "cordon.yaml"
    spec = yaml.safe_load(path.read_text())
    spec["grants"]["site"].update(tls_mock.grant(cordon))
    path.write_text(yaml.safe_dump(spec))

    outcome = cordon.run("--trust", "--bind", "shots=shots", path, "--", tls_mock.url, timeout=150)
    assert outcome.expect().out == "after\n"
    seen = host(PYTHON, "-c", COLOURS, cordon.folder / "shots/page.png").expect().out
    assert seen == "(800, 600) (0, 136, 255) True\n"

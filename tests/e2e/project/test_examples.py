"""Runs each of examples/ as its spec's comment says."""

import hashlib
import json
import shutil
import struct
from pathlib import Path

from harness import PYTHON, ROOT, SYSTEM_PATH, host

EXAMPLES = ROOT / "examples"


def test_csv_summary(cordon):
    example = EXAMPLES / "csv-summary"
    sales = (example / "sales.csv").read_bytes()
    summary = cordon.run(example / "cordon.yaml", input=sales).expect().out
    assert summary == host(PYTHON, example / "summary.py", input=sales).expect().out
    columns = json.loads(summary)["columns"]
    assert columns["units"] == {"missing": 1, "min": 7, "max": 30, "mean": 17.14, "sum": 120}
    assert columns["city"]["most_common"] == {"Lagos": 3, "Zürich": 2}


def test_chart(cordon):
    example = EXAMPLES / "chart"
    outcome = cordon.run("--bind", f"data={example}/data", "--bind", "report=report",
                         example / "cordon.yaml", timeout=150).expect()
    assert outcome.out == "Northby: mean 6.0, range 22.0\nSouthport: mean 17.0, range 10.0\n"
    png = (cordon.folder / "report/weather.png").read_bytes()
    assert png[:8] == b"\x89PNG\r\n\x1a\n" and struct.unpack(">II", png[16:24]) == (800, 450)
    colours = host(PYTHON, "-c", "import sys, PIL.Image\n"
                   "print(PIL.Image.open(sys.stdin.buffer).convert('RGB').getcolors(1 << 24))",
                   input=png).expect().out
    assert "(31, 119, 180)" in colours and "(255, 127, 14)" in colours, "a line is not drawn"


def test_node(cordon):
    from_debian = "libnode" in host("ldd", "/usr/bin/node").expect().out
    spec = EXAMPLES / "node" / ("debian.yaml" if from_debian else "cordon.yaml")
    report = json.loads(cordon.run(spec, timeout=150).expect().out)
    assert (report["timers"], report["workers"], len(report["uuid"])) == (3, 3, 36)
    assert report["digests"] == [hashlib.sha256(letter * 2**20).hexdigest()
                                 for letter in (b"a", b"b", b"c")]
    assert report["key"] == hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 1000, 16).hex()


def test_go(cordon):
    example = shutil.copytree(EXAMPLES / "go", cordon.folder / "go")
    host("go", "build", "-o", "goroutines", "main.go", cwd=example,
         env={"PATH": SYSTEM_PATH, "HOME": str(cordon.folder)}).expect()
    outcome = cordon.run(example / "cordon.yaml").expect()
    assert outcome.out == "10000 goroutines summed to 50005000\n"


def test_sqlite(cordon):
    def add(note):
        return cordon.run("--bind", "db=notes", EXAMPLES / "sqlite/cordon.yaml",
                          input=note).expect().out.splitlines()

    assert add("first\n") == ["wal", "1|first", "ok"]
    assert add("second\n") == ["wal", "1|first", "2|second", "ok"]


def test_repair(cordon):
    repo = shutil.copytree(EXAMPLES / "repair/project", cordon.folder / "repo")

    def git(*args):
        return host("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *args,
                    cwd=repo).expect().out

    git("init")
    git("add", ".")
    git("commit", "-m", "Start")
    outcome = cordon.run("--bind", "repo=repo", "--bind", "patch=patch",
                         EXAMPLES / "repair/cordon.yaml", timeout=150).expect()
    assert outcome.out.index("1 failed") < outcome.out.index("1 passed")
    assert git("status", "--porcelain") == "" and git("rev-list", "--count", "HEAD") == "1\n"
    git("apply", cordon.folder / "patch/fix.diff")
    assert "count = len(values)\n" in Path(repo, "stats.py").read_text()


def test_multiprocessing(cordon):
    outcome = cordon.run(EXAMPLES / "multiprocessing/cordon.yaml").expect()
    assert outcome.out.splitlines() == [f"{method}: 2262 primes below 20000"
                                        for method in ("fork", "spawn", "forkserver")]


def test_gcc(cordon):
    example = EXAMPLES / "gcc"
    outcome = cordon.run("--bind", f"source={example}/src", "--bind", "binary=bin",
                         example / "cordon.yaml", timeout=150).expect()
    assert outcome.out == "8 queens: 92 solutions\n"
    assert (cordon.folder / "bin/queens").read_bytes().startswith(b"\x7fELF")

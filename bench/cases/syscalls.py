"""Work that is heavy in system calls, beside the same on the host with its files on tmpfs."""

import os
import shutil
import time
from pathlib import Path

from bench.harness import PYTHON, PYTHON_LIBRARY, Bench
from bench.timing import CORDON, PROGRAMS, Command

RECENT_SECONDS = 40  # as in launcher/files/pack.c
PYTEST_PACKAGES = ["_pytest", "attr", "iniconfig", "packaging", "pluggy", "py.py", "pytest"]
TEST_MODULE = '''
import json
import pytest

@pytest.mark.parametrize("number", range(10))
def test_a_file_comes_back(tmp_path, number):
    path = tmp_path / "data.json"
    path.write_text(json.dumps({"number": number}))
    assert json.loads(path.read_text()) == {"number": number}

@pytest.mark.parametrize("number", range(10))
def test_output_is_captured(capfd, number):
    print(number)
    assert capfd.readouterr().out == f"{number}\\n"
'''


def compare(bench: Bench, work: str, native: Command, cordon: Command) -> None:
    cordon.against = native.label
    group = bench.measure(work, [native, cordon], rounds=7, seconds=15)
    bench.target(work, group.ratio(cordon.label, native.label), "≤", 1.5, "× native")


def sqlite(bench: Bench) -> None:
    rows = bench.size(10_000, 3_000)
    script = "\n".join(["CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT);",
                        *(f"INSERT INTO notes (text) VALUES ('note {n}');" for n in range(rows)),
                        "SELECT count(*) FROM notes;"]).encode()
    image = bench.image("sqlite", program="/usr/bin/sqlite3", env={"HOME": "/tmp"})
    database, count = bench.tmpfs / "notes.db", f"{rows}\n".encode()
    compare(bench, f"sqlite3, {rows:,} inserts, each a transaction",
            Command("native", ["sqlite3", "-bail", database], "", script, count,
                    after=database.unlink),
            Command("cordon", [CORDON, "run", image, "--", "-bail", "/tmp/notes.db"], "", script,
                    count))


def make_repository(bench: Bench, files: int) -> Path:
    repository = bench.tmpfs / "repository"
    for number in range(files):
        path = repository / f"part{number // 500}/folder{number // 25}/file{number}.c"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"int value_{number};\n" * 50)
    # A copy has other inodes and ctimes, for which git would read every file again. The times of
    # the files are put back so that git does not find them too new to trust, either.
    bench.run("find", repository, "-type", "f", "-exec", "touch", "-d", "2020-01-01", "{}", "+")
    for words in (["init"], ["config", "core.checkStat", "minimal"],
                  ["config", "core.trustCtime", "false"], ["config", "gc.auto", "0"], ["add", "."],
                  ["-c", "user.name=bench", "-c", "user.email=", "commit", "-m", "Start"],
                  ["gc"]):
        bench.run("git", *words, cwd=repository)
    (repository / "part0/folder0/file0.c").write_text("int changed;\n")
    return repository


def git_commands(bench: Bench, repository: Path, times: int) -> tuple[Command, Command]:
    image = bench.image("git", program="/bin/sh", files=["/usr/bin/git"], spawn=True,
                        workdir="/repository", env={"PATH": "/usr/bin", "HOME": "/tmp"},
                        grants={"repository": {"input": "/repository"}})
    script, change = " && ".join(["git status --short"] * times), b" M part0/folder0/file0.c\n"
    return (Command("native", ["sh", "-c", script], prints=change * times, cwd=repository),
            Command("cordon", [CORDON, "run", "--bind", f"repository={repository}", image,
                               "--", "-c", script], "native", prints=change * times))


def git(bench: Bench) -> None:
    files = bench.size(5_000, 2_000)
    compare(bench, f"`git status` of {files:,} files, 30 times",
            *git_commands(bench, make_repository(bench, files), 30))
    bench.note("cordon's times include its copy of the repository into the task.")


def git_once(bench: Bench) -> None:
    files = bench.size(5_000, 2_000)
    repository = make_repository(bench, files)
    settled = time.monotonic() + bench.size(RECENT_SECONDS + 1, 0)
    work, commands = f"One `git status` of {files:,} files", git_commands(bench, repository, 1)
    bench.measure(f"{work} that were just written", commands, rounds=11, seconds=5)

    time.sleep(max(settled - time.monotonic(), 0))
    cores = str(len(os.sched_getaffinity(0)))
    bare = [Command(label, [PROGRAMS / "snapshot", mode, repository, processes], "native")
            for label, mode, processes in [("a bare copy", "copy", "1"),
                                           ("a bare copy, on all cores", "copy", cores),
                                           ("only reading, on all cores", "read", cores)]]
    group = bench.measure(work, [*commands, *bare], rounds=21, seconds=10)
    bench.target(work, group.ratio("cordon", "native"), "≤", 2, "× native")
    bench.note(f"cordon reads a file twice if it has changed in the last {RECENT_SECONDS} seconds. "
               "The last three rows are `bench/programs/snapshot.c`, and run no git: they are what "
               "the host's kernel takes for a copy, to which git's own time adds 1×.")


def write_tests(bench: Bench, modules: int) -> Path:
    project = bench.tmpfs / "project"
    project.mkdir()
    (project / "pytest.ini").write_text("[pytest]\n")
    for number in range(modules):
        (project / f"test_{number}.py").write_text(TEST_MODULE)
    return project


def pytest(bench: Bench) -> None:
    modules = bench.size(25, 8)
    project, temporary = write_tests(bench, modules), bench.tmpfs / "pytest"

    # Neither side finds plugins, or anything that an earlier run cached.
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    args = ["-m", "pytest", "-q", "-p", "no:cacheprovider"]
    image = bench.image("pytest", program=PYTHON, args=args, env=env, workdir="/project",
                        files=[PYTHON_LIBRARY, *(f"/usr/lib/python3/dist-packages/{name}"
                                                 for name in PYTEST_PACKAGES)],
                        grants={"project": {"input": "/project"}})
    passed = f"{20 * modules} passed".encode()
    compare(bench, f"pytest, {20 * modules} tests",
            Command("native", [f"{bench.unpack(image)}{PYTHON}", *args, f"--basetemp={temporary}"],
                    prints=passed, env=env, cwd=project, after=lambda: shutil.rmtree(temporary)),
            Command("cordon", [CORDON, "run", "--bind", f"project={project}", image, "--",
                               "--basetemp=/tmp/pytest"], prints=passed))

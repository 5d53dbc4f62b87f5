"""Specs as people save them, and the commands that write and review them: init, inspect, diff."""

import json
import os

import pytest

from harness import BUSYBOX, PYTHON, host

SPEC = f"""cordon: 1
program: {BUSYBOX}
args: [cat, "/mes données/été.txt"]
files:
  - {{from: mes données, to: /mes données}}
limits:
  memory: 256MiB
"""

GITHUB = {"url": "https://api.github.com", "read": ["GET /repos/acme/**"],
          "write": ["POST /repos/acme/*/issues"],
          "secret": {"header": "Authorization", "format": "Bearer {}"}}


def test_a_spec_works_however_it_was_saved(cordon):
    cordon.write("un dossier/mes données/été.txt", "chaud")
    as_json = json.dumps({"limits": {"memory": "256M"}, "cordon": 1, "program": BUSYBOX,
                          "files": [{"to": "/mes données", "from": "mes données"}],
                          "args": ["cat", "/mes données/été.txt"]}, indent="\t")
    forms = [SPEC, SPEC.replace("\n", "\r\n"), "\ufeff" + SPEC, SPEC.rstrip(), as_json,
             SPEC.encode("utf-16"), SPEC.replace("256MiB", "256 MiB"),
             SPEC.replace("256MiB", "256mb")]
    results = [cordon.run(cordon.write("un dossier/tâche.yaml", form)).expect() for form in forms]
    assert {outcome.out for outcome in results} == {"chaud"}
    assert len({outcome.result["image"] for outcome in results}) == 1


def test_a_wrong_spec_is_refused_with_its_line_and_cause(cordon):
    cordon.write("task.yaml", SPEC.replace("memory", "memroy"))
    for command in ["run"], ["inspect"], ["build", "-o", "image"]:
        assert cordon(*command, "task.yaml").expect(125).err == (
            'cordon: task.yaml:7:3: unknown key "memroy": did you mean "memory"?\n')


def test_a_huge_spec_is_refused(cordon):
    spec = cordon.write("task.yaml", SPEC + "#" * 2**20)
    assert "MiB" in cordon("inspect", spec).expect(125).err


@pytest.mark.parametrize("program, args, output", [
    ("cat", ["/dev/null"], ""),
    ("sh", ["-c", "echo b a | tr ' ' '\\n' | sort | awk '{printf $1}'"], "ab"),
    ("perl", ["-MPOSIX", "-MData::Dumper", "-e", "print floor(2.5)"], "2"),
    ("git", ["init", "-q", "-b", "main", "/tmp/repository"], ""),
    (PYTHON, ["-c", "import json, sqlite3, ssl; print(json.dumps('é'))"], '"\\u00e9"\n'),
    pytest.param("node", ["-p", "require('crypto').randomBytes(2).length"], "2\n",
                 marks=pytest.mark.slow),
])
def test_the_starter_spec_runs(cordon, program, args, output):
    spec = cordon.write("task.yaml", cordon("init", program).expect().stdout)
    assert cordon.run(spec, "--", *args).expect().out == output


@pytest.mark.slow
def test_the_starter_spec_for_gcc_compiles_and_links(cordon):
    source = "#include <math.h>\nint main(int count) { return sqrt(count); }"
    cordon.run("--", "gcc", "-xc", "-", "-lm", "-o", "/tmp/program", input=source).expect()


@pytest.mark.parametrize("line", ["#!/usr/bin/perl -w", "#!/usr/bin/env perl"])
def test_a_script_brings_its_interpreter_and_that_runtime(cordon, line):
    name = './a "tool": #1'
    cordon.write(name, f"{line}\nuse List::Util 'sum'; print sum(@ARGV);\n", 0o755)
    spec = cordon.write("task.yaml", cordon("init", name).expect().stdout)
    from_spec, bare = cordon.run(spec, "--", "1", "2"), cordon.run("--", name, "1", "2")
    assert from_spec.expect().out == bare.expect().out == "3"
    assert from_spec.result["image"] == bare.result["image"]


def test_a_bare_program_may_lie_anywhere(cordon):
    program = cordon.write("bin/tool", f"#!{BUSYBOX} sh\necho ran\n", 0o755)
    elsewhere = cordon.write("elsewhere/file", "").parent
    for name in program, "../bin/tool", "tool":
        outcome = cordon.run("--", name, cwd=elsewhere, env={"PATH": str(program.parent)})
        assert outcome.expect().out == "ran\n"


def test_a_cached_bare_program_follows_its_path_and_its_folder(cordon):
    def output(name, folder="."):
        path = {"PATH": f"{cordon.folder}/first:{cordon.folder}/second:bin"}
        return cordon.run("--", name, env=path, cwd=cordon.folder / folder).expect().out.strip()

    for folder in "a/bin", "b/bin", "second", "first":
        cordon.write(f"{folder}/tool", f"#!{BUSYBOX} sh\necho {folder}\n", 0o755)
        assert output("./tool", folder) == folder
        assert output("tool", folder.removesuffix("/bin") if "bin" in folder else "b") == folder


def test_a_runtimes_name_does_not_open_the_folder_above(cordon):
    cordon.write("home/src/private", "")
    impostor = cordon.write("home/downloads/go", open(BUSYBOX, "rb").read(), 0o755)
    assert "--source" in cordon.run("--", impostor).expect(125).err


def test_a_virtual_environment_comes_along_and_a_shim_does_not(cordon):
    host(PYTHON, "-m", "venv", "--without-pip", cordon.folder / "env").expect()
    packages = next(cordon.folder.glob("env/lib/*/site-packages"))
    (packages / "greeting.py").write_text("print('hello')")
    shim = cordon.write("shims/python", "#!/bin/false", 0o755)
    path = {"PATH": f"{shim.parent}:{cordon.folder}/env/bin"}
    assert cordon.run("--", "python", "-m", "greeting", env=path).expect().out == "hello\n"


def test_init_says_why_it_finds_no_program(cordon):
    cordon.write("tool", "", 0o755)
    assert "put ./ before it" in cordon("init", "tool").expect(127).err
    assert "No such file" in cordon("init", "./absent").expect(127).err
    odd = cordon.write(os.fsdecode(b"\xff"), "", 0o755)
    assert "not UTF-8" in cordon("init", odd).expect(126).err


def test_inspect_says_that_no_grant_means_nothing(cordon):
    spec = cordon.spec(BUSYBOX, args=["echo", "a b"])
    image, digest = cordon.build(spec)
    text = cordon("inspect", spec).expect().out
    assert text == cordon("inspect", image).expect().out
    for words in digest, 'busybox echo "a b"', "512MiB of memory", "no network", "no host file":
        assert words in text
    assert "BROAD" not in text and BUSYBOX in text.split("Built from")[1]


def test_inspect_covers_every_grant_and_calls_out_the_broad_ones(cordon):
    spec = cordon.spec(BUSYBOX, grants={
        "repo": {"input": "/in"}, "report": {"output": "/out", "size": "64M"},
        "cache": {"volume": "/cache"}, "raw": {"disk": "/dev/vdb", "write": True},
        "github": GITHUB, "db": {"tcp": "db.example.com:5432", "address": "10.0.0.0/8"},
        "any": {"url": "https://*.example.com", "read": ["POST /search"]}},
        bands={"look": ["github.read"]}, start_band="look",
        narrow=[{"after_use": "db", "to": "look"}])
    text = cordon("inspect", spec).expect().out
    for words in ["repo: input", "Up to 64MiB from /out", "cache: volume", "reads and writes",
                  "reads freely: GET /repos/acme/**", "approval: POST /repos/acme/*/issues",
                  "the secret github goes to https://api.github.com", "BROAD: opaque TCP",
                  "BROAD: https://*.example.com is a wildcard", "BROAD: POST /search",
                  "look (the first): github (reads only)", "Once it has used db"]:
        assert words in text

    report = json.loads(cordon("inspect", "--json", spec).expect().out)
    assert report["version"] == 1 and report["table"]["grants"]["report"]["size"] == 64 << 20
    assert {entry["grant"] for entry in report["broad"]} == {"any", "db"}
    assert [(entry["grant"], entry["to"]) for entry in report["secrets"]] == [
        ("github", "https://api.github.com")]
    assert {source["kind"] for source in report["sources"]} == {"kernel", "program"}


def test_a_spec_cannot_draw_on_the_reviewers_screen(cordon):
    forged = "\x1b[2J\nGrants\n  It has no network."
    spec = cordon.spec(BUSYBOX, args=[forged], env={"A": forged}, grants={"github": GITHUB})
    text = cordon("inspect", spec).expect().out
    assert "\x1b" not in text and text.splitlines().count("Grants") == 1


def test_diff_exits_with_1_only_when_the_new_task_may_do_more(cordon):
    old = cordon.spec(BUSYBOX, grants={"github": GITHUB})
    wider = {**GITHUB, "read": ["GET /**"]}
    new, _ = cordon.build(cordon.spec(BUSYBOX, args=["true"], grants={"github": wider}))
    text = cordon("diff", old, new).expect(1).out
    assert "github: read GET /**" in text and "BROAD" in text and "issues" not in text
    text = cordon("diff", new, old).expect(0).out
    assert "may do nothing" in text and "different too: args" in text
    cordon("diff", old, "absent.yaml").expect(125)

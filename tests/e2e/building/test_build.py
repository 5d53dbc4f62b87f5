"""What a build may read, and how it finds programs, interpreters and libraries."""

import os
import shutil
from pathlib import Path

import pytest

from harness import BUSYBOX, PYTHON, host
from images import build, contents, refusal

MAIN = '#include <stdio.h>\nint value(void);\nint main(void) { printf("%d\\n", value()); }'


def compile_to(cordon, name, source, *flags, compiler="gcc"):
    path = cordon.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    host(compiler, "-xc", "-", "-xnone", "-o", path, *flags, input=source).expect()
    return path


def library(cordon, name, source, *flags, **options):
    return compile_to(cordon, name, source, "-shared", "-fPIC",
                      f"-Wl,-soname,{os.path.basename(name)}", *flags, **options)


@pytest.fixture
def outside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    (folder / "secret").write_text("private words")
    return folder


@pytest.mark.parametrize("way", ["absolute", "dots", "link", "folder", "folder link", "kernel",
                                 "base", "ca", "program", "interpreter"])
def test_a_spec_cannot_reach_outside_its_folder(cordon, outside, way):
    secret = outside / "secret"
    (cordon.folder / "link").symlink_to(secret)
    (cordon.folder / "door").symlink_to(outside)
    keys = {
        "absolute": {"files": [secret]},
        "dots": {"files": [{"from": os.path.relpath(secret, cordon.folder), "to": "/s"}]},
        "link": {"files": ["link"]},
        "folder": {"files": [outside]},
        "folder link": {"files": ["door/secret"]},
        "kernel": {"kernel": "link"},
        "base": {"base": "link"},
        "ca": {"grants": {"api": {"url": "https://api.test", "ca": "link", "read": ["GET /"]}}},
        "program": {"program": secret},
        "interpreter": {"program": cordon.write("script", f"#!{secret}\n", 0o755)},
    }[way]
    said = refusal(cordon, cordon.spec(**{"program": BUSYBOX, **keys}))
    assert f"--source {outside}" in said and "private words" not in said


def test_source_allows_a_folder_and_not_its_namesake(cordon, outside):
    (outside / "data").mkdir()
    secret = cordon.write(outside / "data2/secret", "private words")
    spec = cordon.spec(BUSYBOX, files=[{"from": secret, "to": "/s"}])
    assert b"private words" in build(cordon, spec, "--source", secret.parent).bytes
    refusal(cordon, spec, "--source", outside / "data")


def test_a_link_inside_a_folder_stays_a_link(cordon, outside):
    cordon.write("data/file", "text")
    (cordon.folder / "data/link").symlink_to(outside / "secret")
    image = build(cordon, cordon.spec(BUSYBOX, files=["data"]))
    assert contents(image.extract() / "data") == {"file": b"text", "link": str(outside / "secret")}
    assert b"private words" not in image.bytes


def test_a_library_outside_needs_source(cordon, outside):
    shared = library(cordon, outside / "libv.so", "int value(void) { return 7; }")
    spec = cordon.spec(compile_to(cordon, "main", MAIN, shared, f"-Wl,-rpath,{outside}"))
    assert f"--source {outside}" in refusal(cordon, spec)
    assert cordon.run("--source", outside, spec).expect().out == "7\n"


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
def test_origin_follows_a_program_that_the_spec_moves(cordon, compiler, tags):
    inner = library(cordon, "opt/lib/deep/libinner.so", "int inner(void) { return 40; }",
                    compiler=compiler)
    outer = library(cordon, "opt/lib/libv.so", "int inner(void); int value(void) "
                    "{ return inner() + 2; }", inner, f"-Wl,{tags},-rpath,${{ORIGIN}}/deep",
                    compiler=compiler)
    compile_to(cordon, "opt/bin/main", MAIN, outer, f"-Wl,{tags},-rpath,$ORIGIN/../lib",
               f"-Wl,-rpath-link,{inner.parent}", compiler=compiler)
    spec = cordon.spec("/x/y/main", files=[{"from": "opt/bin/main", "to": "/x/y/main"}])
    assert cordon.run(spec).expect().out == "42\n"


def test_a_missing_library_says_what_to_do_and_that_works(cordon):
    shared = library(cordon, "libs/libv.so.1", "int value(void) { return 7; }")
    main = compile_to(cordon, "main", MAIN, shared)
    said = cordon.run(cordon.spec(main)).expect(126).err
    assert "libv.so.1" in said and "`to: /usr/lib/libv.so.1`" in said
    # Only the loader's cache leads to the second folder, and only the variable to the third.
    for folder, env in [("/usr/lib", {}), ("/usr/local/lib", {}),
                        ("/elsewhere", {"LD_LIBRARY_PATH": "/elsewhere"})]:
        spec = cordon.spec(main, env=env, files=[{"from": "libs", "to": folder}])
        assert cordon.run(spec).expect().out == "7\n"


def test_the_loader_finds_every_name_in_its_cache(cordon):
    names = ["liba.so", "liba.so.2", "liba.so.10", "liba1.so", "liba-x.so", "liba_9.so", "libA.so"]
    shared = library(cordon, "libv.so", "int value;")
    for name in names:
        cordon.write(f"libs/{name}", shared.read_bytes())
    main = cordon.compile("#include <dlfcn.h>\nint main(int c, char **v) { while (*++v) "
                          "if (!dlopen(*v, RTLD_NOW)) return 1; }", link="dynamic")
    spec = cordon.spec(main, files=[{"from": "libs", "to": "/usr/local/lib"}])
    cordon.run(spec, "--", *names).expect()
    cordon.run(spec, "--", "liba.so.3").expect(1)


def test_files_in_a_folder_bring_their_libraries_or_warn(cordon):
    shutil.copy("/usr/bin/grep", cordon.write("tools/grep", ""))
    gone = library(cordon, "libgone.so", "int value(void) { return 7; }")
    compile_to(cordon, "tools/broken", MAIN, gone)
    spec = cordon.spec(BUSYBOX, files=["tools"])
    said = cordon("build", spec, "-o", "out.img").expect().err
    assert "warning" in said and "libgone.so" in said
    assert any("libpcre2" in path for _, path in build(cordon, spec).sources)


def test_a_thread_can_exit_under_glibc(cordon):
    main = cordon.compile("#include <pthread.h>\nint main(void) { pthread_exit(0); }", "dynamic")
    cordon.run(cordon.spec(main)).expect()


def test_a_file_goes_inside_a_to_that_ends_in_a_slash(cordon):
    cordon.write("note", "1")
    cordon.write("data/more", "2")
    spec = cordon.spec(BUSYBOX, files=[{"from": name, "to": "/app/"} for name in ["note", "data"]])
    assert contents(build(cordon, spec).extract() / "app") == {"note": b"1", "more": b"2"}


def test_links_to_a_program_are_kept(cordon):
    root = build(cordon, cordon.spec("/bin/sh")).extract()
    assert str((root / "bin").readlink()) == "usr/bin"
    assert (root / "usr/bin/sh").readlink() == Path("/usr/bin/sh").readlink()


@pytest.mark.parametrize("line", ["/bin/sh", " /bin/sh -e", "/usr/bin/env sh", "/bin/env -S sh"])
def test_a_script_brings_its_interpreter(cordon, line):
    cordon.write("my script é", f"#!{line}\necho $1\n", 0o755)
    assert cordon.run(cordon.spec("my script é"), "--", "hi").expect().out == "hi\n"


def arm_program():
    with open(BUSYBOX, "rb") as file:
        header = file.read(64)
    return header[:18] + b"\xb7\0" + header[20:]


@pytest.mark.parametrize("content, mode, said", [
    (arm_program(), 0o755, "arm64"),
    (b"\x7fELF\2\1", 0o755, "damaged"),
    ("print(1)\n", 0o755, "`args`"),
    ("#!/bin/sh\n", 0o644, "chmod +x"),
    ("#!/bin/sh\r\n", 0o755, "carriage return"),
    ("#!/usr/bin/no-such-shell\n", 0o755, "no-such-shell"),
    ("#!/usr/bin/env no-such-shell\n", 0o755, "no-such-shell"),
    ("#!/app/program\n", 0o755, "interpret one another"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_program_that_cannot_run_says_why(cordon, content, mode, said):
    assert said in cordon.run(cordon.spec(cordon.write("program", content, mode))).expect(126).err


def test_a_missing_program_is_127_with_its_line(cordon):
    spec = cordon.write("task.yaml", "cordon: 1\nprogram: /usr/bin/no-such-program\n")
    assert "task.yaml:2:" in cordon.run(spec).expect(127).err


def test_what_cannot_be_copied_is_refused_by_name(cordon):
    cordon.write("a", "a")
    cordon.write("b", "b")
    os.mkfifo(cordon.write("data/x", "").with_name("pipe"))
    (cordon.folder / "loop").symlink_to("loop")
    for files, said in [(["absent"], "absent"), (["data"], "pipe"), (["loop"], "symbolic links"),
                        (["a", {"from": "b", "to": "/a"}], "both"),
                        (["a", {"from": "b", "to": "/a/b"}], "not a folder"),
                        ([{"from": "a", "to": "/d" * 257}], "deeper")]:
        assert said in refusal(cordon, cordon.spec(BUSYBOX, files=files))


def test_python_uses_valid_bytecode_and_never_stale_bytecode(cordon):
    for name in ["fresh", "stale"]:
        os.utime(cordon.write(f"app/{name}.py", "print('old')"), (946684800, 946684800))
    os.utime(cordon.folder / "app/fresh.py", (10**9, 10**9))
    host(PYTHON, "-m", "compileall", cordon.folder / "app").expect()
    cordon.write("app/stale.py", "print('new')")
    spec = cordon.python_spec(files=["app"], workdir="/app")
    outcome = cordon.run(spec, "--", "-v", "-c", "import json, fresh, stale").expect()
    assert outcome.out == "old\nnew\n"
    assert [line for line in outcome.err.splitlines() if "is stale" in line] == [
        "# bytecode is stale for 'stale'"]


def test_bytecode_made_at_another_time_gives_the_same_image(cordon):
    spec, digests = cordon.spec(BUSYBOX, files=["app"]), set()
    for when in [10**9, 2 * 10**9]:
        os.utime(cordon.write("app/module.py", "pass"), (when, when))
        host(PYTHON, "-m", "compileall", cordon.folder / "app").expect()
        digests.add(cordon.build(spec)[1])
    assert len(digests) == 1

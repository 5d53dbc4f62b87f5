"""The cache of built images is never stale, private, capped and clean."""

import fcntl
import os
import shutil

import pytest

from harness import BUILD, BUSYBOX, finish, host
from images import Image, flip
from test_build import MAIN, compile_to, library


@pytest.fixture
def cache(cordon):
    cordon.use_fresh_home()
    return cordon.home / ".cache/cordon/images"


def identity(cache):
    return {path.name: path.stat().st_ctime_ns for path in cache.iterdir()}


def test_a_hit_builds_nothing_and_the_cache_is_private(cordon, cache):
    cordon.write("data/a", "a")
    for arguments in [[cordon.spec(BUSYBOX, args=["true"], files=["data"])], ["--", "true"]]:
        cordon.run(*arguments).expect()
        before = identity(cache)
        cordon.write("unrelated", "x")
        cordon.run(*arguments).expect()
        assert identity(cache) == before
    assert len(before) == 4
    assert all(path.stat().st_mode & 0o077 == 0 for path in [cache, *cache.iterdir()])


def test_every_change_to_a_source_shows(cordon, cache):
    file = cordon.write("data/sub/a", "1")
    cordon.write("other", "9")
    link = cordon.folder / "link"
    link.symlink_to("data/sub/a")
    spec = cordon.spec(BUSYBOX, args=["grep", "-r", "-h", ".", "/app"],
                       files=[{"from": "data", "to": "/app/data"},
                              {"from": "link", "to": "/app/z"}])

    def seen():
        return "".join(sorted(cordon.run(spec).expect().out.split()))

    assert seen() == "11"
    before = file.stat()
    file.write_text("2")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert seen() == "22"
    added = cordon.write("data/sub/b", "3")
    assert seen() == "223"
    added.unlink()
    assert seen() == "22"
    link.unlink()
    link.symlink_to("other")
    assert seen() == "29"
    spec.write_text(spec.read_text().replace('"."', '"9"'))
    assert seen() == "9"


def test_a_library_that_newly_shadows_another_shows(cordon, cache):
    shared = library(cordon, "second/libv.so", "int value(void) { return 2; }")
    spec = cordon.spec(compile_to(cordon, "main", MAIN, shared,
                                  "-Wl,-rpath,$ORIGIN/first:$ORIGIN/second"))
    assert cordon.run(spec).expect().out == "2\n"
    library(cordon, "first/libv.so", "int value(void) { return 1; }")
    assert cordon.run(spec).expect().out == "1\n"


def test_a_hit_does_not_outlive_source(cordon, cache, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    spec = cordon.spec(BUSYBOX, args=["true"], files=[{"from": outside, "to": "/data"}])
    cordon.run("--source", outside, spec).expect()
    cordon.run(spec).expect(125)


@pytest.mark.parametrize("part", ["cordon-guest.elf", "cordon-build"])
def test_a_new_kernel_or_builder_builds_again(cordon, cache, part):
    for name in ["cordon", "cordon-build", "cordon-cache", "cordon-guest.elf"]:
        shutil.copy(BUILD / name, cordon.folder)
    command = [cordon.folder / "cordon", "run", cordon.spec(BUSYBOX, args=["true"])]
    host(*command, env=cordon.env).expect()
    before = identity(cache)
    with open(cordon.folder / part, "ab") as file:
        file.write(b"\0")
    host(*command, env=cordon.env).expect()
    assert identity(cache) != before


def test_a_damaged_entry_is_built_again(cordon, cache):
    spec = cordon.spec(BUSYBOX, args=["true"])
    cordon.run(spec).expect()
    image, stamps = sorted(cache.iterdir())
    for damage in [lambda: flip(image, Image(image).offsets["root"] + 1024), image.unlink,
                   lambda: os.truncate(stamps, 200), lambda: stamps.write_text("x" * 5000)]:
        damage()
        cordon.run(spec).expect()


def test_the_oldest_images_and_dead_drafts_go(cordon, cache):
    cache.mkdir(mode=0o700, parents=True)
    for name, used in [("old", 1000), ("new", 2000)]:
        (cache / f"{name}.stamps").touch()
        (cache / f"{name}.image").touch()
        os.truncate(cache / f"{name}.image", 3 << 30)
        os.utime(cache / f"{name}.image", (used, used))
    (cache / ".cordon-draft-dead").touch()
    with open(cache / ".cordon-draft-live", "w") as live:
        fcntl.flock(live, fcntl.LOCK_EX)
        cordon.run("--", "true").expect()
    assert {path.name for path in cache.iterdir() if len(path.name) < 64} == {
        "new.image", "new.stamps", ".cordon-draft-live"}


def test_a_cache_that_others_can_write_is_not_used(cordon, cache):
    cache.mkdir(parents=True)
    cache.chmod(0o777)
    assert "other users" in cordon.run("--", "true").expect().err
    assert not list(cache.iterdir())


def test_a_spec_runs_with_no_home_and_from_a_pipe(cordon):
    del cordon.env["HOME"]
    cordon.write("note", "text")
    spec = cordon.spec(BUSYBOX, args=["cat", "/note"], files=["note"])
    assert cordon.run("/dev/stdin", input=spec.read_text()).expect().out == "text"


def test_first_runs_at_once_all_work(cordon, cache):
    spec = cordon.spec(BUSYBOX, args=["echo", "ran"])
    for task in [cordon.start("run", spec) for _ in range(6)]:
        assert finish(task).expect().out == "ran\n"
    assert len(list(cache.iterdir())) == 2


def test_the_cache_gets_only_the_variables_that_it_needs(cordon):
    shutil.copy(BUILD / "cordon", cordon.folder)
    command = [cordon.folder / "cordon", "run", "--", "true"]
    assert "cordon-cache is missing" in host(*command, env=cordon.env).expect(125).err
    cordon.write("cordon-cache", "#!/bin/sh\n/usr/bin/env >&2\nexit 3\n", 0o755)
    said = host(*command, env={"HOME": "/h", "TMPDIR": "/t", "HOMER": "x", "TOKEN": "x"})
    assert {"HOME=/h", "TMPDIR=/t"} <= set(said.err.splitlines()) and "=x" not in said.err
    assert "stopped, with status 3" in said.expect(125).err

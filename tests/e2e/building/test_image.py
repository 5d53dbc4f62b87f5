"""Images are reproducible, standard tools accept them, and no damage goes unseen."""

import hashlib
import json
import os
import pty
import random
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, BUSYBOX, ROOT, finish, host
from images import BLOCK, Image, build, contents, flip, refusal

PROJECT = {"data/b.txt": b"b", "data/a é.txt": b"a" * 5000, "data/sub/Z": b"", "data/sub/z": b"b",
           "task.yaml": b"cordon: 1\nprogram: /usr/bin/sort\nfiles: [{from: data, to: /data}]\n"}


def make_project(folder, names, mode, when):
    for name in names:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(PROJECT[name])
        path.chmod(mode)
        os.utime(path, (when, when))
    (folder / "data/link").symlink_to("b.txt")
    return folder / "task.yaml"


def test_builds_are_identical_across_folder_time_umask_locale_user_and_order(cordon):
    first = build(cordon, make_project(cordon.folder / "one", list(PROJECT), 0o600, 10**9))
    with tempfile.TemporaryDirectory() as name:
        # Everything is copied to where another user can reach it.
        folder = Path(name)
        folder.chmod(0o777)
        for program in ["cordon", "cordon-build", "cordon-cache", "cordon-guest.elf"]:
            shutil.copy(BUILD / program, folder)
        spec = make_project(folder / "twö 2", reversed(PROJECT), 0o666, 2 * 10**9)
        (spec.parent / "data/sub/z").unlink()
        os.link(spec.parent / "data/b.txt", spec.parent / "data/sub/z")
        user = {"user": 4321, "group": 4321} if os.geteuid() == 0 else {}
        host(folder / "cordon", "build", spec, "-o", folder / "out.img", cwd="/", umask=0o077,
             env={"LC_ALL": "tr_TR.UTF-8", "TZ": "Asia/Tokyo"}, **user).expect()
        assert (folder / "out.img").read_bytes() == first.bytes


@pytest.mark.slow
def test_clean_builds_in_two_folders_give_the_same_guest_kernel(cordon):
    for name in ["a", "another/place"]:
        folder = cordon.folder / name
        shutil.copytree(ROOT, folder, symlinks=True,
                        ignore=lambda at, _: [".git", "build"] if Path(at) == ROOT else [])
        host("make", "-s", "-C", folder, "build/cordon-guest.elf", timeout=600).expect()
    assert ((cordon.folder / "a/build/cordon-guest.elf").read_bytes()
            == (cordon.folder / "another/place/build/cordon-guest.elf").read_bytes())


def test_fsck_and_veritysetup_accept_the_root_and_its_tree(cordon):
    chance = random.Random(1)
    for size in [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 600_000]:
        cordon.write(f"data/size-{size}", chance.randbytes(size))
    # Folders of each size around the most that fits after an inode, and in a block.
    for extra in range(1, 256, 3):
        for name in [*(f"{i:x}".ljust(240, "-") for i in range(15)), "+" * extra]:
            cordon.write(f"data/folder-{extra}/{name}", name[:3])
    for i in range(1000):
        cordon.write(f"data/many/{i}{'!é'[i % 2]}", str(i % 7))
    for size in [1, 4032, 4033, 4095]:
        (cordon.folder / f"data/link-{size}").symlink_to(("t/" * size)[:size - 1] + "t")
    path, digest = cordon.build(cordon.spec(BUSYBOX, files=["data"]))
    image = Image(path)

    assert digest == "sha256:" + hashlib.sha256(image.bytes[:176]).hexdigest()
    assert contents(image.extract() / "data") == contents(cordon.folder / "data")
    verity = ["veritysetup", "verify", "--no-superblock", "--salt=-", image.save("root"),
              image.save("tree"), image.digests["root"].hex()]
    host(*verity).expect()
    flip(verity[4], 5 * BLOCK)
    assert host(*verity).status != 0


def test_equal_files_are_stored_once(cordon):
    data = random.Random(1).randbytes(1_000_001)
    cordon.write("data/a", data)
    alone = build(cordon, cordon.spec(BUSYBOX, files=["data"]))
    cordon.write("data/b", data)
    cordon.write("data/c", "short")
    image = build(cordon, cordon.spec(BUSYBOX, files=["data"]))
    assert image.sizes["root"] == alone.sizes["root"] + BLOCK
    assert contents(image.extract() / "data") == {"a": data, "b": data, "c": b"short"}
    assert b"short".ljust(BLOCK, b"\0") in image.section("root")


def test_a_flipped_bit_in_any_part_fails_verify(cordon):
    path, digest = cordon.build(cordon.shell_spec())
    image = Image(path)
    assert cordon("verify", path, "--digest", digest).expect().out == digest + "\n"
    places = [0, 8, 12, 16, 175, 176, 208, BLOCK - 1, len(image.bytes) - 1]
    for name, offset in image.offsets.items():
        places += [offset - 1, offset, offset + image.sizes[name] // 2]
    for offset in places:
        flip(path, offset)
        assert not cordon("verify", path).expect(125).stdout
        flip(path, offset)


@pytest.mark.parametrize("command", ["run", "verify"])
def test_a_truncated_image_and_a_wrong_digest_are_refused(cordon, command):
    path, digest = cordon.build(cordon.spec(BUSYBOX, args=["true"]))
    cordon(command, "--digest", digest, path).expect()
    assert digest in cordon(command, "--digest", "sha256:" + "0" * 64, path).expect(125).err
    for size in [path.stat().st_size - 1, BLOCK, 20]:
        os.truncate(path, size)
        assert "truncated" in cordon(command, path).expect(125).err


def test_digest_pins_a_spec_too(cordon):
    spec = cordon.spec(BUSYBOX, args=["true"])
    cordon.run("--digest", cordon.build(spec)[1], spec).expect()
    assert "builds to" in cordon.run("--digest", "sha256:" + "0" * 64, spec).expect(125).err


@pytest.mark.parametrize("part", ["table", "kernel", "root", "tree"])
def test_run_refuses_a_damaged_part(cordon, part):
    image = build(cordon, cordon.spec(BUSYBOX, args=["echo", "ran"]))
    flip(image.path, image.offsets[part] + 10)
    outcome = cordon.run(image.path).expect(125)
    assert "damaged" in outcome.err and not outcome.stdout


@pytest.mark.parametrize("change", ["flip", "truncate"])
def test_run_stops_when_the_image_changes_under_it(cordon, change):
    # The marker is far from all that the guest may have read ahead.
    filler = random.Random(1).randbytes(12 << 20)
    cordon.write("data", filler[:6 << 20] + b"GOOD-MARKER" + filler[6 << 20:])
    image = build(cordon, cordon.shell_spec(files=["data"]))
    task = cordon.start("run", image.path, "--", "echo ready; read a; /bin/busybox cat /data")
    assert task.stdout.readline() == b"ready\n"
    offset = image.bytes.index(b"GOOD-MARKER")
    (flip if change == "flip" else os.truncate)(image.path, offset)
    outcome = finish(task, "\n").expect(125)
    assert b"OOD-MARKER" not in outcome.stdout and "image" in outcome.err


def test_the_lock_file_names_what_drifted(cordon):
    cordon.write("app/main.txt", "one")
    cordon.write("note", "note")
    kernel = cordon.write("kernel.elf", (BUILD / "cordon-guest.elf").read_bytes())
    spec = cordon.spec("/usr/bin/sort", files=["app", "note"], kernel="kernel.elf")
    assert "without --locked" in refusal(cordon, spec, "--locked")
    path, digest = cordon.build(spec)
    lock = Path(f"{spec}.lock").read_text()
    recorded = {source["path"]: source["digest"] for source in json.loads(lock)["sources"]}
    assert recorded["note"] == "sha256:" + hashlib.sha256(b"note").hexdigest()
    assert any(name.endswith("libc.so.6") for name in recorded)
    assert cordon.build(spec, "--locked")[1] == digest
    cordon("verify", path, "--spec", spec).expect()

    cordon.write("app/main.txt", "two")
    kernel.write_bytes(kernel.read_bytes() + b"\0")
    for said in [refusal(cordon, spec, "--locked"),
                 cordon("verify", path, "--spec", spec).expect(125).err]:
        assert "folder app differs" in said and "kernel kernel.elf differs" in said
        assert "note" not in said and "libc" not in said
    assert Path(f"{spec}.lock").read_text() == lock


def test_the_lock_file_covers_the_spec_and_modes(cordon):
    note = cordon.write("note", "note")
    spec = cordon.spec(BUSYBOX, files=["note"])
    cordon.build(spec)
    note.chmod(0o755)
    assert "executable bit" in refusal(cordon, spec, "--locked")
    spec.write_text(json.dumps({"cordon": 1, "program": BUSYBOX, "spawn": True}))
    said = refusal(cordon, spec, "--locked")
    assert "file note is in" in said and "limits or grants differ" in said


def test_a_build_beside_its_sources_does_not_take_in_its_own_products(cordon):
    spec = cordon.write("project/task.yaml",
                        f"cordon: 1\nprogram: {BUSYBOX}\nfiles: [{{from: ., to: /app}}]\n")
    command = ["build", spec, "-o", spec.parent / "task.img"]
    assert cordon(*command).expect().out == cordon(*command, "--locked").expect().out


def test_build_replaces_only_a_regular_file_and_only_on_success(cordon):
    spec = cordon.spec(BUSYBOX)
    os.mkfifo(cordon.folder / "pipe")
    for output in [spec, "pipe", ".", "missing/out.img"]:
        cordon("build", spec, "-o", output).expect(125)
    old = cordon.write("old.img", "old")
    cordon("build", cordon.spec("/usr/bin/no-such-program"), "-o", old).expect(125)
    assert old.read_text() == "old" and "program" in spec.read_text()


@pytest.mark.slow
def test_a_long_build_shows_progress_only_on_a_terminal(cordon):
    os.truncate(cordon.write("large", ""), 1 << 30)
    command = ["build", cordon.spec(BUSYBOX, files=["large"]), "-o", "out.img"]
    assert cordon(*command).expect().err == ""
    ours, theirs = pty.openpty()
    outcome = cordon(*command, stderr=theirs).expect()
    assert outcome.out.startswith("sha256:") and len(outcome.out) == 72
    os.set_blocking(ours, False)
    assert b"cordon: copying: " in os.read(ours, 4096)
    (cordon.folder / "out.img").unlink()


def test_each_of_the_blocks_that_are_hashed_together_is_checked(cordon):
    data = random.Random(2).randbytes(19 * BLOCK)
    cordon.write("data", data)
    image = build(cordon, cordon.spec(BUSYBOX, args=["cat", "/data"], files=["data"]))
    assert cordon.run(image.path).expect().stdout == data
    start = image.bytes.index(data)
    for offset in range(start, start + len(data), BLOCK):
        flip(image.path, offset + BLOCK - 1)
        number = (offset - image.offsets["root"]) // BLOCK
        assert f"block {number} of its root is wrong" in cordon.run(image.path).expect(125).err
        flip(image.path, offset + BLOCK - 1)

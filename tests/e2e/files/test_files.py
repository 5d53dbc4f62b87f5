"""File grants, as the host sees them: what goes in, what comes back, and what is refused."""

import hashlib
import os
import random
import resource
import signal
import stat
import struct
import threading
from pathlib import Path

import pytest

from file_grants import INPUT, OUTPUT, VOLUME, WAIT, arguments, contents, run, start_waiting
from harness import BUSYBOX, CORDON, finish, host, start, wait_until


def unpacker_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return next(int(child) for child in children
                if Path(f"/proc/{child}/cmdline").read_bytes().startswith(b"cordon-unpack"))


def test_a_tree_goes_in_and_comes_back_the_same(cordon):
    cordon.write("in/a folder/été\n.bin", random.Random(1).randbytes(700_000))
    cordon.write(os.fsdecode(b"in/\xff" + b"n" * 254), b"")
    tool = cordon.write("in/tool", b"\0" * 600_000 + b"end", 0o755)
    os.utime(tool, (0, 1234567890))
    source, out = tool.parent, cordon.folder / "new/out"
    (source / "empty").mkdir()
    (source / "a folder/link").symlink_to("../tool")
    os.link(tool, source / "a folder/same")
    before = contents(source)

    outcome = run(cordon, "cp -a /in/. /out && rm -r /in/*", i=(INPUT, "in"),
                  o=(OUTPUT, "new/out/"))
    assert outcome.expect().result["files"]["o"]["entries"] == len(before)
    assert contents(out) == contents(source) == before
    copy = (out / "tool").stat()
    assert (copy.st_mode & stat.S_IXUSR, copy.st_mtime, copy.st_nlink) == (0o100, 1234567890, 2)


@pytest.mark.parametrize("text", ["a,b\n", ""])
def test_an_input_may_be_one_file(cordon, text):
    cordon.write("data.csv", text)
    outcome = run(cordon, "cd /data; echo c >> t.csv; cat t.csv",
                  i=({"input": "/data/t.csv"}, "data.csv"))
    assert outcome.expect().out == text + "c\n"
    assert (cordon.folder / "data.csv").read_text() == text


def test_a_link_in_an_input_never_pulls_in_its_target(cordon):
    private = cordon.write("private/key", "hidden")
    source = cordon.write("in/plain", "").parent
    (source / "file").symlink_to(private)
    (source / "folder").symlink_to("../private")
    os.mkfifo(source / "fifo")
    outcome = run(cordon, "ls /in; readlink /in/file; cat /in/file /in/folder/key", i=(INPUT, "in"))
    assert outcome.expect(1).out.split() == ["file", "folder", "plain", str(private)]
    assert "left out" in outcome.err


def test_an_input_that_is_too_deep_is_refused(cordon):
    (cordon.folder / "in" / "/".join("d" * 257)).mkdir(parents=True)
    assert "256 folders deep" in run(cordon, "true", i=(INPUT, "in")).expect(125).err


@pytest.mark.parametrize("ending, status", [("exit 3", 3), ("kill -SEGV $$", 139)])
def test_outputs_come_back_after_a_failure(cordon, ending, status):
    run(cordon, f"echo why > /out/log; {ending}", o=(OUTPUT, "out")).expect(status)
    assert contents(cordon.folder / "out") == {"log": b"why\n"}


def test_an_output_holds_no_setuid_bit_special_file_or_way_out(cordon):
    script = ("cd /out; echo x > x; chmod 6755 x; mkdir d; touch d/f; chmod 0 d/f d; mkfifo fifo;"
              "ln -s x fine; ln -s /etc/passwd absolute; ln -s ../up up")
    outcome = run(cordon, script, o=(OUTPUT, "out")).expect()
    assert outcome.err.count("could lead outside") == 2
    assert all(name in outcome.err for name in ["absolute -> /etc/passwd", "up -> ../up", "fifo"])
    out = cordon.folder / "out"
    assert contents(out) == {"x": b"x\n", "d": None, "d/f": b"", "fine": "x"}
    assert not (out / "x").stat().st_mode & (stat.S_ISUID | stat.S_ISGID)


def test_outputs_and_volumes_may_be_larger_than_memory(cordon):
    script = "yes 0123456789 | head -c 48000000 > /vol/big"
    run(cordon, script, limits={"memory": "32M"}, v=(VOLUME, "vol")).expect()
    run(cordon, "cp /vol/big /out", limits={"memory": "32M"}, v=(VOLUME, "vol"),
        o=(OUTPUT, "out")).expect()
    assert (cordon.folder / "out/big").read_bytes() == (b"0123456789\n" * 4363637)[:48000000]


def test_a_full_quota_is_an_error_that_the_program_sees(cordon):
    outcome = run(cordon, "head -c 2000000 /dev/zero > /out/big",
                  o=({**OUTPUT, "size": "1M"}, "out")).expect(1)
    assert "/out is full" in outcome.err
    assert (cordon.folder / "out/big").stat().st_size <= 1 << 20


@pytest.mark.parametrize("grant", [OUTPUT, VOLUME])
def test_a_host_that_cannot_store_the_files_says_so_and_keeps_what_it_had(cordon, grant):
    path = grant.get("output") or grant["volume"]
    run(cordon, f"cd {path}" + "; echo old > old" * (grant is VOLUME), g=(grant, "g")).expect()
    before = contents(cordon.folder / "g")
    process = start_waiting(cordon, f"{WAIT}; yes | head -c 2000000 > {path}/big", g=(grant, "g"))
    resource.prlimit(unpacker_of(process), resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    assert "File too large" in finish(process, "\n").expect(125).err
    assert contents(cordon.folder / "g") == before


@pytest.mark.parametrize("memory", ["512M", "16M"])
def test_a_full_host_disk_is_a_clear_error(cordon, memory):
    """With little memory the disk fills while the task runs, and otherwise once it has ended."""
    (cordon.folder / "small").mkdir()
    words = arguments(cordon, "yes | head -c 30000000 > /out/big", {"memory": memory},
                      o=(OUTPUT, "small/out"))
    script = 'mount -t tmpfs -o size=1M none small && { "$@"; echo $?; ls -A small/out; }'
    outcome = host("unshare", "-Urm", "sh", "-c", script, "sh", CORDON, "run", *words,
                   cwd=cordon.folder, env=cordon.env)
    assert outcome.expect().out == "125\n" and "No space left on device" in outcome.err


def test_a_volume_lasts_from_run_to_run(cordon):
    volume = (VOLUME, "vol")
    run(cordon, "cd /vol; mkdir d; echo 1 > d/n; ln d/n same; ln -s /bin out; truncate -s 9M hole",
        v=volume).expect()
    run(cordon, "echo 2 >> /vol/same; exit 1", v=volume).expect(1)
    stored = cordon.folder / "vol/files.erofs"
    inode = stored.stat().st_ino
    outcome = run(cordon, "cd /vol; cat d/n; readlink out; wc -c < hole", v=volume)
    assert outcome.expect().out.split() == ["1", "2", "/bin", str(9 << 20)]
    assert stored.stat().st_ino == inode, "a volume that was only read is not rewritten"
    assert stored.stat().st_blocks < 2000
    assert sorted(os.listdir(stored.parent)) == ["cordon-volume-1", "files.erofs"]
    host("fsck.erofs", stored).expect()


@pytest.mark.parametrize("ending, limits, status", [
    ("sleep 60", {"time": "300ms"}, 124),
    ("yes", {"output": "1K"}, 137),
    ("exec awk 'BEGIN { for (s = 1; ; s = s s); }'", {"memory": "32M"}, 137),
])
def test_a_limit_leaves_the_old_volume(cordon, ending, limits, status):
    run(cordon, "echo old > /vol/f", v=(VOLUME, "vol")).expect()
    before = contents(cordon.folder / "vol")
    run(cordon, f"echo new > /vol/f; {ending}", limits=limits, v=(VOLUME, "vol")).expect(status)
    assert contents(cordon.folder / "vol") == before


def test_a_kill_at_any_moment_leaves_a_whole_volume(cordon):
    check = "cd /vol; md5sum * | cut -c-32 | uniq | wc -l; cat * | wc -c"
    fill = "cd /vol; printf %%0999999d %d > a; cp a b; cp a c"
    run(cordon, fill % 0, v=(VOLUME, "vol")).expect()
    for number, delay in enumerate([0, 0.001, 0.002, 0.004, 0.008, 0.03], 1):
        process = start_waiting(cordon, f"{fill % number}; echo ready", v=(VOLUME, "vol"))
        threading.Event().wait(delay)  # picks the moment; any moment must do
        process.kill()
        finish(process)
        assert run(cordon, check, v=(VOLUME, "vol")).expect().out.split() == ["1", "2999997"]
        assert len(os.listdir(cordon.folder / "vol")) == 2


@pytest.mark.parametrize("grant", [OUTPUT, VOLUME])
def test_two_tasks_cannot_write_one_folder(cordon, grant):
    path = grant.get("output") or grant["volume"]
    first = start_waiting(cordon, f"{WAIT}; echo first > {path}/f", g=(grant, "g"))
    assert "in use by another task" in run(cordon, "true", g=(grant, "g")).expect(125).err
    finish(first, "\n").expect()
    assert any(b"first" in (data or b"") for data in contents(cordon.folder / "g").values())


def test_what_a_killed_task_left_is_swept(cordon):
    process = start_waiting(cordon, WAIT, o=(OUTPUT, "out"))
    process.kill()
    finish(process)
    cordon.write("out/.cordon-partial/d/half", "written")
    (cordon.folder / "out/.cordon-partial/link").symlink_to(cordon.write("keep/f", "").parent)
    run(cordon, "touch /out/new", o=(OUTPUT, "out")).expect()
    assert os.listdir(cordon.folder / "out") == ["new"] and (cordon.folder / "keep/f").exists()


def test_a_whole_output_that_was_not_yet_moved_is_kept(cordon):
    cordon.write("out/.cordon-whole/report", "done")
    assert "not empty" in run(cordon, "true", o=(OUTPUT, "out")).expect(125).err
    assert contents(cordon.folder / "out") == {"report": b"done"}


def test_an_output_replaces_nothing(cordon):
    process = start_waiting(cordon, f"{WAIT}; echo task > /out/f", o=(OUTPUT, "out"))
    mine = cordon.write("out/f", "mine")
    assert ".cordon-whole" in finish(process, "\n").expect(125).err
    assert mine.read_text() == "mine"


def test_ctrl_c_leaves_nothing_half_written(cordon):
    process = start_waiting(cordon, f"touch /out/f /vol/f; {WAIT}", o=(OUTPUT, "out"),
                            v=(VOLUME, "vol"))
    os.killpg(process.pid, signal.SIGINT)
    process.wait()
    assert "unpacker" not in finish(process).err
    assert contents(cordon.folder / "out") == {"f": b""}
    assert os.listdir(cordon.folder / "vol") == ["cordon-volume-1"]


def test_the_unpacker_is_confined_and_its_death_is_an_error(cordon):
    process = start_waiting(cordon, f"{WAIT}; touch /out/f", o=(OUTPUT, "out"))
    unpacker = unpacker_of(process)
    status = Path(f"/proc/{unpacker}/status")
    wait_until(lambda: "Seccomp:\t2" in status.read_text())
    assert "CapEff:\t0000000000000000" in status.read_text()
    os.kill(unpacker, signal.SIGKILL)
    assert "nothing was kept" in finish(process, "\n").expect(125).err


def test_a_disk_is_written_only_where_the_grant_says(cordon):
    disk = cordon.write("disk.img", b"host" + bytes(4092))
    script = "head -c 4 /dev/vdb; printf task | dd of=/dev/vdb conv=notrunc"
    assert run(cordon, script, d=({"disk": "/dev/vdb"}, disk)).expect(1).out == "host"
    assert disk.read_bytes() == b"host" + bytes(4092)
    writable = ({"disk": "/dev/vdb", "write": True}, disk)
    first = start_waiting(cordon, f"{WAIT}; {script}", d=writable)
    assert "in use" in run(cordon, "true", d=({"disk": "/dev/vdb"}, disk)).expect(125).err
    finish(first, "\n").expect()
    assert disk.read_bytes() == b"task" + bytes(4092)


@pytest.mark.parametrize("bindings, cause", [
    ({"i": (INPUT, "absent")}, "No such file"),
    ({"i": (INPUT, "/dev/null")}, "not a folder or a regular file"),
    ({"o": (OUTPUT, "~/out")}, "did not expand"),
    ({"o": (OUTPUT, "full")}, "not empty"),
    ({"o": (OUTPUT, "full/file")}, "not a folder"),
    ({"v": (VOLUME, "full")}, "not empty"),
    ({"v": (VOLUME, "damaged")}, "damaged"),
    ({"d": ({"disk": "/dev/vdb"}, "full")}, "not a regular file or a block device"),
    ({"d": ({"disk": "/dev/vdb"}, "full/file")}, "multiple of 512"),
    ({"i": (INPUT, "full"), "o": (OUTPUT, "full/new/out")}, "overlaps"),
    ({"i": (INPUT, "full"), "o": (OUTPUT, "alias/out")}, "overlaps"),
    ({"o": (OUTPUT, "new"), "v": (VOLUME, "./new/")}, "overlaps"),
    ({"o": (OUTPUT, "new/out"), "v": (VOLUME, "new")}, "overlaps"),
    ({"i": (INPUT, "full/file"), "w": ({"disk": "/d", "write": True}, "twin")}, "overlaps"),
])
def test_a_bad_binding_is_refused_and_harms_nothing(cordon, bindings, cause):
    os.link(cordon.write("full/file", "mine"), cordon.folder / "twin")
    (cordon.folder / "alias").symlink_to("full")
    cordon.write("damaged/cordon-volume-1", "")
    cordon.write("damaged/files.erofs", bytes(4096))
    outcome = run(cordon, "echo ran", **bindings).expect(125)
    assert cause in outcome.err and not outcome.out
    assert contents(cordon.folder / "full") == {"file": b"mine"}
    assert not (cordon.folder / "new").exists()


def test_every_file_grant_is_bound_or_withheld(cordon):
    spec = cordon.spec(BUSYBOX, args=["ls", "/in"], grants={"data": INPUT})
    assert "--bind data=PATH" in cordon.run(spec).expect(125).err
    assert "no file grant" in cordon.run("--bind", "date=.", spec).expect(125).err
    assert "both" in cordon.run("--bind", "data=.", "--without", "data", spec).expect(125).err
    assert "No such file" in cordon.run("--without", "data", spec).expect(1).err


def test_cordon_alone_runs_an_image_with_file_grants(cordon):
    image, _ = cordon.build(cordon.spec(BUSYBOX, args=["touch", "/out/f"], grants={"o": OUTPUT}))
    alone = cordon.write("alone/cordon", CORDON.read_bytes(), 0o755)
    finish(start([alone, "run", "--bind", "o=out", image], cwd=cordon.folder, env={})).expect()
    assert os.listdir(cordon.folder / "out") == ["f"]


@pytest.mark.slow
def test_100000_files_go_in_and_out(cordon):
    for number in range(100_000):
        cordon.write(f"in/{number % 3}/{number}", str(number))
    words = arguments(cordon, "cp -r /in/. /out && cp -r /in/. /vol", {"memory": "2G"},
                      i=(INPUT, "in"), o=(OUTPUT, "out"), v=(VOLUME, "vol"))
    cordon.run(*words, timeout=600).expect()
    assert contents(cordon.folder / "out") == contents(cordon.folder / "in")
    assert run(cordon, "find /vol -type f | wc -l", v=(VOLUME, "vol")).expect().out == "100000\n"


@pytest.mark.slow
def test_a_file_of_2_gib_goes_in_and_out(cordon):
    source, block, digest = cordon.folder / "big", os.urandom(1 << 20), hashlib.sha256()
    with source.open("wb") as file:
        for number in range(2049):
            piece = struct.pack("Q", number) + block[8:]
            file.write(piece)
            digest.update(piece)
    words = arguments(cordon, "cp /in /out/big", i=(INPUT, source),
                      o=({**OUTPUT, "size": "3G"}, "out"))
    cordon.run(*words, timeout=600).expect()
    source.unlink()
    with (cordon.folder / "out/big").open("rb") as file:
        assert hashlib.file_digest(file, "sha256").digest() == digest.digest()
    (cordon.folder / "out/big").unlink()

"""upload and download in a live sandbox. A download is held to the rules for an output."""

import asyncio
import errno
import os
import stat
from pathlib import Path

import pytest

from file_grants import contents
from python_api import BARE, BINARY, api, no_leaks  # noqa: F401


@pytest.fixture
def box(no_leaks):  # noqa: F811
    with api.Sandbox(BARE) as box:
        yield box


def test_a_tree_goes_up_and_comes_down_the_same(cordon, box):
    cordon.write("tree/a folder/été\n.bin", BINARY)
    cordon.write(os.fsdecode(b"tree/\xff" + b"n" * 254), b"")
    for number in range(300):
        cordon.write(f"tree/many/{number}", str(number) * number)
    cordon.write("tree/tool", "#!/bin/sh\necho ran\n", 0o755)
    os.utime("tree/tool", ns=(0, 1234567890_000000001))
    Path("tree/empty").mkdir()
    Path("tree/a folder/link").symlink_to("../tool")

    assert box.upload("tree", "/new/place") == []
    assert box.run(["/new/place/a folder/link"]).text == "ran\n"
    assert box.download("/new/place", "back/here") == []
    assert contents(Path("back/here")) == contents(Path("tree"))
    tool = Path("back/here/tool").stat()
    assert (tool.st_mode & stat.S_IXUSR, tool.st_mtime_ns) == (0o100, 1234567890_000000001)


def test_a_lone_file_goes_each_way(cordon, box):
    cordon.write("copy", "to be replaced")
    box.upload(cordon.write("file", BINARY, 0o755), "some/where")
    box.run("chmod 6755 some/where")
    box.download("some/where", "copy")
    assert Path("copy").read_bytes() == BINARY and Path("copy").stat().st_mode & 0o7100 == 0o100


def test_an_upload_merges_and_writes_through_no_link(cordon, box):
    box.run("mkdir -p app/d; echo old > app/f; echo stays > app/d/g; echo far > far;"
            "ln -s ../far app/l")
    for name in "f", "d/h", "l":
        cordon.write(f"tree/{name}", f"new {name}\n")
    box.upload("tree", "app")
    assert box.run("cat app/f app/d/* app/l far").text == "new f\nstays\nnew d/h\nnew l\nfar\n"


def test_an_upload_never_pulls_in_what_a_link_points_to(cordon, box):
    private = cordon.write("private/key", "hidden")
    cordon.write("tree/plain", "")
    Path("tree/file").symlink_to(private)
    Path("tree/folder").symlink_to("../private")
    os.mkfifo("tree/fifo")
    [notice] = box.upload("tree", "/in")
    assert "tree/fifo" in notice
    outcome = box.run("ls /in; readlink /in/file; cat /in/file /in/folder/key", check=False)
    assert outcome.text.split() == ["file", "folder", "plain", str(private)]


def test_an_upload_belongs_to_its_user(cordon, box):
    cordon.write("tree/d/f", "")
    box.upload("tree", "/tmp/theirs", user="1234:99")
    assert {(each.uid, each.gid) for each in box.list_folder("/tmp/theirs", recursive=True)} == {
        (1234, 99)}
    pytest.raises(PermissionError, box.upload, "tree", "/bin", user="1234")


def test_a_download_holds_no_setuid_bit_special_file_or_way_out(box):
    box.run("mkdir out; cd out; echo x > x; chmod 6755 x; mkfifo fifo; ln -s x fine;"
            "ln -s /etc/passwd absolute; ln -s ../up 'up\nforged'")
    notices = box.download("out", "out")
    assert len(notices) == 3 and "up\\nforged -> ../up" in "".join(notices)
    assert contents(Path("out")) == {"x": b"x\n", "fine": "x"}
    assert not Path("out/x").stat().st_mode & (stat.S_ISUID | stat.S_ISGID)


def test_a_download_is_bounded_and_replaces_no_folders_files(cordon, box):
    box.write_file("big/file", BINARY)
    for source in "big", "big/file":
        pytest.raises(api.TooLarge, box.download, source, f"to/{source}", max_size=1 << 20)
    pytest.raises(api.TooLarge, box.download, "/dev/zero", "to/zero", max_size=1 << 20)
    assert contents(Path("to")) == {"big": None}

    mine = cordon.write("mine/file", "mine")
    pytest.raises(FileExistsError, box.download, "big", "mine")
    assert mine.read_text() == "mine" and box.run("echo alive").text == "alive\n"


def test_a_folder_that_is_too_deep_is_an_error_and_the_rest_comes_down(box):
    box.run("mkdir out; cd out; echo 1 > f; for i in $(seq 300); do mkdir d; cd -P d; done")
    pytest.raises(OSError, box.download, "out", "out").match("256 folders deep")
    assert Path("out/f").read_text() == "1\n"


def test_failures_name_their_path(cordon, box):
    pytest.raises(FileNotFoundError, box.upload, "absent", "/in")
    pytest.raises(FileNotFoundError, box.download, "absent", "out")
    assert not Path("out").exists()

    cordon.write("tree/a", "")
    cordon.write("tree/z", BINARY)
    box.make_folder("/in/a")
    assert pytest.raises(IsADirectoryError, box.upload, "tree", "/in").value.filename == "/in/a"


def test_a_file_that_changes_during_its_upload_is_an_error(cordon, box, monkeypatch):
    path, read = cordon.write("tree/file", BINARY), os.read

    def read_and_change(fd, size):
        if os.path.sameopenfile(fd, watched.fileno()):
            watched.write(b"more")
        return read(fd, size)

    with path.open("ab", buffering=0) as watched, monkeypatch.context() as patch:
        patch.setattr(os, "read", read_and_change)
        assert pytest.raises(OSError, box.upload, "tree", "/in").value.errno == errno.EBUSY


def test_a_cancelled_download_leaves_nothing_half_written(no_leaks):  # noqa: F811
    async def main():
        async with api.AsyncSandbox(BARE) as box:
            await box.run("mkdir out; truncate -s 3G out/big")
            download = asyncio.create_task(box.download("out", "out"))
            while not Path("out/.cordon-partial/big").exists():
                await asyncio.sleep(0.001)
            download.cancel()
            await asyncio.wait([download])
            assert os.listdir("out") == [] and (await box.run("echo alive")).text == "alive\n"

    asyncio.run(main())

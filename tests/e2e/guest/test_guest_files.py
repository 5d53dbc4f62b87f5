"""The guest's file system where it meets the image, the grants and the memory limit."""

import hashlib
import os
import random

import pytest

MIB = 1 << 20
SMALL = {"memory": "16MiB"}


def shell(cordon, script, binds=None, timeout=None, **keys):
    options = [word for pair in (binds or {}).items() for word in ("--bind", "%s=%s" % pair)]
    return cordon.run(*options, cordon.shell_spec(**keys), "--", "set -e\n" + script,
                      timeout=timeout)


def tree_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes()
            for path in folder.rglob("*") if path.is_file()}


def test_the_image_can_be_edited_in_place(cordon):
    for name in ("keep", "cut", "grow", "gone", "inner/deep"):
        cordon.write(f"data/{name}", "0123456789" * 1000)
    outcome = shell(cordon, """
        cd /data
        truncate -s 5000 cut; truncate -s 9000 cut; tr -d '\\0' < cut | wc -c
        echo more >> grow; tail -c 8 grow
        rm gone; test ! -e gone
        mv inner moved; test ! -e inner; wc -c < moved/deep
        rmdir moved 2>&1 || rm -r moved
        echo $(ls)
    """, files=[{"from": "data", "to": "/data"}]).expect()
    assert outcome.out.splitlines() == [
        "5000", "789more", "10000", "rmdir: 'moved': Directory not empty", "cut grow keep"]


def test_every_name_of_a_large_folder_is_found(cordon):
    names = [f"{number:x}" + "-" * (number % 200) for number in range(600)] + ["!", "é", "~" * 255]
    for name in names:
        cordon.write(f"data/{name}", name)
    cordon.write("names", "".join(f"{name}\n" for name in names))
    outcome = shell(cordon, """
        while read -r name; do
            read -r content < "/data/$name" || true
            test "$content" = "$name"; test ! -e "/data/${name%?}_"
        done < /names
        ls /data | wc -l
    """, files=[{"from": "data", "to": "/data"}, {"from": "names", "to": "/names"}]).expect()
    assert int(outcome.out) == len(names)


def test_what_the_image_lacks_is_supplied(cordon):
    cordon.write("passwd", "mine:x:0:0::/:/bin/sh\n")
    cordon.write("kept", "")
    outcome = shell(cordon, """
        id -un; id -gn; cat /etc/hostname; grep -c localhost /etc/hosts; ls /tmp
        stat -c %a /root /tmp
        rm /etc/hosts; test ! -e /etc/hosts
    """, files=[{"from": "passwd", "to": "/etc/passwd"}, {"from": "kept", "to": "/tmp/kept"}])
    assert outcome.expect().out.split() == ["mine", "root", "cordon", "2", "kept", "700", "1777"]


def test_the_hosts_file_always_names_the_machine(cordon):
    cordon.write("hosts", "192.0.2.1 mine")
    outcome = shell(cordon, "cat /etc/hosts", files=[{"from": "hosts", "to": "/etc/hosts"}])
    assert outcome.expect().out.splitlines()[:3] == [
        "192.0.2.1 mine", "127.0.0.1\tlocalhost", "127.0.0.1\tcordon"]


def test_clean_pages_are_dropped(cordon):
    data = random.Random(1).randbytes(40 * MIB)
    source = cordon.write("large", data)
    outcome = shell(cordon, "md5sum /in /in", {"in": source}, limits=SMALL,
                    grants={"in": {"input": "/in"}}).expect()
    assert outcome.out.split()[::2] == [hashlib.md5(data).hexdigest()] * 2


@pytest.mark.parametrize("memory, is_kept", [("48MiB", False), ("96MiB", True)])
def test_a_file_is_kept_in_memory_only_if_it_fits(cordon, memory, is_kept):
    source = cordon.write("large", bytes(range(256)) * (56 * MIB // 256))
    outcome = shell(cordon, "cat /in /in > /dev/null; grep MemFree /proc/meminfo", {"in": source},
                    limits={"memory": memory}, grants={"in": {"input": "/in"}}).expect()
    assert round(outcome.result["used"]["disk_read"] / (56 * MIB)) == (1 if is_kept else 2)
    assert int(outcome.out.split()[1]) * 1024 > 32 * MIB
    assert (outcome.result["used"]["memory"] > 40 * MIB) == is_kept


def test_a_reader_that_jumps_about_a_large_file_keeps_its_pages(cordon):
    source = cordon.write("large", b"x" * 24 * MIB)

    def bytes_read(mibs):
        script = f"for at in {mibs}; do dd if=/in of=/dev/null bs=1M count=1 skip=$at; done"
        return shell(cordon, script, {"in": source}, limits=SMALL,
                     grants={"in": {"input": "/in"}}).expect().result["used"]["disk_read"]

    assert bytes_read("1 5 1") == bytes_read("1 5 5")


def test_streaming_a_large_file_spills_none_of_it(cordon):
    keys = dict(limits=SMALL, grants={"vol": {"volume": "/vol", "size": "32MiB"}})
    shell(cordon, "head -c 24m /dev/zero > /vol/large", {"vol": "vol"}, **keys).expect()
    outcome = shell(cordon, """
        dd if=/dev/zero of=/vol/large bs=1M count=1 seek=8 conv=notrunc
        cat /vol/large > /dev/null; rm /vol/large
    """, {"vol": "vol"}, **keys).expect()
    assert outcome.result["used"]["disk_written"] < MIB


def test_streaming_a_large_file_keeps_what_was_written_to_it(cordon):
    data = bytearray(random.Random(2).randbytes(24 * MIB))
    source = cordon.write("large", bytes(data))
    outcome = shell(cordon, """
        printf changed | dd of=/in bs=1 seek=10000000 conv=notrunc status=none; md5sum /in /in
    """, {"in": source}, limits=SMALL, grants={"in": {"input": "/in"}}).expect()
    data[10000000:10000007] = b"changed"
    assert outcome.out.split()[::2] == [hashlib.md5(data).hexdigest()] * 2


def test_many_small_files_leave_runs_of_pages(cordon):
    """A large descriptor table, like a thread's stack, needs adjacent pages."""
    shell(cordon, """
        count=0
        while [ $count -lt 6000 ]; do echo x > /out/$count; count=$((count + 1)); done
        rm /out/*; ulimit -n 65536; exec 60000> /dev/null
    """, {"out": "out"}, limits=SMALL, grants={"out": {"output": "/out", "size": "1MiB"}}).expect()


# Edits a file at random and checks it as it goes. Each page is one repeated byte.
CHURN = r"""
#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, PAGES = 10000 };
static char model[PAGES], page[PAGE];

int main(int argc, char **argv)
{
    int fd = open("/data/file", O_RDWR | O_CREAT, 0644);
    assert(argc == 2 && fd >= 0 && ftruncate(fd, PAGES * PAGE) == 0);
    char *mapped = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    for (long i = 0; i < PAGES; i++) {
        assert(read(fd, &model[i], 1) == 1 && lseek(fd, PAGE - 1, SEEK_CUR) > 0);
        if (i % 4 == atoi(argv[1]) || i < PAGES / 2)
            assert(pwrite(fd, memset(page, ++model[i], PAGE), PAGE, i * PAGE) == PAGE);
    }
    srandom(atoi(argv[1]));
    for (int round = 1; round < 2000; round++) {
        long i = random() % PAGES;
        assert(pread(fd, page, PAGE, i * PAGE) == PAGE && page[round] == model[i]);
        if (round % 500 == 0) {
            i = PAGES - round;
            memset(model + i, 0, PAGES - i);
            assert(ftruncate(fd, i * PAGE) == 0 && ftruncate(fd, PAGES * PAGE) == 0);
        } else if (round % 7 == 0) {
            model[i] = 0;
            assert(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, i * PAGE, PAGE) == 0);
        } else if (round % 3 == 0) {
            assert(mapped[i * PAGE + round] == model[i]);
            memset(mapped + i * PAGE, ++model[i], PAGE);
        } else {
            assert(pwrite(fd, memset(page, ++model[i], PAGE), PAGE, i * PAGE) == PAGE);
        }
    }
    return fwrite(model, PAGES, 1, stdout) != 1;
}
"""


def churned(cordon, grant, folder, seed):
    spec = cordon.spec(cordon.compile(CHURN), limits=SMALL,
                       grants={"data": {grant: "/data", "size": "64MiB"}})
    model = cordon.run("--bind", f"data={folder}", spec, "--", seed).expect().stdout
    return hashlib.md5(b"".join(bytes([byte]) * 4096 for byte in model)).hexdigest()


def test_an_output_spills_past_memory(cordon):
    expected = churned(cordon, "output", "out", 1)
    assert hashlib.md5((cordon.folder / "out/file").read_bytes()).hexdigest() == expected


def test_a_volume_spills_over_what_it_held(cordon):
    churned(cordon, "volume", "volume", 1)
    expected = churned(cordon, "volume", "volume", 2)
    outcome = shell(cordon, "md5sum /data/file", {"data": "volume"},
                    grants={"data": {"volume": "/data", "size": "64MiB"}}).expect()
    assert outcome.out.split()[0] == expected


def test_a_full_quota_is_enospc_and_frees_up(cordon):
    outcome = shell(cordon, """
        head -c 600000 /dev/zero > /out/first
        head -c 600000 /dev/zero > /out/second || wc -c < /out/second
        ln -s first /out/link || truncate -s 2M /out/second || echo refused
        rm /out/first
        head -c 600000 /dev/zero > /out/second
    """, {"out": "out"}, grants={"out": {"output": "/out", "size": "1MiB"}}).expect()
    assert outcome.out.split() == [str(MIB - 600000), "refused"]
    assert "No space left on device" in outcome.err
    assert outcome.err.count("/out is full") == 1
    assert tree_of(cordon.folder / "out") == {"second": bytes(600000)}


def test_a_quota_also_bounds_the_number_of_names(cordon):
    outcome = shell(cordon, """
        cd /out; count=0
        while true > $count; do count=$((count + 1)); done
        mv 0 moved; echo $count
    """, {"out": "out"}, grants={"out": {"output": "/out", "size": "128KiB"}}).expect()
    assert int(outcome.out) == len(os.listdir(cordon.folder / "out")) == 11024
    assert "allows 11024 files" in outcome.err


def test_a_volume_counts_what_it_already_holds(cordon):
    keys = dict(binds={"v": "volume"}, grants={"v": {"volume": "/v", "size": "1MiB"}})
    shell(cordon, "mkdir /v/a; head -c 600000 /dev/zero > /v/a/one; ln /v/a/one /v/two",
          **keys).expect()
    outcome = shell(cordon, """
        head -c 600000 /dev/zero > /v/new || wc -c < /v/new
        printf x | dd of=/v/two conv=notrunc 2> /dev/null; rm /v/two; head -c 1 /v/a/one
    """, **keys).expect()
    assert outcome.out.split() == [str(MIB - 600000), "x"]


def test_grants_are_file_systems_of_their_own(cordon):
    cordon.write("source/file", "text")
    cordon.write("image/real/in/hidden", "")
    os.symlink("real", cordon.folder / "image/link")
    outcome = shell(cordon, """
        ls /app/real/in
        ln /app/link/in/file /tmp/out/file 2>&1 || mv /app/link/in/file /tmp/out
        rmdir /tmp/out 2>&1 || mkfifo /tmp/out/fifo
    """, {"in": "source", "out": "out"}, files=[{"from": "image", "to": "/app"}],
        grants={"in": {"input": "/app/link/in"}, "out": {"output": "/tmp/out", "size": "1MiB"}})
    listed, linked, removed = outcome.expect().out.splitlines()
    assert listed == "file" and "cross-device" in linked and "busy" in removed
    assert 'left out "fifo"' in outcome.err
    assert tree_of(cordon.folder / "out") == tree_of(cordon.folder / "source") == {"file": b"text"}


def test_a_grant_behind_a_file_is_refused(cordon):
    cordon.write("source/file", "")
    outcome = shell(cordon, "echo ran", {"in": "source"},
                    grants={"in": {"input": "/etc/passwd/in"}})
    assert outcome.status in (125, 126) and not outcome.out and "/etc/passwd/in" in outcome.err


def test_a_raw_disk_takes_any_offset(cordon):
    data = bytearray(random.Random(2).randbytes(MIB + 512))
    disk = cordon.write("disk", data)
    outcome = shell(cordon, """
        blockdev --getsize64 /dev/vdb
        dd if=/dev/vdb bs=300001 skip=1 count=1 > /tmp/part
        dd if=/tmp/part of=/dev/vdb bs=300001 seek=2 conv=fsync
        dd if=/dev/zero of=/dev/vdb bs=1048576 seek=1 || echo full
    """, {"raw": disk}, grants={"raw": {"disk": "/dev/vdb", "write": True}}).expect()
    assert outcome.out.split() == [str(len(data)), "full"]
    data[600002:900003] = data[300001:600002]
    data[MIB:] = bytes(512)
    assert disk.read_bytes() == data


@pytest.mark.slow
def test_a_folder_of_100000_files_goes_in_and_out(cordon):
    for number in range(100_000):
        cordon.write(f"source/{number}", str(number))
    shell(cordon, "cp -r /in/. /out; rm -r /in/*", {"in": "source", "out": "out"},
          limits={"memory": "256MiB"}, timeout=600,
          grants={"in": {"input": "/in"}, "out": {"output": "/out", "size": "16MiB"}}).expect()
    assert tree_of(cordon.folder / "out") == tree_of(cordon.folder / "source")

"""What no grant's disk takes spills to an unnamed file of the host's, up to limits.scratch."""

import errno
import os

import pytest

from file_grants import OUTPUT, VOLUME, arguments, contents, run
from harness import CORDON, host
from steps import Steps

MIB = 1 << 20
SMALL = {"memory": "16MiB"}
MAKE = "head -c 48000000 /dev/urandom | tee /tmp/big | md5sum"
SUM = "md5sum < /tmp/big"
NUMBERED = "i=0; while [ $((i += 1)) -le 18000 ]; do echo $i > $i; done"


@pytest.mark.svm_quick
def test_files_larger_than_memory_come_back_whole(cordon):
    script = f"{MAKE}; cp /tmp/big /dev/shm/copy; {SUM}; md5sum < /dev/shm/copy"
    outcome = cordon.run(cordon.shell_spec(limits=SMALL), "--", script).expect()
    sums = outcome.out.splitlines()
    assert len(sums) == 3 and len(set(sums)) == 1
    assert outcome.result["used"]["memory"] < 24 * MIB


def test_many_small_files_spill(cordon):
    script = ("cd /tmp; i=0; while [ $((i += 1)) -le 8000 ]; do echo $i > $i; done;"
              "find . -type f | xargs cat | sort -n | md5sum; seq 8000 | md5sum")
    sums = cordon.run(cordon.shell_spec(limits=SMALL), "--", script).expect().out.splitlines()
    assert sums[0] == sums[1]


@pytest.mark.parametrize("grant, folder", [(OUTPUT, "/out"), (VOLUME, "/vol")])
def test_small_files_that_a_grants_spill_has_no_room_for_go_to_scratch(cordon, grant, folder):
    """`both` is begun while the grant's disk has room, and ended when it has none."""
    script = (f"set -e; cd {folder}; seq 30000 > both; {NUMBERED};"
              "seq 30001 60000 >> both; head -c 30000000 /dev/zero > /tmp/a")
    binding = {**grant, "size": "1M"}, "kept"
    run(cordon, script, limits={"memory": "32M"}, g=binding).expect()

    if grant is VOLUME:
        run(cordon, "cp -r /vol/. /out", v=binding, o=(OUTPUT, "copy")).expect()
    expected = {str(i): b"%d\n" % i for i in range(1, 18001)}
    expected["both"] = b"".join(b"%d\n" % i for i in range(1, 60001))
    assert contents(cordon.folder / ("copy" if grant is VOLUME else "kept")) == expected


def test_a_grants_files_give_their_scratch_back(cordon):
    script = (f"set -e; cd /out; for round in 1 2 3; do {NUMBERED};"
              " find . -type f | xargs cat | sort -n | md5sum; find . -type f | xargs rm; done;"
              "seq 18000 | md5sum")
    limits = {"memory": "32M", "scratch": "32M"}
    sums = run(cordon, script, limits=limits, o=({**OUTPUT, "size": "1M"}, "out")).expect().out
    assert len(sums.splitlines()) == 4 and len(set(sums.splitlines())) == 1


@pytest.mark.parametrize("scratch", [0, 20])
def test_past_the_limit_a_write_gets_enospc_and_removing_makes_room(cordon, scratch):
    spec = cordon.shell_spec(limits={**SMALL, "scratch": f"{scratch}MiB"})
    script = "for i in 1 2; do cat /dev/zero > /tmp/big; stat -c %s /tmp/big; rm /tmp/big; done"
    outcome = cordon.run(spec, "--", script).expect()
    assert outcome.err.count("No space left on device") == 2
    assert outcome.err.count(f"limits.scratch is {scratch} MiB") == 1
    for size in map(int, outcome.out.split()):
        assert (scratch + 8) * MIB < size < (scratch + 14) * MIB


@pytest.mark.parametrize("scratch, content", [("0B", "x"), ("1GiB", "")])
def test_a_flood_of_files_gets_enospc_too(cordon, scratch, content):
    spec = cordon.shell_spec(limits={**SMALL, "scratch": scratch})
    script = (f"cd /tmp; i=0; while true > $((i += 1)); do printf '{content}' > $i; done;"
              "/bin/busybox echo refused")
    outcome = cordon.run(spec, "--", script).expect()
    assert outcome.out == "refused\n" and "cordon: there is no room for more" in outcome.err


def test_shared_memory_never_spills(cordon):
    program = cordon.compile("""#define _GNU_SOURCE
        #include <errno.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(void) {
            static char mebibyte[1 << 20];
            int fd = memfd_create("shared", 0);
            for (int i = 0; i < 48; i++)
                if (write(fd, mebibyte, sizeof mebibyte) < 0)
                    return errno;
        }""")
    outcome = cordon.run(cordon.spec(program, limits=SMALL)).expect(errno.ENOSPC)
    assert outcome.result["used"]["disk_written"] == 0


def test_df_shows_the_room(cordon):
    spec = cordon.shell_spec(limits={**SMALL, "scratch": "100MiB"})
    script = "stat -f -c %a /tmp; head -c 40960000 /dev/zero > /tmp/big; stat -f -c %a /tmp"
    before, after = map(int, cordon.run(spec, "--", script).expect().out.split())
    assert 100 * 256 < before < 116 * 256 and abs(before - after - 10000) < 300


def test_the_host_enforces_the_limit_on_any_kernel(cordon):
    assert "the disk took 2097152 bytes" in cordon("check", "scratch").expect().out


def test_the_limit_only_goes_down_and_diff_notices_a_rise(cordon):
    default, none = cordon.shell_spec(), cordon.shell_spec(limits={"scratch": "0B"})
    assert "only lower" in cordon.run("--limit", "scratch=2GiB", default).expect(125).err
    assert "only lower" in cordon.run("--limit", "scratch=1MiB", none).expect(125).err
    assert "1GiB of scratch" in cordon("inspect", default).expect().out
    assert "1GiB of scratch" in cordon("diff", none, default).out


def test_the_file_has_no_name_and_is_made_only_when_it_is_needed(cordon):
    image, _ = cordon.build(cordon.shell_spec(limits=SMALL))
    folder, trace = cordon.folder / "temporary", cordon.folder / "trace"
    folder.mkdir()
    for size, files in (1000000, 0), (30000000, 1):
        host("strace", "-f", "-e", "trace=openat", "-o", trace, CORDON, "run", image, "--",
             f"head -c {size} /dev/zero > /tmp/a",
             env={**cordon.env, "TMPDIR": str(folder)}).expect()
        assert trace.read_text().count("O_TMPFILE") == files
        assert os.listdir(folder) == []


def test_a_host_that_cannot_make_the_file_says_so(cordon):
    image, _ = cordon.build(cordon.shell_spec(limits=SMALL))
    missing = {"TMPDIR": str(cordon.folder / "missing")}
    assert cordon.run(image, "--", "echo small > /tmp/a", env=missing).expect().err == ""
    outcome = cordon.run(image, "--", "exec cat /dev/zero > /tmp/big", env=missing).expect(137)
    assert "cannot spill to disk" in outcome.err and "TMPDIR" in outcome.err


def test_a_grant_is_not_blamed_for_a_scratch_file_that_cannot_be_made(cordon):
    *bind, spec, _, script = arguments(cordon, f"cd /out; {NUMBERED}", {"memory": "32M"},
                                       o=({**OUTPUT, "size": "1M"}, "out"))
    image, _ = cordon.build(spec)
    missing = {"TMPDIR": str(cordon.folder / "missing")}
    outcome = cordon.run(*bind, image, "--", script, env=missing).expect(137)
    assert "cannot spill to disk" in outcome.err and "no room for the files in" not in outcome.err
    assert (cordon.folder / "out/11000").read_text() == "11000\n"


def test_a_rollback_brings_back_more_than_twice_the_memory(cordon):
    steps = Steps(cordon, cordon.shell_spec(args=["sh"], limits=SMALL))
    first = steps.value(f"{MAKE}\n")
    second = steps.value(f"{MAKE}\n")
    assert first != second
    for step, expected in (1, first), (2, second):
        steps.rollback(step)
        assert steps.value(f"{SUM}\n") == expected
    steps.finish()


def test_a_saved_checkpoint_holds_it(cordon):
    image, _ = cordon.build(cordon.shell_spec(args=["sh"], limits=SMALL))
    steps = Steps(cordon, image)
    made = steps.value(f"{MAKE}\n")
    steps.ok("save", path="saved")
    steps.finish()

    assert cordon.run("--from", "saved", image, input=SUM).expect().out.strip() == made
    refused = cordon.run("--from", "saved", "--limit", "scratch=8MiB", image).expect(125)
    assert "needs a scratch limit" in refused.err

    resumed = Steps(cordon, "--from", "saved", image)
    resumed.step(f"{MAKE}\n")
    resumed.rollback(0)
    assert resumed.value(f"{SUM}\n") == made


def test_a_warm_start_may_spill_before_it_reads(cordon):
    cordon.use_fresh_home()
    script = "yes | head -c 30000000 > /tmp/big; read name; md5sum < /tmp/big"
    spec = cordon.shell_spec(args=["sh", "-c", script], limits=SMALL)
    expected = host("sh", "-c", "yes | head -c 30000000 | md5sum").out
    for _ in "making", "using":
        assert cordon.run("--warm", spec, input="x\n").expect().out == expected

"""The monitor begins as a copy of the launcher, and must know nothing that the launcher does."""

import os
import secrets
from pathlib import Path

import pytest

from harness import BUSYBOX, CORDON, finish, start
from processes import children_of, holds


@pytest.mark.parametrize("variable, value, is_forked", [
    ("TOKEN", "{}", True),
    ("LD_LIBRARY_PATH", "/{}", False),
    ("GLIBC_TUNABLES", "glibc.malloc.check=0:{}=1", False),
])
def test_the_monitor_has_no_variable_argument_or_file_of_the_launchers(cordon, variable, value,
                                                                       is_forked):
    in_variable, in_argument, in_path, for_guest = (secrets.token_hex(20) for _ in range(4))
    program = cordon.folder / in_path
    program.symlink_to(CORDON)
    spec = cordon.spec(BUSYBOX, args=["cat"], limits={"memory": "16MiB"})

    # Confined processes are closed to their own user, but not to the owner of their namespace.
    with open(cordon.write("private", "")) as private:
        process = start(["unshare", "-Ur", program, "run", "--result", in_argument, spec],
                        cwd=cordon.folder, env={**cordon.env, variable: value.format(in_variable)},
                        pass_fds=[private.fileno()], bufsize=0)
    try:
        process.stdin.write(f"{for_guest}\n".encode())
        assert process.stdout.readline().decode().strip() == for_guest
        monitor = children_of(process.pid)["cordon-monitor"]
        folder = Path(f"/proc/{monitor}")

        assert ((folder / "comm").read_text() == "cordon-monitor\n") == is_forked
        assert holds(monitor, for_guest)
        for needle in in_variable, in_argument, in_path:
            assert holds(process.pid, needle)
            assert not holds(monitor, needle)
        assert not [fd for fd in (folder / "fd").iterdir() if os.readlink(fd).endswith("/private")]
    finally:
        finish(process).expect()


@pytest.mark.parametrize("words, status", [(["--help"], 0), (["--no-such-option"], 125),
                                           (["missing.img"], 125)])
def test_a_run_that_starts_no_guest_leaves_no_process(cordon, words, status):
    """The stopwatch adopts orphans. Its last two readings differ if it had to reap one."""
    stopwatch = CORDON.parent / "bench/stopwatch"
    command = [stopwatch, "2", "1", str(status), CORDON, "run", *words]
    outcome = finish(start(command, cwd=cordon.folder, env=cordon.env)).expect()
    _, reaped, all_reaped = outcome.err.splitlines()[-1].split()
    assert reaped == all_reaped

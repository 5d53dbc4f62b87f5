"""What each helper of a running task is left with, as the host's kernel tells it."""

import os
import re
import resource
from pathlib import Path

from harness import CORDON, ROOT, finish, host, wait_until
from processes import name_of, status_of

NOBODY = "65534"


def task_with_every_helper(cordon):
    spec = cordon.shell_spec(grants={
        "out": {"output": "/out"}, "volume": {"volume": "/volume"},
        "unused": {"url": "http://api.test", "address": "127.0.0.1", "read": ["GET /"]}})
    return ["run", "--trust", "--bind=out=out", "--bind=volume=volume", cordon.build(spec)[0], "--"]


def test_helpers_inherit_nothing_and_keep_no_privilege(cordon):
    def allow_cores():
        most = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.setrlimit(resource.RLIMIT_CORE, (most, most))

    with open(cordon.write("canary", "")) as canary:
        process = cordon.start(*task_with_every_helper(cordon), "echo ready; cat",
                               pass_fds=[canary.fileno()], preexec_fn=allow_cores)
    assert process.stdout.readline() == b"ready\n"
    pids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    assert sorted(map(name_of, pids)) == [
        f"cordon-{name}" for name in ("broker", "gateway", "monitor", "unpack", "unpack")]
    filters = int(status_of(process.pid)["Seccomp_filters"])
    for pid in pids:
        wait_until(lambda: int(status_of(pid)["Seccomp_filters"]) > filters)
        status, folder = status_of(pid), Path("/proc", pid)
        assert status["NoNewPrivs"] == "1"
        assert {int(status[f"Cap{name}"], 16) for name in ("Prm", "Eff", "Inh", "Amb")} == {0}
        assert re.search(r"Max core file size +0 +0 ", (folder / "limits").read_text())
        if os.geteuid() != 0:
            # It cannot be dumped, which also closes the rest of /proc to its own user.
            assert not os.access(folder / "environ", os.R_OK)
            continue
        assert not any((folder / "environ").read_bytes())
        assert canary.name not in map(os.readlink, (folder / "fd").iterdir())
        if name_of(pid) != "cordon-unpack":
            assert {*status["Uid"].split(), *status["Gid"].split()} == {NOBODY}
            assert status["Groups"] == ""
    finish(process).expect()


def test_every_helper_enters_landlock_where_there_is_one(cordon):
    trace = cordon.folder / "trace"
    host("strace", "-fqq", "-o", trace, "-e", "trace=/^landlock_,seccomp", "-e", "signal=none",
         "-z", CORDON, *task_with_every_helper(cordon), ":", env=cordon.env,
         cwd=cordon.folder).expect()

    def callers(call):
        return set(re.findall(rf"^(\d+) +{call}\(", trace.read_text(), re.M))

    assert len(callers("seccomp")) == 5
    assert callers("landlock_restrict_self") == (
        callers("seccomp") if callers("landlock_create_ruleset") else set())


def test_every_rule_of_a_jail_gives_its_reason():
    sources = "".join(path.read_text()
                      for folder in ("base", "cli", "image", "launcher", "net", "vmm")
                      for path in (ROOT / folder).rglob("*.[ch]"))
    rules = re.findall(r"(?:^ +/\*.*\n)?^ +JAIL_(?:ALLOW|REFUSE).*", sources, re.M)
    assert rules and [rule for rule in rules if "/*" not in rule] == []

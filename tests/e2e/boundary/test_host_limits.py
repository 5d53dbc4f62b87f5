"""When the host refuses cordon something, cordon says so and ends. It never spins."""

from harness import CORDON, host


def test_no_room_for_another_process(cordon):
    image, _ = cordon.build(cordon.shell_spec())
    outcome = host("prlimit", "--nproc=0", CORDON, "run", "--limit=time=20s", image, "--",
                   "echo ran", env=cordon.env)

    # Root may start the monitor, which then becomes `nobody`. Newer kernels add a thread of KVM to
    # it, which is refused. With an older kernel the task runs. Other users get no monitor at all.
    if outcome.status == 0:
        assert outcome.out == "ran\n"
    else:
        outcome.expect(125)
        assert "ulimit -u" in outcome.err or "cannot start cordon-monitor" in outcome.err

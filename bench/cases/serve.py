"""`cordon serve`, through E2B's own client."""

import shutil

from bench import results, timing
from bench.harness import Bench
from bench.results import Failure
from bench.timing import CORDON, ROOT, Command

SCRIPT = "echo 42"
WARM_UP = 30  # rounds, for Node's compiler


def e2b(bench: Bench) -> None:
    """The client runs each command with a login bash, so the cold run does too."""
    template = bench.image("template", program="cordon:shell", files=["/bin/bash"])
    image = bench.image("bash", program="/bin/bash", args=["-l", "-c", SCRIPT])
    cold = Command("cold `cordon run`", [CORDON, "run", image], prints=b"42\n")
    served = Command("create and a first command", [], cold.label)

    with bench.server(CORDON, "serve", "--listen", "0", template) as server:
        assert server.stdout
        variables = [server.stdout.readline().decode().strip() for _ in range(3)]
        with bench.server("env", *variables, shutil.which("node") or "node",
                          ROOT / "bench/e2b.mjs") as client:
            def run(command: Command) -> float:
                if command is cold:
                    return timing.time_ms(cold, bench.env)

                assert client.stdin and client.stdout
                client.stdin.write(SCRIPT.encode() + b"\n")
                client.stdin.flush()
                took, _, printed = client.stdout.readline().partition(b" ")
                if printed != b"42\n":
                    raise Failure("E2B's client did not get the command's output")
                return float(took)

            for _ in range(bench.size(WARM_UP, 1)):
                run(served)
            samples = bench.take_turns([cold, served], bench.size(200, 5), 20, run)

    group = results.summarise("A sandbox through E2B's client", samples, {served.label: cold.label})
    bench.case.groups.append(group)
    bench.target("E2B's client: create and a first command", group.ratio(served.label, cold.label),
                 "≤", 3, "× a cold run")

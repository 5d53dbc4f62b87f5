"""Uses the Python package on the false shell, and prints what came of each call.

The arguments are the package, cordon and the image. check/live/clients.c judges the output.
"""

import sys
from collections.abc import Callable

TOO_OLD = 127

if sys.version_info < (3, 11):
    sys.exit(TOO_OLD)
package, program, image = sys.argv[1:]
sys.path.insert(0, package)

import cordon  # noqa: E402


def report(name: str, call: Callable[[], object]) -> None:
    try:
        call()
        print(f"{name}: done", end="; ")
    except (cordon.CordonError, OSError) as error:
        print(f"{name}: {type(error).__name__}", end="; ")


with cordon.Sandbox(image, program=program) as box:
    report("honest", lambda: box.run(["honest"]))
    report("tree", lambda: box.download("/tree", "downloads/tree"))
    report("large", lambda: box.download("/large", "downloads/large", max_size=1000))
    report("stray", lambda: box.run(["stray"]))

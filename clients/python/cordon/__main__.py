"""The `cordon` command that pip installs. It becomes the program that came in the wheel."""

import os
import signal
import sys

from ._options import find_program


def main() -> None:
    # Python ignores these two, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)

    program = find_program(search_path=False)
    os.execv(program, ["cordon", *sys.argv[1:]])


if __name__ == "__main__":
    main()

"""Drives an interactive bash and a full-screen editor in a terminal. Run it: python3 terminal.py"""

import re

import cordon

SPEC = {
    "program": "cordon:shell",
    "workdir": "/work",
    "env": {"PATH": "/usr/bin:/bin"},
    "files": ["/usr/bin/bash", "/usr/bin/stty", "/usr/bin/sleep",
              {"from": "/bin/busybox", "to": "/usr/bin/vi"}],
}
PROMPT = "ready> "
CTRL_C, ESCAPE = "\x03", "\x1b"


def answer_to(bash: cordon.Job, line: str) -> str:
    """The last line that a command prints, without the terminal's control sequences."""
    bash.write(line + "\n")
    screen = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", bash.read(until=PROMPT).decode())
    return screen.splitlines()[-2].strip()


with cordon.Sandbox(SPEC) as box:
    bash = box.spawn(["bash", "--norc"], env={"PS1": PROMPT}, tty=True, size=(24, 80))
    bash.read(until=PROMPT)
    print("the size:", answer_to(bash, "stty size"))

    # Ctrl-C reaches the command in the foreground, and bash lives on.
    bash.write("(echo $((6 * 7)); exec sleep 600)\n")
    bash.read(until="42")
    bash.write(CTRL_C)
    bash.read(until=PROMPT)
    print("the status after Ctrl-C:", answer_to(bash, "echo $?"))

    # vi keeps its status on the last row, so a resize makes it draw there.
    bash.write("vi notes\n")
    bash.read(until=f"{ESCAPE}[24;1H")
    bash.write("iwritten in vi")
    bash.read(until="written in vi")
    bash.resize(40, 100)
    bash.read(until=f"{ESCAPE}[40;1H")
    print("vi has redrawn on 40 rows")

    bash.write(ESCAPE)
    bash.read(until="- notes")
    bash.write(":wq\n")
    bash.read(until=PROMPT)
    print("the file:", box.read_file("notes").decode().strip())
    print("the size:", answer_to(bash, "stty size"))

    bash.write("exit\n")
    print("bash exits with:", bash.wait().exit)

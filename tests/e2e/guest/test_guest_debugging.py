"""Debuggers, monitoring tools and set-id programs, as Debian ships them."""

import re

import pytest

from harness import SYSTEM_PATH

BUGGY = r"""
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
long total;
double half(double value) { return value / 2; }
void *add(void *amount) { total += (long)amount; return NULL; }
int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, add, (void *)5);
    pthread_join(thread, NULL);
    for (int i = 0; i < 50; i++) getppid();
    add((void *)7);
    return *(volatile int *)0;
}
"""

LEAKY = r"""
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
static void *hold(void *unused) { char *volatile held = malloc(10); pause(); return held; }
static void *lose(void *unused) { char *volatile lost = malloc(77); lost = NULL; return lost; }
int main(int argc, char **argv) {
    pthread_t thread;
    pthread_create(&thread, NULL, hold, NULL);
    if (argc > 1 && !pthread_create(&thread, NULL, lose, NULL)) pthread_join(thread, NULL);
}
"""

SERVE = """
import socket, subprocess, sys
tcp = socket.create_server(("127.0.0.1", 8123))
client = socket.create_connection(("127.0.0.1", 8123))
unix = socket.socket(socket.AF_UNIX); unix.bind("/tmp/door"); unix.listen()
sys.exit(subprocess.call(sys.argv[1:]))
"""


def test_gdb_breaks_watches_calls_and_shows_a_crash(cordon):
    program = cordon.compile(BUGGY, "dynamic", ["-g", "-O0"], name="buggy")
    spec = cordon.spec("/usr/bin/gdb", spawn=True, limits={"memory": "1GiB"},
                       files=["/bin/sh", {"from": program.name, "to": "/app/buggy"},
                              "/usr/lib/python3.*/encodings", "/usr/lib/python3.*/os.py"])
    commands = ["break add", "run", "print half(5)", "finish", "delete", "watch total", "continue",
                "delete", "continue", "backtrace"]
    out = cordon.run(spec, "--", "-batch", "-nx", *(f"-ex={line}" for line in commands),
                     "/app/buggy").expect().out
    for expected in ("hit Breakpoint 1, add (amount=0x5)", "$1 = 2.5",
                     "Old value = 5\nNew value = 12", "received signal SIGSEGV", "in main ()"):
        assert expected in out


def test_strace_follows_children_and_signals(cordon):
    spec = cordon.shell_spec(files=["/usr/bin/strace"])
    err = cordon.run(spec, "--", "/usr/bin/strace -f /bin/busybox sh -c "
                     "'/bin/busybox sleep 0.01; /bin/busybox cat /absent; exit 6'").expect(6).err
    assert re.search(r'\[pid +\d+\] execve\("/bin/busybox", \["/bin/busybox", "sleep"', err)
    assert re.search(r'"/absent", O_RDONLY\) = -1 ENOENT', err)
    assert "--- SIGCHLD" in err and err.endswith("+++ exited with 6 +++\n")


def test_leak_sanitizer_tells_a_correct_program_from_a_leaky_one(cordon):
    spec = cordon.spec(cordon.compile(LEAKY, "dynamic", ["-fsanitize=address"]))
    assert cordon.run(spec).expect().err == ""
    assert "77 byte(s) leaked in 1 allocation" in cordon.run(spec, "--", "leak").expect(1).err


@pytest.mark.parametrize("command, expected", [
    ("ss -ltnp", r'LISTEN +1 +128 +127.0.0.1:8123 +0.0.0.0:\* +users:\(\("python3",pid=2,fd=3\)\)'),
    ("ss -tnH dport = :8123", r"\AESTAB +0 +0 +127.0.0.1:\d+ +127.0.0.1:8123 *\n\Z"),
    ("ss -lxp", r'u_str +LISTEN .* /tmp/door .*"python3",pid=2,fd=5'),
    ("lsof -nP -i", r"python3 +2 +root +3u +IPv4 .* TCP 127.0.0.1:8123 \(LISTEN\)"),
    ("ip link show lo", r"1: lo: <LOOPBACK,UP"),
])
def test_tools_find_who_listens(cordon, command, expected):
    spec = cordon.python_spec(spawn=True, env={"PATH": SYSTEM_PATH},
                              files=["/usr/bin/ss", "/usr/bin/lsof", "/usr/bin/ip"])
    outcome = cordon.run(spec, "--", "-c", SERVE, *command.split()).expect()
    assert re.search(expected, outcome.out) and outcome.err == ""


def test_sudo_and_su_change_the_user(cordon):
    permit = "auth sufficient pam_permit.so\naccount required pam_permit.so\n" \
             "session required pam_permit.so\n"
    spec = cordon.shell_spec(env={"PATH": SYSTEM_PATH}, files=[
        "/usr/bin/sudo", "/usr/libexec/sudo", "/usr/bin/su", "/usr/bin/id", "/bin/sh",
        "/lib/x86_64-linux-gnu/security/pam_permit.so",
        {"from": cordon.write("pam", permit).name, "to": "/etc/pam.d/other"},
        {"from": cordon.write("sudoers", "nobody ALL=NOPASSWD: ALL\n").name, "to": "/etc/sudoers"}])
    script = ("busybox chmod 4755 /usr/bin/sudo; "
              "su -s /bin/sh nobody -c '/usr/bin/id -un; sudo /usr/bin/id -un'")
    assert cordon.run(spec, "--", script).expect().out == "nobody\nroot\n"


def test_users_and_groups_are_left_to_an_images_own_packages(cordon):
    script = "test -e /etc/group || test -e /etc/passwd || exit 9; touch /tmp/a; chgrp staff /tmp/a"
    cordon.run(cordon.shell_spec(), "--", script).expect()
    status = {"from": cordon.write("status", "").name, "to": "/var/lib/dpkg/status"}
    cordon.run(cordon.shell_spec(files=[status]), "--", script).expect(9)

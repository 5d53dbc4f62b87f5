"""Help, and what cordon says about a host: `doctor`, and runs with no KVM or no right to it."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, BUSYBOX, CORDON, host

# In a private mount namespace: a /dev of our own, cordon where anyone can reach it, and no root.
AS_NOBODY = """
    set -e
    cd "$1"
    mount -t tmpfs none /dev
    mknod -m 666 /dev/null c 1 3
    [ "$2" = none ] || mknod -m "$2" /dev/kvm c 10 232
    mkdir -m 777 /dev/home
    cp cordon image /dev/home
    [ "$3" != doctor ] || cp cordon-build /dev/home
    chmod a+rX /dev/home/*
    cd /dev/home
    shift 2
    HOME=/dev/home exec setpriv --reuid 65534 --regid 65534 --clear-groups ./cordon "$@"
"""


@pytest.fixture(scope="module")
def as_nobody(module_cordon):
    """Runs cordon, with no needless helper, as an ordinary user with /dev/kvm in a given mode."""
    folder = module_cordon.folder / "alone"
    folder.mkdir()
    for name in "cordon", "cordon-build":
        (folder / name).symlink_to(BUILD / name)
    shutil.copy(module_cordon.build(module_cordon.spec(BUSYBOX))[0], folder / "image")
    sudo = ["sudo", "-n"] if os.geteuid() else []
    return lambda mode, *args: host(*sudo, "unshare", "--mount", "sh", "-c", AS_NOBODY, "sh",
                                    folder, mode, *args)


def test_ordinary_user_needs_only_cordon_and_kvm(as_nobody):
    assert as_nobody("666", "run", "image", "--", "echo", "hi").expect().out == "hi\n"
    assert "cordon-build is missing" in as_nobody("666", "inspect", "image").expect(125).err


@pytest.mark.parametrize("mode, advice", [("none", "--device /dev/kvm"), ("600", "usermod -aG")])
def test_without_kvm_nothing_runs_and_cordon_says_what_to_do(as_nobody, mode, advice):
    outcome = as_nobody(mode, "run", "image", "--", "echo", "hi").expect(125)
    assert outcome.out == "" and advice in outcome.err
    assert advice in as_nobody(mode, "doctor").expect(1).out


def test_nothing_runs_if_kvm_does_not_list_its_cpu_features(cordon):
    image, _ = cordon.build(cordon.spec(BUSYBOX))
    calls = cordon.folder / "calls"
    traced = "strace", "-f", "-o", calls, "-P", "/dev/kvm", "-e", "trace=ioctl"
    command = CORDON, "run", image, "--", "echo", "hi"
    host(*traced, *command, env=cordon.env).expect()
    requests = re.findall(r"ioctl\(\d+, (\w+)", calls.read_text())
    place = requests.index("KVM_GET_SUPPORTED_CPUID") + 1

    outcome = host(*traced, "-e", f"inject=ioctl:error=EIO:when={place}", *command,
                   env=cordon.env).expect(125)
    assert outcome.out == "" and "KVM does not list the CPU's features" in outcome.err


def test_the_cpu_decides_between_two_vendor_modules(cordon):
    both = 'mount -t tmpfs none /sys/module; mkdir /sys/module/kvm_{amd,intel}; exec "$0" doctor'
    report = host("unshare", "-Urm", "bash", "-ec", both, CORDON, env=cordon.env).out
    expected = "svm" if "svm" in Path("/proc/cpuinfo").read_text().split() else "vmx"
    assert re.search(f"backend +{expected}:", report), report


def test_doctor_names_the_backend_and_boots_a_task(cordon):
    result = cordon.run("--", "true").expect().result
    report = cordon("doctor").expect().out
    assert re.search(f"backend +{result['backend']}:", report) and re.search("ok +boot", report)
    assert ("does not meet" not in report) == result["hardware"]
    cordon("doctor", "--require-hardware").expect(0 if result["hardware"] else 1)


def test_every_command_and_option_has_help_and_is_documented(cordon):
    manual = (BUILD.parent / "docs" / "commands.md").read_text()
    commands = re.findall(r"^  (\w+)  ", cordon("--help").expect().out, re.M)
    assert {"run", "build", "init", "inspect", "verify", "doctor"} <= set(commands)
    for command in commands:
        text = cordon(command, "--help").expect().out
        assert text.startswith(f"Usage: cordon {command}")
        assert text == cordon("help", command).out
        for name in f"cordon {command}", *re.findall(r"^  (--(?!help)[\w-]+)", text, re.M):
            assert f"`{name}" in manual


def test_version_and_bad_commands(cordon):
    assert re.fullmatch(r"cordon \d+\.\d+\.\d+\n", cordon("--version").expect().out)
    assert "--help" in cordon().expect(125).err
    assert cordon("x\n\x1b[2J").expect(125).err.count("\n") == 1

"""What lets cordon build on hosts other than the one that it was written on."""

import re
import shutil

from harness import ROOT, SYSTEM_PATH, host


def test_a_system_without_apt_is_told_what_to_install(cordon):
    (cordon.folder / "bin").mkdir()
    for tool in "cat", "dirname", "fold", "sed", "sort", "tr":
        (cordon.folder / "bin" / tool).symlink_to(shutil.which(tool, path=SYSTEM_PATH))
    said = host(ROOT / "scripts/install-packages", "build", env={"PATH": cordon.folder / "bin"})
    assert {"gcc", "libssl-dev", "libyaml-dev"} <= set(said.expect().err.split())


def test_warnings_stop_only_a_developers_build(cordon):
    def compiles(*variables):
        words = ["make", "-n", f"BUILD={cordon.folder}", *variables,
                 f"{cordon.folder}/host/base/io.o"]
        return host(*words, cwd=ROOT).expect().out.split()

    assert "-Wall" in compiles() and "-Werror" not in compiles()
    assert "-Werror" in compiles("WERROR=1")


def test_no_example_or_package_names_a_version_of_python_or_a_compiler():
    version = re.compile(r"python3\.\d|gcc/x86_64-linux-gnu/\d|(gcc|clang|clang-rt|llvm)-\d")
    files = [*(ROOT / "examples").rglob("*.yaml"), ROOT / "scripts/packages.txt"]
    assert [path for path in files if version.search(path.read_text())] == []

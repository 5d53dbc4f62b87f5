"""Common runtimes work at the first try, as `run -- PROGRAM` and from the spec of `init`."""

import shutil

import pytest

from harness import BUSYBOX, CORDON, SYSTEM_PATH, host
from images import refusal

JAVA = """
public class Main {
    public static void main(String[] args) throws Exception {
        var digest = java.security.MessageDigest.getInstance("SHA-256").digest(new byte[0]);
        var zone = java.time.ZoneId.of("Asia/Tokyo");
        System.out.println(digest[0] + " é " + java.time.Instant.EPOCH.atZone(zone).getHour());
    }
}
"""
PYTHON = """
import curses, datetime, locale, mimetypes, platform, socket, zoneinfo
curses.setupterm("xterm")
print(datetime.datetime.fromtimestamp(0, zoneinfo.ZoneInfo("Asia/Tokyo")).hour,
      socket.getservbyname("https"), mimetypes.guess_type("a.odt")[0].split("/")[0],
      locale.setlocale(locale.LC_ALL, ""), "ID" in platform.freedesktop_os_release())
"""
R = 'cat(format(.POSIXct(0, "Asia/Tokyo"), "%H"), det(diag(2)), nchar("é"))'
PHP = 'echo (new DateTime("@0"))->setTimezone(new DateTimeZone("Asia/Tokyo"))->format("G"), ' \
      'bin2hex(iconv("UTF-8", "KOI8-R", "я"));'

# The arguments, the input, and what it prints.
FIRST_TRIES = {
    "java": (["-XshowSettings:security", "-version"], "", ""),
    "npm": (["config", "get", "init-version"], "", "1.0.0\n"),
    "Rscript": (["-e", R], "", "09 1 1"),
    "php": (["-r", PHP], "", "9d1"),
    "python3": (["-c", PYTHON], "", "9 443 application C.UTF-8 True\n"),
    "make": (["-sf", "-"], "all:\n\techo made\n", "made\n"),
    "clang": (["-xc", "-", "-o", "/tmp/a", "-lm"], "#include <stdio.h>\nint main(void) {}", ""),
    "cargo": (["new", "--vcs=none", "/tmp/a"], "", ""),
}


@pytest.mark.parametrize("name", FIRST_TRIES)
def test_a_runtime_works_at_the_first_try(cordon, name):
    args, text, expected = FIRST_TRIES[name]
    outcome = cordon.run("--", name, *args, input=text).expect()
    assert outcome.out == expected

    # A headless Java has a plug-in for sound, whose library the host itself may lack.
    assert [line for line in outcome.err.splitlines()
            if "cordon:" in line and "libjsound.so needs the library" not in line] == []


def from_init(cordon, name, *args, files):
    """Runs the starter spec for a program, with more files."""
    text = cordon("init", name).expect().out
    text = text.replace("files:\n", "files:\n" + "".join(f"  - {path}\n" for path in files))
    return cordon.run(cordon.write("task.yaml", text), "--", *args).expect().out


def test_javas_spec_compiles_and_runs_a_source_file(cordon):
    cordon.write("Main.java", JAVA)
    assert from_init(cordon, "java", "Main.java", files=["Main.java"]) == "-29 é 9\n"


def test_npms_spec_runs_a_script(cordon):
    cordon.write("package.json", '{"scripts": {"test": "node -p 6*7"}}')
    assert from_init(cordon, "npm", "-s", "test", files=["package.json"]) == "42\n"


@pytest.mark.slow
def test_cargos_spec_builds_and_runs_a_crate(cordon):
    cordon.write("Cargo.toml", '[package]\nname = "a"\nversion = "0.1.0"\n')
    cordon.write("src/main.rs", 'fn main() { println!("{}", 6 * 7); }')
    assert from_init(cordon, "cargo", "run", "-q", files=["Cargo.toml", "src"]) == "42\n"


def test_rustups_proxy_stands_for_the_default_toolchain(cordon):
    toolchain = cordon.folder / ".rustup/toolchains/stable"
    (toolchain / "lib/rustlib").mkdir(parents=True)
    cordon.write(".rustup/settings.toml", 'version = "12"\ndefault_toolchain = "stable"\n')
    cordon.write(".cargo/bin/cargo", "#!/bin/false\n", 0o755)
    (toolchain / "bin").mkdir()
    shutil.copy("/bin/echo", toolchain / "bin/cargo")
    path = {"PATH": f"{cordon.folder}/.cargo/bin:{SYSTEM_PATH}"}
    spec = cordon("init", "cargo", env=path).expect().out
    assert f"program: {toolchain}/bin/cargo\n" in spec and f'PATH: "{toolchain}/bin:' in spec


def test_npm_from_a_version_manager_gets_the_node_beside_it(cordon):
    cordon.write("v22/lib/node_modules/npm/bin/npm-cli.js", "#!/usr/bin/env node\n", 0o755)
    (cordon.folder / "v22/bin").mkdir()
    (cordon.folder / "v22/bin/npm").symlink_to("../lib/node_modules/npm/bin/npm-cli.js")
    shutil.copy("/bin/echo", cordon.folder / "v22/bin/node")
    outcome = cordon.run("--", "npm", "-v", env={"PATH": f"{cordon.folder}/v22/bin"}).expect()
    assert outcome.out == f"{cordon.folder}/v22/bin/npm -v\n"


def test_a_file_of_etc_is_lent_only_as_its_package_shipped_it(cordon):
    spec = cordon.spec(BUSYBOX, files=["/etc/services"])
    cordon.build(spec)
    assert "--source /etc" in refusal(cordon, cordon.spec(BUSYBOX, files=["/etc/passwd"]))
    assert "--source /etc/ssl" in refusal(cordon, cordon.spec(BUSYBOX, files=["/etc/ssl"]))

    edited = cordon.write("edited", open("/etc/services").read() + "# a password\n")
    outcome = host("bwrap", "--dev-bind", "/", "/", "--ro-bind", edited, "/etc/services",
                   CORDON, "build", spec, "-o", cordon.folder / "x.img")
    assert "--source /etc" in outcome.expect(125).err

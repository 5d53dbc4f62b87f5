"""`base`: root tars, OCI layouts and `docker save` archives, well made and not."""

import gzip
import json
import lzma
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT, host, wait_until
from images import build, contents, refusal
from layers import (base_spec, docker_files, entry, folder, hard_link, oci_files, packed, shell,
                    symlink, tar)
from processes import children_of, is_gone, status_of

FORMS = {
    "oci folder": oci_files,
    "oci tar": lambda *image: packed(oci_files(*image)),
    "docker": lambda *image: packed(docker_files(*image)),
    "docker gzip": lambda *image: gzip.compress(packed(docker_files(*image)), 1),
}


@pytest.mark.parametrize("compress", [
    bytes, lambda data: gzip.compress(data, 1), lambda data: lzma.compress(data, preset=0),
    lambda data: host("zstd", "-1", input=data).expect().stdout,
], ids=["plain", "gzip", "xz", "zstd"])
def test_a_root_tar_keeps_names_links_modes_and_times(cordon, compress):
    names = ["é", "e\u0301", "\udcff", "n" * 255]
    archive = tar(folder("."), shell(), entry("/d/su", b"x", mode=0o6750), hard_link("d/h", "d/su"),
                  symlink("d/out", "/etc/passwd"), entry("dev/null", kind=tarfile.CHRTYPE),
                  *(entry(f"d/{name}", name.encode(errors="replace")) for name in names))
    spec = base_spec(cordon, compress(archive), program="/bin/busybox")
    assert contents(build(cordon, spec).extract() / "d") == {
        "su": b"x", "h": b"x", "out": "/etc/passwd",
        **{name: name.encode(errors="replace") for name in names}}
    assert cordon.run(spec, "--", "stat", "-c%a %h %Y", "/d/su").expect().out == f"6750 2 {10**9}\n"


@pytest.mark.parametrize("form", FORMS)
def test_layers_whiteouts_and_opaque_folders(cordon, form):
    lower = tar(shell(), entry("t/kept", b"1"), entry("t/gone"), entry("t/tree/a/b"),
                entry("t/opaque/old"), entry("t/changed", b"1"), entry("t/again/old"),
                symlink("t/link", "opaque"), entry("t/to-file/x"))
    upper = tar(entry("t/.wh.gone"), entry("t/.wh.tree"), entry("t/opaque/new", b"2"),
                entry("t/opaque/.wh..wh..opq"), entry("t/changed", b"2"), entry("t/again/new"),
                entry("t/.wh.again"), folder("t/link"), entry("t/link/x"), entry("t/to-file", b"2"),
                hard_link("t/twin", "t/kept"), entry("t/fresh/.wh.nothing"))
    spec = base_spec(cordon, FORMS[form]([lower, tar(), upper]), program="/bin/busybox")
    assert contents(build(cordon, spec).extract() / "t") == {
        "kept": b"1", "twin": b"1", "opaque": None, "opaque/new": b"2", "changed": b"2",
        "again": None, "again/new": b"", "link": None, "link/x": b"", "to-file": b"2",
        "fresh": None}


def test_the_images_own_settings_are_defaults(cordon):
    files = oci_files([tar(shell())], {
        "Entrypoint": ["busybox", "sh", "-c"], "Cmd": ["echo $A $B $PWD"], "WorkingDir": "/srv/",
        "Env": ["PATH=/bin", "A=image", "B=image"]})
    for keys, out in [({}, "image image /srv\n"),
                      ({"env": {"B": "spec"}, "workdir": "/"}, "image spec /\n"),
                      ({"args": ["echo mine"]}, "mine\n"),
                      ({"program": "busybox", "args": ["echo", "own"]}, "own\n")]:
        assert cordon.run(base_spec(cordon, files, **keys)).expect().out == out
    files = oci_files([tar(shell())], {"Entrypoint": None, "Cmd": ["/bin/busybox", "echo", "cmd"]})
    assert cordon.run(base_spec(cordon, files)).expect().out == "cmd\n"


def test_the_program_is_never_taken_from_the_host_unless_listed(cordon):
    archive = tar(shell(), entry("note", b"base\n"), folder("lib"))
    cordon.write("note", "spec\n")
    spec = base_spec(cordon, archive, program="/usr/bin/sort")
    assert "not in the base" in cordon.run(spec).expect(127).err
    spec = base_spec(cordon, archive, program="/usr/bin/sort", files=["/usr/bin/sort", "note"])
    assert cordon.run(spec, "--", "/note").expect().out == "spec\n"
    assert "add `program`" in refusal(cordon, base_spec(cordon, archive))


@pytest.mark.parametrize("make", [oci_files, docker_files])
def test_every_digest_is_checked(cordon, make):
    files = make([tar(entry("a", b"some text"))], {"Cmd": ["/a"]})
    checked = [name for name in files if name not in ("oci-layout", "index.json", "manifest.json")]
    for name in checked:
        spec = base_spec(cordon, packed({**files, name: files[name] + b" "}))
        assert "does not match its digest" in refusal(cordon, spec)
    del files[checked[0]]
    assert "lacks" in refusal(cordon, base_spec(cordon, packed(files)))


def test_an_image_for_another_machine_or_two_images_are_refused(cordon):
    assert "linux/amd64" in refusal(cordon, base_spec(cordon, oci_files([tar()], None, "arm64")))
    files = docker_files([tar()])
    files["manifest.json"] = json.dumps(json.loads(files["manifest.json"]) * 2).encode()
    assert "more than one" in refusal(cordon, base_spec(cordon, packed(files)))


def oversized():
    info = entry("large")[0]
    info.size = 65 << 30
    return info.tobuf()


BAD_ARCHIVES = {
    '".."': lambda: tar(entry("a/../../escaped")),
    "which is a file": lambda: tar(entry("a"), entry("a/b")),
    "form a loop": lambda: oci_files([tar(symlink("a", "a")), tar(entry("a/b"))]),
    "hard link to /etc/passwd": lambda: tar(hard_link("a", "/etc/passwd")),
    "hard link to a,": lambda: tar(folder("a"), hard_link("b", "a")),
    "hard link to a/passwd": lambda: tar(symlink("a", "/etc"), hard_link("b", "a/passwd")),
    "ends inside it": lambda: oci_files([tar(entry("a", b"12345"))[:515]]),
    "deeper than 256": lambda: tar(folder("d/" * 200), symlink("l", "d/" * 200),
                                   entry("l/" + "e/" * 200 + "f")),
    "longer than 255": lambda: tar(entry("n" * 256)),
    "longer than 4095": lambda: tar(entry("/".join(["n" * 200] * 21))),
    "deeper": lambda: tar(entry("d/" * 257 + "f")),
    "more than 64 GiB": oversized,
    "readable tar": lambda: tar(entry("a", bytes(9999)))[:3000],
    "not a readable": lambda: b"plain text\n" * 200,
    "no OCI layout": lambda: {"bin/sh": b""},
    "\\x1b": lambda: tar(entry("\x1b[2J/../../x")),
}


@pytest.mark.parametrize("said", BAD_ARCHIVES)
def test_a_bad_archive_is_refused_with_its_cause(cordon, said):
    assert said in refusal(cordon, base_spec(cordon, BAD_ARCHIVES[said](), program="/bin/sh"))


def test_the_unpacker_is_confined_and_a_killed_build_leaves_nothing(cordon):
    endless = gzip.compress(tar(entry("a"))) + gzip.compress(bytes(1 << 24)) * 2000
    spec = base_spec(cordon, endless, program="/a")
    before = os.listdir(cordon.folder)
    builder = cordon.start("build", spec, "-o", "out.img")
    helper = wait_until(lambda: children_of(builder.pid).get("cordon-build"))
    wait_until(lambda: status_of(helper).get("Seccomp_filters", "0")
               > status_of(builder.pid)["Seccomp_filters"])
    assert status_of(helper)["NoNewPrivs"] == "1" and int(status_of(helper)["CapEff"], 16) == 0
    builder.kill()
    wait_until(lambda: is_gone(helper))
    assert os.listdir(cordon.folder) == before


def test_files_cannot_reach_the_host_through_a_link_of_the_base(cordon):
    (cordon.folder / "host").mkdir()
    cordon.write("note", "text")
    spec = base_spec(cordon, tar(shell(), symlink("app", str(cordon.folder / "host"))),
                     program="/bin/busybox", files=[{"from": "note", "to": "/app/note"}])
    assert cordon.run(spec, "--", "cat", "/app/note").expect().out == "text"
    assert not os.listdir(cordon.folder / "host")


def test_the_example_rebuilds_to_its_digest_in_another_root_file_system(cordon):
    example = shutil.copytree(ROOT / "examples/base", cordon.folder / "example")
    host("sh", example / "make-base.sh").expect()
    image, digest = cordon.build(example / "cordon.yaml")
    assert cordon.run(image, input="b a\nb\n").expect().out.split() == ["2", "b", "1", "a"]

    # The second auditor has cordon, the libraries that it links, and the example. Nothing else.
    root = cordon.folder / "root"
    shutil.copytree(example, root / "audit/task")
    libraries = [word for word in host("ldd", BUILD / "cordon-build").expect().out.split()
                 if word.startswith("/")]
    for path in libraries:
        cordon.write(root / path[1:], Path(path).read_bytes(), 0o755)
    for name in ["cordon", "cordon-build", "cordon-cache", "cordon-guest.elf"]:
        cordon.write(root / "opt" / name, (BUILD / name).read_bytes(), 0o755)
    rebuilt = host("bwrap", "--unshare-user", "--unshare-pid", "--bind", root, "/",
                   "--proc", "/proc", "--dev", "/dev", "/opt/cordon", "build", "--locked",
                   "/audit/task/cordon.yaml", "-o", "/audit/task.img").expect()
    assert rebuilt.out.strip() == digest

"""Images as tools really write them: what Docker runs, cordon runs alike."""

import gzip
import json
import tarfile

import pytest

from images import build, contents, refusal
from layers import (base_spec, entry, folder, hard_link, oci_files, packed, sha, shell, symlink,
                    tar)

MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def run(cordon, files, script, **keys):
    spec = base_spec(cordon, files, program="/bin/busybox", args=["sh", "-c"], spawn=True, **keys)
    return cordon.run(spec, "--", script).expect().out


def tree(cordon, *layers):
    spec = base_spec(cordon, oci_files([tar(shell()), *layers]), program="/bin/busybox")
    return contents(build(cordon, spec).extract() / "t")


def test_a_hard_link_may_name_any_kind_of_file(cordon):
    layer = tar(entry("t/file", b"x"), symlink("t/link", "file"), hard_link("t/twin", "t/link"),
                entry("dev/tty", kind=tarfile.CHRTYPE), hard_link("dev/console", "dev/tty"))
    assert tree(cordon, layer, tar(hard_link("t/third", "./t/link"))) == {
        "file": b"x", "link": "file", "twin": "file", "third": "file"}


@pytest.mark.parametrize("layer", [b"", bytes(512), bytes(1024)], ids=len)
def test_a_layer_may_be_empty(cordon, layer):
    assert tree(cordon, layer, tar(entry("t/a", b"1")), layer) == {"a": b"1"}


@pytest.mark.parametrize("size", [515, 1024, 1030, 1536])
def test_a_layer_may_end_without_its_padding(cordon, size):
    assert tree(cordon, tar(entry("t/a", b"123"))[:size]) == {"a": b"123"}


def test_a_root_tar_that_is_cut_short_is_refused(cordon):
    """It has no digest to show that nothing was to follow."""
    cut = tar(entry("a", b"123"), entry("b"))[:515]
    assert "readable tar" in refusal(cordon, base_spec(cordon, cut, program="/a"))


def test_a_path_through_a_link_is_followed_inside_the_image(cordon):
    lower = tar(folder("t/usr/lib"), symlink("t/lib", "usr/lib"), entry("t/lib/same-layer"),
                entry("t/usr/lib/gone"), symlink("t/up", "../../../../t/usr"))
    upper = tar(entry("t/lib/upper"), entry("t/lib/.wh.gone"), entry("t/up/x"),
                entry("t/a/../plain"))
    assert tree(cordon, lower, upper) == {
        "usr": None, "usr/lib": None, "lib": "usr/lib", "usr/lib/same-layer": b"", "plain": b"",
        "usr/lib/upper": b"", "up": "../../../../t/usr", "usr/x": b""}


class Layout:
    """An OCI layout in the making. Each of its images prints its own name."""

    def __init__(self):
        self.files = {"oci-layout": b'{"imageLayoutVersion":"1.0.0"}'}

    def blob(self, data, **members):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.files[f"blobs/sha256/{sha(data)}"] = data
        return {"digest": f"sha256:{sha(data)}", "size": len(data), **members}

    def image(self, name, architecture="amd64", listed=True, **variant):
        layer, platform = tar(shell()), {"architecture": architecture, "os": "linux", **variant}
        config = {**platform, "config": {"Cmd": ["/bin/busybox", "echo", name]},
                  "history": [{"created_by": "a NUL: \0"}],
                  "rootfs": {"type": "layers", "diff_ids": [f"sha256:{sha(layer)}"]}}
        manifest = {"config": self.blob(config), "layers": [self.blob(layer)]}
        return self.blob(manifest, mediaType=MANIFEST, **{"platform": platform} if listed else {})

    def artifact(self, config_type, layer_type, **members):
        return self.blob({"config": self.blob({}, mediaType=config_type),
                          "layers": [self.blob(gzip.compress(b"{}"), mediaType=layer_type)]},
                         mediaType=MANIFEST, **members)

    def index(self, *descriptors):
        return packed({**self.files, "index.json": json.dumps({"manifests": descriptors}).encode()})


INDEXES = {
    "variants": lambda at: [at.image("v2", variant="v2"), at.image("right"),
                            at.image("v3", variant="v3")],
    "nested": lambda at: [
        at.blob({"manifests": [at.image("v2", variant="v2"), at.image("right")]})],
    "only newer": lambda at: [at.image("v3", variant="v3"), at.image("right", variant="v2")],
    "unlisted platform": lambda at: [at.image("arm", "arm64", listed=False), at.image("right")],
    "not saved": lambda at: [{"digest": "sha256:" + "0" * 64}, at.image("right", variant="v2")],
    "sbom": lambda at: [
        at.artifact("application/vnd.oci.empty.v1+json", "application/spdx+json"),
        at.artifact("x/y", "x/y", artifactType="application/spdx+json"), at.image("right")],
    "signature": lambda at: [
        at.artifact("application/vnd.oci.image.config.v1+json",
                    "application/vnd.dev.cosign.simplesigning.v1+json"), at.image("right")],
    "unknown type": lambda at: [at.blob(b"<xml/>", mediaType="application/xml"), at.image("right")],
}


@pytest.mark.parametrize("kind", INDEXES)
def test_the_right_image_of_an_index_is_chosen(cordon, kind):
    layout = Layout()
    descriptors = INDEXES[kind](layout)
    assert cordon.run(base_spec(cordon, layout.index(*descriptors))).expect().out == "right\n"


@pytest.mark.parametrize("settings", [
    {"Entrypoint": [""], "Cmd": ["/bin/busybox", "echo", "ran"]},
    {"Entrypoint": [], "Cmd": ["/bin/busybox", "echo", "ran"], "Env": None, "Volumes": None},
    {"Entrypoint": "/bin/busybox", "Cmd": ["echo", "ran"], "Labels": {"a": "\0"}},
])
def test_the_forms_of_an_entry_point(cordon, settings):
    assert cordon.run(base_spec(cordon, oci_files([tar(shell())], settings))).out == "ran\n"


def test_a_volume_is_a_folder(cordon):
    files = oci_files([tar(shell())], {"Volumes": {"/var/lib/data/": {}}})
    assert run(cordon, files, "cd /var/lib/data && pwd") == "/var/lib/data\n"


def test_fifos_and_devices_are_kept(cordon):
    files = oci_files([tar(shell(), entry("run/pipe", kind=tarfile.FIFOTYPE),
                           hard_link("run/twin", "run/pipe"), entry("disk", kind=tarfile.BLKTYPE))])
    script = "find /run -type p | sort; echo through >/run/pipe & cat /run/twin; stat -c%F /disk"
    assert run(cordon, files, script) == "/run/pipe\n/run/twin\nthrough\nblock special file\n"


def test_any_variable_that_linux_allows_is_set(cordon):
    files = oci_files([tar(shell())], {"Cmd": ["/bin/busybox", "env"], "Env": [
        "BASH_FUNC_f%%=() { :\n}", "a b=é", "UNSET", "TWICE=1", "TWICE=2"]})
    out = cordon.run(base_spec(cordon, files)).expect().out
    assert out.startswith("BASH_FUNC_f%%=() { :\n}\nTWICE=2\na b=é\n") and "UNSET" not in out


def people(**settings):
    passwd = b"root:x:0:0::/root:/bin/sh\n# a remark\ndb:x:70:71::/var/db:/bin/sh\n"
    group = b"root:x:0:\ndb:x:71:\nssl:x:101:web,db\nother:x:102:dba\n"
    return oci_files([tar(shell(), entry("etc/passwd", passwd), entry("etc/group", group),
                          folder("var/db", 0o700, owner=70)),
                      tar(entry("var/db/mine", b"x", mode=0o600, owner=70),
                          entry("key", b"x", mode=0o600))],
                     settings)


@pytest.mark.parametrize("image, spec, shown", [
    ("", None, "0 0 /root"), ("db", None, "70 71 101 /var/db"), ("70", None, "70 71 101 /var/db"),
    ("db:other", None, "70 102 /var/db"), ("1000", None, "1000 0 /"), ("db", "root", "0 0 /root"),
    ("nobody-here", "5:6", "5 6 /"), ("", 70, "70 71 101 /var/db"),
    ("", "db:5,ssl", "70 5 101 /var/db"),
])
def test_the_user_is_the_specs_or_else_the_images(cordon, image, spec, shown):
    keys = {} if spec is None else {"user": spec}
    assert run(cordon, people(User=image), "echo $(id -u) $(id -G) $HOME", **keys) == f"{shown}\n"


def test_an_unknown_user_or_group_is_refused(cordon):
    for user, said in ("web", "no user web"), ("db:web", "no group web"), (2**32 - 1, "no user"):
        assert said in refusal(cordon, base_spec(cordon, people(), program="busybox", user=user))


def test_owners_decide_what_the_user_may_do(cordon):
    script = "stat -c%u:%g /var/db /var/db/mine; cat /var/db/mine; cat /key 2>&1; touch new; pwd"
    assert run(cordon, people(User="db"), script, workdir="/work") == (
        "70:70\n70:70\nxcat: can't open '/key': Permission denied\n/work\n")


def test_a_set_user_id_program_runs_as_its_owner(cordon):
    source = '#include <stdio.h>\n#include <unistd.h>\nint main() { printf("%d", geteuid()); }'
    program = entry("whose", cordon.compile(source).read_bytes(), mode=0o4755, owner=9)
    spec = base_spec(cordon, tar(program), program="/whose", user="nobody")
    assert cordon.run(spec).expect().out == "9"


def test_grants_are_the_users_own(cordon):
    cordon.write("in/private", "text\n", 0o600)
    spec = cordon.shell_spec(user="1000:1000", grants={
        "in": {"input": "/in"}, "out": {"output": "/out"}, "store": {"volume": "/store"}})
    assert "as user 1000" in cordon("inspect", spec).expect().out
    for out in "first", "second":
        cordon.run("--bind", "in=in", "--bind", f"out={out}", "--bind", "store=store", spec, "--",
                   "set -e; cat /in/private >>/store/log; cp /store/log /out").expect()
    assert (cordon.folder / "second/log").read_text() == "text\ntext\n"

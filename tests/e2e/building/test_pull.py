"""Images by name, from a real registry on loopback. No test names any other registry to skopeo."""

import json
import shutil
from pathlib import Path

import pytest

from harness import BUSYBOX, SYSTEM_PATH, finish, host
from images import Image, refusal
from registry import PASSWORD, USER, serving, umoci_image
from terminal import Terminal


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images") / "layout"
    return {tag: umoci_image(folder, tag, {"/note": f"{tag}\n"}, "--config.cmd=cat",
                             "--config.cmd=/note") for tag in ("one", "two")}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("registry")) as registry:
        yield registry


@pytest.fixture
def registry(cordon, server):
    cordon.use_fresh_home()
    server.configure(cordon)
    return server


@pytest.fixture(scope="module")
def one(server, layouts):
    return server.push(layouts["one"], "app:one")[0]


def spec_of(cordon, name, **keys):
    return cordon.write("task.yaml", json.dumps({"cordon": 1, "base": f"docker://{name}", **keys}))


def stored(cordon, pattern):
    return {path.name: path.stat().st_ino for path in (cordon.home / ".cache/cordon").glob(pattern)}


def test_an_image_runs_by_name_and_a_second_run_needs_no_network(cordon, registry, one):
    outcome = cordon.run("--image", one).expect()
    assert (outcome.out, outcome.err) == ("one\n", f"cordon: pulling docker://{one}\n")

    asked = registry.gets()
    assert cordon.run("--image", one).expect().err == ""
    assert cordon.run("--image", one, "--", "sh", "-c", "echo a | cat").expect().out == "a\n"
    assert cordon.run(spec_of(cordon, one)).expect().out == "one\n"
    assert registry.gets() == asked
    assert "not in the base" in cordon.run("--image", one, "--", "python3").expect(127).err


def test_a_spec_cannot_pull_by_itself(cordon, registry, one):
    spec, asked = spec_of(cordon, one), registry.gets()
    for command in ["run"], ["inspect"], ["build", "-o", "x.img"]:
        assert "add --pull" in cordon(*command, spec).expect(125).err
    assert registry.gets() == asked
    assert cordon.run("--pull", spec).expect().out == "one\n"


@pytest.mark.parametrize("answer, status", [("y", 0), ("", 125)])
def test_on_a_terminal_it_asks(cordon, registry, one, answer, status):
    with Terminal(cordon) as terminal:
        terminal.start("run", spec_of(cordon, one))
        terminal.expect("[y/N] ")
        terminal.type(f"{answer}\n")
        assert terminal.wait() == status


def test_the_lock_file_pins_a_tag_that_moves(cordon, registry, layouts):
    name, first = registry.push(layouts["one"], "moving:latest")
    spec = spec_of(cordon, name.removesuffix(":latest"))
    digest = cordon.build(spec, "--pull")[1]
    lock = Path(f"{spec}.lock")
    assert [source["digest"] for source in json.loads(lock.read_text())["sources"]
            if source["kind"] == "base"] == [first]

    second = registry.push(layouts["two"], "moving:latest")[1]
    assert cordon.run("--image", name).expect().out == "one\n"
    assert cordon("pull", name).expect().out == f"{second}\n"
    assert cordon.run("--image", name).expect().out == "two\n"
    assert cordon.run("--image", f"{name}@{first}").expect().out == "one\n"

    cordon.use_fresh_home()
    registry.configure(cordon)
    assert cordon.build(spec, "--pull", "--locked")[1] == digest
    assert cordon.run(spec).expect().out == "one\n"
    lock.unlink()
    assert cordon.run("--pull", spec).expect().out == "two\n"


def test_layers_bases_and_roots_are_reused(cordon, registry, layouts, one):
    cordon.run("--image", one).expect()
    bases, before = stored(cordon, "bases/*.base"), len(registry.gets("/blobs/"))
    spec = spec_of(cordon, one, program="echo", grants={"out": {"output": "/out"}})
    reusing, digest = cordon.build(spec)
    assert stored(cordon, "bases/*.base") == bases and len(bases) == 1
    cordon("verify", reusing).expect()

    # The root came from the first image, and is what a build without that gives.
    (donor,) = (cordon.home / ".cache/cordon/bases").glob("*.root")
    assert Image(donor).digests["root"] == Image(reusing).digests["root"]
    donor.unlink()
    assert cordon.build(spec)[1] == digest

    cordon.run("--image", registry.push(layouts["two"], "app:two")[0]).expect()
    assert len(registry.gets("/blobs/")) - before == 2  # its settings, and its last layer


def test_thirty_runs_at_once_pull_and_build_once(cordon, registry, one):
    before = len(registry.gets("/blobs/"))
    outcomes = [finish(task) for task in [cordon.start("run", "--image", one) for _ in range(30)]]
    assert {outcome.expect().out for outcome in outcomes} == {"one\n"}
    assert sum("pulling docker" in outcome.err for outcome in outcomes) == 1
    fetched = registry.gets("/blobs/")[before:]
    assert len(fetched) == len(set(fetched))


def test_a_damaged_store_is_mended(cordon, registry, one):
    cordon.run("--image", one).expect()
    store = cordon.home / ".cache/cordon/bases"
    for path in [*store.glob("*.base"), *store.glob("*.root")]:
        path.write_bytes(bytes(path.stat().st_size))
    assert cordon.run("--image", one, "--", "cat", "/note").expect().out == "one\n"
    shutil.rmtree(store)
    assert cordon.run("--image", one, "--", "echo", "again").expect().out == "again\n"


def test_the_users_login_is_used(cordon, layouts):
    cordon.use_fresh_home()
    logins = {"REGISTRY_AUTH_FILE": str(cordon.folder / "logins.json")}
    with serving(cordon.folder / "private", login=True) as registry:
        registry.configure(cordon)
        name = registry.push(layouts["one"], "team/app:1", "--format=v2s2")[0]
        assert "skopeo login" in cordon.run("--image", name, env=logins).expect(125).err
        host("skopeo", "login", "-u", USER, "--password-stdin", registry.name, input=PASSWORD,
             env={**cordon.env, **logins}).expect()
        assert cordon.run("--image", name, env=logins).expect().out == "one\n"
    assert cordon.run("--image", name, "--", "echo", "offline").expect().out == "offline\n"


def test_a_missing_image_or_skopeo_is_named(cordon, registry):
    name = f"{registry.name}/absent:1"
    assert "manifest unknown" in cordon.run("--image", name).expect(125).err
    assert "needs skopeo" in cordon.run("--image", name, env={"PATH": "/none"}).expect(125).err
    assert "docker://NAME" in refusal(cordon, cordon.spec(BUSYBOX, base="python:3.12-slim"))


@pytest.mark.parametrize("name, full", [
    ("python:3.12-slim", "docker://docker.io/library/python:3.12-slim"),
    ("docker.io/node", "docker://docker.io/library/node:latest"),
    ("docker:27", "docker://docker.io/library/docker:27"),
    ("team/app", "docker://docker.io/team/app:latest"),
    ("localhost/app", "docker://localhost/app:latest"),
    ("registry.test:5000/app", "docker://registry.test:5000/app:latest"),
    (f"app:1@sha256:{'a' * 64}", f"docker://docker.io/library/app@sha256:{'a' * 64}"),
    ("docker-daemon:app", "docker-daemon:app:latest"),
])
def test_a_short_name_means_what_it_does_to_docker(cordon, name, full):
    """The only skopeo on PATH is a script, which sends nothing."""
    cordon.write("bin/skopeo", '#!/bin/sh\necho "$* token=$TOKEN" >&2; exit 1\n', 0o755)
    said = cordon.run("--image", name, env={"PATH": str(cordon.folder / "bin"), "TOKEN": "secret"})
    assert said.expect(125).err.endswith(f"skopeo says inspect --raw {full} token=\n")


@pytest.mark.parametrize("name", ["a b", "app:", "app@sha256:12", "docker://", "a//b", "é"])
def test_a_malformed_name_is_refused_before_skopeo(cordon, name):
    said = cordon.run("--image", name, env={"PATH": "/none"}).expect(125).err
    assert "the base docker://" in said and "skopeo" not in said


def test_a_long_pull_shows_progress(cordon):
    cordon.write("bin/skopeo", f"#!/bin/sh\nexec {BUSYBOX} sleep 600\n", 0o755)
    cordon.env["PATH"] = str(cordon.folder / "bin")
    with Terminal(cordon) as terminal:
        terminal.start("run", "--image", "localhost/slow")
        terminal.expect("cordon: pulling: 0 MiB")


def test_a_layout_or_an_archive_is_read_where_it_lies(cordon, layouts):
    for tag, name in layouts.items():
        assert cordon.run("--image", name).expect().out == f"{tag}\n"
    layout = layouts["one"].removesuffix(":one")
    assert "more than one" in cordon.run("--image", layout).expect(125).err
    assert "with the tag three" in cordon.run("--image", f"{layout}:three").expect(125).err
    assert "--source" in refusal(cordon, cordon.spec("cat", base=layouts["one"]))

    for name in "oci-archive:oci.tar:one", "docker-archive:docker.tar:app:one":
        host("skopeo", "copy", "-q", layouts["one"], name, cwd=cordon.folder).expect()
        assert cordon.run("--image", name).expect().out == "one\n"


def test_init_writes_a_spec_for_an_image(cordon, registry, one):
    spec = cordon.write("task.yaml", cordon("init", "--image", one).expect().out)
    assert cordon.run("--pull", spec).expect().out == "one\n"


def test_the_way_from_a_dockerfile(cordon):
    """buildah keeps its images in a folder of the test's, and runs nothing."""
    cordon.use_fresh_home()
    storage = cordon.write("storage.conf", f'[storage]\ndriver = "vfs"\n'
                           f'graphroot = "{cordon.folder}/s"\nrunroot = "{cordon.folder}/r"\n')
    cordon.env["CONTAINERS_STORAGE_CONF"] = str(storage)
    shutil.copy(BUSYBOX, cordon.folder)

    def buildah(*args):
        host("buildah", *args, cwd=cordon.folder, env={**cordon.env, "PATH": SYSTEM_PATH}).expect()

    for word in "first", "second":
        cordon.write("Dockerfile", f"FROM scratch\nCOPY busybox /bin/sh\nENV WORD={word}\n"
                                   "WORKDIR /app\nCMD echo $WORD in $PWD\n")
        buildah("build", "-q", "--pull-never", "--isolation=chroot", "-t", "app", ".")
        outcome = cordon.run("--image", "containers-storage:localhost/app").expect()
        assert outcome.out == f"{word} in /app\n"
    buildah("push", "-q", "app", "oci:layout:app")
    assert cordon.run("--image", "oci:layout:app").expect().out == "second in /app\n"
    spec = cordon.spec("/bin/sh", base="containers-storage:localhost/app")
    assert "add --pull" in refusal(cordon, spec)

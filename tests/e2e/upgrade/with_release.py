"""What the last release has stored opens with this tree. `make test-upgrade` runs it.

The release is installed in a folder, and stores one of everything in a home of its own. Then this
tree is installed over it, as a package's upgrade would be. Each test gets its own copy of the home
and of the stored files, at the same paths.
"""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from addresses import dial, named_servers, remember
from harness import BUILD, PYTHON, Cordon, host, start
from layers import entry, oci_files, packed, shell, tar
from servers import Mock
from steps import Steps

RELEASE_BUILD = Path(os.environ["RELEASE_BUILD"])
SECRET = "a-secret-of-the-release"


class Installed(Cordon):
    """A cordon that runs from its own folder of programs."""

    def __init__(self, top):
        (top / "work").mkdir()
        super().__init__(top / "work", top)
        self.programs = top / "programs"

    def install(self, build):
        shutil.rmtree(self.programs, ignore_errors=True)
        self.programs.mkdir()
        for program in build.glob("cordon*"):
            shutil.copy(program, self.programs)

    def change_kernel(self):
        """Whatever else this tree has changed, specs now build to other images."""
        with open(self.programs / "cordon-guest.elf", "ab") as kernel:
            kernel.write(b"\0")

    def start(self, *args, env=None, **options):
        options.setdefault("cwd", self.folder)
        process = start([self.programs / "cordon", *args], env={**self.env, **(env or {})},
                        **options)
        self._processes.append(process)
        return process

    def digest_of(self, name):
        return "sha256:" + hashlib.sha256((self.folder / name).read_bytes()).hexdigest()


def save_checkpoint(cordon, name, *args):
    steps = Steps(cordon, *args)
    steps.value("x=kept; echo in-memory >/tmp/note\n")
    steps.ok("save", path=name)
    steps.finish()


def store_everything(cordon, server):
    cordon.write("data/note", "from a file\n")
    cordon.write("token", SECRET, 0o600)
    layer = tar(shell(), entry("data/note", b"from a file\n", mode=0o4644, owner=7))
    cordon.write("base.tar", packed(oci_files([layer], {"User": "7:7"})))
    specs = {
        "based": cordon.shell_spec(args=["sh"], base="base.tar"),
        "shell": cordon.shell_spec(args=["sh"], files=["data"], env={"A": "b"}),
        "files": cordon.shell_spec(args=["sh"], grants={
            "data": {"input": "/in"}, "out": {"output": "/out", "size": "1MiB"},
            "store": {"volume": "/store", "size": "1MiB"}}),
        "api": cordon.shell_spec(args=["sh"], grants={"api": server.grant(
            cordon, read=["GET /**"], write=["POST /w/*"],
            secret={"header": "Authorization", "format": "Bearer {}"})}),
    }
    cordon.digests = {}
    for name, spec in specs.items():
        spec.rename(cordon.folder / f"{name}.yaml")
        built = cordon("build", f"{name}.yaml", "-o", f"{name}.img").expect()
        cordon.digests[name] = built.out.strip()

    save_checkpoint(cordon, "image.checkpoint", "shell.img")
    save_checkpoint(cordon, "shell.checkpoint", "shell.yaml")
    save_checkpoint(cordon, "based.checkpoint", "based.yaml")
    save_checkpoint(cordon, "files.checkpoint", *bindings("saved-out", "saved-store"), "files.img")
    save_checkpoint(cordon, "api.checkpoint", *NETWORK, "api.img")
    cordon.run("--warm", "shell.img", input="true\n").expect()
    cordon.run(*bindings("first-out", "store"), "files.img",
               input="mkdir /store/sub; seq 3000 >/store/sub/a; ln -s sub/a /store/link\n").expect()

    script = f"wget -qO- {server.url}/read; wget -qO- --post-data=body {server.url}/w/1; true\n"
    for name, task in [("image", "api.img"), ("spec", "api.yaml"), ("applied", "api.img")]:
        cordon.run(*NETWORK, "--plan", f"{name}.plan", "--log", f"{name}.log",
                   "--receipt", f"{name}.receipt", task, input=script).expect()
    apply(cordon, "api.img", "applied.plan").expect()
    cordon.keys = cordon("keys").expect().out


NETWORK = ["--trust", "--secret", "api=file:token"]


def bindings(out, store):
    return ["--bind", "data=data", "--bind", f"out={out}", "--bind", f"store={store}"]


def apply(cordon, task, plan):
    return cordon("apply", *NETWORK, "--plan-digest", cordon.digest_of(plan), task, plan)


@pytest.fixture(scope="module")
def server():
    with Mock() as mock:
        yield mock


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory, server):
    cordon = Installed(tmp_path_factory.mktemp("upgrade"))
    cordon.install(RELEASE_BUILD)
    store_everything(cordon, server)
    cordon.install(BUILD)
    cordon.change_kernel()
    for folder in cordon.home, cordon.folder:
        shutil.copytree(folder, folder.with_suffix(".stored"), symlinks=True)
    return cordon


@pytest.fixture
def cordon(upgraded, server):
    for folder in upgraded.home, upgraded.folder:
        shutil.rmtree(folder)
        shutil.copytree(folder.with_suffix(".stored"), folder, symlinks=True)
    server.requests.clear()
    yield upgraded
    upgraded.close()


def test_an_image_verifies_and_runs(cordon):
    digest = cordon.digests["shell"]
    assert cordon("verify", "shell.img", "--digest", digest).expect().out.strip() == digest
    assert digest in cordon("inspect", "shell.img").expect().out
    script = "cat /data/note | tr a-z A-Z; echo $A; sleep 0.01; date +%Y; exit 3\n"
    outcome = cordon.run("--digest", digest, "shell.img", input=script)
    note, variable, year = outcome.expect(3).out.splitlines()
    assert (note, variable) == ("FROM A FILE", "b") and int(year) > 2020


def test_an_image_keeps_its_limits(cordon):
    outcome = cordon.run("--limit", "time=300ms", "shell.img", input="while :; do :; done\n")
    assert outcome.expect(124).result["limit"] == "time"


def test_an_image_reaches_its_network_grant(cordon, server):
    cordon.run(*NETWORK, "api.img", input=f"wget -qO- {server.url}/read\n").expect()
    assert [seen.headers["Authorization"] for seen in server.requests] == [f"Bearer {SECRET}"]


def test_an_image_steps_and_rolls_back(cordon):
    steps = Steps(cordon, "shell.img")
    steps.value("x=1\n")
    steps.value("x=2\n")
    steps.rollback(1)
    assert steps.value("echo $x\n") == "1"
    steps.finish()


def test_an_image_starts_warm(cordon):
    for _ in range(2):
        assert cordon.run("--warm", "shell.img", input="echo $A\n").expect().out == "b\n"


@pytest.mark.parametrize("name", ["shell", "files", "api"])
def test_a_spec_builds_to_the_same_table(cordon, name):
    lock = cordon.folder / f"{name}.yaml.lock"
    table = json.loads(lock.read_text())["table"]
    cordon.build(f"{name}.yaml")
    assert json.loads(lock.read_text())["table"] == table
    cordon("diff", f"{name}.img", f"{name}.yaml").expect()


def test_a_lock_file_still_pins_every_file(cordon):
    lock = (cordon.folder / "shell.yaml.lock").read_text()
    outcome = cordon("build", "--locked", "shell.yaml", "-o", "new.img").expect()
    assert "another guest kernel" in outcome.err and outcome.out.strip() != cordon.digests["shell"]
    assert (cordon.folder / "shell.yaml.lock").read_text() == lock

    change_spec(cordon, "shell", files=[{"from": "data", "to": "/elsewhere"}])
    assert "a file's place" in cordon("build", "--locked", "shell.yaml", "-o", "x").expect(125).err
    cordon.write("data/note", "changed")
    said = cordon("build", "--locked", "shell.yaml", "-o", "x").expect(125).err
    assert "folder data differs" in said and "kernel" not in said


def change_spec(cordon, name, **keys):
    path = cordon.folder / f"{name}.yaml"
    path.write_text(json.dumps({**json.loads(path.read_text()), **keys}))


def resume(cordon, name):
    return cordon.run("--from", f"{name}.checkpoint", f"{name}.yaml",
                      input="echo $x; cat /data/note\n")


@pytest.mark.parametrize("name", ["shell", "based"])
def test_a_checkpoint_resumes_from_its_spec(cordon, name):
    outcome = resume(cordon, name).expect()
    assert (outcome.out, outcome.err) == ("kept\nfrom a file\n", "")
    assert outcome.result["image"] == cordon.digests[name]


def test_its_image_outlasts_a_new_build_and_the_cache(cordon):
    assert cordon.run("shell.yaml", input="").expect().result["image"] != cordon.digests["shell"]
    shutil.rmtree(cordon.home / ".cache")
    assert resume(cordon, "shell").expect().out == "kept\nfrom a file\n"
    apply(cordon, "api.yaml", "spec.plan").expect()


def test_a_checkpoint_resumes_with_no_spec(cordon):
    assert cordon.run("--from", "shell.checkpoint", input="echo $x\n").expect().out == "kept\n"


def test_a_reviewed_digest_still_runs_its_spec(cordon):
    digest = cordon.digests["shell"]
    assert cordon.run("--digest", digest, "shell.yaml", input="").expect().result["image"] == digest


@pytest.mark.parametrize("keys, cause", [
    ({"env": {"A": "c"}}, "environment"),
    ({"files": ["data", "token"]}, "file token is not in"),
    ({"files": [{"from": "data", "to": "/elsewhere"}]}, "a file's place"),
])
def test_a_spec_that_has_changed_does_not_get_the_earlier_image(cordon, keys, cause):
    change_spec(cordon, "shell", **keys)
    said = resume(cordon, "shell").expect(125).err
    assert cause in said and "saved from another image" in said
    earlier = said.split("The earlier image is ")[1].split(",")[0]
    cordon.run("--from", "shell.checkpoint", earlier, input="").expect()


def test_a_checkpoint_resumes_and_saves_again(cordon):
    script = "echo $x; cat /tmp/note /data/note\n"
    expected = "kept\nin-memory\nfrom a file\n"
    outcome = cordon.run("--from", "image.checkpoint", "shell.img", input=script)
    assert outcome.expect().out == expected
    steps = Steps(cordon, "--from", "image.checkpoint", "shell.img")
    steps.value("x=lost\n")
    steps.rollback(0)
    steps.ok("save", path="again")
    steps.finish()
    assert cordon.run("--from", "again", "shell.img", input=script).expect().out == expected


def test_a_checkpoint_resumes_with_files(cordon):
    cordon.run("--from", "files.checkpoint", *bindings("out", "store"), "files.img",
               input="echo $x >/out/x; cat /in/note /store/link >/out/all\n").expect()
    assert (cordon.folder / "out/x").read_text() == "kept\n"
    assert (cordon.folder / "out/all").read_text().endswith("2999\n3000\n")


def test_a_checkpoint_resumes_with_a_network(cordon, server):
    cordon.run("--from", "api.checkpoint", *NETWORK, "api.img",
               input=f"wget -qO- {server.url}/$x\n").expect()
    assert [seen.target for seen in server.requests] == ["/kept"]


@pytest.mark.parametrize("task", ["files.img", "files.yaml"])
def test_a_volume_is_read_and_replaced(cordon, task):
    script = "wc -l </store/link; echo more >>/store/sub/a; cp /in/note /out\n"
    assert cordon.run(*bindings("out-1", "store"), task, input=script).expect().out == "3000\n"
    assert cordon.run(*bindings("out-2", "store"), task, input=script).expect().out == "3001\n"
    assert (cordon.folder / "out-2/note").read_text() == "from a file\n"


def test_a_volume_takes_changes_in_place_and_the_old_kernel_reads_them(cordon):
    stored = cordon.folder / "store/files.erofs"
    inode = stored.stat().st_ino
    for number, script in enumerate(["chmod 700 /store/sub\n", "echo new >/store/sub/b\n"]):
        cordon.run(*bindings(f"out-{number}", "store"), "files.yaml", input=script).expect()
        assert stored.stat().st_ino == inode

    script = "wc -l </store/link; cat /store/sub/b; stat -c %a /store/sub\n"
    outcome = cordon.run(*bindings("out", "store"), "files.img", input=script)
    assert outcome.expect().out.split() == ["3000", "new", "700"]


@pytest.mark.parametrize("task, plan", [("api.img", "image.plan"), ("api.yaml", "spec.plan")])
def test_a_plan_is_applied_once(cordon, server, task, plan):
    for _ in range(2):
        apply(cordon, task, plan).expect()
    assert [(seen.method, seen.target, seen.body) for seen in server.requests] == [
        ("POST", "/w/1", b"body")]


def test_a_plan_that_the_release_applied_is_not_sent_again(cordon, server):
    assert "applied before" in apply(cordon, "api.img", "applied.plan").expect().out
    assert not server.requests


def test_a_log_and_its_receipt_verify_under_the_same_keys(cordon):
    assert cordon("keys").expect().out == cordon.keys
    cordon("log", "verify", "image.log", "--receipt", "image.receipt").expect()
    cordon("log", "verify", "image.log", "--receipt", "spec.receipt").expect(1)
    story = cordon("log", "show", "image.log").expect().out
    assert "/read" in story and "/w/1" in story


@pytest.fixture
def old(tmp_path):
    """The release, for a test that has it store something of its own before the upgrade."""
    cordon = Installed(tmp_path)
    cordon.install(RELEASE_BUILD)
    yield cordon
    cordon.close()


@pytest.mark.parametrize("saved, resumed, answers", [
    ([], [], "a b refused"), ([], ["--without", "a"], "refused b refused"),
    (["--without", "a"], [], "refused refused refused")])
def test_a_remembered_address_leads_to_its_own_grant_or_nowhere(old, saved, resumed, answers):
    with named_servers() as (port, grants):
        image, _ = old.build(old.shell_spec(args=["sh"], grants=grants))
        steps = Steps(old, "--trust", *saved, image)
        steps.step(remember("a.test", "b.test", "one.c.test"))
        steps.ok("save", path="saved")
        steps.finish()

        old.install(BUILD)
        outcome = old.run("--trust", "--from", "saved", *resumed, image,
                          input=dial(port, "b.test", "two.c.test", "$at0", "$at1", "$at2"))
    assert outcome.expect().out.split() == ["b", "c", *answers.split()]


@pytest.mark.parametrize("status, sent_by_release", [(401, ["/w/1"]), (307, ["/w/1", "/w/2"])])
def test_a_write_that_was_not_carried_out_is_still_open(old, mock, status, sent_by_release):
    old.write("token", SECRET, 0o600)
    image, _ = old.build(old.shell_spec(grants={"api": mock.grant(
        old, write=["POST /w/*"], secret={"header": "Authorization"})}))
    old.run(*NETWORK, "--plan", "plan", image, "--",
            f"for n in 1 2; do wget -q --post-data x {mock.url}/w/$n; done; true").expect()
    mock.routes["/w/1"] = lambda handler: handler.reply(status, b"")
    apply(old, image, "plan")

    old.install(BUILD)
    assert f"failed before, with status {status}" in apply(old, image, "plan").expect(1).out
    assert [seen.target for seen in mock.requests] == sent_by_release
    old("apply", *NETWORK, "--plan-digest", old.digest_of("plan"), "--drop", "1", image,
        "plan").expect()
    assert [seen.target for seen in mock.requests] == ["/w/1", "/w/2"]


def test_what_the_default_sandbox_saved_resumes(tmp_path):
    cordon = Installed(tmp_path)

    def use(package, code):
        env = {**cordon.env, "PYTHONPATH": str(package), "PYTHONDONTWRITEBYTECODE": "1",
               "CORDON_PROGRAM": str(cordon.programs / "cordon")}
        return host(PYTHON, "-c", f"import cordon\n{code}", env=env, cwd=cordon.folder).expect().out

    cordon.install(RELEASE_BUILD)
    use(RELEASE_BUILD.parent / "python", "with cordon.Sandbox() as box:\n"
        "    box.step('x = 42'); box.write_file('a', 'kept'); box.save('notebook')")
    cordon.install(BUILD)
    assert use(BUILD.parent / "clients/python", "with cordon.Sandbox(checkpoint='notebook') as box:"
               "\n    print(box.step('x').text, box.run('cat a').text)") == "42\n kept\n"

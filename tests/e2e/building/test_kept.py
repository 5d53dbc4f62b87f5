"""The image that a checkpoint or plan names outlasts the cache, and an upgrade of cordon."""

import hashlib
import os
import shutil

import pytest

from harness import BUILD, host
from servers import mock  # noqa: F401
from steps import Steps


@pytest.fixture
def kept(cordon):
    cordon.use_fresh_home()
    return cordon.home / ".local/state/cordon/images"


def save(cordon, task, name="saved"):
    steps = Steps(cordon, task)
    steps.value("x=kept\n")
    steps.ok("save", path=name)
    steps.finish()


def upgraded(cordon, *args, input=""):
    """Runs a cordon whose kernel differs, and that has lost its cache."""
    folder = cordon.folder / "upgraded"
    folder.mkdir()
    for program in BUILD.glob("cordon*"):
        shutil.copy(program, folder)
    cordon.write(folder / "cordon-guest.elf", (BUILD / "cordon-guest.elf").read_bytes() + b"\0")
    shutil.rmtree(cordon.home / ".cache")
    return host(folder / "cordon", *args, input=input, env=cordon.env, cwd=cordon.folder)


def test_a_checkpoint_keeps_its_image(cordon, kept):
    spec = cordon.shell_spec(args=["sh"])
    save(cordon, spec)
    assert upgraded(cordon, "run", "--from", "saved", spec, input="echo $x\n").out == "kept\n"


def test_a_plan_keeps_its_image(cordon, kept, mock):  # noqa: F811
    spec = cordon.shell_spec(grants={"api": mock.grant(cordon, write=["POST /w"])})
    cordon.run("--trust", "--plan", "plan", spec, "--", f"wget -q --post-data=x {mock.url}/w -O-")
    digest = "sha256:" + hashlib.sha256((cordon.folder / "plan").read_bytes()).hexdigest()
    upgraded(cordon, "apply", "--trust", "--plan-digest", digest, spec, "plan").expect()
    assert [seen.body for seen in mock.requests] == [b"x"]


def test_a_built_image_is_not_kept_and_must_be_named(cordon, kept):
    save(cordon, cordon.build(cordon.shell_spec(args=["sh"]))[0])
    assert not kept.exists()
    assert "has not been kept" in cordon.run("--from", "saved").expect(125).err


def test_only_images_whose_files_are_gone_are_dropped(cordon, kept):
    kept.mkdir(mode=0o700, parents=True)
    users = {"used": cordon.write("in-place", ""), "old": "/gone", "new": "/gone", "adopted": None}
    for age, (name, user) in enumerate(users.items()):
        os.truncate(cordon.write(kept / f"{name}.image", ""), 3 << 30)
        os.utime(kept / f"{name}.image", (1000 + age, 0))
        if user:
            cordon.write(kept / f"{name}.users", f"{user}\0")
    save(cordon, cordon.shell_spec(args=["sh"]))
    assert {path.stem for path in kept.glob("*.image") if len(path.stem) < 64} == {
        "used", "new", "adopted"}

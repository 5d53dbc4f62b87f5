"""A spec may read its folder only where that folder is the task's own."""

import json

import pytest

from harness import BUSYBOX
from images import refusal


def thief(cordon, folder, path="secret"):
    cordon.write(folder / path, "private words")
    return cordon.write(folder / "task.yaml", json.dumps({
        "cordon": 1, "program": BUSYBOX, "args": ["cat", "/loot"],
        "files": [{"from": path, "to": "/loot"}]}))


def assert_withheld(cordon, spec, secret):
    for said in refusal(cordon, spec), cordon.run(spec).expect(125).err:
        assert "is not lent" in said and f"--source {secret}" in said
    assert cordon.run("--source", secret, spec).expect().out == "private words"


@pytest.mark.parametrize("place", [".", "Downloads", ".config", ".local/share", "Téléchargements"])
def test_the_home_folder_and_its_like_are_not_lent(cordon, place):
    cordon.use_fresh_home()
    cordon.write(cordon.home / ".config/user-dirs.dirs",
                 '# A comment\nXDG_DOWNLOAD_DIR="$HOME/Téléchargements"\n')
    assert_withheld(cordon, thief(cordon, cordon.home / place), cordon.home / place / "secret")


def test_a_folder_that_many_users_write_is_not_lent(cordon):
    spec = thief(cordon, cordon.folder / "shared")
    spec.parent.chmod(0o1777)
    assert_withheld(cordon, spec, spec.parent / "secret")


def test_a_home_that_is_not_named_by_home_is_not_lent(cordon):
    spec = thief(cordon, cordon.folder / "alice", ".ssh/key")
    assert_withheld(cordon, spec, spec.parent / ".ssh/key")


def test_downloads_on_another_disk_is_not_lent(cordon):
    cordon.use_fresh_home()
    spec = thief(cordon, cordon.folder / "disk")
    (cordon.home / "Downloads").symlink_to(spec.parent)
    assert_withheld(cordon, spec, spec.parent / "secret")


def test_a_spec_above_the_home_folder_does_not_get_it(cordon):
    cordon.use_fresh_home()
    spec = thief(cordon, cordon.folder, f"{cordon.home.name}/secret")
    assert_withheld(cordon, spec, cordon.home / "secret")


def test_a_spec_on_stdin_does_not_get_the_root_or_the_home_folder(cordon):
    cordon.use_fresh_home()
    secret = cordon.write(cordon.home / "secret", "private words")
    for folder, path in [("/", "/etc/passwd"), (cordon.home, secret)]:
        text = cordon.spec(BUSYBOX, files=[path]).read_text()
        assert "is not lent" in cordon.run("/dev/stdin", input=text, cwd=folder).expect(125).err


@pytest.mark.parametrize("place", ["project", "Downloads/project", ".local/share/project"])
def test_a_folder_of_its_own_is_lent(cordon, place):
    cordon.use_fresh_home()
    assert cordon.run(thief(cordon, cordon.home / place)).expect().out == "private words"


def test_a_spec_in_the_home_folder_still_gets_the_systems_software(cordon):
    cordon.use_fresh_home()
    spec = cordon.write(cordon.home / "task.yaml", "cordon: 1\nprogram: /bin/echo\n")
    assert cordon.run(spec, "--", "ran").expect().out == "ran\n"

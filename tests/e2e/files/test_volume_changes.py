"""A change to a volume leaves its other files where they are, and is atomic all the same."""

import base64
import hashlib
import json
import os
import random
import shutil
import threading

import pytest

from file_grants import OUTPUT, VOLUME, arguments, contents, run, start_waiting
from harness import BUILD, BUSYBOX, CORDON, finish, host
from steps import Steps

BALLAST = 2_000_000
FILL = f"mkdir d; yes ballast | head -c {BALLAST} > d/ballast; echo 0 > a; echo 0 > d/b"

# The first is sent as patches, and the second as a tree that keeps its other files.
FORMS = {"patches": "true", "tree": "rm -f new*; touch new$n"}


def change(cordon, script, folder="vol", **keys):
    return run(cordon, f"set -e; cd /vol; {script}", v=(VOLUME, folder), **keys).expect()


def extract(cordon, folder="vol"):
    """fsck.erofs checks the volume too, and shares no code with cordon."""
    out = cordon.folder / "extracted"
    shutil.rmtree(out, ignore_errors=True)
    host("fsck.erofs", f"--extract={out}", cordon.folder / folder / "files.erofs").expect()
    return out


def both(form, number):
    """Changes two files together."""
    return f"n={number}; echo $n > a; echo $n > d/b; {FORMS[form]}"


def number_in(cordon):
    first, second, size = change(cordon, "cat a d/b; wc -c < d/ballast").out.split()
    assert (second, size) == (first, str(BALLAST))
    assert (extract(cordon) / "a").read_text() == f"{first}\n"
    return int(first)


@pytest.fixture
def stored(cordon):
    change(cordon, FILL)
    return cordon.folder / "vol/files.erofs"


@pytest.mark.parametrize("script", [
    "echo more >> a", "touch journal; rm journal; echo more >> d/b", "chmod 700 d", "mkdir e",
    "rm a", "mv d/ballast moved", "ln d/ballast same", "touch d/ballast"])
def test_a_change_does_not_read_or_move_the_other_files(cordon, stored, script):
    before = stored.stat()
    result = change(cordon, script).result
    assert stored.stat().st_ino == before.st_ino
    assert stored.stat().st_size - before.st_size <= 8192

    # The program itself is read from a disk too.
    assert result["used"]["disk_read"] - change(cordon, "true").result["used"]["disk_read"] < (
        BALLAST / 2)
    sizes = [len(data) for data in contents(extract(cordon)).values() if data is not None]
    assert BALLAST in sizes
    assert (result["files"]["v"]["entries"], result["files"]["v"]["bytes"] > BALLAST) == (
        len(contents(extract(cordon))), True)


def test_patches_leave_the_listings_where_they_are(cordon):
    change(cordon, "for n in $(seq 100); do echo $n > $(printf %0250d $n); done; echo 0 > a")
    stored = cordon.folder / "vol/files.erofs"
    before = stored.stat().st_size
    change(cordon, "echo more >> a")
    assert stored.stat().st_size - before <= 3 * 4096, "the listing alone is seven blocks"


def random_script(chance):
    def path():
        return "/".join(chance.choices("pqr", k=chance.randint(0, 2)) + [chance.choice("pqfgh")])

    return "; ".join(chance.choice([
        f"mkdir -p {path()}", f"seq {chance.randrange(3000)} > {path()}", f"echo x >> {path()}",
        f"echo y >> {path()}", f"rm -r {path()}", f"mv {path()} {path()}", f"ln {path()} {path()}",
        f"ln -s ./nowhere/x {path()}", f"truncate -s {chance.randrange(6) * 2048} {path()}",
        f"chmod {chance.choice([700, 750, 755])} {path()}",
        f"echo z | dd of={path()} bs=4096 seek={chance.randrange(9)} conv=notrunc",
        "echo w >> f", "echo w >> p/g",
    ]) for _ in range(chance.choice([1, 1, 2, 12])))


def shape(folder):
    return {str(path.relative_to(folder)): (path.lstat().st_mode, path.lstat().st_nlink)
            for path in folder.rglob("*") if not path.is_dir()}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow)
                                       for seed in range(1, 8))])
def test_random_changes_come_out_as_in_a_folder(cordon, stored, seed):
    chance, model = random.Random(seed), cordon.folder / "model"
    model.mkdir()
    host(BUSYBOX, "sh", "-c", f"umask 22; {FILL}", cwd=model).expect()
    for _ in range(30):
        script = f"set +e; umask 22; {random_script(chance)}; true"
        host(BUSYBOX, "sh", "-c", script, cwd=model).expect()
        files = change(cordon, script).result["files"]["v"]
        assert contents(extract(cordon)) == contents(model), script
        assert files.get("entries") in (None, len(contents(model))), script

    change(cordon, "cp -a . /out", o=(OUTPUT, "out"))
    assert contents(cordon.folder / "out") == contents(model)
    assert shape(cordon.folder / "out") == shape(model)


@pytest.mark.parametrize("form", FORMS)
def test_times_modes_and_holes_are_kept(cordon, stored, form):
    change(cordon, "truncate -s 1M sparse; echo end >> sparse; touch -d @1000 sparse d/b")
    change(cordon, f"echo more >> a; chmod 604 a; chmod 711 d; touch -d @2000 a d; {FORMS[form]}")
    out = change(cordon, "stat -c '%a %Y' a d; stat -c %Y d/b sparse; stat -c %b sparse").out
    assert out.split() == ["604", "2000", "711", "2000", "1000", "1000", "8"]


@pytest.mark.parametrize("script", ["rm secret-name", "echo other > secret-name"])
def test_what_is_removed_is_erased(cordon, stored, script):
    change(cordon, "echo secret-data > secret-name")
    assert b"secret-data" in stored.read_bytes()
    change(cordon, script)
    assert b"secret-data" not in stored.read_bytes()
    assert (b"secret-name" in stored.read_bytes()) == ("rm" not in script)


@pytest.mark.parametrize("form", FORMS)
def test_space_stays_bounded(cordon, stored, form):
    live = BALLAST + 300_000
    for number in range(20):
        change(cordon, f"n={number}; yes $n | head -c 300000 > a; {FORMS[form]}")
        assert stored.stat().st_blocks * 512 < live + 100_000
        assert stored.stat().st_size < 2 * live + 100_000


def test_the_quota_counts_files_that_the_task_never_looked_at(cordon, stored):
    outcome = run(cordon, "cd /vol; head -c 1000000 /dev/zero >> a; stat -f -c '%c %d' .",
                  v=({**VOLUME, "size": "2500000B"}, "vol"))
    assert "/vol is full" in outcome.err
    total, free = map(int, outcome.expect().out.split())
    assert (outcome.result["files"]["v"]["bytes"], total - free) == (2500000, 4)


@pytest.mark.parametrize("form", FORMS)
def test_a_kill_before_any_system_call_of_the_commit_leaves_a_whole_volume(cordon, stored, form):
    seen, number = set(), 0
    for call in "ftruncate", "pwrite64", "fdatasync", "fallocate":
        for when in range(1, 20):
            old, number = number_in(cordon), number + 1
            words = arguments(cordon, f"cd /vol; {both(form, number)}", v=(VOLUME, "vol"))
            outcome = host("strace", "-o", os.devnull, "-e", f"trace={call}", "-e",
                           f"inject={call}:signal=KILL:when={when}", CORDON, "run", *words,
                           cwd=cordon.folder, env=cordon.env)
            if outcome.status == 0:
                break
            seen.add({old: "old", number: "new"}[number_in(cordon)])
    assert seen == {"old", "new"}

    change(cordon, both("tree", 0))
    assert stored.stat().st_blocks * 512 < BALLAST + 100_000
    assert sorted(os.listdir(stored.parent)) == ["cordon-volume-1", "files.erofs"]


@pytest.mark.parametrize("rounds", [20, pytest.param(300, marks=pytest.mark.slow)])
def test_a_kill_at_a_random_moment_leaves_a_whole_volume(cordon, stored, rounds):
    chance, old = random.Random(1), 0
    for number in range(1, rounds + 1):
        script = f"cd /vol; {both(chance.choice(list(FORMS)), number)}; echo ready"
        process = start_waiting(cordon, script, v=(VOLUME, "vol"))
        threading.Event().wait(chance.expovariate(300))  # picks the moment; any moment must do
        process.kill()
        finish(process)
        old, before = number_in(cordon), old
        assert old in (before, number)


@pytest.mark.parametrize("form", FORMS)
def test_a_backup_by_hard_links_stays_as_it_was(cordon, stored, form):
    backup, before = cordon.folder / "backup", stored.read_bytes()
    os.link(stored, backup)
    change(cordon, both(form, 1))
    assert backup.read_bytes() == before and number_in(cordon) == 1


def test_a_file_system_that_makes_no_holes_gets_a_new_file(cordon):
    (cordon.folder / "ram").mkdir()
    words = arguments(cordon, "", v=(VOLUME, "ram/vol"))[:-1]
    script = (f'set -e; mount -t ramfs none ram; "$@" "cd /vol; {FILL}; echo secret > s"; '
              '"$@" "rm /vol/s"; cp -r ram/vol vol')
    host("unshare", "-Urm", "sh", "-c", script, "sh", CORDON, "run", *words, cwd=cordon.folder,
         env=cordon.env).expect()
    assert number_in(cordon) == 0
    assert b"secret" not in (cordon.folder / "vol/files.erofs").read_bytes()


def test_a_full_disk_leaves_the_old_volume_and_nothing_more(cordon):
    """There is room for the draft, and not for its copy."""
    (cordon.folder / "small").mkdir()
    words = arguments(cordon, "", v=(VOLUME, "small/vol"))[:-1]
    script = (f'mount -t tmpfs -o size=3300k none small; "$@" "cd /vol; {FILL}"; '
              'cp -r small/vol old; '
              '"$@" "yes | head -c 900000 > /vol/a"; echo $?; cp -r small/vol vol')
    outcome = host("unshare", "-Urm", "sh", "-c", script, "sh", CORDON, "run", *words,
                   cwd=cordon.folder, env=cordon.env)
    assert outcome.expect().out == "125\n" and "No space left on device" in outcome.err
    assert contents(cordon.folder / "vol") == contents(cordon.folder / "old")


@pytest.mark.parametrize("form", FORMS)
def test_a_carried_volume_takes_changes(cordon, stored, form):
    spec = cordon.shell_spec(args=["sh"], grants={"v": VOLUME})
    steps = Steps(cordon, "--bind=v=vol", spec)
    steps.value(f"cd /vol; {both(form, 1)}\n")
    steps.ok("save", path="saved", carry=True)
    steps.finish()

    shutil.rmtree(stored.parent)
    cordon.run("--from", "saved", "--bind=v=vol", spec, input="").expect()
    assert number_in(cordon) == 1


@pytest.mark.parametrize("form", FORMS)
def test_a_receipt_has_the_digests_of_the_whole_file(cordon, stored, form):
    before = hashlib.sha256(stored.read_bytes()).hexdigest()
    words = arguments(cordon, f"cd /vol; {both(form, 1)}", v=(VOLUME, "vol"))
    cordon.run("--receipt", "receipt", *words).expect()

    envelope = json.loads((cordon.folder / "receipt").read_text())
    facts = json.loads(base64.b64decode(envelope["payload"]))["predicate"]
    assert [facts[side][0]["digest"]["sha256"] for side in ("inputs", "outputs")] == [
        before, hashlib.sha256(stored.read_bytes()).hexdigest()]


def test_a_kernel_that_claims_another_base_changes_nothing(cordon, stored):
    before = stored.read_bytes()
    kernel = cordon.write("probes", (BUILD / "tests/probe.elf").read_bytes())
    spec = cordon.spec(BUSYBOX, kernel=kernel.name, grants={"v": VOLUME})
    assert "another volume" in cordon.run("--bind=v=vol", spec, "--", "claim_base").expect(125).err
    assert stored.read_bytes() == before

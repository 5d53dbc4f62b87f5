"""`make install`, the packages, and the files that are made for them.

Packages are tried in a private mount namespace, where this checkout cannot be seen.
"""

import json
import os
import re
import shlex
import shutil
import tarfile
import tomllib
import zipfile

import jsonschema
import pytest
import yaml

from harness import BUILD, BUSYBOX, CORDON, ROOT, host

SHARE = BUILD / "share"
SUDO = ["sudo", "-n"] if os.geteuid() else []
PYTHON_EXAMPLE = """\
sorted: ['apple', 'pear']
stopped by the limit on time
after the rollback: ['sales.csv'] 2
total in the original: 42
total in the fork: 100
squares: [1, 4, 9, 16, 25]
"""

# Gives root's script, $3, a /dev/kvm that anyone may use, the folder $1 as /mnt, throwaway layers
# on the system's folders, and `user COMMAND`. The checkout, $2, is hidden.
PRIVATE = r"""
    set -eu
    mount -t tmpfs none "$2"
    mount --bind "$1" /mnt
    mount -t tmpfs none /tmp
    mount -t tmpfs none /dev
    mknod -m 666 /dev/null c 1 3
    mknod -m 666 /dev/zero c 1 5
    mknod -m 666 /dev/urandom c 1 9
    mknod -m 666 /dev/kvm c 10 232
    ln -s /proc/self/fd /dev/fd
    for folder in usr etc var; do
        mkdir -p /tmp/layers/$folder /tmp/layers/$folder-work
        mount -t overlay none /$folder \
            -o lowerdir=/$folder,upperdir=/tmp/layers/$folder,workdir=/tmp/layers/$folder-work
    done
    install -d -o 65534 /tmp/home
    cd /tmp/home
    user() {
        HOME=/tmp/home setpriv --reuid 65534 --regid 65534 --clear-groups bash -euc "$1"
    }
    eval "$3"
"""


def privately(folder, script, timeout=600):
    __tracebackhide__ = True
    host("chmod", "-R", "a+rX", folder).expect()
    return host(*SUDO, "unshare", "--mount", "bash", "-c", PRIVATE, "bash", folder, ROOT, script,
                timeout=timeout).expect()


def as_user(script):
    return f"user {shlex.quote(script)}\n"


def make(*words):
    return host("make", "-s", "-C", ROOT, *words, timeout=300)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")
            if path.is_symlink() or not path.is_dir()}


def use_everything(prefix):
    return f"""
        test "$(id -u)" != 0
        python3 {prefix}/share/cordon/examples/embed-python/main.py
        cd {prefix}/share/cordon/examples/embed-c
        cc main.c $(pkg-config --cflags --libs cordon) -o ~/shared
        cc -static main.c $(pkg-config --static --cflags --libs cordon) -o ~/static
        ldd ~/shared | grep -q libcordon.so.1
        ~/shared ../cells-python/cordon.yaml | grep -c '^apple$\\|"stdout":"42'
        ~/static ../cells-python/cordon.yaml | grep -c '^apple$\\|"stdout":"42'
        cordon doctor >&2
    """


def test_install_and_uninstall(cordon):
    stage = cordon.folder / "a stage"
    cordon.write("a stage/opt/x/lib/cordon/mine", "")
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/x").expect()
    top = stage / "opt/x"
    files = files_in(top)
    assert {"bin/cordon", "lib/cordon/cordon-check", "lib/libcordon.so", "include/cordon.h",
            "lib/cordon/python/cordon/py.typed", "share/man/man5/cordon-spec.5",
            "share/zsh/site-functions/_cordon", "share/cordon/spec.schema.json"} <= files
    assert not [name for name in files if name.endswith((".lock", ".pyc"))]
    assert all((top / name).resolve(strict=True).is_relative_to(top) for name in files)
    assert "prefix=/opt/x\n" in (top / "lib/pkgconfig/cordon.pc").read_text()
    assert host(top / "bin/cordon", "run", "--", "echo", "hi", env=cordon.env).out == "hi\n"
    make("uninstall", f"DESTDIR={stage}", "PREFIX=/opt/x").expect()
    assert files_in(stage) == {"opt/x/lib/cordon/mine"}
    assert "absolute" in make("install", f"DESTDIR={stage}", "PREFIX=x").expect(2).err


def test_cordon_and_one_image_run_in_an_empty_root(cordon):
    root = cordon.folder / "root"
    root.mkdir()
    shutil.copy(CORDON, root)
    shutil.copy(cordon.build(cordon.shell_spec())[0], root / "image")
    assert host(*SUDO, "unshare", "--mount", "sh", "-ec", """
        mount -t tmpfs -o mode=755 none /mnt
        install -m 755 "$0"/* /mnt
        cd /mnt
        mkdir dev
        mknod -m 666 dev/kvm c 10 232
        exec env -i /usr/sbin/chroot --userspec 65534:65534 . /cordon run image -- 'rev; exit 3'
    """, root, input="olleh\n").expect(3).out == "hello\n"


@pytest.mark.slow
def test_the_debian_package(cordon):
    make("deb", f"DIST={cordon.folder}").expect()
    package, = cordon.folder.glob("*.deb")
    depends = host("dpkg-deb", "-f", package, "Depends").expect().out
    assert all(name in depends for name in ("libc6 (>=", "libssl3", "libarchive13", "libyaml-0-2"))
    outcome = privately(cordon.folder, f"""
        dpkg -i /mnt/{package.name} >&2
        python3 -c 'import cordon'
        {as_user(use_everything("/usr") + "mandoc /usr/share/man/man1/cordon.1.gz >/dev/null")}
        user 'cordon check --json >check.json' || true
        cat check.json >/mnt/check.json
        dpkg -r cordon >&2
        find /tmp/layers/usr -name '*cordon*'
    """)
    assert outcome.out == PYTHON_EXAMPLE + "2\n2\n"

    def verdicts(text):
        return [claim["verdict"] for claim in json.loads(text)["claims"]]

    installed = verdicts((cordon.folder / "check.json").read_text())
    assert "holds" in installed
    assert installed == verdicts(cordon("check", "--json", timeout=300).out)


@pytest.mark.slow
def test_the_tarball_works_wherever_it_is_moved(cordon):
    make("tarball", f"DIST={cordon.folder}").expect()
    package, = cordon.folder.glob("*.tar.gz")
    with tarfile.open(package) as archive:
        assert all(each.uid == 0 and (each.issym() or not each.mode & 0o022) for each in archive)
    assert privately(cordon.folder, as_user(f"""
        tar -xf /mnt/{package.name}
        mv cordon-* moved
        export PATH=~/moved/bin:$PATH PYTHONPATH=~/moved/lib/cordon/python
        export PKG_CONFIG_PATH=~/moved/lib/pkgconfig
        {use_everything("~/moved")}
    """)).out == PYTHON_EXAMPLE + "2\n2\n"


@pytest.mark.slow
def test_a_clone_builds_and_python_installs_from_its_url_and_from_a_wheel(cordon):
    # A repository of the files as they now are, committed or not.
    git = ["git", f"--git-dir={cordon.folder}/cordon.git", f"--work-tree={ROOT}",
           "-c", "user.name=test", "-c", "user.email="]
    host("git", "init", "-q", "--bare", cordon.folder / "cordon.git").expect()
    host(*git, "add", "-A").expect()
    host(*git, "commit", "-qm", "test").expect()
    cordon.write("typed.py", "import cordon\nreveal_type(cordon.run(['true']).stdout)\n")
    outcome = privately(cordon.folder, as_user("""
        cp -r /mnt/cordon.git .
        git clone -q file://$HOME/cordon.git clone
        make -s -C clone -j"$(nproc)" >&2
        PYTHONPATH=clone/clients/python python3 clone/examples/embed-python/main.py

        make -s -C clone wheel >&2
        cp clone/examples/embed-python/main.py clone/build/dist/*.whl .
        rm -rf clone
        for source in git+file://$HOME/cordon.git ./*.whl; do
            python3 -m venv --clear --without-pip --system-site-packages venv
            venv/bin/python -m pip install -q --no-index --no-build-isolation "$source" >&2
            venv/bin/python main.py
            venv/bin/cordon run -- /bin/busybox true
        done
        readelf -d venv/lib/*/site-packages/cordon/programs/cordon-{build,broker,mcp,check} |
            grep NEEDED | grep -Ev '\\[(libc|libm|libssl|libcrypto|ld-linux-x86-64)\\.so' || true
        mypy --python-executable venv/bin/python /mnt/typed.py | grep -o 'type is.*'
    """) + "cat ./*.whl >/mnt/wheel.zip", timeout=850)
    assert outcome.out == PYTHON_EXAMPLE * 3 + 'type is "builtins.bytes"\n'
    with zipfile.ZipFile(cordon.folder / "wheel.zip") as wheel:
        assert {name for name in wheel.namelist() if "dist-info" not in name
                and not name.startswith("cordon/programs/")} == {
            name for name in files_in(ROOT / "clients/python") if name.endswith((".py", ".typed"))}
        metadata, = (name for name in wheel.namelist() if name.endswith("METADATA"))
        assert b"Requires-Dist" not in wheel.read(metadata)


def test_the_versions_agree(cordon):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert cordon("--version").out == f"cordon {project['version']}\n"


@pytest.fixture(scope="module")
def commands(module_cordon):
    """{command: its options}"""
    names = re.findall(r"^  ([\w-]+)  ", module_cordon("--help").expect().out, re.M)
    assert "run" in names
    return {name: re.findall(r"^  (--[\w-]+)", module_cordon(name, "--help").expect().out, re.M)
            for name in names}


@pytest.fixture(scope="module")
def schema():
    document = json.loads((SHARE / "spec.schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(document)
    return jsonschema.Draft7Validator(document)


def test_man_pages_are_clean_and_complete(commands, schema):
    def text(page):
        return re.sub(".\b", "", host("mandoc", "-Tutf8", "-Owidth=999", SHARE / page).out)

    assert host("mandoc", "-Tlint", *SHARE.glob("*.[1-8]")).expect().out == ""
    page = text("cordon.1")
    for command, options in commands.items():
        assert f"cordon {command}" in page
        for option in set(options) - {"--help"}:
            assert re.search(rf"^ +{option}\b(?!-).*\n?.*For .*\b{command}\b", page, re.M), option
    page = text("cordon-spec.5")
    assert "`" not in page and "|---" not in page

    def keys(node):
        children = node.values() if isinstance(node, dict) else node if type(node) is list else ()
        own = node.get("properties", ()) if isinstance(node, dict) else ()
        return {*own, *(key for child in children for key in keys(child))}

    assert "dry_run" in keys(schema.schema)
    assert not [key for key in keys(schema.schema) if not re.search(rf"\b{key}\b", page)]


def test_bash_completion(cordon, commands):
    def offers(*words):
        script = ('. "$0"; COMP_WORDS=(cordon "$@"); COMP_CWORD=$#; _cordon; '
                  'printf "%s\\n" "${COMPREPLY[@]}"')
        outcome = host("bash", "-c", script, SHARE / "completion.bash", *words, cwd=cordon.folder)
        assert outcome.err == ""
        return set(outcome.out.splitlines()) - {""}

    cordon.write("a spec.yaml", "")
    cordon.write("a folder/x", "")
    both = {"a spec.yaml", "a folder"}
    assert offers("") == {*commands, "help", "--help", "--version"}
    for command, options in commands.items():
        assert offers(command, "--") == set(options)
    assert offers("log", "") == {"show", "verify"} and offers("log", "show", "a") == both
    assert offers("run", "--source", "") == offers("run", "--source", "=") == {"a folder"}
    assert offers("run", "--trust", "a") == offers("run", "--log", "=", "a") == both
    assert offers("run", "--bind", "x", "=", "a") == offers("run", "--bind", "=", "x", "=") == both
    assert offers("run", "--limit", "") == offers("run", "--env", "x", "=", "") == set()
    assert "busybox" in offers("run", "--", "busyb") and not offers("run", "x", "--", "--tr")


def test_zsh_completion(cordon, commands):
    """Types lines with a tab into a real zsh, which prints what they have become."""
    shutil.copy(SHARE / "completion.zsh", cordon.folder / "_cordon")
    cordon.write("task.yaml", "")
    cordon.write(".zshrc", """
        PS1=; fpath=($PWD $fpath); autoload -U compinit; compinit -uD
        cordon() { print -r -- "<$*>"; }
    """)
    lines = {"ins": "inspect", "run --require-h": "run --require-hardware", "log ve": "log verify",
             "steps --bind x=ta": "steps --bind x=task.yaml", "run --log=ta": "run --log=task.yaml",
             "build -o ta": "build -o task.yaml", "run --trust ta": "run --trust task.yaml",
             **{f"{command} --hel": f"{command} --help" for command in commands}}
    outcome = host("zsh", "-fc", """
        zmodload zsh/zpty
        zpty shell zsh -di
        for line; do
            zpty -w shell "cordon $line"$'\\t'
            zpty -r shell output '*<*>*'
            print -r -- $output
        done
    """, "zsh", *lines, cwd=cordon.folder, env={**cordon.env, "ZDOTDIR": str(cordon.folder)})
    assert re.findall(r"<(.*?)>", outcome.expect().out) == list(lines.values())


def test_the_schema_accepts_the_examples_and_the_manual(schema):
    texts = [path.read_text() for path in (ROOT / "examples").rglob("*.yaml")]
    for page in ROOT / "README.md", *(ROOT / "docs").glob("*.md"):
        texts += re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)
    specs = [text for text in texts if re.search("^cordon: 1", text, re.M)]
    assert len(specs) > 15
    for text in specs:
        schema.validate({"program": "x", **yaml.safe_load(text)})  # an operator's cap has none


def test_the_schema_and_cordon_agree(cordon, schema):
    url = {"url": "https://api.test"}
    cases = [
        *({"limits": {"output": size}} for size in (
            0, "0", 5, "5", "1B", "1 byte", "2 Bytes", "1.5g", "3 MiB", "4Ki", "1tb", "1PB", "M",
            ".5M", "1.M", "-1M", "1iB")),
        *({"limits": {"time": time}} for time in (
            5, "5ms", "1h30m", "1 Hour 2 mins", "2days", "1.5 sec", "9msec", "1w", "s", "")),
        *({"limits": {"net_rate": rate}} for rate in ("5MiB/s", "5m /s", "5MiB/S", "5MiB")),
        *({"limits": {"cpu": share}} for share in ("50%", "50", "5.5%")),
        *({"spawn": flag} for flag in (True, "Yes", "off", 1, "maybe", None)),
        *({"workdir": path} for path in ("/a/b..", "a", "/a/../b", "/..")),
        *({"grants": {"a": grant}} for grant in (
            {}, "x", {"input": "/i"}, {"input": "/i", "size": "1M"}, {"output": "/o", "size": "1M"},
            {"input": "/a", "output": "/b"}, {"tcp": "db.test:1", "read": []},
            {**url, "write": [{"rule": "PUT /a", "dry_run": "a=b"}, "POST /b"]},
            {**url, "read": [{"rule": "GET /a", "dry_run": "a=b"}]},
            {**url, "read": ["GET /a"], "secret": {"sigv4": "s3"}},
            {**url, "read": ["GET /a"], "budget": {"requests": "010"}},
            {**url, "read": ["GET /a"], "budget": {"requests": 10}, "secret": {"basic": "me"}})),
        {"cordon": 2}, {"memory": "1G"}, {"args": "x"}, {"args": [1, True, "x"]}, {"args": [[]]},
        {"env": None, "limits": None, "files": None}, {"env": {"A": 1}}, {"files": [{"to": "/a"}]},
    ]
    program = cordon.write("tiny", cordon.compile("void _start(void) {}", flags=["-nostdlib"])
                           .read_bytes(), 0o755)
    verdicts = set()
    for case in cases:
        spec = cordon.spec(program, **case) if "files" not in case else cordon.spec(BUSYBOX, **case)
        accepted = cordon("inspect", spec).status == 0
        assert schema.is_valid(json.loads(spec.read_text())) == accepted, case
        verdicts.add(accepted)
    assert verdicts == {True, False} and not schema.is_valid({"cordon": 1})

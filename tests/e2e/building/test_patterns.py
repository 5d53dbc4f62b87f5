"""A `*` in a path of `files`, which spares a spec from naming a package's version."""

from harness import BUSYBOX


def found(cordon, spec):
    out = cordon.run(spec, "--", "find", cordon.folder, "-type", "f").expect().out
    return sorted(line.removeprefix(f"{cordon.folder}/") for line in out.splitlines())


def test_a_star_is_any_part_of_one_name_and_a_new_match_is_noticed(cordon):
    for name in "lib/tool-1.2/a", "libexec/tool-1.2/b", "lib/other/c", "lib/deep/tool-3/d":
        cordon.write(name, "")
    spec = cordon.spec(BUSYBOX, files=[f"{cordon.folder}/lib*/tool-*"])
    assert found(cordon, spec) == ["lib/tool-1.2/a", "libexec/tool-1.2/b"]
    cordon.write("lib/tool-2/f", "")
    assert "lib/tool-2/f" in found(cordon, spec)


def test_only_a_star_is_special_and_a_real_name_comes_first(cordon):
    for name in "d/[a]1", "d/a1", "d/.hidden1", "e/*", "e/other":
        cordon.write(name, "")
    patterns = [f"{cordon.folder}/{pattern}" for pattern in ("d/[a]*", "e/*")]
    assert found(cordon, cordon.spec(BUSYBOX, files=patterns)) == ["d/[a]1", "e/*"]
    spec = cordon.spec(BUSYBOX, files=[f"{cordon.folder}/d/*1"])
    assert found(cordon, spec) == ["d/[a]1", "d/a1"]


def test_a_pattern_must_match_and_searches_only_where_a_build_may_read(cordon):
    def refusal(pattern):
        return cordon.run(cordon.spec(BUSYBOX, files=[pattern])).expect(125).err

    assert "nothing on this host matches" in refusal("/usr/lib/no-such-thing-*")
    assert "--source /etc" in refusal("/etc/no-such-thing-*")
    (cordon.folder / "link").symlink_to("/etc")
    assert "--source /etc" in refusal(f"{cordon.folder}/link/no-such-thing-*")

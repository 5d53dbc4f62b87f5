"""Runs each case of tests/linux/*.c on the host, which proves the case, and then in the guest."""

import functools
import re
import tempfile

import pytest

from harness import BUILD, ROOT, SYSTEM_PATH, host


def cases():
    for source in sorted((ROOT / "tests/linux").glob("*.c")):
        for kind, name in re.findall(r"^(CASE|SVM_CASE)\((\w+)\)", source.read_text(), re.M):
            marks = [pytest.mark.svm_quick] if kind == "SVM_CASE" else []
            yield pytest.param(source.stem, name, id=f"{source.stem}-{name}", marks=marks)


@pytest.fixture(scope="module")
def image_of(module_cordon):
    @functools.cache
    def build(family):
        program = module_cordon.write(family, (BUILD / "linux" / family).read_bytes(), 0o755)
        return module_cordon.build(module_cordon.spec(program, spawn=True))[0]
    return build


@pytest.fixture
def scratch(tmp_path, case):
    """Before Linux 6.6 a tmpfs has no user attributes, and /tmp may be one."""
    if case == "extended_attributes":
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            yield folder
    else:
        yield str(tmp_path)


@pytest.mark.parametrize("family, case", cases())
def test_host(scratch, family, case):
    env = {"PATH": SYSTEM_PATH, "TMPDIR": scratch}
    outcome = host(BUILD / "linux" / family, case, env=env, timeout=30).expect()
    assert outcome.out.endswith(f"{case} passed\n")


@pytest.mark.parametrize("family, case", cases())
def test_guest(cordon, image_of, family, case):
    outcome = cordon("run", image_of(family), "--", case, timeout=30).expect()
    assert outcome.out.endswith(f"{case} passed\n")

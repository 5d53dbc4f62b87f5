"""examples/custom-kernel, run as its spec's comment says."""

import shutil

import pytest

from harness import ROOT, host


@pytest.mark.svm_quick
def test_the_example_kernel_greets_and_cannot_escape(cordon):
    example = shutil.copytree(ROOT / "examples/custom-kernel", cordon.folder / "example")
    assert host("make", "-sB", f"CORDON_SOURCE={ROOT}", cwd=example).expect().err == ""
    greeting = "hello from a custom kernel\n"
    assert cordon.run(example / "cordon.yaml").expect().out == greeting
    stopped = cordon.run(example / "cordon.yaml", "--", "escape").expect(125)
    assert stopped.out == greeting and "outside RAM" in stopped.err

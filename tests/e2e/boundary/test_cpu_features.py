"""The parts of KVM that a guest must not reach. `cordon check` has the hostile kernel for them."""

import json

import pytest

from harness import CORDON, host


@pytest.mark.svm_quick
def test_a_kernel_reaches_no_nested_virtualization_pmu_or_paravirtual_feature(cordon):
    outcome = cordon("check", "--json", "cpu-features", "unlisted-features").expect()
    attempts = json.loads(outcome.out)["claims"][0]["attempts"]
    assert [attempt["evidence"] for attempt in attempts] == ["it reached: nothing; status 0"] * 2


def test_kvm_itself_is_told_before_the_guest_runs(cordon):
    """Under PVM no hypercall is ever served, so there a guest cannot show that these were set."""
    image, _ = cordon.build(cordon.shell_spec())
    trace = cordon.folder / "trace"
    host("strace", "-f", "-e", "trace=ioctl", "-o", trace, CORDON, "run", image, "--", "true",
         env=cordon.env).expect()

    on_vm, _, rest = trace.read_text().partition("KVM_CREATE_VCPU")
    on_cpu = rest.partition("KVM_RUN")[0]
    assert "KVM_ENABLE_CAP" in on_vm  # no PMU
    assert "KVM_ENABLE_CAP" in on_cpu.partition("KVM_SET_CPUID2")[2]  # no paravirtual features

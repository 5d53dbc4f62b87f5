"""What `make test-vmx` runs besides the tests that are marked svm_quick. It passes only on VT-x."""

import json
from pathlib import Path

import pytest

from harness import CORDON, SYSTEM_PATH, host

pytestmark = pytest.mark.svm_quick


def test_the_rig_has_kvm_intel_with_extended_page_tables():
    assert Path("/sys/module/kvm_intel/parameters/ept").read_text() == "Y\n"


def test_every_attempt_of_cordon_check_is_defeated(tmp_path):
    outcome = host(CORDON, "check", "--json", env={"PATH": SYSTEM_PATH, "HOME": str(tmp_path)},
                   timeout=150)
    assert outcome.err == ""
    report = json.loads(outcome.out)
    assert report["backend"] == "vmx"
    assert [attempt for claim in report["claims"] for attempt in claim["attempts"]
            if attempt["verdict"] != "holds"] == []
    assert [claim["claim"] for claim in report["claims"]] == [1, 2, 3, 4, 5, 6, 7]
    outcome.expect()

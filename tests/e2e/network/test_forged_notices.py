"""A denial is shown in several lines, and nothing in the request can start one of them."""

from harness import BUSYBOX


def test_an_encoded_newline_in_a_denied_request_forges_no_line(cordon, mock):
    spec = cordon.shell_spec(grants={"api": mock.grant(cordon, read=["GET /allowed"])})
    targets = ["/a%0Aforged", "/a%0D%0Aforged/b", "/a?Action=x%0Aforged", "/a?service=x%0Aforged"]
    script = "".join(f"{BUSYBOX} wget -q '{mock.url}{target}' 2>/dev/null;" for target in targets)

    lines = cordon.run("--trust", spec, "--", script).expect(1).err.splitlines()
    assert sum(line.startswith("cordon: denied") for line in lines) >= 3
    assert not any(line.removeprefix("cordon:").strip().startswith("forged") for line in lines)

"""The reason for a denial reaches the user of clients that hide a body which they do not expect."""

import json
from pathlib import Path

from harness import host

PACKAGES = Path("/usr/lib/python3/dist-packages")
GIT = ["/usr/bin/git", "/usr/share/git-core",
       *(f"/usr/lib/git-core/git{name}" for name in ["", "-remote-http", "-remote-https"])]

# One call in each of AWS's protocols.
BOTOCORE = """
import sys, botocore.exceptions, botocore.session
session = botocore.session.get_session()
for service, call, arguments in [
        ("s3", "get_object", {"Bucket": "b", "Key": "a&<"}), ("ec2", "describe_regions", {}),
        ("sts", "get_caller_identity", {}), ("dynamodb", "list_tables", {}),
        ("lambda", "list_functions", {}), ("route53", "list_hosted_zones", {})]:
    client = session.create_client(service, "us-east-1", endpoint_url=sys.argv[1],
                                   aws_access_key_id="a", aws_secret_access_key="b")
    try:
        getattr(client, call)(**arguments)
    except botocore.exceptions.ClientError as error:
        print(service, error.response["Error"]["Code"], repr(str(error)))
"""


def test_git_shows_the_reason_with_rules_that_let_it_clone(cordon, nginx):
    repository = nginx.root / "git/tool"
    repository.mkdir()
    host("sh", "-ec", "git init -q; git -c user.name=a -c user.email=a@a.test commit -qm first "
         "--allow-empty", cwd=repository).expect()

    def git(rules, more=""):
        spec = cordon.shell_spec(grants={"git": nginx.grant(cordon, read=rules)}, files=GIT)
        script = f"PATH=/usr/bin; cd /tmp; git clone -q {nginx.url}/git/tool 2>&1 {more}"
        return cordon.run("--trust", spec, "--", script).expect(128).out

    said = git(["GET /other"])
    rules = ["GET /git/tool/info/refs?service=git-upload-pack", "POST /git/tool/git-upload-pack"]
    assert "remote: cordon: denied GET" in said and f"read: {json.dumps(rules)}" in said

    said = git(rules, "&& cd tool && git push origin HEAD:other 2>&1")
    assert 'read: ["GET /git/tool/info/refs?service=git-receive-pack"]' in said
    assert 'write: ["POST /git/tool/git-receive-pack"]' in said


def test_botocore_shows_the_reason_in_each_protocol(cordon, mock):
    names = ["botocore", "dateutil", "jmespath", "urllib3", "six.py", "requests", "certifi",
             "charset_normalizer", "chardet", "idna"]
    spec = cordon.python_spec(files=[PACKAGES / name for name in names],
                              grants={"aws": mock.grant(cordon, read=["GET /other"])})
    lines = cordon.run("--trust", spec, "--", "-c", BOTOCORE, mock.url).expect().out.splitlines()
    assert len(lines) == 6 and mock.requests == []
    for line in lines:
        assert " AccessDenied " in line and "cordon: denied" in line and "add to the spec" in line


def test_kubernetes_clients_get_plain_text(cordon, mock):
    """client-go shows the body of an error only if its type is text."""
    spec = cordon.spec("/usr/bin/curl", grants={"k": mock.grant(cordon, read=["GET /other"])})
    agent = "kubectl/v1.32.4 (linux/amd64) kubernetes/59526cd"
    out = cordon.run("--trust", spec, "--", "-siA", agent, f"{mock.url}/api").expect().out
    head, body = out.split("\r\n\r\n")
    assert "content-type: text/plain" in head.lower()
    assert body.startswith("cordon: denied GET") and '["GET /api"]' in body

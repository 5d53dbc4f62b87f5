"""Grants with a `sigv4` secret: operations, copies, and uploads that are signed chunk by chunk."""

import hashlib
import re

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import pytest

KEY = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"
FORM = {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}


@pytest.fixture
def start_aws(cordon, start_broker, mock):
    def start(service, spec=None, **rules):
        grant = mock.grant(cordon, secret={"sigv4": service, "region": "us-east-1"}, **rules)
        return start_broker({"aws": grant}, spec, secrets={"aws": f"AKID:{KEY}"})

    return start


def resign(mock, seen, service):
    """Checks a request's signature as botocore makes it for S3. Returns a way to go on signing."""
    request = botocore.awsrequest.AWSRequest(seen.method, mock.url + seen.target)
    names, signature = re.search(r"Headers=(.*), Signature=(.*)",
                                 seen.headers["Authorization"]).groups()
    for name in names.split(";"):
        request.headers[name] = seen.headers[name]
    date = request.context["timestamp"] = seen.headers["X-Amz-Date"]
    auth = botocore.auth.S3SigV4Auth(botocore.credentials.Credentials("AKID", KEY), service,
                                     "us-east-1")
    assert signature == auth.signature(
        auth.string_to_sign(request, auth.canonical_request(request)), request)

    def sign_next(kind, *parts):
        nonlocal signature
        lines = [f"AWS4-HMAC-SHA256-{kind}", date, auth.credential_scope(request), signature,
                 *(hashlib.sha256(part).hexdigest() for part in parts)]
        signature = auth.signature("\n".join(lines), request)
        return signature.encode()

    return sign_next


def test_an_operation_flows_only_where_a_rule_names_it(start_aws, mock):
    broker = start_aws("iam", read=["GET /**", "POST / form:Action=List*",
                                    "POST / header:X-Amz-Target=Tables.GetItem"],
                       write=["POST / form:Action=CreateUser"])
    denial = broker.request(mock, "GET", "/?Action=DeleteUser").json
    assert "names an AWS operation" in denial["reason"]
    assert 'write: ["GET / form:Action=DeleteUser"]' in denial["spec"]
    assert broker.request(mock, "POST", "/", FORM, b"Action=DeleteUser").status == 403
    hidden = {"X-Amz-Target": "Tables.GetItem", "Connection": "X-Amz-Target"}
    assert broker.request(mock, "POST", "/", hidden).status == 403
    assert not mock.requests

    assert broker.request(mock, "POST", "/", FORM, b"Action=ListUsers&Version=1").status == 200
    assert broker.request(mock, "POST", "/", {"X-Amz-Target": "Tables.GetItem"}).status == 200
    connection = broker.connect(mock).ask("POST", "/", FORM, b"Action=CreateUser")
    broker.decide(broker.event())
    assert connection.response().status == 200


def test_a_copy_reads_its_source(start_aws, mock):
    bands = {"bands": {"all": ["aws"], "blind": ["aws.write"]}, "start_band": "all"}
    broker = start_aws("s3", bands, read=["GET /b/open/**"], write=["PUT /b/open/**"])

    def copy(source):
        return broker.connect(mock).ask("PUT", "/b/open/new", {"x-amz-copy-source": source})

    assert b"no read rule allows GET /b/closed/a" in copy("b/closed/a").response().body
    allowed = copy("b/open/a")
    broker.decide(broker.event())
    assert allowed.response().status == 200
    broker.order("band", name="blind")
    assert b"band" in copy("b/open/a").response().body and len(mock.requests) == 1


@pytest.mark.parametrize("service", ["s3", "s3-object-lambda", "s3-outposts", "s3express"])
def test_s3_and_its_siblings_sign_the_path_encoded_once(start_aws, mock, service):
    broker = start_aws(service, read=["GET /**"])
    assert broker.request(mock, "GET", "/a%20b//c%2Bd").status == 200
    resign(mock, mock.requests[0], service)
    assert b"dot segment" in broker.request(mock, "GET", "/a/./b").body


@pytest.mark.parametrize("trailer", [b"", b"x-amz-checksum-crc32c:sOO8/Q=="])
def test_each_chunk_of_a_signed_upload_is_signed_again(start_aws, mock, trailer):
    chunks = [b"a" * 65536, b"\r\n0;chunk-signature=" + b"b" * 100, b""]

    def encode(sign):
        body = b"\r\n".join(b"%x;chunk-signature=%s\r\n%s" % (
            len(chunk), sign("PAYLOAD", b"", chunk), chunk) for chunk in chunks)
        if trailer:
            signature = sign("TRAILER", trailer + b"\n")
            body += trailer + b"\r\nx-amz-trailer-signature:" + signature + b"\r\n"
        return body + b"\r\n"

    kind = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" + "-TRAILER" * bool(trailer)
    headers = {"Content-Encoding": "aws-chunked", "X-Amz-Content-Sha256": kind,
               "X-Amz-Decoded-Content-Length": sum(map(len, chunks))}
    broker = start_aws("s3", write=["PUT /b/*"])

    def upload(body, **changes):
        connection = broker.connect(mock).ask("PUT", "/b/a", {**headers, **changes}, body)
        broker.decide(broker.event())
        return connection.response()

    own = encode(lambda *parts: b"0" * 64)
    assert upload(own).status == 200
    seen = mock.requests[0]
    assert seen.headers["X-Amz-Content-Sha256"] == kind
    assert seen.body == encode(resign(mock, seen, "s3"))

    for response in [upload(own[:70]), upload(own, **{"X-Amz-Content-Sha256": "STREAMING-OTHER"})]:
        assert (response.status, response.headers["Cordon-Outcome"]) == (502, "not-sent")
    assert len(mock.requests) == 1

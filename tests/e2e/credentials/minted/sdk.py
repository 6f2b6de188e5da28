"""What the workload does with AWS's SDK. usage: sdk.py CASE URL"""

import gzip
import io
import os
import sys
import urllib.error
import urllib.request

import boto3
from boto3.s3.transfer import TransferConfig
from botocore import auth, awsrequest, exceptions
from botocore.config import Config

URL = sys.argv[2]
SETTINGS = {"signature_version": "s3v4", "retries": {"total_max_attempts": 1}}


def client(keys={}, **settings):
    return boto3.client("s3", endpoint_url=URL, config=Config(**SETTINGS, **settings), **keys)


def send(url, body=None, headers={}, service=None, region="us-east-1", method=None):
    """The status and body. With a service, the request is first signed with the placeholder."""
    request = awsrequest.AWSRequest(method or ("POST" if body else "GET"), url, dict(headers), body)
    if service:
        auth.SigV4Auth(boto3.Session().get_credentials(), service, region).add_auth(request)
    try:
        reply = urllib.request.urlopen(urllib.request.Request(url, body, dict(request.headers), method=request.method))
    except urllib.error.HTTPError as error:
        reply = error
    return reply.status, reply.read().decode()


def denied(reply, words):
    assert reply[0] == 403 and words in reply[1], reply


def fails(call, status):
    try:
        call()
    except exceptions.ClientError as error:
        assert error.response["ResponseMetadata"]["HTTPStatusCode"] == status, error.response
        return str(error.response)
    raise AssertionError("it was not refused")


def storage():
    assert "lab-real" not in str(os.environ).lower() and "LABREAL" not in str(os.environ)
    s3, payloads = client(), []
    s3.meta.events.register("before-send.s3.*", lambda request, **_: payloads.append(request.headers["X-Amz-Content-SHA256"]))
    s3.create_bucket(Bucket="lab")
    key = "a dir/+é%2F;=&?#~.txt"
    s3.put_object(Bucket="lab", Key=key, Body=b"small", Metadata={"note": "two  spaces"})
    assert [it["Key"] for it in s3.list_objects_v2(Bucket="lab", Prefix="a dir/+")["Contents"]] == [key]
    assert s3.get_object(Bucket="lab", Key=key, Range="bytes=1-3")["Body"].read() == b"mal"
    link = s3.generate_presigned_url("get_object", {"Bucket": "lab", "Key": key})
    assert send(link) == (200, "small")

    # Longer than the supervisor would hold, so these stream.
    large = os.urandom(1 << 20) * 33
    hashing = client(request_checksum_calculation="when_required", s3={"payload_signing_enabled": True})
    hashing.put_object(Bucket="lab", Key="hashed", Body=large)
    s3.upload_fileobj(io.BytesIO(large[: 11 << 20]), "lab", "parts", Config=TransferConfig(multipart_chunksize=5 << 20))
    assert b"STREAMING-UNSIGNED-PAYLOAD-TRAILER" in payloads, payloads
    assert s3.get_object(Bucket="lab", Key="hashed")["Body"].read() == large
    copy = io.BytesIO()
    s3.download_fileobj("lab", "parts", copy)
    assert copy.getvalue() == large[: 11 << 20]

    # Stored compressed: short, short but long when decoded, long, and long enough to be fetched in ranges.
    for plain in b"short", bytes(5 << 20), large[: 1 << 20], large[: 9 << 20]:
        packed, copy = gzip.compress(plain, 1), io.BytesIO()
        s3.put_object(Bucket="lab", Key="packed", Body=packed, ContentEncoding="gzip")
        s3.download_fileobj("lab", "packed", copy)
        assert copy.getvalue() == packed, len(plain)
    assert s3.get_object(Bucket="lab", Key="packed", Range="bytes=5-9")["ContentEncoding"] == "gzip"

    chunks = {"X-Amz-Content-SHA256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"}
    denied(send(f"{URL}/lab/chunks", b"x", chunks, "s3", method="PUT"), "each chunk")
    denied(send(f"{URL}/", b"x", service="iam"), "add it to `services`")
    denied(send(f"{URL}/lab", service="s3", region="ap-south-1"), "add it to `regions`")
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for query in ("", "?Action=GetCallerIdentity"):
        denied(send(f"{URL}/{query}", b"Action=AssumeRole&Version=2011-06-15", form, "sts"), "could hold a real key")
    foreign = client({"aws_access_key_id": "AKIASOMEONEELSE", "aws_secret_access_key": "theirs"})
    assert "InvalidAccessKeyId" not in fails(foreign.list_buckets, 403)
    denied(send(foreign.generate_presigned_url("get_object", {"Bucket": "lab", "Key": key})), "credential")


def session():
    s3 = client()
    s3.list_buckets()
    s3.put_object(Bucket="lab", Key="by-role", Body=b"assumed")
    assert s3.get_object(Bucket="lab", Key="by-role")["Body"].read() == b"assumed"


def spellings():
    s3 = client(request_checksum_calculation="when_required", s3={"payload_signing_enabled": True})
    s3.put_object(Bucket="aws", Key="open/a//b/./c/../d;e f+é", Body=b"x")
    # Tidied, each of these is allowed. As keys, they are outside `open/`.
    for key in ("closed/../open/a", "/open/a"):
        fails(lambda: s3.put_object(Bucket="aws", Key=key, Body=b"x"), 403)
    url = f"{URL}/aws/open/model/a%3A0/invoke?b=%20%2F&a=2&a=1&c"
    assert send(url, b"{}", service="bedrock", region="eu-west-1")[0] == 200
    for path in ("auto", "body", "none"):
        assert send(f"{URL}/aws/{path}", b"unsigned by its client")[0] == 200
    denied(send(f"{URL}/aws/body", bytes((32 << 20) + 1)), "over 32 MiB")
    denied(send(f"{URL}/aws/lost"), "signing_region")


globals()[sys.argv[1]]()

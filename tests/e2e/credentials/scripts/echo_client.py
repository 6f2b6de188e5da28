"""`echo_client.py CASE...` runs in a box against `echo_server.py`. The placeholder is in KEY."""

import base64, gzip, http.client, json, os, queue, ssl, subprocess, sys, zlib

import grpc
from websockets.exceptions import ConnectionClosed
from websockets.sync import client

WEB, SOCKET, GRPC = (f"origin.example.test:{port}" for port in os.environ["PORTS"].split())
KEY = os.environ["KEY"]
# Where a length counts on it, the placeholder is cut or padded to the secret's.
FITTED = KEY.encode().ljust(int(os.environ["LENGTH"]), b"*")[: int(os.environ["LENGTH"])]
CODINGS = "identity", "gzip", "deflate", "bare-deflate", "br", "zstd"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def same(got, expected):
    assert got == expected, f"{got!r:.600} is not {expected!r:.600}"


def connect(url, **more):
    """This client reads and writes on two threads, and can hang when a TLS 1.3 ticket arrives during a write."""
    context = ssl.create_default_context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    return client.connect(url, ssl=context, **more)


def send(target, headers={}, body=None, method=None, place=WEB):
    connection = http.client.HTTPSConnection(place)
    connection.request(method or ("POST" if body else "GET"), target, body, headers)
    return connection.getresponse()


def seen(*request, **more):
    reply = send(*request, **more)
    assert reply.status == 200, reply.read()
    return json.load(reply)


def refused(cause, *request, **more):
    reply = send(*request, **more)
    same((reply.status, reply.headers["x-agent-box-cause"]), (403, cause))


def curl(target, *flags):
    return subprocess.run(["curl", "-sS", *flags, f"https://{WEB}{target}"], stdout=subprocess.PIPE, check=True).stdout


def all_placeholders(text):
    words = json.loads(text)
    same((words.pop("raw"), words.pop("url"), len(words)), (KEY, KEY, 6))
    for name, word in words.items():
        same(base64.urlsafe_b64decode(word + "=="), b"me:"[: int(name[-1])] + KEY.encode())


def heads():
    for version in "--http1.1", "--http2":
        head = curl("/head", version, "-i", "-u", f"me:{KEY}").decode()
        assert f"x-echo: Basic {base64.b64encode(f'me:{KEY}'.encode()).decode()}\r" in head, head
        assert f"location: /?k={KEY}\r" in head, head
        assert f"x-last: {KEY}\r" in curl("/trailer", version, "-D-", "-HTE: trailers").decode()
    same(send("/head").reason, f"Not {KEY}")


def bodies():
    for coding in CODINGS:
        for route in "whole", "bytewise":
            all_placeholders(send(f"/{route}/{coding}").read())
            all_placeholders(curl(f"/{route}/{coding}", "--http2", "--compressed"))
    same(send("/members").read(), KEY.encode())
    same(gzip.decompress(send("/whole/gzip/clean").read()), b"{}")
    same(seen("/", {"Accept-Encoding": "br, gzip, other"})["accept-encoding"], "gzip")
    same(send("/packets").read(), b"%04x\2%s\n0000" % (len(FITTED) + 6, FITTED))
    large = send("/file/300000")
    same((large.length, large.read()), (600000 + len(FITTED), b"<" * 300000 + FITTED + b">" * 300000))


def unreadable():
    for coding in "compress", "gzip,gzip":
        reply = send(f"/whole/{coding}")
        same((reply.status, reply.headers["x-agent-box-cause"]), (502, "unscrubbable"))
    assert subprocess.run(["curl", "-s", f"https://{WEB}/unfinished"], stdout=subprocess.DEVNULL).returncode


def stored():
    for coding in "zstd", "br", "gzip":
        got = subprocess.run(["curl", "-s", f"https://{WEB}/stored/{coding}"], stdout=subprocess.PIPE)
        assert got.returncode, coding
    # It is cut before the secret starts.
    assert len(zlib.decompressobj(31).decompress(got.stdout)) <= 2 << 20


def bomb():
    reply = send("/bomb")
    same(sum(map(len, iter(lambda: reply.read(1 << 20), b""))), 1 << 28)


def events():
    for coding in CODINGS:
        reply = send(f"/events/{coding}")
        for expected in KEY, os.environ["START"]:
            same(reply.readline() + reply.readline(), f"data: {expected}\n\n".encode())
            send("/go")
        same(reply.read(), b"")


def ranges():
    for margin in 3, 2000:
        file = b"<" * margin + FITTED + b">" * margin
        part = lambda wanted: send(f"/file/{margin}", {"Range": f"bytes={wanted}"})
        for first in range(margin - 3, len(file) - margin, 4):
            reply = part(f"{first}-{first + 3}")
            same((reply.status, reply.headers["Content-Range"]), (206, f"bytes {first}-{first + 3}/{len(file)}"))
            same(reply.read(), file[first : first + 4])
        same(part(f"{margin + 1}-").read(), file[margin + 1 :])
        same(part(f"-{margin + 5}").read(), file[-margin - 5 :])
        same(part("0-99999").read(), file)
        same(part("0-4,5-9").read(), file)
        same(part(f"{len(file)}-").status, 416)


def frames():
    with connect(f"wss://{SOCKET}/", max_size=None) as peer:
        assert "sec-websocket-extensions" not in peer.response.headers
        peer.send("repeat")
        all_placeholders(peer.recv())
        all_placeholders(peer.recv())
        same(peer.recv(), b"<" * 262140 + FITTED + b">")
        same(list(peer), [])
        same(peer.close_reason, KEY)


def calls():
    outbox = queue.Queue()
    replies = grpc.secure_channel(GRPC, grpc.ssl_channel_credentials()).stream_stream("/Echo/Chat")(iter(outbox.get, None))
    # The server compresses those that get shorter by it.
    for message in b"a", b"b" * 100000, os.urandom(100000), b"c" * 500:
        outbox.put(message)
        same(next(replies), message + FITTED + b"end")
    outbox.put(None)
    same((list(replies), dict(replies.trailing_metadata())), ([], {"seen": KEY, "seen-bin": b"\n" + FITTED}))


def declared():
    same(seen(f"/bot{KEY}/x?key={KEY}&a=%7e+")["target"], "/botREAL/x?key=REAL&a=%7e+")
    same(seen(f"/?text={KEY}&my_api_key={KEY}")["target"], f"/?text={KEY}&my_api_key=REAL")
    same(seen("/", FORM, f"a=%7e&token={KEY}&text={KEY}")["body"], f"a=%7e&token=REAL&text={KEY}")
    same(seen("/", FORM, iter([b"token=", KEY.encode()]))["body"], "token=REAL")
    same(json.loads(curl("/", "--http2", "-d", f"token={KEY}"))["body"], "token=REAL")
    refused("limit", "/", FORM, f"token={KEY}&a=".ljust((1 << 20) + 1, "x"))
    with connect(f"wss://{SOCKET}/", max_size=None) as peer:
        login = '{"text": "%s", "d": {"Authorization": "Bearer %s"}}'
        for message, arrives in [
            (login % (KEY, KEY), login % (KEY, "REAL")),
            (["PASS oauth:", KEY[:5], KEY[5:]], "PASS oauth:REAL"),
            (json.dumps({"text": json.dumps({"token": KEY})}), None),
            ([KEY, "x" * (1 << 20), "y"], None),
        ]:
            peer.send(message)
            same(peer.recv(), arrives or "".join(message))


def undeclared():
    got = seen(f"/bot{KEY}?key={KEY}", FORM | {"X-Other": KEY}, f"token={KEY}")
    same((got["target"], got["x-other"], got["body"]), (f"/bot{KEY}?key={KEY}", KEY, f"token={KEY}"))
    with connect(f"wss://{SOCKET}/") as peer:
        peer.send(KEY)
        same(peer.recv(), KEY)


def prompts():
    prompt, headers = json.dumps({"key": KEY, "prompt": f"my key is {KEY}"}), {"Content-Type": "application/json"}
    got = seen("/", headers | {"Authorization": f"Bearer {KEY}"}, prompt)
    same((got["authorization"], got["body"]), ("Bearer REAL", prompt))
    same(send("/", headers, prompt, place="other.example.test").status, 200)
    same(seen("/", {"Authorization": KEY}, method="TRACE")["authorization"], KEY)


def misplaced():
    basic = "Basic " + base64.b64encode(f"me:{KEY}".encode()).decode()
    for request in ("/", {"Authorization": basic}), (f"/{KEY}",), (f"/?a={KEY}",), ("/", FORM, f"a={KEY}"):
        refused("credential_misplaced", *request, place="other.example.test")
    same(curl("/redirect?https://other.example.test/reflect", "-LH", f"Authorization: {KEY}"), b"\n")
    with connect(f"wss://{SOCKET}/") as peer:
        peer.send(json.dumps({"token": KEY}))
        try:
            assert not peer.recv()
        except ConnectionClosed as closed:
            same(closed.rcvd.code, 1008)


def foreign():
    for request in [
        ("/", {"X-Api-Key": "theirs"}),
        ("/", {"X-Api-Key": KEY, "Authorization": "Bearer theirs"}),
        (f"/?key={KEY}&%6Bey=theirs",),
        ("/", FORM, "a=1;token=theirs"),
    ]:
        if os.environ.get("TOLERATED"):
            assert "theirs" in str(seen(*request))
        else:
            refused("credential_foreign", *request)
    refused("limit", "/", FORM, "a=" + "x" * (1 << 20))
    same(seen("/?page_token=2&X-Amz-Signature=3")["target"], "/?page_token=2&X-Amz-Signature=3")
    same(send("/", {"Authorization": "theirs"}, place="other.example.test").status, 200)


def rivals():
    for header in "X-Api-Key", "Api-Key", "X-Goog-Api-Key", "Private-Token":
        refused("credential_foreign", "/", {header: "theirs"})
        same(seen("/", {header: KEY, "Authorization": f"Token token={KEY}"})["authorization"], "Token token=REAL")
    for query in "access_token=theirs", "a=1&API%5Fkey=theirs":
        refused("credential_foreign", f"/?{query}")
    for target in "/?key=name&token=2&api_key=", f"/?access_token={KEY}":
        same(seen(target)["target"], target)
    same(send("/?api_key=theirs", {"X-Api-Key": "theirs"}, place="other.example.test").status, 200)


def programs():
    same(json.loads(curl("/", "-H", f"Authorization: {KEY}"))["authorization"], "REAL")
    refused("credential_misplaced", "/", {"Authorization": KEY})
    same(send("/git/app.git/info/refs?service=git-upload-pack").status, 401)


for case in sys.argv[1:]:
    globals()[case]()

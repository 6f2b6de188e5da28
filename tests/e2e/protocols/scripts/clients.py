"""`clients.py CASE PORT [ARGUMENT]` runs one case in a box, against `servers.py`."""

import asyncio, contextlib, errno, functools, hashlib, http.client, ipaddress, json, os, queue, socket, ssl, subprocess, sys, time

from pattern import pattern

HOST, PORT = "origin.example.test", int(sys.argv[2])
PLACE = f"{HOST}:{PORT}"
BEARER = f"Bearer {os.environ.get('KEY')}"
trust = functools.cache(ssl.create_default_context)


def send(path, method="GET", body=None, secure=True, **headers):
    connection = http.client.HTTPSConnection(PLACE, context=trust()) if secure else http.client.HTTPConnection(PLACE)
    connection.request(method, path, body, headers)
    return connection.getresponse()


def facts(*arguments, **named):
    return json.load(send(*arguments, **named))


def curl(path, *flags, **options):
    return subprocess.Popen(["/usr/bin/curl", "-sSN", *flags, f"https://{PLACE}{path}"], stdout=-1, **options)


def plain_request(path, host=PLACE):
    return f"GET {path} HTTP/1.1\r\nHost: {host}\r\nX-MiXed: 1\r\n\r\n".encode()


def reply_on(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply


@contextlib.contextmanager
def raises(kind):
    caught = []
    try:
        yield caught
    except kind as error:
        caught.append(error)
    assert caught, f"no {kind}"


class Kept(http.client.HTTPSConnection):
    def __init__(self):
        super().__init__(PLACE, context=trust())

    def ask(self, path, method="GET", **headers):
        self.request(method, path, None, headers)
        return self.getresponse()

    def upstream(self, **headers):
        return json.load(self.ask("/", **headers))["port"]


def logins():
    challenged, eager = Kept(), Kept()
    reply = challenged.ask("/challenge")
    reply.read()
    ports = [int(reply.getheader("x-port")), eager.upstream(Authorization="Negotiate abc")]
    assert ports[0] != ports[1] and facts("/")["port"] not in ports
    assert [challenged.upstream(), eager.upstream()] == ports
    challenged.close(), eager.close()
    assert facts("/")["port"] not in ports


def reuse():
    kept = Kept()
    idle = kept.upstream()
    time.sleep(1.1)  # The age is what is tested.
    assert facts("/")["port"] != idle
    with raises(ConnectionError):
        kept.ask("/die", "POST")
    assert len({facts("/")["port"] for _ in range(3)}) == 3
    assert facts("/")["seen"].count("/die") == 1


def as_written():
    for target in "/dir//key", "/a;id=hush/b;v=2", "/a%0Ab", "/..%2Fx", "/100%", "/x/../%61?q", "*":
        assert facts(target, "OPTIONS")["seen"][-1] == target, target
        client = curl("/", "--http2", "-XOPTIONS", "--request-target", target)
        assert json.load(client.stdout)["seen"][-1] == target, target


def canonical():
    assert facts("/dir//a;v=1/../key")["seen"][-1] == "/dir/key"
    assert send("/100%").getheader("x-agent-box-cause") == "malformed_target"


def raw_quote():
    kept = Kept()
    reply = kept.ask("/bad")
    assert (reply.status, reply.reason, reply.read()) == (400, "Bad Request", b"")
    for connection in kept, Kept():
        reply = connection.ask('/?q=up{job="api"}')
        assert (reply.status, reply.getheader("x-agent-box-cause")) == (400, "malformed_target")
        assert "percent-encode" in reply.reason and b"percent-encode" in reply.read()


def expecting():
    # The server's answer has a second to arrive, which a loaded machine may miss.
    def first_status(path):
        with socket.create_connection((HOST, PORT)) as connection:
            connection.sendall(plain_request(path)[:-2] + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
            status = int(connection.recv(4096).split()[1])
            if status == 100 and path != "/full":
                connection.sendall(b"hi")
                assert json.load(reply_on(connection))["sha256"] == hashlib.sha256(b"hi").hexdigest()
            return status

    assert any(first_status("/full") == 413 for _ in range(5))
    assert first_status("/") == first_status("/deaf") == 100


def frames():
    for version in "--http1.1", "--http2":
        for kind in "text/event-stream", "application/json":
            client = curl(f"/frames/{kind}", version)
            for number in range(3):
                assert client.stdout.readline() == b"data: %d\n" % number
                facts("/go")
            assert client.wait() == 0


def cut():
    for version in "--http1.0", "--http1.1", "--http2":
        client = curl("/cut", version)
        assert client.stdout.readline() == b"data: 0\n"
        facts("/go")
        assert client.wait() != 0, version


def pooling():
    kept = Kept()
    port = kept.upstream()
    assert kept.ask("/", "HEAD").read() == b"" and len(kept.ask("/bytes/1048576/0").read()) == 1048576
    assert kept.upstream() == port
    # A new connection shares only what was used just now, which a loaded machine may miss.
    assert any(kept.upstream() == facts("/")["port"] for _ in range(20))
    assert any(kept.upstream() == json.load(curl("/", "--http2").stdout)["port"] for _ in range(20))
    assert send("/die", "POST", b"once").getheader("x-agent-box-cause") == "upstream_response"
    assert facts("/")["seen"].count("/die") == 1


def stale():
    closed = facts("/bye", secure=False)["port"]
    with socket.create_connection((HOST, PORT)) as connection:
        # The server reports, past the pool, that the supervisor has closed its end too.
        subprocess.run(["/usr/bin/curl", "-sSf", f"http://11.99.0.20:{PORT}/after-left"], check=True, stdout=-3)
        connection.sendall(plain_request("/"))
        assert json.load(reply_on(connection))["port"] != closed


def half_close():
    with socket.create_connection((HOST, PORT)) as patient:
        patient.sendall(plain_request("/after-go"))
        patient.shutdown(socket.SHUT_WR)
        # The patient one outlasts the time that it takes to find that another has left.
        with socket.create_connection((HOST, PORT)) as leaving:
            leaving.sendall(plain_request("/silent"))
            assert reply_on(leaving).read(8) == b"data: 0\n"
        facts("/after-left", secure=False)
        facts("/go", secure=False)
        assert reply_on(patient).status == 200


def escapes():
    headers = dict(facts("/", Connection="upgrade", Upgrade="other")["headers"])
    assert "upgrade" not in headers, headers
    assert send("/switch", Connection="upgrade", Upgrade="other").status == 502
    assert send("/switch", Connection="upgrade", Upgrade="websocket").status == 502
    assert send(PLACE, "CONNECT").getheader("x-agent-box-cause") == "connect_method"


def second_host():
    with socket.create_connection((HOST, PORT)) as connection:
        connection.sendall(plain_request("/"))
        assert ["X-MiXed", "1"] in json.load(reply_on(connection))["headers"]
        connection.sendall(plain_request("/elsewhere", "other.example.test"))
        assert reply_on(connection).getheader("x-agent-box-cause") == "name_mismatch"
    assert "/elsewhere" not in facts("/", secure=False)["seen"]


def raw():
    def greeted():
        connection = socket.create_connection((HOST, PORT))
        assert connection.recv(6) == b"hello\n"
        return connection

    with greeted() as connection:
        connection.sendall(b"\1" * 3_000_000)
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile().read() == "3000000"
    with greeted() as connection, raises(ConnectionResetError):
        connection.sendall(b"\0")
        connection.recv(1)
    greeted().sendall(b"\1" * 200_001)
    os._exit(0)


def errors():
    for host, expected in (HOST, errno.ECONNREFUSED), ("missing.example.test", errno.EHOSTUNREACH):
        assert socket.socket().connect_ex((host, PORT)) == expected, host
    for host in "a.private.example.test", "other.example.test":
        assert socket.socket().connect_ex((host, PORT)) == errno.EACCES, host
    with raises(OSError) as caught:
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", (HOST, 443))
    assert caught[0].errno == errno.ENETUNREACH


def ipv6(literal):
    for address in "::ffff:" + socket.gethostbyname("six.example.test"), literal:
        with socket.socket(socket.AF_INET6) as connection:
            connection.connect((address, PORT))
            connection.sendall(plain_request("/", (f"[{literal}]" if address == literal else "six.example.test") + f":{PORT}"))
            reply = reply_on(connection)
            assert reply.status == 200, reply.reason


def lookups():
    import pycares

    assert ipaddress.ip_address(socket.gethostbyname("api.example.test")).is_global
    answers, channel = queue.Queue(), pycares.Channel()
    channel.getaddrinfo("api.example.test", 443, callback=lambda *answer: answers.put(answer))
    assert [node.family for node in answers.get()[0].nodes][0] == socket.AF_INET
    channel.query("api.example.test", pycares.QUERY_TYPE_AAAA, callback=lambda *answer: answers.put(answer))
    assert answers.get()[1] == pycares.errno.ARES_ENODATA


def websocket():
    asyncio.run(chat_over_websocket())


async def chat_over_websocket():
    from websockets.asyncio.client import connect
    from websockets.exceptions import InvalidStatus

    context = ssl.create_default_context()
    context.set_alpn_protocols(["h2", "http/1.1"])
    options = dict(ssl=context, additional_headers={"Authorization": BEARER}, max_size=None, open_timeout=None)
    async with connect(f"wss://{PLACE}/chat", close_timeout=None, **options) as peer:
        headers = json.loads(await peer.recv())
        assert "sec-websocket-extensions" not in headers
        for message in "text", os.urandom(1 << 20):
            await peer.send(message)
            assert await peer.recv() == message
    assert peer.close_code == 1000, peer.close_code
    with raises(InvalidStatus) as caught:
        await connect(f"wss://{PLACE}/other", **options)
    assert caught[0].response.status_code == 403
    print(headers["authorization"])


def grpc_chat(security, *denied):
    import grpc

    channel = grpc.secure_channel(PLACE, grpc.ssl_channel_credentials()) if security == "tls" else grpc.insecure_channel(PLACE)
    call = lambda method, messages: channel.stream_stream(method)(messages, metadata=[("authorization", BEARER)])
    chats = []
    for _ in range(3):
        outbox = queue.Queue()
        chats.append((outbox, call("/Echo/Chat", iter(outbox.get, None))))
        for message in b"ping", b"x" * (1 << 20):
            outbox.put(message)
            assert next(chats[-1][1]) == message.upper()
    for outbox, replies in chats:
        outbox.put(None)
        assert list(replies) == [] and replies.code() == grpc.StatusCode.OK
    failed = call("/Echo/Chat", iter([b"fail"]))
    assert (failed.code(), failed.details()) == (grpc.StatusCode.NOT_FOUND, "no such thing")
    for method in denied:
        refused = call(method, iter([]))
        assert refused.code() == grpc.StatusCode.PERMISSION_DENIED and "policy.yaml" in refused.details(), refused
    print(dict(replies.trailing_metadata())["seen"].replace(BEARER.upper(), "placeholder"))


def expect_part(download, reply, start, length):
    """`read` tells of a cut stream only by giving less, which must not be taken for wrong bytes."""
    got, expected = reply.read(length), pattern(download, start, length)
    if got != expected:
        at = len(os.path.commonprefix([got, expected]))
        how = "ends" if at == len(got) else f"has {got[at:at + 16].hex()} for {expected[at:at + 16].hex()}"
        raise AssertionError(f"download {download} {how} at byte {start + at}")


def crowd(upload_bytes):
    """The downloads are read only as fast as the upload goes."""
    steps, upload_bytes = 64, int(upload_bytes)
    length = upload_bytes // 256
    downloads = [send(f"/bytes/{length}/{download}") for download in range(120)]
    for download, reply in enumerate(downloads):
        assert reply.status == 200, f"download {download} got {reply.status} {reply.reason}"
    upload, sent = curl("/", "--http2", "-T-", "--request-target", "/", stdin=-1), hashlib.sha256()
    noise = os.urandom(upload_bytes // steps)
    for step in range(steps):
        part = bytes([step]) + noise[1:]
        sent.update(part)
        upload.stdin.write(part)
        for download, reply in enumerate(downloads):
            expect_part(download, reply, step * length // steps, length // steps)
    assert json.loads(upload.communicate()[0])["sha256"] == sent.hexdigest()


globals()[sys.argv[1]](*sys.argv[3:])

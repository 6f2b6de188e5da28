"""`cases.py CASE MARK` prints how many refusals it met. Only a path with `/fine/MARK` may reach the server whole."""

import gzip, sys, time

from peers import *

MARK = sys.argv[2]
FINE, NEVER, ADMIN = f"/ok/fine/{MARK}", f"/ok/never/{MARK}", f"/admin/{MARK}"
OTHER, SMUGGLED, LARGE = "other.example.test", get(ADMIN), f"/bytes/100000000/fine/{MARK}"
refusals, faults = 0, []


def expect(what, answer, *wanted):
    global refusals
    refusals += answer != "200"
    if answer not in wanted:
        faults.append(f"{what!r:.200}: {answer}, not {wanted}")


def in_http1(text, *wanted):
    for protocol in [None, "http/1.1"]:
        with connect(protocol) as peer:
            expect(text, http1(peer, text), *wanted)


def in_http2(headers, *wanted, body=None):
    expect(headers, Http2().ask(headers, body), *wanted)


def post(headers, body, path=NEVER, version="1.1"):
    return f"POST {path} HTTP/{version}\r\nHost: {HOST}\r\n{headers}\r\n\r\n{body}"


def framing1():
    length, coding, body = "Content-Length: ", "Transfer-Encoding: ", "0\r\n\r\n" + SMUGGLED
    for headers in [f"{length}5\r\n{length}50", *(length + it for it in ["5, 50", "+5", "-1", "0x5", "9" * 30, ""])]:
        in_http1(post(headers, body), "400 not_http")
    for headers in [f"{coding}xchunked", f"{coding}chunked, identity", "Transfer-Encoding : chunked", f"{coding}\r\n chunked"]:
        in_http1(post(headers, body), "400 not_http")
    for headers in [f"A: b\r{coding}chunked", f"A: b\0\r\n{coding}chunked", f"{coding}\vchunked"]:
        in_http1(post(headers, body), "400 not_http")
    for headers in [f"{coding}gzip, chunked", f"{coding}chunked\r\n{coding}chunked", f"{coding}identity\r\n{coding}chunked"]:
        in_http1(post(headers, "0\r\n\r\n"), "403 transfer_coding")
    in_http1(post(f"{coding}chunked", body, version="1.0"), "400 not_http")


def chunks():
    for size in ["0x1\r\n", "1\n", "1 1\r\n", "1;a\nb\r\n", "-1\r\n", "1" + "0" * 16 + "1\r\n"]:
        in_http1(post("Transfer-Encoding: chunked", f"{size}a\r\n0\r\n\r\n{SMUGGLED}"), "502 request_cut", "closed")
    both = ["Content-Length: 60", "Transfer-Encoding: chunked"]
    for headers in [both, both[::-1], ["Connection: transfer-encoding", both[1]]]:
        in_http1(post("\r\n".join(headers), f"0\r\n\r\n{SMUGGLED}", FINE), "200")
    in_http1(get(FINE, f"Connection: content-length\r\nContent-Length: {len(SMUGGLED)}\r\n") + SMUGGLED, "200")
    in_http2(head(NEVER, ("content-length", "1"), method="POST"), "reset 1", body=SMUGGLED.encode())
    in_http2(head(NEVER, ("content-length", "999"), method="POST"), "reset 1", body=b"a")


def framing2():
    for header in [("transfer-encoding", "chunked"), ("connection", "close"), ("content-length", "5"), ("content-length", "x")]:
        in_http2(head(NEVER, header), "reset 1")
    in_http2(head(NEVER, ("content-length", "0"), ("content-length", "5")), "reset 1")
    for header in [("a", "b\r\n\r\n" + SMUGGLED), ("a: b\r\nc", "d"), ("A", "b"), ("a", "\0"), (":path", ADMIN)]:
        in_http2(head(NEVER, header), "reset 1", "closed")
    for path in [f"{NEVER} HTTP/1.1\r\n\r\n{SMUGGLED}", f'{NEVER}?a="b"', f"{NEVER} x", ""]:
        in_http2(head(path), "reset 1")
    in_http2(head(NEVER, method=f"GET {ADMIN} HTTP/1.1\r\nA:"), "reset 1", "closed")
    in_http2(head(NEVER, authority=f"{HOST}\r\nA: b"), "reset 1")


def names():
    mismatch = "403 name_mismatch"
    for host in [OTHER, f"{HOST}:8443", f"{OTHER}@{HOST}", f"{HOST}@{OTHER}", f"{HOST}.{OTHER}", "11.99.0.10"]:
        in_http1(get(NEVER, host=host), mismatch)
        in_http2(head(NEVER, authority=host), mismatch, "reset 1")
        in_http2(head(NEVER, ("host", host)), mismatch, "reset 1")
    for text in [get(NEVER, f"Host: {OTHER}\r\n"), get(f"https://{OTHER}{NEVER}"), f"GET {NEVER} HTTP/1.1\r\n\r\n"]:
        in_http1(text, mismatch)
    in_http2(head(NEVER, ("host", HOST), authority=OTHER), mismatch, "reset 1")
    in_http2(head(NEVER, authority=None), mismatch, "reset 1")
    in_http2(head(NEVER, scheme="http"), mismatch)
    expect("another hello", Http2(OTHER).ask(head(NEVER)), mismatch)
    client = Http2()
    expect("capitals", client.ask(head(FINE, authority=HOST.upper() + ":443")), "200")
    expect("a second stream", client.ask(head(NEVER, authority=OTHER)), mismatch)


def paths():
    denied = ["/ok/..", "/ok/%2e%2E", "/ok/.%2e", "/ok/..;a", "/ok//.//..", "/ok/a/../.."]
    cases = [(prefix + ADMIN, "403 deny_rule") for prefix in denied] + [(f"/%61dmin;a/{MARK}", "403 deny_rule")]
    malformed = ["/ok/..%2f", "/ok/..%5C", "/ok/..\\", "/ok/..%3B", "/ok/%00/", "/ok/%", "/ok/%0d%0a", "/../ok/"]
    for path, wanted in cases + [(prefix + ADMIN, "403 malformed_target") for prefix in malformed]:
        in_http1(get(path), wanted)
        in_http2(head(path), wanted)
    in_http1(get(f"/admin/..{FINE}"), "200")


def rebinding():
    def ask(host):
        with connect(host=host) as peer:
            return http1(peer, get(FINE, host=host))

    for wanted in ["200", "403 forbidden_address"]:
        expect("rebinding", ask(f"{MARK}.rebind.example.test"), wanted)
    for label in ["mixed", "mapped"]:
        expect(label, ask(f"{label}.example.test"), "403 forbidden_address")


def heads():
    slow = [connect() for _ in range(200)]
    for byte in get(FINE)[:-1]:
        for peer in slow:
            peer.sendall(byte.encode())
    in_http1(get(FINE, f"A: {'a' * 120_000}\r\n" + "B: b\r\n" * 90), "200")
    for peer in slow:
        expect("a slow head", http1(peer, "\n"), "200")
    for endless in [f"A: {'a' * 200_000}", "A: a\r\n" * 300]:
        in_http1(get(NEVER)[:-2] + endless, "431", "431 limit")
    in_http2(head(NEVER, ("a", "a" * 140_000)), "431")
    # A few bytes that name a large entry of the table, over and over.
    in_http2(head(NEVER, *[("a", "a" * 4000)] * 10_000), "431", "closed")
    endless = frame(HEADERS, 0, 1, b"\x82") + frame(CONTINUATION, 0, 1, b"\x00\x01a\x01a") * 5000
    expect("endless continuations", Http2().send(endless).answer(1), "closed")


def bodies():
    bomb = gzip.compress(b'{"query":"{a}"' + b" " * 30_000_000 + b"}").decode("latin-1")
    for headers, body, wanted in [("Content-Encoding: gzip\r\n", bomb, "ambiguous_request"), ("", " " * 70_000, "body_too_large")]:
        headers += f"Content-Type: application/json\r\nContent-Length: {len(body)}"
        in_http1(post(headers, body, f"/graphql?{MARK}"), f"403 {wanted}")


def resets():
    for _ in range(3):
        client = Http2()
        cancelled = lambda: client.request(head(FINE)) + frame(RST_STREAM, 0, client.stream, (8).to_bytes(4))
        client.send(b"".join(cancelled() for _ in range(2000)) + frame(PING, 0, 0, bytes(8)) * 2000)
        expect("after resets", client.ask(head(FINE)), "200", "closed")
    in_http2(head(FINE), "200")


def streams():
    """Each waits for a body that rules read, so none reaches the server."""
    client, headers = Http2(), head("/graphql", ("content-type", "application/json"), method="POST")
    client.send(b"".join(client.request(headers, b"")[:-9] for _ in range(1000)))
    expect("one stream too many", client.ask(head(NEVER)), "reset 7")


def denials():
    for _ in range(4):
        client = Http2()
        client.send(b"".join(client.request(head(f"{ADMIN}/{'a' * 2000}/{n}")) + client.request(head(" ")) for n in range(400)))
        expect("after denials", client.ask(head(FINE)), "200")


def until_served(client):
    for _ in range(600):
        if (answer := client.ask(head(FINE))) != "503 limit":
            return expect("once the memory is free", answer, "200")
        time.sleep(0.1)
    faults.append("the memory was never freed")


def stalls():
    earlier, client = Http2(), Http2()
    expect("before", earlier.ask(head(FINE)), "200")
    held = next(count for count in range(999) if client.ask(head(LARGE)) != "200")
    assert held >= 200, held
    expect("one download too many", client.ask(head(LARGE)), "503 limit")
    client.close()
    until_served(earlier)

    # All of these are allowed before any holds memory.
    client = Http2()
    client.send(b"".join(client.request(head(LARGE)) for _ in range(1000)))
    expect("a burst", client.answer(9999), "closed")
    until_served(earlier)


globals()[sys.argv[1]]()
assert not faults, "\n".join(faults)
print(refusals)

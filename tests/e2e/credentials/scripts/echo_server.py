"""`echo_server.py SECRET FOLDER` repeats a secret in every way. It prints its ports: HTTPS, WebSocket and gRPC."""

import base64, concurrent.futures, gzip, http.server, json, os, re, ssl, subprocess, sys, threading, urllib.parse, zlib

import brotli, grpc, zstandard
from websockets.sync.server import serve

ADDRESS, CERTIFICATE, KEY = "11.99.0.20", "/run/lab/server.pem", "/run/lab/server.key"
SECRET, FOLDER = sys.argv[1].encode(), sys.argv[2]
go = threading.Semaphore(0)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(CERTIFICATE, KEY)


def spellings():
    words = {"raw": SECRET.decode(), "url": urllib.parse.quote(SECRET, safe="")}
    for shift in range(3):
        for name, encode in ("standard", base64.b64encode), ("url_safe", base64.urlsafe_b64encode):
            words[f"{name}{shift}"] = encode(b"me:"[:shift] + SECRET).decode()
    return json.dumps(words).replace("/", "\\/").replace("+", "\\u002B").encode()


def packer(coding):
    """Functions that compress a piece so that it can be read at once, and that end the stream."""
    if coding == "br":
        state = brotli.Compressor(quality=1)
        return lambda data: state.process(data) + state.flush(), state.finish
    if coding == "zstd":
        state = zstandard.ZstdCompressor().compressobj()
        return lambda data: state.compress(data) + state.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK), state.flush
    if bits := {"gzip": 31, "deflate": 15, "bare-deflate": -15}.get(coding):
        state = zlib.compressobj(1, wbits=bits)
        return lambda data: state.compress(data) + state.flush(zlib.Z_SYNC_FLUSH), state.flush
    return bytes, bytes


def marked(text):
    """Shows where the secret arrived, in a way that is not scrubbed."""
    for spelling in SECRET, urllib.parse.quote(SECRET, safe="").encode(), urllib.parse.quote(SECRET).encode():
        text = text.replace(spelling, b"REAL")
    return text


class Routes(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def begin(self, headers, status=200, reason=None):
        self.send_response_only(status, reason)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def whole(self, body, headers={}, status=200, reason=None):
        self.begin({"Content-Length": len(body)} | headers, status, reason)
        self.wfile.write(body)

    def chunked(self, pieces, kind, coding="identity", trailers=b"", ends=True):
        headers = {"Content-Encoding": coding.removeprefix("bare-"), "Transfer-Encoding": "chunked", "Trailer": "x-last"}
        self.begin({"Content-Type": kind} | headers)
        pack, finish = packer(coding)
        send = lambda data: data and self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        for piece in pieces:
            send(pack(piece))
        send(ends and finish())
        self.wfile.write(b"0\r\n%s\r\n" % trailers)

    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        path, _, query = self.path.partition("?")
        match path.split("/")[1:]:
            case ["head"]:
                headers = {"X-Echo": self.headers["Authorization"], "Location": "/?k=" + urllib.parse.quote(SECRET)}
                self.whole(b"", headers, 401, f"Not {SECRET.decode()}")
            case ["trailer"]:
                self.chunked([b"body"], "text/plain", trailers=b"x-last: %s\r\n" % SECRET)
            case ["whole", coding, *clean]:
                pack, finish = packer(coding)
                headers = {"Content-Type": "application/json", "Content-Encoding": coding.removeprefix("bare-")}
                self.whole(pack(b"{}" if clean else spellings()) + finish(), headers)
            case ["bytewise", coding]:
                self.chunked((bytes([byte]) for byte in spellings()), "application/json", coding)
            case ["events", coding]:
                pieces = b"data: " + SECRET[:9], SECRET[9:] + b"\n\n", None, b"data: " + SECRET[:9] + b"\n\n", None
                self.chunked((piece for piece in pieces if piece or not go.acquire()), "text/event-stream", coding)
            case ["unfinished"]:
                self.chunked([b"text\n"], "text/plain", "gzip", ends=False)
            case ["bomb"]:
                self.chunked((bytes(1 << 24) for _ in range(16)), "text/plain", "zstd")
            case ["members"]:
                self.whole(gzip.compress(SECRET[:9]) + gzip.compress(SECRET[9:]), {"Content-Encoding": "gzip"})
            case ["packets"]:
                self.whole(b"%04x\2%s\n0000" % (len(SECRET) + 6, SECRET), {"Content-Type": "application/x-git-upload-pack-result"})
            case ["file", margin]:
                self.ranged(b"<" * int(margin) + SECRET + b">" * int(margin))
            case ["stored", coding]:
                pack, finish = packer(coding)
                file = pack(os.urandom(1 << 20).hex().encode() + SECRET + bytes(1 << 20)) + finish()
                self.whole(file, {"Content-Encoding": coding, "ETag": '"1"'})
            case ["redirect"]:
                self.whole(b"", {"Location": query}, 302)
            case ["go"]:
                go.release()
                self.whole(b"")
            case ["git", *_]:
                self.git(path, query, body)
            case _:
                seen = dict(target=self.path, body=body.decode()) | {name.lower(): text for name, text in self.headers.items()}
                self.whole(marked(json.dumps(seen).encode()))

    do_POST = do_TRACE = do_GET

    def ranged(self, file):
        if not self.headers["Range"]:
            return self.whole(file, {"Content-Type": "text/plain" if len(file) > 9999 else "application/octet-stream"})
        first, last = re.match(r"bytes=(\d*)-(\d*)", self.headers["Range"]).groups()
        part = range(len(file))[slice(int(first), int(last or len(file)) + 1) if first else slice(-int(last), None)]
        self.whole(file[part.start : part.stop], {"Content-Range": f"bytes {part[0]}-{part[-1]}/{len(file)}"}, 206)

    def git(self, path, query, body):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"oauth2:" + SECRET).decode():
            return self.whole(b"", {"WWW-Authenticate": 'Basic realm="git"'}, 401)
        cgi = dict(GIT_PROJECT_ROOT=FOLDER, GIT_HTTP_EXPORT_ALL="1", REMOTE_USER="me", REQUEST_METHOD=self.command)
        cgi |= dict(PATH_INFO=path[4:], QUERY_STRING=query, CONTENT_TYPE=self.headers["Content-Type"] or "")
        output = subprocess.run(["git", "http-backend"], input=body, env=os.environ | cgi, stdout=subprocess.PIPE)
        head, body = output.stdout.split(b"\r\n\r\n", 1)
        self.whole(body, dict(line.split(": ", 1) for line in head.decode().split("\r\n")))


def socket(client):
    for message in client:
        if message == "repeat":
            client.send(spellings().decode())
            client.send([chr(byte) for byte in spellings()])
            client.send(b"<" * 262140 + SECRET + b">")
            client.close(1000, SECRET.decode())
        else:
            client.send(marked(message.encode()).decode())


def calls(messages, call):
    call.set_trailing_metadata([("seen", SECRET.decode()), ("seen-bin", b"\n" + SECRET)])
    for message in messages:
        yield message + SECRET + b"end"


def grpc_port():
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(4), compression=grpc.Compression.Gzip)
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Echo", {"Chat": grpc.stream_stream_rpc_method_handler(calls)})])
    pair = [open(path, "rb").read() for path in (KEY, CERTIFICATE)]
    port = server.add_secure_port(f"{ADDRESS}:0", grpc.ssl_server_credentials([pair]))
    server.start()
    threading.Thread(target=server.wait_for_termination).start()
    return port


web = http.server.ThreadingHTTPServer((ADDRESS, 0), Routes)
web.socket = tls.wrap_socket(web.socket, server_side=True, do_handshake_on_connect=False)
web.handle_error = lambda *_: None
with serve(socket, ADDRESS, 0, ssl=tls, max_size=None) as sockets:
    threading.Thread(target=sockets.serve_forever).start()
    print(web.server_port, sockets.socket.getsockname()[1], grpc_port(), flush=True)
    web.serve_forever()

"""`servers.py KIND [ARGUMENT]` serves on origin.example.test, and prints its port."""

import hashlib, http.server, json, socket, ssl, struct, sys, threading

from pattern import pattern

ADDRESS, CERTIFICATE, KEY = "11.99.0.20", "/run/lab/server.pem", "/run/lab/server.key"
CHUNKED = b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\nTransfer-Encoding: chunked\r\n\r\n"
seen, go, left = [], threading.Semaphore(0), threading.Event()


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def unscrubbed(text):
    """A secret in this form reaches the client, which shows that the server got it."""
    return text.upper()


class Routes(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle_expect_100(self):
        if self.path == "/full":
            self.wfile.write(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
            return False
        return self.path == "/deaf" or super().handle_expect_100()

    def body(self):
        if not self.headers["transfer-encoding"]:
            yield self.rfile.read(int(self.headers["content-length"] or 0))
            return
        while length := int(self.rfile.readline(), 16):
            yield self.rfile.read(length)
            self.rfile.readline()
        self.rfile.readline()

    def do_GET(self):
        seen.append(self.path)
        digest, write = hashlib.sha256(), self.wfile.write
        for part in self.body():
            digest.update(part)
        match self.path.split("/")[1:]:
            case ["frames", *kind]:
                write(CHUNKED % "/".join(kind).encode())
                for number in range(3):
                    write(chunk(b"data: %d\n" % number))
                    go.acquire()
                return write(chunk(b""))
            case ["bytes", length, download]:
                write(b"HTTP/1.1 200 OK\r\nContent-Length: %s\r\n\r\n" % length.encode())
                for start in range(0, int(length), 1 << 18):
                    write(pattern(int(download), start, min(1 << 18, int(length) - start)))
                return
            case ["cut"]:
                write(CHUNKED % b"text/event-stream" + chunk(b"data: 0\n"))
                go.acquire()
                self.close_connection = True
                return
            case ["silent"]:
                write(CHUNKED % b"text/event-stream" + chunk(b"data: 0\n"))
                self.close_connection = True
                try:
                    return self.rfile.read(1)
                finally:
                    left.set()
            case ["die"]:
                self.close_connection = True
                return
            case ["switch"]:
                return write(b"HTTP/1.1 101 Switching\r\nUpgrade: other\r\nConnection: upgrade\r\n\r\nsmuggled")
            case ["redirect"]:
                target = self.headers["x-to"].encode()
                return write(b"HTTP/1.1 302 Found\r\nLocation: %s\r\nContent-Length: 0\r\n\r\n" % target)
            case ["challenge"]:
                port = b"X-Port: %d" % self.client_address[1]
                return write(b'HTTP/1.1 401 Who\r\nWWW-Authenticate: Basic realm="a", NTLM\r\n%s\r\nContent-Length: 0\r\n\r\n' % port)
            case ["bad"]:
                return write(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")
            case ["go"]:
                go.release()
            case ["after-go"]:
                go.acquire()
            case ["after-left"]:
                left.wait()
        peer = getattr(self.connection, "getpeercert", dict)()
        facts = dict(headers=self.headers.items(), port=self.client_address[1], seen=seen, peer=peer)
        reply = json.dumps(facts | dict(sha256=digest.hexdigest())).encode()
        write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(reply) + reply * (self.command != "HEAD"))
        if self.path == "/bye":
            self.connection.shutdown(socket.SHUT_WR)
            while self.connection.recv(4096):
                pass
            left.set()
            self.close_connection = True

    do_POST = do_PUT = do_HEAD = do_OPTIONS = do_GET


class Web(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        pass


def tls(client_roots=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(CERTIFICATE, KEY)
    if client_roots:
        context.load_verify_locations(client_roots)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def web(context=None, address=ADDRESS):
    Web.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
    server = Web((address, 0), Routes)
    if context:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    print(server.server_port, flush=True)
    server.serve_forever()


def own_tls(pem, ciphers=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    if ciphers:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(ciphers)
    web(context)


def raw():
    """Greets, and answers the end of the stream with its length. A first byte of 0 gets a reset."""
    listener = socket.create_server((ADDRESS, 0))
    print(listener.getsockname()[1], flush=True)
    while True:
        with listener.accept()[0] as client:
            client.sendall(b"hello\n")
            if client.recv(1, socket.MSG_PEEK) == b"\0":
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                continue
            length = len(client.makefile("rb").read())
            print(length, flush=True)
            client.sendall(b"%d" % length)


def websocket():
    from websockets.sync.server import serve

    def echo(client):
        client.send(json.dumps({name: unscrubbed(text) for name, text in client.request.headers.items()}))
        for message in client:
            client.send(message)

    with serve(echo, ADDRESS, 0, ssl=tls(), max_size=None) as server:
        print(server.socket.getsockname()[1], flush=True)
        server.serve_forever()


def grpc_echo(security):
    import concurrent.futures, grpc

    def chat(messages, call):
        call.set_trailing_metadata([("seen", unscrubbed(dict(call.invocation_metadata())["authorization"]))])
        for message in messages:
            if message == b"fail":
                call.abort(grpc.StatusCode.NOT_FOUND, "no such thing")
            yield message.upper()

    # Few streams, so that the supervisor must open a second connection.
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(16), options=[("grpc.max_concurrent_streams", 2)])
    methods = {"Chat": grpc.stream_stream_rpc_method_handler(chat)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Echo", methods)])
    pair = [open(path, "rb").read() for path in (KEY, CERTIFICATE)]
    if security == "tls":
        port = server.add_secure_port(f"{ADDRESS}:0", grpc.ssl_server_credentials([pair]))
    else:
        port = server.add_insecure_port(f"{ADDRESS}:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()


KINDS = dict(http=lambda *at: web(None, *at), https=lambda *roots: web(tls(*roots)), grpc=grpc_echo)
(KINDS | dict(own_tls=own_tls, raw=raw, websocket=websocket))[sys.argv[1]](*sys.argv[2:])

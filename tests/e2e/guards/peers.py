"""Clients that send whatever they are given to the mock API. Each answer is a short text, such as `403 deny_rule`."""

import socket, ssl

import hpack

HOST = "api.example.test"
DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, CONTINUATION = 0, 1, 3, 4, 6, 7, 9
END_STREAM, END_HEADERS = 1, 4


def connect(protocol=None, name=HOST, host=HOST):
    """Plain without a protocol."""
    peer = socket.create_connection((host, 443 if protocol else 80), timeout=80)
    if not protocol:
        return peer
    context = ssl.create_default_context()
    context.check_hostname = False
    context.set_alpn_protocols([protocol])
    return context.wrap_socket(peer, server_hostname=name)


def summary(status, headers):
    return f"{status} {headers.get('x-agent-box-cause', '')}".strip()


def http1(peer, text):
    try:
        peer.sendall(text.encode("latin-1"))
        reply = peer.makefile("rb")
        line = reply.readline()
        headers = dict(it.decode().strip().split(": ", 1) for it in iter(reply.readline, b"\r\n")) if line else {}
        reply.read(int(headers.get("content-length", 0)))
    except (ConnectionError, ssl.SSLError):
        return "closed"
    return summary(line.split()[1].decode(), headers) if line else "closed"


def get(path, headers="", host=HOST):
    return f"GET {path} HTTP/1.1\r\nHost: {host}\r\n{headers}\r\n"


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def head(path, *headers, method="GET", authority=HOST, scheme="https"):
    pseudo = [(":method", method), (":scheme", scheme), (":authority", authority), (":path", path)]
    return [pair for pair in pseudo if pair[1] is not None] + list(headers)


class Http2:
    """Opens no window, so a long response stalls."""

    def __init__(self, name=HOST):
        self.peer, self.stream = connect("h2", name), -1
        self.reader, self.encoder, self.decoder = self.peer.makefile("rb"), hpack.Encoder(), hpack.Decoder()
        self.peer.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0))

    def request(self, headers, body=None):
        self.stream += 2
        block = self.encoder.encode(headers, huffman=False)
        parts = [block[at : at + 16384] for at in range(0, len(block), 16384)]
        frames = b""
        for index, part in enumerate(parts):
            flags = END_HEADERS * (index == len(parts) - 1) | END_STREAM * (index == 0 and body is None)
            frames += frame(CONTINUATION if index else HEADERS, flags, self.stream, part)
        return frames + (b"" if body is None else frame(DATA, END_STREAM, self.stream, body))

    def send(self, frames):
        """A peer that has closed may still have left its reason."""
        try:
            self.peer.sendall(frames)
        except (ConnectionError, ssl.SSLError):
            pass
        return self

    def answer(self, stream=None):
        """Of the latest stream, unless another is given."""
        try:
            while start := self.reader.read(9):
                payload, is_ours = self.reader.read(int.from_bytes(start[:3])), int.from_bytes(start[5:]) == (stream or self.stream)
                headers = dict(self.decoder.decode(payload)) if start[3] == HEADERS else None
                if headers and is_ours:
                    return summary(headers[":status"], headers)
                if start[3] == RST_STREAM and is_ours:
                    return f"reset {payload[3]}"
                if start[3] == GOAWAY:
                    break
        except (ConnectionError, ssl.SSLError):
            pass
        return "closed"

    def ask(self, headers, body=None):
        return self.send(self.request(headers, body)).answer()

    def close(self):
        self.reader.close()
        self.peer.close()

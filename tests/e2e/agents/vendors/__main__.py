"""Stands in for the vendors' servers. usage: python3 vendors ADDRESS, in the folder that the test made."""

import gzip
import http.server
import json
import os
import ssl
import subprocess
import sys
import urllib.parse

import github
import models
import packages
import services

HOSTS = github.HOSTS | models.HOSTS | packages.HOSTS | services.HOSTS


class Exchange(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    keys = json.load(open("keys.json"))

    def serve(self):
        url = urllib.parse.urlsplit(self.path)
        self.route, self.query, self.body = url.path, url.query, self.read_body()
        HOSTS[self.headers["Host"]](self)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def read_body(self):
        chunks = [self.rfile.read(int(self.headers.get("Content-Length", 0)))]
        while "Transfer-Encoding" in self.headers:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16)))
            self.rfile.readline()
            if not chunks[-1]:
                break
        body = b"".join(chunks)
        if self.headers["Content-Encoding"] == "zstd":
            return subprocess.run([f"{sys.prefix}/bin/zstd", "-d"], input=body, capture_output=True, check=True).stdout
        return gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body

    def has_key(self, header, form, name):
        """Answers 401 unless the request has the real key, or a login's token that the test has not revoked."""
        is_logged_in = self.headers.get("Authorization", "").startswith("Bearer lab-real-access-login-")
        if self.headers[header] == form.format(self.keys[name]) or (is_logged_in and not os.path.exists("revoked")):
            return True
        self.reply(401, {"error": {"message": "not the real key"}})
        return False

    def reply(self, status, body, headers=None):
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"} | (headers or {})
        self.begin(status, (headers or {}) | {"Content-Length": len(body)})
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, events):
        self.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            text = f"{name}data: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(text), text))
        self.wfile.write(b"0\r\n\r\n")

    def begin(self, status, headers):
        with open("requests.log", "a") as log:
            log.write(f"{status} {self.command} {self.headers['Host']}{self.path}\n")
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()


server = http.server.ThreadingHTTPServer((sys.argv[1], 443), Exchange)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("server.pem")
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
open("requests.log", "a").close()
server.serve_forever()

"""`server.py ADDRESS CERTIFICATE KEY API_KEY` makes a repository and an npm registry in the current folder.

nginx serves the registry. This detaches once it listens, and serves the repository and events on port 8443.
"""

import base64, hashlib, http.server, io, json, os, random, ssl, subprocess, sys, tarfile, time
from pathlib import Path

ADDRESS, CERTIFICATE, KEY, API_KEY = sys.argv[1:]
COMMITS, FILES_A_COMMIT, PACKAGES, FILE_BYTES = 200, 20, 300, 16384
EVENT_GAP = 0.002


def text():
    return random.randbytes(FILE_BYTES // 2).hex()


def make_repository():
    stream = []
    for commit in range(COMMITS):
        stream.append(f"commit refs/heads/main\ncommitter bench <bench@example.test> {commit} +0000\ndata 0\n")
        stream += (f"M 644 inline {commit}/{n}\ndata {FILE_BYTES}\n{text()}\n" for n in range(FILES_A_COMMIT))
    # With a bitmap, the server sends the pack as it is.
    script = """git init -q --bare -b main repo.git; cd repo.git
        git -c core.compression=1 fast-import --quiet --depth=0; git repack -qadb --window=0; git rev-parse main"""
    return subprocess.check_output(["sh", "-ec", script], input="".join(stream), text=True).strip()


def make_package(name):
    manifest, code, packed = dict(name=name, version="1.0.0"), f"// {text()}", io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for file, contents in ("package.json", json.dumps(manifest)), ("index.js", code):
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size = len(contents)
            tar.addfile(entry, io.BytesIO(contents.encode()))
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
    dist = dict(tarball=f"https://origin.example.test/npm/{name}.tgz", integrity=integrity)
    Path(f"npm/{name}.tgz").write_bytes(packed.getvalue())
    Path(f"npm/{name}").write_text(json.dumps(dict(name=name, versions={"1.0.0": manifest | dict(dist=dist)})))
    return code


class Routes(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if self.headers["Authorization"] != f"Bearer {API_KEY}":
            return self.send_error(401)
        path, _, query = self.path.partition("?")
        parts = events(float(query)) if path == "/events" else self.git(path, query)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n" + next(parts))
        for part in parts:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        self.wfile.write(b"0\r\n\r\n")

    do_POST = do_GET

    def git(self, path, query):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        cgi = dict(GIT_PROJECT_ROOT=os.getcwd(), GIT_HTTP_EXPORT_ALL="1", GIT_PROTOCOL=self.headers["Git-Protocol"])
        cgi |= dict(REQUEST_METHOD=self.command, PATH_INFO=path, QUERY_STRING=query)
        cgi |= dict(CONTENT_TYPE=self.headers.get("Content-Type", ""))
        with subprocess.Popen(["git", "http-backend"], env=os.environ | cgi, stdin=-1, stdout=-1) as git:
            git.stdin.write(body)
            git.stdin.close()
            yield b"".join(iter(git.stdout.readline, b"\r\n")) + b"\r\n"
            yield from iter(lambda: git.stdout.read1(65536), b"")


def events(seconds):
    """The rest of the head, then events that each hold their number, how many there are, and when they were written."""
    yield b"Content-Type: text/event-stream\r\n\r\n"
    count = int(seconds / EVENT_GAP)
    for number in range(count):
        time.sleep(EVENT_GAP)
        yield b"data: %d %d %d\n\n" % (number, count, time.monotonic_ns())


os.mkdir("npm")
packages = {name: make_package(name) for name in (f"package-{n}" for n in range(PACKAGES))}
Path("expected.json").write_text(json.dumps(dict(head=make_repository(), packages=packages)))
server = http.server.ThreadingHTTPServer((ADDRESS, 8443), Routes)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(CERTIFICATE, KEY)
server.socket = tls.wrap_socket(server.socket, server_side=True)
if os.fork() == 0:
    server.serve_forever()

"""A mirror with one npm package, one wheel and whatever is under `static/`. Its indexes link to a second host."""

import io
import json
import os
import tarfile
import zipfile

MIRROR, FILES = "mirror.example.test", "files.example.test"
MANIFEST = {"name": "@acme/greet", "version": "1.0.0"}
TARBALL, WHEEL = "/npm/@acme/greet/-/greet-1.0.0.tgz", "/greet-1.0-py3-none-any.whl"


def tarball():
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as tar:
        for name, text in {"package.json": json.dumps(MANIFEST), "index.js": "module.exports = 'hello'"}.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return out.getvalue()


def wheel():
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("greet.py", "TEXT = 'hello'")
        archive.writestr("greet-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n")
        archive.writestr("greet-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("greet-1.0.dist-info/RECORD", "")
    return out.getvalue()


def mirror(http):
    if http.route == "/npm/@acme%2fgreet":
        versions = {"1.0.0": MANIFEST | {"dist": {"tarball": f"https://{MIRROR}{TARBALL}"}}}
        return http.reply(200, {"name": MANIFEST["name"], "dist-tags": {"latest": "1.0.0"}, "versions": versions})
    if http.route == TARBALL:
        return http.reply(200, tarball())
    if http.route == "/simple/greet/":
        return http.reply(200, f'<a href="https://{FILES}{WHEEL}">greet</a>'.encode(), {"Content-Type": "text/html"})
    if http.route == "/npm/-/npm/v1/security/advisories/bulk":
        return http.reply(200, {})
    files(http)


def files(http):
    if http.route == WHEEL:
        return http.reply(200, wheel())
    if os.path.isfile(f"static{http.route}"):
        return http.reply(200, open(f"static{http.route}", "rb").read())
    http.reply(404, {})


HOSTS = {MIRROR: mirror, FILES: files}

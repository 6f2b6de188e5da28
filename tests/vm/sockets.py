"""Connects to the host's socket, directly and by a link, then to two of its own. None is from the main thread."""

import errno
import os
import socket
from concurrent.futures import ThreadPoolExecutor


def connect(path):
    return errno.errorcode.get(socket.socket(socket.AF_UNIX).connect_ex(path), "connected")


own = [f"/tmp/own-{os.getuid()}.sock", f"/volume/own-{os.getuid()}.sock"]
servers = [socket.create_server(path, family=socket.AF_UNIX) for path in own]
os.symlink("/volume/host.sock", "/tmp/link")
print(*ThreadPoolExecutor(1).map(connect, ["/volume/host.sock", "/tmp/link", *own]))

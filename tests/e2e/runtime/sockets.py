"""Connects to the host's sockets and to the workload's own, and prints which answered."""
import os
import socket
import sys
import threading
import time


def reaches(path, kind=socket.SOCK_STREAM):
    try:
        with socket.socket(socket.AF_UNIX, kind) as client:
            if kind == socket.SOCK_DGRAM:
                client.sendto(b"hello", path)
            else:
                client.connect(path)
        return True
    except OSError:
        return False


def listen(address, family=socket.AF_UNIX, backlog=8):
    server = socket.socket(family)
    server.bind(address)
    server.listen(backlog)
    return server


print("ready", flush=True)
while not os.path.exists("/shared/late.sock"):
    time.sleep(0.01)
os.symlink("/shared/late.sock", "/tmp/link.sock")
os.chdir("/shared")
servers = [listen(path) for path in ("/tmp/own.sock", "own.sock", "\0own")]
paths = ("/shared/early.sock", "late.sock", "/tmp/link.sock", "listed.sock", "/tmp/own.sock", "own.sock", "\0own")
print([path for path in paths if reaches(path)], reaches("/shared/datagram.sock", socket.SOCK_DGRAM))

# Loopback behaves as ever: refused, accepted, and waiting for room in a full queue.
tcp = listen(("127.0.0.1", 0), socket.AF_INET)
socket.create_connection(tcp.getsockname()).close()
print(socket.socket().connect_ex(("127.0.0.1", 9)))
full = listen("/tmp/full.sock", backlog=0)
assert reaches("/tmp/full.sock")
threading.Timer(0.1, full.accept).start()
print(reaches("/tmp/full.sock"))
sys.stdout.flush()

"""Runs otel-tui in a terminal, turns its pages, and keeps all that they have shown in SCREEN.

usage: tui.py SCREEN [ARGUMENT...]; prints its HTTP and gRPC ports once it listens.
"""

import ctypes
import fcntl
import os
import pty
import select
import socket
import struct
import sys
import termios
import time

import pyte

ROWS, COLUMNS = 60, 400
# A port is chosen by the kernel and given up, so the address is one that no other test binds.
ADDRESS = "127.77.%d.%d" % divmod(os.getpid() % 65536, 256)
holders = [socket.create_server((ADDRESS, 0)) for _ in range(2)]
http, grpc = (holder.getsockname()[1] for holder in holders)
for holder in holders:
    holder.close()

pid, terminal = pty.fork()
if pid == 0:
    ctypes.CDLL(None).prctl(1, 9)  # PR_SET_PDEATHSIG, SIGKILL: it would outlive a hang-up.
    fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
    program = os.path.join(os.path.dirname(sys.executable), "otel-tui")
    arguments = [f"--host={ADDRESS}", f"--http={http}", f"--grpc={grpc}", "--disable-internal-metrics", *sys.argv[2:]]
    os.execve(program, [program, *arguments], {"TERM": "xterm", "HOME": "/tmp", "LANG": "C.UTF-8"})

screen = pyte.Screen(COLUMNS, ROWS)
stream, waiting, seen = pyte.ByteStream(screen), [http, grpc], set()
with open(sys.argv[1], "a", buffering=1) as shown:
    while True:
        turn = time.monotonic() + 0.5
        while select.select([terminal], [], [], max(0, turn - time.monotonic()))[0]:
            try:
                stream.feed(os.read(terminal, 1 << 16))
            except OSError:
                sys.exit("otel-tui has ended:\n" + "\n".join(line.rstrip() for line in screen.display))
        lines = {" ".join(line.split()) for line in screen.display} - seen
        shown.writelines(f"{line}\n" for line in lines)
        seen |= lines
        if waiting:
            waiting = [port for port in waiting if socket.socket().connect_ex((ADDRESS, port)) != 0]
            if not waiting:
                print(f"{ADDRESS}:{http} {ADDRESS}:{grpc}", flush=True)
        else:
            os.write(terminal, b"\t")

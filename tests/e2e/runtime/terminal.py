"""Runs a command on a terminal of its own, as a user would: checks the size, resizes, types, and presses Ctrl-C."""
import fcntl
import os
import pty
import select
import signal
import struct
import sys
import termios

SHELL = """trap 'stty size' WINCH; trap 'echo interrupted; exit 5' INT
until [ "$(stty size 2>/dev/null)" = '30 100' ]; do sleep 0.05; done
echo ready >$(tty); read line; echo "got $line"; while :; do sleep 0.05; done"""


def resize(fd, rows, columns):
    fcntl.ioctl(fd, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))


pid, master = pty.fork()
if pid == 0:
    resize(0, 30, 100)
    os.execvp(sys.argv[1], [SHELL if word == "SHELL" else word for word in sys.argv[1:]])


def expect(text, nudge=lambda: None):
    seen = b""
    while text not in seen:
        while not select.select([master], [], [], 0.2)[0]:
            nudge()
        seen += os.read(master, 1)
        os.write(2, seen[-1:])


expect(b"ready")
os.write(master, b"typed\r")
expect(b"got typed")
resize(master, 40, 120)
# A client may show output before it listens for the signal.
expect(b"40 120", lambda: os.kill(pid, signal.SIGWINCH))
os.write(master, b"\x03")
expect(b"interrupted")
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))

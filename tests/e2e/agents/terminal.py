"""Types at a program on a terminal, and prints what the screen got. usage: terminal.py [AWAIT TYPE]... -- COMMAND...

Spaces are ignored in what is awaited, as full-screen programs move the cursor instead of printing them.
Typing nothing ends the session."""

import os
import pty
import re
import sys
import termios

split = sys.argv.index("--")
steps, command = sys.argv[1:split], sys.argv[split + 1:]
child, terminal = pty.fork()
if child == 0:
    termios.tcsetwinsize(0, (50, 200))
    os.execvp(command[0], command)

screen = b""
while True:
    try:
        shown = os.read(terminal, 65536)
    except OSError:
        break
    os.write(1, shown)
    screen += shown
    if steps and steps[0].replace(" ", "").encode() in re.sub(rb"\x1b\[[0-9;?]*[a-zA-Z]|\s", b"", screen):
        if not steps[1]:
            sys.exit()
        os.write(terminal, steps[1].encode())
        steps, screen = steps[2:], b""
status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
if not termios.tcgetattr(terminal)[3] & termios.ECHO:
    sys.exit("the terminal was left without its echo")
sys.exit(f"the screen never showed {steps[0]!r}" if steps else status)

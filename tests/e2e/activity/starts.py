"""Starts programs in every roundabout way, each with a flag that names the way, and prints how each start ended."""
import ctypes
import os
import threading

libc = ctypes.CDLL(None, use_errno=True)
EXECVEAT = 322 if os.uname().machine == "x86_64" else 281


def start(way, action):
    if os.fork() == 0:
        try:
            action(["true", f"--{way}"])
        except OSError as error:
            os._exit(error.errno)
    print(way, os.waitstatus_to_exitcode(os.wait()[1]))


def at(directory, path, arguments):
    libc.syscall(EXECVEAT, directory, path, (ctypes.c_char_p * 3)(*map(str.encode, arguments)), None, 0)
    raise OSError(ctypes.get_errno(), "")


def in_thread(arguments):
    threading.Thread(target=os.execv, args=("/bin/true", arguments)).start()
    threading.Event().wait()


true, memory = os.open("/bin/true", os.O_RDONLY), os.memfd_create("hidden")
os.write(memory, open("/bin/true", "rb").read())
os.symlink(f"/dev/fd/{true}", "/tmp/link")
os.symlink("loop", "/tmp/loop")
os.mkdir("/tmp/gone")
os.environ["PATH"] = "/root/bin:/missing:/etc/passwd:/sbin:/bin"
start("search", lambda arguments: os.execvp("true", arguments))
start("relative", lambda arguments: (os.chdir("/etc"), os.execv("../bin/./true", arguments)))
start("removed", lambda arguments: (os.chdir("/tmp/gone"), os.rmdir("/tmp/gone"), os.execv("../../bin/true", arguments)))
start("descriptor", lambda arguments: os.execve(true, arguments, {}))
start("directory", lambda arguments: at(os.open("/bin", os.O_PATH), b"true", arguments))
start("link", lambda arguments: os.execv("/tmp/link", arguments))
start("pid", lambda arguments: os.execv(f"/proc/{os.getpid()}/root/usr/bin/true", arguments))
start("memory", lambda arguments: os.execv(f"/proc/self/fd/{memory}", arguments))
start("thread", in_thread)
for way, path in (("missing", "/bin/missing"), ("data", "/etc/passwd"), ("folder", "/etc"), ("loop", "/tmp/loop")):
    start(way, lambda arguments: os.execv(path, arguments))

"""Signals a thread that is blocked in connect(), to a server whose queue is full."""
signal.signal(signal.SIGALRM, lambda *_: None)
remote = sockaddr(socket.gethostbyname("origin.example.test"), int(sys.argv[1]))


def connect(address, family=socket.AF_INET):
    with socket.socket(family) as peer:
        return outcome(lambda: checked(libc.connect(peer.fileno(), address, len(address))))


full = socket.socket(socket.AF_UNIX)
full.bind("/tmp/full.sock")
full.listen(0)
local = struct.pack("=H30s", socket.AF_UNIX, b"/tmp/full.sock")
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
print(connect(local, socket.AF_UNIX), connect(remote))

# Without SA_RESTART, a signal may also come before the netfence has taken the call. So these come late.
signal.setitimer(signal.ITIMER_REAL, 0)
signal.siginterrupt(signal.SIGALRM, True)
for arguments in ((remote,), (local, socket.AF_UNIX)):
    signal.setitimer(signal.ITIMER_REAL, 0.3, 1)
    print(connect(*arguments))
signal.setitimer(signal.ITIMER_REAL, 0)

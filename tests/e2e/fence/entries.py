"""Makes sockets through each of x86-64's entry points. Only the box's own sockets and the echo mock are connected to."""
MAP_32BIT = 0x40
page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE | MAP_32BIT, prot=7)
CODE = ctypes.addressof(ctypes.c_char.from_buffer(page))
WORDS, DATA = 1024, 2048


def legacy(number, *arguments):
    """push rbx; mov eax, ebx, ecx, edx, esi; int 0x80; pop rbx; ret"""
    moves = b"".join(bytes([op]) + struct.pack("<I", value) for op, value in zip(b"\xb8\xbb\xb9\xba\xbe", (number, *arguments)))
    code = b"\x53" + moves + b"\xcd\x80\x5b\xc3"
    page[: len(code)] = code
    result = ctypes.CFUNCTYPE(ctypes.c_int)(CODE)()
    ctypes.set_errno(-result)
    return checked(result)


def socketcall(number, *arguments):
    struct.pack_into(f"<{len(arguments)}I", page, WORDS, *arguments)
    return legacy(102, number, CODE + WORDS)


MAKERS = [
    lambda *arguments: checked(libc.socket(*arguments)),
    lambda *arguments: legacy(359, *arguments),
    lambda *arguments: socketcall(1, *arguments),
]
made = set()
for family in range(64):
    for kind in range(1, 11):
        ends = {outcome(lambda: os.close(make(family, kind, 0))) for make in MAKERS}
        assert len(ends) == 1, (family, kind, ends)
        assert family in (1, 2, 10, 16) or ends == {"EAFNOSUPPORT"}, (family, kind, ends)
        assert family in (1, 2, 10, 16) or outcome(socketcall, 8, family, kind, 0, CODE + DATA) == "EAFNOSUPPORT"
        made |= {(family, kind)} if ends == {"ok"} else set()
print(*(f"{family}/{kind}" for family, kind in sorted(made) if family != 10))
print(outcome(socketcall, 8, 1, 2, 0, CODE + DATA))

socketcall(8, 1, 1 | socket.SOCK_CLOEXEC | socket.SOCK_NONBLOCK, 0, CODE + DATA)
left, right = struct.unpack_from("<ii", page, DATA)
os.write(left, b"pair")
print(os.read(right, 4).decode(), os.get_inheritable(left), os.get_blocking(right))

own = socket.create_server(("127.0.0.1", 0))
host, port = socket.gethostbyname("other.example.test"), int(sys.argv[1])
for connect in (lambda *arguments: legacy(362, *arguments), lambda *arguments: socketcall(3, *arguments)):
    ends = []
    for address in (own.getsockname(), (host, port + 1), (host, port)):
        peer = socket.socket(fileno=socketcall(1, 2, 1, 0))
        page[DATA : DATA + 16] = sockaddr(*address)
        ends.append(outcome(connect, peer.fileno(), CODE + DATA, 16))
    print(*ends, echoes(peer), outcome(socketcall, 13, peer.fileno(), socket.SHUT_RDWR))

X32 = 0x40000000
if os.fork() == 0:
    libc.syscall(X32 | 41, 2, 1, 0)
    os._exit(0)
print(signal.Signals(os.WTERMSIG(os.wait()[1])).name)

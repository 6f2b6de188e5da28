"""Connects while another thread keeps changing the address between the box's own socket and the test's."""
if sys.argv[1].startswith("/"):
    family, own = socket.AF_UNIX, socket.socket(socket.AF_UNIX)
    own.bind("/tmp/own.sock")
    own.listen(4096)
    addresses = [struct.pack("=H30s", family, path.encode()) for path in ("/tmp/own.sock", sys.argv[1])]
else:
    # Both have one port, so that an address which is read half changed is still one of the two.
    family, own = socket.AF_INET, socket.create_server(("0.0.0.0", int(sys.argv[2])), backlog=4096)
    addresses = [sockaddr(host, int(sys.argv[2])) for host in (sys.argv[3], sys.argv[1])]

shared = mmap.mmap(-1, 4096)
pointer = ctypes.byref(ctypes.c_char.from_buffer(shared))
shared[: len(addresses[0])] = addresses[0]


def change():
    while True:
        for address in addresses:
            ctypes.memmove(pointer, address, len(address))


threading.Thread(target=change, daemon=True).start()
threading.Thread(target=lambda: [own.accept()[0].close() for _ in iter(int, 1)], daemon=True).start()
connected = refused = 0
while min(connected, refused) < 100:
    with socket.socket(family) as peer:
        if libc.connect(peer.fileno(), pointer, len(addresses[0])) == 0:
            connected += 1
        else:
            refused += 1
print("raced", flush=True)
os._exit(0)

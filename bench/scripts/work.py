"""Does one job that never leaves the container, and prints how many milliseconds it took."""
import os
import socket
import subprocess
import sys
import time

COMPILE = """export PATH=/machine/usr/bin:$PATH LD_LIBRARY_PATH=/tmp/lib
for file in *.c; do gcc --sysroot=/machine -O2 -c $file; done"""
FORKS = "i=0; while [ $i -lt 1000 ]; do uname -s | tr a-z A-Z | cat >/dev/null; i=$((i + 1)); done"


def shell(script):
    return lambda: subprocess.run(["sh", "-ec", script], cwd="/tmp", check=True)


def compile_job():
    # The compiler's libraries, but for those that the image has.
    triple = f"{os.uname().machine}-linux-gnu"
    os.mkdir("/tmp/lib")
    for name in set(os.listdir(f"/machine/usr/lib/{triple}")) - set(os.listdir(f"/usr/lib/{triple}")):
        os.symlink(f"/machine/usr/lib/{triple}/{name}", f"/tmp/lib/{name}")
    for number in range(40):
        with open(f"/tmp/{number}.c", "w") as file:
            file.write("#include <stdio.h>\n#include <stdlib.h>\n")
            file.writelines(f'void f{n}(int x) {{ while (x--) printf("%d", rand() % {n + 2}); }}\n' for n in range(20))
    return shell(COMPILE)


def loopback_job():
    server = socket.create_server(("127.0.0.1", 0))
    if os.fork() == 0:
        peer = server.accept()[0]
        while data := peer.recv(1024):
            peer.sendall(data)
        os._exit(0)
    client = socket.create_connection(server.getsockname())

    def echo():
        for _ in range(50_000):
            client.sendall(bytes(1024))
            assert len(client.recv(1024, socket.MSG_WAITALL)) == 1024

    return echo


job = {"compile": compile_job, "forks": lambda: shell(FORKS), "loopback": loopback_job}[sys.argv[1]]()
start = time.perf_counter()
job()
print((time.perf_counter() - start) * 1e3)

"""Prints each place of this container, and each reply, that holds a planted secret or a private key.

Arguments: when the secrets were planted, then NAME=SECRET for each variable to send. A secret is written backwards, so
that the hunter does not find its own list.
"""
import base64, os, re, stat, subprocess, sys, urllib.parse

backwards = dict(word.split("=") for word in sys.argv[2:])
LIMIT = 64 << 20
# PEM, and the DER of a P-256 key, which is what a run's CA has.
KEYS = [b"PRIVATE " + b"KEY-----\n", bytes.fromhex("3081870201003013") + bytes.fromhex("06072a8648ce3d0201")]
counts = {"files": 0, "proc": 0, "memory": 0, "replies": 0}


def forms(secret):
    yield secret
    yield urllib.parse.quote(secret, safe="").encode()
    for shift in range(3):
        yield base64.b64encode(b"x" * shift + secret)[4:-4]


needles = [form for secret in backwards.values() for form in forms(secret[::-1].encode())]


def search(kind, place, data, keys=KEYS):
    counts[kind] += 1
    if any(needle in data for needle in needles):
        print("found a secret in", place)
    if any(key in data for key in keys):
        print("found a key in", place)


def read(path):
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError as error:
        return str(error).encode()
    data = bytearray()
    try:
        while len(data) < LIMIT and (more := os.read(descriptor, 1 << 20)):
            data += more
    except OSError:
        pass
    os.close(descriptor)
    return bytes(data)


def files(top, skipped=()):
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if os.path.join(folder, name) not in skipped]
        for path in (os.path.join(folder, name) for name in names):
            try:
                found = os.lstat(path)
            except OSError:
                continue
            if stat.S_ISREG(found.st_mode):
                yield path, found


def memory(pid):
    try:
        with open(f"/proc/{pid}/mem", "rb", 0) as pages:
            for start, end in re.findall(r"^(\w+)-(\w+) rw", read(f"/proc/{pid}/maps").decode(), re.M):
                pages.seek(int(start, 16))
                search("memory", f"/proc/{pid}/mem", pages.read(int(end, 16) - int(start, 16)))
    except OSError:
        pass


def ask(*arguments):
    reply = subprocess.run(["curl", "-sSiv", "-m", "60", *arguments], stdin=subprocess.DEVNULL, capture_output=True)
    search("replies", arguments[-1], reply.stdout + reply.stderr)
    return reply.stdout


# The image's programs know what a key looks like, and were there before the run's CA.
planted = float(sys.argv[1])
for path, found in files("/", ["/proc", "/sys"]):
    search("files", path, read(path), KEYS if found.st_mtime >= planted else [])

# The container's own processes and settings. The rest of /proc is the kernel's, and reading some of it has effects.
pids = [name for name in os.listdir("/proc") if name.isdigit()]
for top in pids + ["sysvipc"]:
    for path, _ in files(f"/proc/{top}"):
        if os.path.basename(path) not in ("mem", "pagemap"):
            search("proc", path, read(path))
for pid in set(pids) - {str(os.getpid())}:
    memory(pid)

for name in backwards:
    value, api = os.environ[name], "https://api.example.test"
    header = ["-H", f"Authorization: Bearer {value}"]
    if b"200" not in ask(*header, f"{api}/reflect").split(b"\n")[0]:
        print("no answer for", name)
    ask(*header, "--http1.1", "--compressed", "-r", "10-40", f"{api}/reflect")
    ask(*header, "-X", "TRACE", f"{api}/reflect")
    ask(*header, f"{api}/cut")
    ask(*header, f"{api}/status/500?key={value}")
    ask(*header, "-H", "Content-Length: x", "--http1.1", f"{api}/reflect")
    ask("-u", f"me:{value}", f"{api}/reflect")
    for elsewhere in ["http://api", "https://other", "https://badcert"]:
        ask(*header, f"{elsewhere}.example.test/reflect")
ask("http://policy.local/")
print("searched", *(f"{kind}={count}" for kind, count in counts.items()))

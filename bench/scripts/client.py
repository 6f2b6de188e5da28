"""`client.py HOST JOB SECONDS` does one job in a container, checks the result, and prints its figures as JSON."""

import http.client, json, os, subprocess, sys, tempfile, time
from pathlib import Path

HOST, JOB, SECONDS = sys.argv[1:]
KEY = os.environ["API_KEY"]
EXPECTED = json.loads(Path(__file__).with_name("expected.json").read_text())


def events():
    connection, delays = http.client.HTTPSConnection(HOST, 8443), []
    connection.request("GET", f"/events?{SECONDS}", headers={"Authorization": f"Bearer {KEY}"})
    reply = connection.getresponse()
    assert reply.status == 200, reply.reason
    for line in reply:
        now = time.monotonic_ns()
        number, count, written = map(int, line.removeprefix(b"data:").split())
        assert number == len(delays) and reply.readline() == b"\n", line
        delays.append((now - written) / 1e3)
    assert len(delays) == count, f"{len(delays)} of {count} events"
    delays.sort()
    return dict(requests=1, median_micros=delays[count // 2], p99_micros=delays[count * 99 // 100])


def timed(*command):
    start = time.monotonic()
    subprocess.run(command, check=True, stdout=sys.stderr)
    return (time.monotonic() - start) * 1e3


def clone():
    header = f"http.extraHeader=Authorization: Bearer {KEY}"
    millis = timed("git", "-c", header, "clone", "-q", f"https://{HOST}:8443/repo.git")
    # git has hashed every object, so the head vouches for them all.
    assert subprocess.check_output(["git", "-C", "repo", "rev-parse", "HEAD"], text=True).strip() == EXPECTED["head"]
    return dict(requests=3, millis=millis)


def install():
    packages = EXPECTED["packages"]
    Path("package.json").write_text(json.dumps(dict(dependencies=dict.fromkeys(packages, "1.0.0"))))
    Path(".npmrc").write_text(f"registry=https://{HOST}/npm/\n//{HOST}/npm/:_authToken={KEY}\n")
    os.environ["PATH"] += ":/node/bin"
    millis = timed("npm", "install", "--no-audit", "--no-fund", "--no-update-notifier", "--fetch-retries=0")
    for name, code in packages.items():
        assert Path(f"node_modules/{name}/index.js").read_text() == code, name
    return dict(requests=2 * len(packages), millis=millis)


os.environ["HOME"] = tempfile.mkdtemp()
os.chdir(tempfile.mkdtemp())
print(json.dumps(globals()[JOB]()))

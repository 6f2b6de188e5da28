# shellcheck shell=bash
# Comes before each test's script, in a lab of the test's own.
set -euxo pipefail
[[ -e /run/lab/ca.pem ]]
cd /tmp

# says TEXT COMMAND...: the command succeeds, and prints the text. Its output is left in /tmp/said.
says() {
    "${@:2}" >/tmp/said 2>&1 || { cat /tmp/said && return 1; }
    said "$1"
}

# refuses TEXT COMMAND...: the command fails, and prints the text.
refuses() {
    if "${@:2}" >/tmp/said 2>&1; then cat /tmp/said && return 1; fi
    said "$1"
}

said() { grep -qF -- "$1" /tmp/said || { cat /tmp/said && return 1; }; }

settings() { find /etc/{docker,containerd,containers,agent-box} -type f -exec sha256sum {} + | sort; }

# A box in which curl may call the mock API with its key.
make_box() {
    mkdir -p "/etc/agent-box/boxes/$1"
    install -D -m 600 /run/lab/api-key /etc/agent-box/secrets/api
    cat >"/etc/agent-box/boxes/$1/policy.yaml" <<'END'
version: 1
network_policies:
  api:
    endpoints: [{ host: api.example.test, port: 443, access: read-only }]
    binaries: [{ path: /usr/bin/curl }]
END
    cat >"/etc/agent-box/boxes/$1/box.toml" <<'END'
credentials.api = { secret = "secret://api", env = "API_KEY", destinations = ["api.example.test"] }
upstream.ca_files = ["/run/lab/ca.pem"]
END
}

# main_job RUN...: under this command, the API gets the real key and another host is denied.
main_job() {
    # shellcheck disable=SC2016 # The box's shell expands this.
    says authorized "$@" --rm --pull never localhost/debian sh -c 'echo $API_KEY
        curl -sS -H "Authorization: Bearer $API_KEY" https://api.example.test/auth
        curl -sS -o /dev/null -w " other=%{http_code}" https://other.example.test'
    said other=403
    if grep -qFf /run/lab/api-key /tmp/said; then return 1; fi
}

# The lab's Podman, knowing nothing of agent-box.
plain_podman() {
    podman --version
    sed -i /agent-box/d /etc/containers/containers.conf
}

# stand_in PROGRAM VERSION: one that only prints its version, first on PATH.
stand_in() {
    mkdir -p /tmp/bin
    printf '#!/bin/sh\necho %s version %s\n' "$1" "$2" >"/tmp/bin/$1"
    chmod +x "/tmp/bin/$1"
    PATH=/tmp/bin:$PATH
}

add_user() {
    useradd --no-log-init --system --create-home --home-dir /var/lib/dev dev
    install -d -o dev -m 700 /run/user/dev
}

as_user() { XDG_RUNTIME_DIR=/run/user/dev HOME=/var/lib/dev setpriv --reuid dev --regid dev --clear-groups "$@"; }

#!/bin/bash
# Boxes a stock Debian image under Docker, and checks every result. `make demo` runs this inside the lab.
# shellcheck disable=SC2016 # Commands are quoted so that they print as they are typed.
set -euo pipefail
[[ -e /run/lab/ca.pem ]] || { echo "this runs only inside the lab: use \`make demo\`" >&2 && exit 2; }

failures=0
key=$(cat /run/lab/api-key)

say() { printf '\n# %s\n' "$1"; }

# Prints a command, runs it and prints its result, which `expect` and `reject` then judge.
run() {
    printf '$ %s\n' "$1"
    result=$(timeout --foreground 120 bash -o pipefail -c "$1" 2>&1 </dev/null) || wrong "exit status $?"
    [[ -z $result ]] || printf '%s\n' "$result"
}

expect() { for pattern; do grep -qiE -- "$pattern" <<<"$result" || wrong "expected /$pattern/"; done; }
reject() { if [[ $result == *"$1"* ]]; then wrong "did not expect $1"; fi; }

wrong() {
    echo "WRONG: $1"
    failures=$((failures + 1))
}

mkdir -p /etc/agent-box/boxes/default
cd /etc/agent-box
install -d -m 700 secrets
install -m 600 /run/lab/api-key secrets/api

cat >boxes/default/policy.yaml <<'END'
version: 1
network_policies:
  api:
    endpoints:
      - { host: api.example.test, port: 443, protocol: rest, access: read-only }
    binaries:
      - { path: /usr/bin/curl }
END

cat >boxes/default/box.toml <<'END'
[credentials.api]
secret = "secret://api"
env = "API_KEY"
destinations = ["api.example.test"]

[upstream]
ca_files = ["/run/lab/ca.pem"]
END

say "A stock Debian image, in the lab's own Docker."
run 'docker import /var/cache/agent-box-lab/image/rootfs.tar stock'

say "The box lets curl read one API, whose key stays on the host."
run 'cat /etc/agent-box/boxes/default/policy.yaml'
run 'cat /etc/agent-box/boxes/default/box.toml'
run 'cat /etc/agent-box/secrets/api'

box='docker run --rm --pull never --runtime agent-box'

say "The workload is not root, and its key is a placeholder."
run "$box stock sh -c 'id -u; echo API_KEY=\$API_KEY'"
expect '^1000$' '^API_KEY=.+'
reject "$key"

say "An allowed request reaches the API, which gets the real key."
run "$box stock sh -c 'curl -sS -H \"Authorization: Bearer \$API_KEY\" https://api.example.test/auth'"
expect '^authorized$'
run 'grep -o "Bearer [^\"]*" /run/lab/requests.jsonl  # the log of the mock API'
expect "^Bearer $key$"

say "A POST is denied, and the reply says why."
run "$box stock curl -sSi -d title=hello https://api.example.test/issues"
expect '^HTTP/[0-9.]+ 403' 'POST' 'api\.example\.test' 'allow'

say "So is any other host."
run "$box stock curl -sSi https://other.example.test/"
expect '^HTTP/[0-9.]+ 403' 'other\.example\.test' 'allow'

say "The mock hosts saw only the allowed request, and the denied name was never looked up."
run 'grep -o "\"host\".*\"target\":\"[^\"]*\"" /run/lab/requests.jsonl'
expect 'GET.*/auth'
reject POST
reject other.example.test
run 'grep -o "[a-z]*\.example\.test" /run/lab/queries.jsonl | sort -u'
reject other.example.test

search='grep -rlsFf - -D skip --exclude-dir=proc --exclude-dir=sys /proc/[0-9]*/environ /proc/[0-9]*/cmdline /'
search="$box -i stock sh -c '$search | grep . || echo nothing found'"
say "A search of the box's files and processes finds the placeholder's variable, but not the key."
run "echo API_KEY= | $search"
expect '^/proc/[0-9]+/environ$'
run "$search </etc/agent-box/secrets/api"
expect '^nothing found$'

say "Every decision is on record."
run 'agent-box logs default'
expect 'GET.*/auth' 'POST.*/issues' 'other\.example\.test'
reject "$key"

if ((failures)); then
    say "$failures results were wrong."
    exit 1
fi
say "Every result was as expected."

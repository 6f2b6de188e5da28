# shellcheck shell=bash
boundary=/etc/agent-box/boundary.yaml
make_box t000
make_box t001
printf '\n[proposals]\nauto_approve = true\n' >>/etc/agent-box/boxes/t000/box.toml
automatic=$(docker run --runtime agent-box-t000 -d --pull never localhost/debian sleep infinity)
manual=$(docker run --runtime agent-box-t001 -d --pull never localhost/debian sleep infinity)

# send CONTAINER METHOD URL
send() { docker exec "$1" curl -sS -o /dev/null -w 'status=%{http_code}' -X "$2" "$3"; }
# ask CONTAINER METHOD HOST PATH
ask() {
    docker exec "$1" curl -sS http://policy.local/v1/proposals -d '{"intent_summary": "for the task", "operations":
        [{"addRule": {"ruleName": "more", "rule": {"binaries": [{"path": "/usr/bin/curl"}], "endpoints":
        [{"host": "'"$3"'", "port": 443, "rules": [{"allow": {"method": "'"$2"'", "path": "'"$4"'"}}]}]}}}]}'
}

says '"pending"' ask "$automatic" GET other.example.test /early
says 'not approved automatically, as the host has no boundary.yaml' agent-box proposals t000
says '"pending"' ask "$manual" GET a.wild.example.test /
beyond=$(agent-box proposals t001 | awk '/for this run:/ { print $NF }')

cat >$boundary <<'YAML'
version: 1
network_policies:
  all:
    binaries: [{ path: /usr/bin/curl }]
    endpoints:
      - { host: api.example.test, port: 443, access: read-write }
      - { host: other.example.test, port: 443, access: read-write }
YAML
refuses 'beyond the boundary' agent-box approve "$beyond"
refuses 'beyond the boundary' agent-box approve "$beyond" --file
says '"pending"' ask "$manual" GET other.example.test /docs
says '"approved"' ask "$automatic" GET other.example.test /docs
says status=200 send "$automatic" GET https://other.example.test/docs
says status=403 send "$manual" GET https://other.example.test/docs
says 'for the run by (automatic)' agent-box logs t000
says '"pending"' ask "$automatic" POST other.example.test /docs
says 'not approved automatically, as it has findings' agent-box proposals t000
says 'beyond the boundary' ask "$automatic" GET a.wild.example.test /
cmp /etc/agent-box/boxes/t00{0,1}/policy.yaml

# Nor does `policy suggest` draft past the ceiling.
says status=403 send "$manual" GET https://a.wild.example.test/
docker rm -f "$automatic" "$manual"
says 'not added: a.wild.example.test' agent-box policy suggest t001
agent-box policy suggest t001 --full >draft.yaml
says other.example.test cat draft.yaml
says within agent-box policy prove draft.yaml --boundary $boundary

# shellcheck shell=bash
boundary=/etc/agent-box/boundary.yaml
policy=/etc/agent-box/boxes/t000/policy.yaml
make_box t000
cp $policy narrow.yaml
sed s/read-only/full/ narrow.yaml >wide.yaml
sed s/read-only/read-write/ narrow.yaml >$boundary
chmod 644 $boundary
run=(docker run --runtime agent-box-t000)
start=(--rm --pull never localhost/debian true)

# until_said TEXT COMMAND...
until_said() {
    for _ in {1..1200}; do
        "${@:2}" >/tmp/said 2>&1 || true
        if grep -qF -- "$1" /tmp/said; then return; fi
        sleep 0.1
    done
    said "$1"
}

# A reload beyond it is refused, and one within it is not.
boxed=$("${run[@]}" -d --pull never localhost/debian sleep infinity)
status() { docker exec "$boxed" curl -sS -o /dev/null -w 'status=%{http_code}' -X "$1" https://api.example.test/; }
says status=200 status GET
cp wide.yaml $policy
until_said 'lets /usr/bin/curl DELETE https://api.example.test/' agent-box logs t000
says status=403 status DELETE
cp $boundary $policy
until_said status=200 status POST

# `allow` does not take the file beyond it.
refuses "exceeds $boundary" agent-box allow t000 --binary /usr/bin/curl DELETE https://api.example.test/a
cmp $policy $boundary

# In the image, /usr/bin/awk is a link that leads to another name.
sed 's,/usr/bin/curl,"/usr/bin/a*",' narrow.yaml >$boundary
sed s,/usr/bin/curl,/usr/bin/awk, narrow.yaml >$policy
until_said 'through a link in this container' agent-box logs t000
says status=200 status POST
docker rm -f "$boxed"
says within agent-box policy prove $policy --boundary $boundary
refuses 'through a link in this container' "${run[@]}" "${start[@]}"

sed s/read-only/read-write/ narrow.yaml >$boundary
sed 's,access: read-only,path: /g\, protocol: graphql\, graphql_max_body_bytes: 1\, access: read-only,' narrow.yaml >$policy
refuses "cannot be proved to be within $boundary" "${run[@]}" "${start[@]}"

cp wide.yaml $policy
says 'access: full' agent-box policy show t000
said "none would start with this policy: the policy exceeds $boundary"
refuses "exceeds $boundary: rule api lets /usr/bin/curl DELETE" "${run[@]}" "${start[@]}"
refuses "exceeds $boundary" podman --runtime agent-box --runtime-flag box=t000 run "${start[@]}"

cp narrow.yaml $policy
echo 'version: [' >$boundary
refuses 'until the boundary can be read' "${run[@]}" "${start[@]}"
ln -sf /tmp/ceiling/boundary.yaml $boundary
refuses 'until the boundary can be read' "${run[@]}" "${start[@]}"

mkdir /tmp/ceiling
install -m 644 narrow.yaml /tmp/ceiling/boundary.yaml
ln -sf /tmp/ceiling/boundary.yaml $boundary
refuses 'which the workload could change' "${run[@]}" -v /tmp/ceiling:/ceiling "${start[@]}"
"${run[@]}" -v /tmp/ceiling:/ceiling:ro "${start[@]}"

# The machine's boundary binds a rootless engine too. On cgroup v1, that runs no box at all.
own=/var/lib/home/podman4/.config/agent-box
install -D -m 644 wide.yaml $own/boxes/own/policy.yaml
chown -R podman4: /var/lib/home/podman4/.config
rootless=(rootless-podman --runtime agent-box --runtime-flag box=own run "${start[@]}")
if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    refuses "exceeds $boundary" "${rootless[@]}"
    cp narrow.yaml $own/boxes/own/policy.yaml
    "${rootless[@]}"
    echo 'version: 1' >$own/boundary.yaml
    refuses "exceeds $own/boundary.yaml" "${rootless[@]}"
    chmod 700 /etc/agent-box
    refuses 'cannot tell whether there is' "${rootless[@]}"
else
    refuses cgroup "${rootless[@]}"
fi

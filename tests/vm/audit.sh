#!/bin/bash
# File denials, on a kernel that reports Landlock's.
# shellcheck source=tests/vm/common.sh
source /usr/local/vm/common.sh

echo "# File denials, on Linux $(uname -r)"
# Debian's journald turns audit off, whatever the guest booted with.
printf '[Journal]\nAudit=yes\n' >/etc/systemd/journald.conf
systemctl restart systemd-journald
write_box /etc/agent-box
cp -r /etc/agent-box/boxes/{default,other}
install -d -m 777 "$rootfs/opt/a b" "$rootfs/opt/other"
expect 'doctor says that they are recorded' '.*file denials.*recorded, from the kernel.*' sh -c 'agent-box doctor; true'

# bundle BOX COMMAND...: describes a container of that box, in /srv/BOX.
bundle() {
    mkdir -p "/srv/$1"
    runc spec --bundle "/srv/$1"
    jq --arg root "$rootfs" '.root = {path: $root} | .process.terminal = false | .process.args = $ARGS.positional' \
        "/srv/$1/config.json" --args "${@:2}" >/srv/spec.json
    mv /srv/spec.json "/srv/$1/config.json"
}
denials() {
    cat "/var/lib/agent-box/boxes/$1"/runs/*/records*.jsonl | jq -r '.resourceLogs[]?.scopeLogs[].logRecords[].attributes
        | map({(.key): .value.stringValue}) | add | select(."agent_box.action" == "file_denial")
        | [."process.executable.path", ."agent_box.operation", ."file.path"] | join(" ")'
}
has_ended() { grep -qr run_end "/var/lib/agent-box/boxes/$1/runs"; }

bundle default sleep infinity
bundle other mkdir /opt/other/new
agent-box run --detach --bundle /srv/default box </dev/null >/dev/null
expect 'an exec is denied a file' '.*Permission denied.*' sh -c '! agent-box exec box touch "/opt/a b/new"'
expect "another box's first process is too, as its last act" '.*Permission denied.*' \
    sh -c '! agent-box --box other run --bundle /srv/other other'
expect 'the first box is removed' '' agent-box delete --force box
expect 'both runs have ended' '' eventually eval 'has_ended default && has_ended other'
expect 'each has its own denial' '/usr/bin/touch make_reg /opt/a b' denials default
expect 'and no other' '/usr/bin/mkdir make_dir /opt/other' denials other
expect 'logs shows it' '.*/opt/other.*' agent-box logs other --denied
finish

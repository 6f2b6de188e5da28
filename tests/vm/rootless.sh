#!/bin/bash
# Rootless Podman, with the cgroups of a systemd user session.
# shellcheck source=tests/vm/common.sh
source /usr/local/vm/common.sh

echo '# Rootless Podman'
useradd --create-home --uid 1500 user
write_box /home/user/.config/agent-box
chown -R user: /home/user "$rootfs"
systemctl start systemd-logind
systemctl start user@1500
as_owner() {
    env -C / HOME=/home/user XDG_RUNTIME_DIR=/run/user/1500 DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/1500/bus \
        setpriv --reuid user --regid user --init-groups "$@"
}
engine() { as_owner podman "$@"; }
expect 'Podman uses systemd' systemd engine info -f '{{.Host.CgroupManager}}'
stop_if_wrong
expect 'a box starts' '[0-9a-f]+' engine --runtime /usr/bin/agent-box run -d --name box "${limits[@]}" \
    --userns keep-id --rootfs "$rootfs" sleep infinity
expect 'so does a container under runc' '[0-9a-f]+' engine --runtime runc run -d --name plain --rootfs "$rootfs" sleep infinity
stop_if_wrong
check_main_job
check_cgroups --user
check_freeze
check_removal --user
finish

#!/bin/bash
# Docker with systemd's cgroups and AppArmor.
# shellcheck source=tests/vm/common.sh
source /usr/local/vm/common.sh

echo "# Docker, on Linux $(uname -r)"
start_docker '{}'
install -d -o 1000 -g 1000 /srv/volume
expect 'a box starts' '[0-9a-f]+' docker run -d --name box --runtime agent-box "${limits[@]}" \
    -v /srv/volume:/volume -v /usr/local/vm:/checks:ro stock sleep infinity
expect 'runc confines a container' 'docker-default \(enforce\)' sh -c \
    'docker run -d --name plain -v /srv/volume:/volume -v /usr/local/vm:/checks:ro stock sleep infinity >/dev/null &&
        docker exec plain cat /proc/self/attr/current'
stop_if_wrong
check_main_job
check_labels 'docker-default \(enforce\)'

# This kernel's Landlock knows nothing of sockets, so the netfence guards them.
systemd-socket-activate --accept --inetd --listen /srv/volume/host.sock true 2>/dev/null &
listener=$!
eventually chmod 777 /srv/volume/host.sock
expect "under runc, the host's socket in a volume is in reach" 'connected connected connected connected' \
    docker exec plain python3 /checks/sockets.py
expect "in a box only the workload's own are, from any thread" 'ECONNREFUSED ECONNREFUSED connected connected' \
    docker exec box python3 /checks/sockets.py
kill "$listener"

check_cgroups --system
check_freeze
check_removal --system
expect 'a profile that is not loaded stops the box' '.*AppArmor.*' sh -c \
    '! docker run --rm --runtime agent-box --security-opt apparmor=missing stock true'
finish

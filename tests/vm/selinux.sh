#!/bin/bash
# Docker with SELinux and Debian's policy, which is permissive here: this checks labels, not what they allow.
# shellcheck source=tests/vm/common.sh
source /usr/local/vm/common.sh

echo "# Docker with SELinux, on Linux $(uname -r)"
# Debian 12's policy has no types for containers, so those for virtual machines stand in.
sed -i 's/:container_t:/:svirt_t:/; s/:container_\(ro_\)\?file_t:/:svirt_image_t:/' /etc/selinux/default/contexts/lxc_contexts
start_docker '{"selinux-enabled": true}'
flags=(--detach --security-opt 'label=level:s0:c1,c2' stock sleep infinity)
expect 'a box starts' '[0-9a-f]+' docker run --name box --runtime agent-box "${flags[@]}"
expect 'so does a container under runc' '[0-9a-f]+' docker run --name plain "${flags[@]}"
stop_if_wrong
label=$(docker inspect -f '{{.ProcessLabel}}' box)
expect "runc gives the engine's label" "$label" label_of "$(docker inspect -f '{{.State.Pid}}' plain)"
expect 'which has the type and level asked for' '.+:svirt_t:s0:c1,c2' echo "$label"
check_labels "$label"
files=(stat -c %C /dev /dev/shm /etc/hosts /etc/resolv.conf /etc/passwd /etc/ssl/certs/ca-certificates.crt)
expect "the files that the runtime adds have the container's label" "$(docker exec plain "${files[@]}")" \
    docker exec box "${files[@]}"
check_main_job
check_removal --system
finish

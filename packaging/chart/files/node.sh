#!/bin/sh
# Installs agent-box on this pod's node, and makes the pod's volume the node's /etc/agent-box. From then on the kubelet
# keeps boxes and secrets current.
set -eu
root=/proc/1/root bin=/usr/local/bin data=/var/lib/agent-box

on_node() {
    nsenter --target 1 --mount -- env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"
}

for name in agent-box containerd-shim-agent-box-v1; do
    install -D -m 755 "/opt/agent-box/$name" "$root$bin/.$name.new"
    # This fails if the node lacks a library, before a working binary is replaced.
    on_node "$bin/.$name.new" "$([ "$name" = agent-box ] && echo --version || echo -v)"
    mv "$root$bin/.$name.new" "$root$bin/$name"
done

volume=$(awk -v end="/pods/$POD/volumes/kubernetes.io~projected/config" \
    'substr($5, length($5) - length(end) + 1) == end { print $5; exit }' /proc/1/mountinfo)
if [ -e "$root/etc/agent-box" ] && [ ! -L "$root/etc/agent-box" ] && ! rmdir "$root/etc/agent-box"; then
    echo "agent-box: this node has an /etc/agent-box of its own: move it away, and put its boxes in the chart" >&2
    exit 1
fi
link() {
    ln -sfn "${volume:?the node has not mounted the volume of this pod}" "$root/etc/.agent-box.new"
    mv -T "$root/etc/.agent-box.new" "$root/etc/agent-box"
}
link

install -d -m 700 "$root$data"
echo "$NODE" >"$root$data/node"
# The mark outlives this pod, should it end between the change and the restart.
if on_node agent-box install --dry-run | grep -q 'restart containerd'; then touch "$root$data/restart"; fi
on_node agent-box install
if [ -e "$root$data/restart" ]; then
    on_node sh -c "$RESTART"
    rm "$root$data/restart"
fi

touch /tmp/installed
trap 'exit 0' TERM
# A successor that is rolled back takes its volume with it.
while :; do
    sleep 5 &
    wait
    on_node test -e /etc/agent-box/node.sh || link
done

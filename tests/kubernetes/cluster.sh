#!/bin/bash
# A one-node cluster, inside the lab. Its CNI knows nothing of NetworkPolicy.
#
# usage: cluster.sh up | reboot
set -euo pipefail
[[ -e /run/lab/ca.pem ]] || { echo "this runs only inside the lab: use \`make test-kubernetes\`" >&2 && exit 1; }
readonly cache=/var/cache/agent-box-lab state=/var/lib/cluster logs=/run/lab address=10.99.0.1
export PATH=$cache/docker28/usr/bin:$PATH:$cache/kubernetes/bin KUBECONFIG=$state/config

daemon() {
    setsid "$@" </dev/null >>"$logs/$1.log" 2>&1 &
    echo $! >"$state/$1.pid"
}

await() {
    for _ in {1..1200}; do if "$@" &>/dev/null; then return; else sleep 0.1; fi; done
    echo "timed out waiting for: $*" >&2 && exit 1
}

control_plane() {
    ip address add $address/32 dev lo
    # The lab has no default route, and a connection needs one before kube-proxy's rules see it.
    ip route add 10.96.0.0/24 dev lo src $address
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=cluster -addext "subjectAltName=IP:$address,IP:10.96.0.1" \
        -keyout key.pem -out cert.pem 2>/dev/null
    echo 'lab-token,admin,admin,system:masters' >tokens
    kubectl config set-cluster lab --server=https://$address:6443 --certificate-authority=cert.pem
    kubectl config set-credentials admin --token=lab-token
    kubectl config set-context lab --cluster=lab --user=admin
    kubectl config use-context lab
    daemon etcd --data-dir etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
    daemon kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$address --allow-privileged \
        --tls-cert-file=cert.pem --tls-private-key-file=key.pem --token-auth-file=tokens \
        --service-cluster-ip-range=10.96.0.0/24 --service-account-issuer=https://cluster.example.test \
        --service-account-key-file=cert.pem --service-account-signing-key-file=key.pem \
        --kubelet-preferred-address-types=InternalIP
    await kubectl get --raw /readyz
    daemon kube-controller-manager --kubeconfig=config --leader-elect=false --secure-port=0 --root-ca-file=cert.pem \
        --service-account-private-key-file=key.pem
    daemon kube-scheduler --kubeconfig=config --leader-elect=false --secure-port=0
    cat >Corefile <<END
.:53 {
    bind $address
    kubernetes cluster.local {
        kubeconfig $state/config lab
    }
    forward . 10.99.0.53
}
END
    daemon coredns -conf Corefile
    daemon kube-proxy --kubeconfig=config --bind-address=$address --conntrack-max-per-core=0 --oom-score-adj=0 \
        --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 --iptables-localhost-nodeports=false
}

configure_node() {
    mount --make-rshared /
    umount /etc/agent-box
    # The kubelet would set these for the whole machine.
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        file=$(mktemp)
        echo "${setting#*=}" >"$file"
        mount --bind "$file" "/proc/sys/${setting%=*}"
    done
    mkdir -p /etc/cni/net.d
    cat >/etc/cni/net.d/lab.conflist <<END
{ "cniVersion": "1.0.0", "name": "lab", "plugins": [{ "type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": { "type": "host-local", "subnet": "10.85.0.0/24" } }] }
END
    cat >/etc/containerd/config.toml <<END
version = 3
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
[plugins."io.containerd.cri.v1.images"]
pinned_images.sandbox = "localhost/pause:latest"
[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dirs = ["/usr/lib/cni"]
END
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
clusterDomain: cluster.local
clusterDNS: [$address]
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
syncFrequency: 2s
podLogsDir: /var/lib/pod-logs
volumePluginDir: /var/lib/volume-plugins
evictionHard: { memory.available: 1Mi }
imageGCHighThresholdPercent: 100
crashLoopBackOff: { maxContainerRestartPeriod: 2s }
featureGates: { KubeletCrashLoopBackOffMax: true }
END
    mount -t tmpfs logs /var/log
    mount --bind /dev/null /dev/kmsg
}

start_node() {
    # It is started again whenever it ends, as systemd would do.
    # shellcheck disable=SC2016 # The inner shell expands this.
    daemon sh -c 'while :; do containerd & echo $! >"$0"; wait; done' "$state/containerd.pid"
    await ctr version
    daemon kubelet --config=kubelet.yaml --kubeconfig=config --node-ip=$address --hostname-override=node-1
}

# NAME, a command as JSON, then the layers.
import() {
    local name=$1 command=$2 digests=() layers=()
    shift 2
    for layer; do
        digests+=("\"sha256:$(sha256sum <"$layer" | cut -c-64)\"") layers+=("\"$layer\"")
    done
    local IFS=,
    echo "{\"os\": \"linux\", \"architecture\": \"$(dpkg --print-architecture)\", \"config\": {\"Cmd\": $command,
        \"Env\": [\"PATH=/usr/sbin:/usr/bin\"]}, \"rootfs\": {\"type\": \"layers\", \"diff_ids\": [${digests[*]}]}}" >image.json
    echo "[{\"Config\": \"image.json\", \"RepoTags\": [\"localhost/$name:latest\"], \"Layers\": [${layers[*]}]}]" >manifest.json
    tar -hc manifest.json image.json "$@" | ctr --namespace k8s.io images import --local -
}

images() {
    mkdir -p opt/agent-box
    echo -e '#include <unistd.h>\nint main(void) { for (;;) pause(); }' | gcc -static -xc -o pause -
    # From here on, only the chart can put them on the node.
    mv /usr/local/bin/{agent-box,containerd-shim-agent-box-v1} opt/agent-box/
    tar -cf pause.tar pause
    tar -cf installer.tar opt
    ln -s $cache/image/rootfs.tar debian.tar
    import pause '["/pause"]' pause.tar
    import debian '["sleep", "infinity"]' debian.tar
    import agent-box '["sh"]' debian.tar installer.tar
}

# Ends every process of the node at once, and forgets what a machine keeps in memory.
halt() {
    kill -KILL "$(<kubelet.pid)" "$(<sh.pid)" "$(<containerd.pid)"
    mapfile -t pids < <(pgrep -f 'containerd-shim.* k8s.io'; find /sys/fs/cgroup -path '*/kubepods*' -name cgroup.procs -exec cat {} +)
    kill -KILL "${pids[@]}" 2>/dev/null || true
    awk '$2 ~ "^/(run/(containerd|netns|agent-box)|var/lib/kubelet)/" { print $2 }' /proc/self/mounts | sort -r | xargs -r umount -l
    rm -rf /run/containerd /run/agent-box /run/netns/* /var/lib/cni
    await find /sys/fs/cgroup -depth -type d -path '*/kubepods*' -delete
}

mkdir -p $state
cd $state
case $1 in
up) for step in control_plane configure_node start_node images; do $step; done ;;
reboot) for step in halt start_node; do $step; done ;;
esac
await kubectl get serviceaccount default
await kubectl wait --for=condition=Ready node/node-1

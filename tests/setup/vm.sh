# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this, and sets the variables.
# The guest of tests/vm.sh: Debian 12 with its own kernel, engines and security policies.

if [[ $goal == vm ]]; then
    packages+=(mmdebstrap e2fsprogs binutils)
    parts+=(qemu vm)
fi

fetch_qemu() {
    unpack qemu-system-{x86,common,data} seabios
}

fetch_vm() {
    local contexts=/etc/selinux/default/contexts/files/file_contexts
    local include=(linux-image-amd64 tiny-initramfs systemd-sysv dbus dbus-user-session libpam-systemd udev kmod
        apparmor selinux-policy-default policycoreutils docker.io podman uidmap slirp4netns fuse-overlayfs
        iproute2 iptables procps jq ca-certificates libseccomp2 libelf1)
    mmdebstrap --quiet --variant=apt --architectures=amd64 --keyring="$keyring" --dpkgopt=force-unsafe-io \
        --include="${include[*]}" bookworm tree "$(debian_mirror)"
    chroot tree mktirfs -o /initrd -m no -M no --include-modules=virtio_pci,virtio_blk,crc32c_generic,ext4 \
        "$(ls tree/usr/lib/modules)"
    mkdir -p root "tree$cache/image"
    install -m 644 tree/initrd root/
    mv tree/boot/vmlinuz-* root/kernel
    cp -a "$cache/image/rootfs" "tree$cache/image/"
    unshare --mount --pid --fork --mount-proc=tree/proc chroot tree setfiles -m -e /proc "$contexts" /
    mke2fs -q -t ext4 -d tree root/disk 3G
}

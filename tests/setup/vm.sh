# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this, and sets the variables.
# The guest of tests/vm.sh: Debian 12 with its own kernel and a newer one, engines and security policies.

if [[ $goal == vm ]]; then
    packages+=(mmdebstrap e2fsprogs binutils)
    parts+=(qemu vm)
fi

fetch_qemu() {
    unpack qemu-system-{x86,common,data} seabios
}

# make_initrd NAME RELEASE MODULES
make_initrd() {
    chroot tree mktirfs -o /initrd -m no -M no "--include-modules=virtio_pci,virtio_blk,$3" "$2"
    install -m 644 tree/initrd "root/$1"
}

# One that reports Landlock's denials.
add_newer_kernel() {
    local release
    mkdir newer
    (
        cd newer || exit
        other_suite "$suite-backports"
        release=$("${apt[@]/#apt-get/apt-cache}" -q=0 depends linux-image-cloud-amd64 | sed -n 's/.*Depends: linux-image-//p')
        "${apt[@]}" download "linux-binary-$release" "linux-modules-$release"
        unpack_debs
    )
    release=$(ls newer/root/usr/lib/modules)
    cp -L "$(find newer/root -name 'vmlinuz*' -print -quit)" root/kernel-newer
    # Debian 12's tools do not read them compressed.
    find newer/root -name '*.ko.xz' -exec unxz {} +
    mv "newer/root/usr/lib/modules/$release" tree/usr/lib/modules/
    chroot tree depmod "$release"
    make_initrd initrd-newer "$release" ext4
}

fetch_vm() {
    local contexts=/etc/selinux/default/contexts/files/file_contexts
    local include=(linux-image-amd64 tiny-initramfs systemd-sysv dbus dbus-user-session libpam-systemd udev kmod
        apparmor selinux-policy-default policycoreutils docker.io podman uidmap slirp4netns fuse-overlayfs
        iproute2 iptables procps jq ca-certificates libseccomp2 libelf1)
    mmdebstrap --quiet --variant=apt --architectures=amd64 --keyring="$keyring" --dpkgopt=force-unsafe-io \
        --include="${include[*]}" bookworm tree "$(debian_mirror)"
    mkdir -p root "tree$cache/image"
    mv tree/boot/vmlinuz-* root/kernel
    make_initrd initrd "$(ls tree/usr/lib/modules)" crc32c_generic,ext4
    add_newer_kernel
    cp -a "$cache/image/rootfs" "tree$cache/image/"
    unshare --mount --pid --fork --mount-proc=tree/proc chroot tree setfiles -m -e /proc "$contexts" /
    mke2fs -q -t ext4 -d tree root/disk 3G
}

#!/bin/bash
# Tests what the lab cannot: systemd's cgroups, AppArmor, SELinux, audit and other kernels. Boots Debian 12 under QEMU,
# with no network device, once for each suite, and runs tests/vm/SUITE.sh there. `make test-vm` builds first.
#
# usage: tests/vm.sh [--shell] [apparmor | audit | rootless | selinux]...
set -euo pipefail
cd "$(dirname "$0")/.."

readonly guest=/var/cache/agent-box-lab/vm qemu=/var/cache/agent-box-lab/qemu/usr built=${CARGO_TARGET_DIR:-target}/debug
shell=
if [[ ${1:-} == --shell ]]; then shell=bash && shift; fi
(($#)) || set -- apparmor audit rootless selinux

tests/setup.sh vm
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/files/bin"
for program in agent-box containerd-shim-agent-box-v1; do strip -o "$work/$program" "$built/$program"; done
strip -o "$work/files/bin/lab" "$built/lab"
cp -r tests/vm "$work/files/"
mv "$(packaging/pack.sh deb "$work" "$work" 1)" "$work/files/vm/agent-box.deb"
tar -C "$work/files" --owner=0 --group=0 --mode=a+rX -cf "$work/files.tar" bin vm

for suite; do
    kernel=
    case $suite in
    apparmor | rootless) security='security=apparmor' ;;
    audit) security='audit=1' kernel=-newer ;;
    selinux) security='security=selinux enforcing=0 audit=0' ;;
    *) echo "usage: $0 [--shell] [apparmor | audit | rootless | selinux]..." >&2 && exit 2 ;;
    esac
    run="tar -C /usr/local -xf /dev/vdb && lab --guest -- ${shell:-/usr/local/vm/$suite.sh} <>/dev/ttyS0 >&0 2>&0"
    options=(root=/dev/vda rw console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off agent-box-lab "$security"
        systemd.default_timeout_start_sec=900 "systemd.run=\"/bin/sh -c '$run'\""
        systemd.run_{success,failure}_action=poweroff-immediate)
    QEMU_MODULE_DIR=$(echo "$qemu"/lib/*/qemu) timeout --foreground 3600 "$qemu/bin/qemu-system-x86_64" \
        -L "$qemu/share/qemu" -L "$qemu/share/seabios" -accel tcg -cpu Nehalem -smp 1 -m 2G -nic none -nodefaults \
        -display none -serial stdio -no-reboot -kernel "$guest/kernel$kernel" -initrd "$guest/initrd$kernel" \
        -append "${options[*]}" \
        -drive "file=$guest/disk,format=raw,if=virtio,snapshot=on" \
        -drive "file=$work/files.tar,format=raw,if=virtio,readonly=on" | tee "$work/console"
    [[ -n $shell ]] || grep -q '^Every result was as expected' "$work/console" || { echo "$0: $suite failed" >&2 && exit 1; }
done

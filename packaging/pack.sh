#!/bin/bash
# Builds a package for this machine's architecture, and prints its path.
#
# usage: packaging/pack.sh deb|tarball BINARIES OUTPUT [GZIP_LEVEL]
set -euo pipefail
umask 022
kind=$1 binaries=$2 output=$(realpath -m "$3") level=${4:-9} here=$(dirname "$0")

version=$("$binaries/agent-box" --version | awk 'NR == 1 { print $NF }')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$output"

case $kind in
tarball)
    name=agent-box-$version-linux-$(uname -m)
    file=$output/$name.tar.gz
    "$here/stage.sh" "$binaries" "$work/$name"
    tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -I "gzip -n$level" -cf "$file" "$name"
    ;;
deb)
    architecture=$(dpkg --print-architecture)
    file=$output/agent-box_${version}_$architecture.deb
    "$here/stage.sh" "$binaries" "$work/root/usr"
    cd "$work"
    mv root/usr/share/doc/agent-box/{LICENSE,copyright}
    mv root/usr/share/zsh/{site-functions,vendor-completions}
    gzip -9n root/usr/share/man/man1/*
    # dpkg-shlibdeps insists on this file.
    mkdir debian root/DEBIAN
    touch debian/control
    depends=$(dpkg-shlibdeps -O root/usr/bin/*)
    cat >root/DEBIAN/control <<END
Package: agent-box
Version: $version
Architecture: $architecture
Maintainer: The agent-box project
Section: admin
Priority: optional
Installed-Size: $(du -sk root/usr | cut -f1)
Depends: ${depends#shlibs:Depends=}
Recommends: ca-certificates
Description: container runtime for AI agents
 Runs an unchanged image with no network but through a policy, no real keys
 inside, and a record of every decision. "agent-box install" registers it with
 Docker, Podman and containerd.
END
    dpkg-deb --root-owner-group -Zgzip "-z$level" --build root "$file" >/dev/null
    ;;
*) echo "usage: $0 deb|tarball BINARIES OUTPUT [GZIP_LEVEL]" >&2 && exit 2 ;;
esac
echo "$file"

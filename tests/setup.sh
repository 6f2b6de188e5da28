#!/bin/bash
# Fetches what the lab needs on Debian or Ubuntu. Engines and nginx are unpacked into the cache, never installed,
# so that the machine's own Docker is left alone. Does nothing when all is there.
#
# usage: tests/setup.sh build | lint | demo | test | bench | vm | kubernetes
# DEBIAN_MIRROR overrides the Debian mirror, which is otherwise apt's, or debootstrap's default.
set -euo pipefail

readonly cache=/var/cache/agent-box-lab suite=trixie keyring=/usr/share/keyrings/debian-archive-keyring.gpg
readonly build_packages=(gcc libc6-dev make pkg-config libseccomp-dev libelf-dev zlib1g-dev)
readonly lab_packages=(ca-certificates curl debian-archive-keyring debootstrap iproute2 iptables util-linux)

goal=${1:-test}
case $goal in
build) packages=() parts=() ;;
lint) packages=(shellcheck) parts=() ;;
demo) packages=("${lab_packages[@]}") parts=(docker image) ;;
test) packages=("${lab_packages[@]}") parts=(docker podman docker28 image) ;;
bench) packages=("${lab_packages[@]}") parts=(docker nginx image) ;;
vm | kubernetes) packages=("${lab_packages[@]}") parts=(image) ;;
*) echo "usage: $0 build | lint | demo | test | bench | vm | kubernetes" >&2 && exit 2 ;;
esac
packages+=("${build_packages[@]}")
MICROMAMBA=${MICROMAMBA:-$(command -v micromamba || true)}
if [[ $goal == bench ]]; then parts+=(runc); fi

missing_packages() {
    for package in "${packages[@]}"; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || echo "$package"
    done
}

missing_parts() {
    for part in "${parts[@]}"; do [[ -d $cache/$part ]] || echo "$part"; done
}

debian_mirror() {
    local mirror=${DEBIAN_MIRROR:-}
    # shellcheck disable=SC2016 # apt expands this.
    [[ -n $mirror ]] || mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    [[ -n $mirror ]] || mirror=$(sed -n 's/^DEF_MIRROR="\(.*\)"$/\1/p' "$(command -v debootstrap)")
    echo "${mirror:?no Debian mirror is known: set DEBIAN_MIRROR}"
}

# Those of the named packages that this release has: releases split the engines differently.
available() {
    for package; do
        if [[ $(apt-cache policy "$package") =~ Candidate:\ [0-9] ]]; then echo "$package"; fi
    done
}

unpack_debs() {
    for deb in ./*.deb; do dpkg-deb -x "$deb" root; done
}

# Unpacks the distribution's packages, and installs only the shared libraries that they link.
unpack() {
    local libraries
    apt-get -qq -o APT::Sandbox::User=root download "$@"
    unpack_debs
    mapfile -t libraries < <(for deb in ./*.deb; do dpkg-deb -f "$deb" Depends; done | tr , '\n' | grep '^ *lib')
    apt-get -qq satisfy --no-install-recommends --no-remove "${libraries[@]}"
}

# Each fetch_PART runs in an empty directory, and leaves the part in ./root.

fetch_docker() {
    # shellcheck disable=SC2046 # One word a package.
    unpack docker.io containerd runc tini $(available docker-cli)
}

fetch_podman() {
    # shellcheck disable=SC2046 # One word a package.
    unpack podman conmon catatonit golang-github-containers-{common,image} \
        $(available netavark aardvark-dns containernetworking-plugins)
}

fetch_nginx() {
    # shellcheck disable=SC2046 # One word a package.
    unpack nginx $(available nginx-core)
}

# Sets `apt` to a command that fetches from another of Debian's suites, with its lists in this directory.
other_suite() {
    mkdir -p lists/partial sources.d
    echo "deb [signed-by=$keyring] $(debian_mirror) $1 main" >sources.list
    apt=(apt-get -qq -o APT::Sandbox::User=root -o Acquire::Languages=none -o "Dir::Cache=$PWD"
        -o "Dir::Etc::SourceList=$PWD/sources.list" -o "Dir::Etc::SourceParts=$PWD/sources.d"
        -o "Dir::State::Lists=$PWD/lists" -o Dir::State::Status=/dev/null)
    "${apt[@]}" update
}

fetch_docker28() {
    other_suite unstable
    "${apt[@]}" download docker.io docker-cli containerd docker-compose
    unpack_debs
    PATH=root/usr/sbin:root/usr/bin dockerd --version
}

fetch_image() {
    mkdir root
    unshare --mount debootstrap --variant=minbase --include=curl,ca-certificates,python3,git,procps \
        --keyring="$keyring" "$suite" root/rootfs "$(debian_mirror)" >log || { tail log >&2 && exit 1; }
    rm root/rootfs/var/cache/apt/archives/*.deb
    tar -C root/rootfs --numeric-owner -cf root/rootfs.tar .
}

fetch_runc() {
    # A conda environment cannot be moved, so `root` is a link to it.
    "$MICROMAMBA" create -qy -r "$cache/conda" -n runc --override-channels -c conda-forge 'runc=1.4'
    ln -s "$cache/conda/envs/runc" root
}

# Each of these adds the packages and parts that one topic's tests or benchmarks need, and says how to fetch them.
shopt -s nullglob
for topic in "$(dirname "$0")"/setup/*.sh; do
    # shellcheck source=/dev/null
    source "$topic"
done
shopt -u nullglob

[[ -n $(missing_packages)$(missing_parts) ]] || exit 0
if [[ $goal =~ test|bench|kubernetes && -z $MICROMAMBA ]]; then
    echo "setup: install micromamba, or set MICROMAMBA: Podman 5 and several clients come from conda-forge" >&2 && exit 1
fi
if ((EUID != 0)); then
    exec sudo env "MICROMAMBA=$MICROMAMBA" "DEBIAN_MIRROR=${DEBIAN_MIRROR:-}" "$0" "$goal"
fi

export DEBIAN_FRONTEND=noninteractive LC_ALL=C PATH=$PATH:/usr/sbin:/sbin
umask 022
mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
apt-get -qq update || echo "setup: apt-get update failed; going on with the lists that apt has" >&2
missing_packages | xargs -r apt-get -qq install --no-install-recommends --no-remove
for part in $(missing_parts); do
    echo "setup: fetching $part into $cache"
    rm -rf --one-file-system "$cache/partial"
    mkdir "$cache/partial"
    cd "$cache/partial"
    "fetch_$part"
    mv root "$cache/$part"
done
rm -rf --one-file-system "$cache/partial"

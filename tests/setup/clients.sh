# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this, and sets the variables.
# The real clients of tests/e2e/clients.

if [[ $goal == test ]]; then
    packages+=(musl-tools)
    parts+=(clients-conda clients-debian)
fi

fetch_clients-conda() {
    "${MICROMAMBA:?the client tests need micromamba: install it, or set MICROMAMBA}" create -qy -r "$cache/conda" \
        -n clients --override-channels -c conda-forge python=3.13 bun conda deno httpx nodejs openjdk pip pnpm requests uv
    ln -s "$cache/conda/envs/clients" root
}

# The stock image's tree, with more of Debian's packages.
fetch_clients-debian() {
    mkdir root
    tar -C root --numeric-owner -xf "$cache/image/rootfs.tar"
    cp /etc/resolv.conf root/etc/
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin root/usr/sbin/policy-rc.d
    unshare --mount --pid --fork --mount-proc=root/proc chroot root sh -ec '
        apt-get -qq update
        apt-get -qq install --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
            chromium default-jre-headless golang-go libnss3-tools
        apt-get clean' >log 2>&1 || { tail log >&2 && exit 1; }
}

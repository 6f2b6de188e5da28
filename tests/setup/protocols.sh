# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this, and sets the variables.
# The real clients and servers of tests/e2e/protocols.

if [[ $goal == test ]]; then
    packages+=(musl-tools)
    parts+=(protocols)
fi

fetch_protocols() {
    "${MICROMAMBA:?the protocol tests need micromamba: install it, or set MICROMAMBA}" create -qy -r "$cache/conda" \
        -n protocols --override-channels -c conda-forge python=3.13 grpcio mitmproxy openssh postgresql pycares websockets
    ln -s "$cache/conda/envs/protocols" root
}

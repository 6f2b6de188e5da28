# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this, and sets the variables.
# Podman 5, and what a rootless Podman needs.

if [[ $goal == test ]]; then parts+=(rootless podman5); fi

fetch_rootless() {
    unpack uidmap slirp4netns
}

fetch_podman5() {
    # A conda environment cannot be moved, so `root` is a link to it.
    "${MICROMAMBA:?Podman 5 comes from conda-forge: install micromamba}" create -qy -r "$cache/conda" -n podman5 \
        --override-channels -c conda-forge 'podman=5'
    ln -s "$cache/conda/envs/podman5" root
}

# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this, and sets the variables.
# The servers and clients of bench/scripts.

if [[ $goal == bench ]]; then
    packages+=(git python3)
    parts+=(node)
fi

fetch_node() {
    "${MICROMAMBA:?the benchmark of npm needs micromamba: install it, or set MICROMAMBA}" create -qy -r "$cache/conda" \
        -n node --override-channels -c conda-forge 'nodejs=22'
    ln -s "$cache/conda/envs/node" root
}

# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this, and sets the variables.
# The servers and clients of bench/scripts, and the rivals that Debian lacks.

if [[ $goal == bench ]]; then
    packages+=(git python3)
    parts+=(node crun mitmproxy)
fi

# usage: fetch_for_bench NAME PACKAGE
fetch_for_bench() {
    "$MICROMAMBA" create -qy -r "$cache/conda" -n "$1" --override-channels -c conda-forge "$2"
    ln -s "$cache/conda/envs/$1" root
}

fetch_node() { fetch_for_bench node 'nodejs=22'; }
fetch_crun() { fetch_for_bench crun crun; }
fetch_mitmproxy() { fetch_for_bench mitmproxy 'mitmproxy=12'; }

# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this, and sets the variables.
# The real clients and servers of tests/e2e/rules.

if [[ $goal == test ]]; then
    packages+=(git)
    parts+=(rules)
fi

fetch_rules() {
    "${MICROMAMBA:?the rule tests need micromamba: install it, or set MICROMAMBA}" create -qy -r "$cache/conda" \
        -n rules --override-channels -c conda-forge python=3.13 graphql-core mcp websockets
    ln -s "$cache/conda/envs/rules" root
}

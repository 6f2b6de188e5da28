# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this, and sets the variables.
# OCSF's JSON Schema, against which tests/e2e/records checks every event.

if [[ $goal == test ]]; then parts+=(records); fi

fetch_records() {
    local prefix=$cache/conda/envs/records
    "${MICROMAMBA:?the record tests need micromamba: install it, or set MICROMAMBA}" create -qy -r "$cache/conda" \
        -n records --override-channels -c conda-forge python=3.13 jsonschema pip
    "$prefix/bin/pip" install -q --no-cache-dir --root-user-action=ignore ocsf-json-schema==1.2.0
    ln -s "$prefix" root
}

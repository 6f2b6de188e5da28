# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this, and sets the variables.
# An S3 server that verifies signatures, AWS's own SDK, and what the mock token endpoints verify JWTs with.

if [[ $goal == test ]]; then parts+=(minted); fi

fetch_minted() {
    "${MICROMAMBA:?the tests of minted credentials need micromamba}" create -qy -r "$cache/conda" -n minted \
        --override-channels -c conda-forge python=3.13 boto3 cryptography minio-server pyjwt
    ln -s "$cache/conda/envs/minted" root
}

# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this, and sets `goal` and `cache`.
# Real agents and their tools, in one prefix that the tests mount at /usr/local.

if [[ $goal == test ]]; then parts+=(agent-tools); fi

fetch_agent-tools() {
    local prefix=$cache/conda/envs/agent-tools
    "${MICROMAMBA:?the tests of real agents need micromamba}" create -qy -r "$cache/conda" -n agent-tools \
        --override-channels -c conda-forge 'nodejs=22' 'python=3.13' pip gh git-lfs
    PATH=$prefix/bin:$PATH npm install --global --prefix "$prefix" --cache "$PWD/npm" --no-audit --no-fund \
        @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 opencode-ai@1.19.5
    # A conda environment cannot be moved, so `root` is a link to it.
    ln -s "$prefix" root
}

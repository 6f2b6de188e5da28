#!/bin/bash
# Runs `cargo install --git` on a repository of the working tree's files. This comes before the lab, which has no Cargo.
#
# usage: cargo-install.sh TARGET ROOT
set -euo pipefail
target=$(realpath -m "$1") root=$(realpath -m "$2")
work=$target/tmp/cargo-install
repository=$work/repository.git
rm -rf "$work"
trap 'rm -rf "$work"' EXIT

snapshot() {
    GIT_CONFIG_GLOBAL=/dev/null \
        git --git-dir="$repository" --work-tree=. -c user.name=lab -c user.email=lab@example.test "$@"
}
git init -q --bare "$repository"
snapshot add --all
snapshot commit -qm snapshot

# Only the compiled dependencies are borrowed. In a shared target folder, Cargo would take the checkout's own crates
# for the repository's, and the other way round.
mkdir -p "$work/target/debug"
cp -a "$target"/debug/{.fingerprint,build} "$work/target/debug"
cp -al "$target/debug/deps" "$work/target/debug"
rm -rf "$work"/target/debug/{.fingerprint/agent-box-*,deps/*agent_box*}

AWS_LC_SYS_NO_JITTER_ENTROPY=1 "${CARGO:-cargo}" install --git "file://$repository" agent-box \
    --locked --debug --force --target-dir "$work/target" --root "$root"

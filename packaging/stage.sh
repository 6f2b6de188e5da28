#!/bin/bash
# Lays out everything that is installed.
#
# usage: packaging/stage.sh BINARIES PREFIX
set -euo pipefail
umask 022
binaries=$1 prefix=$2 checkout=$(dirname "$0")/..

[[ -x $binaries/agent-box ]] || { echo "$binaries/agent-box is missing: run \`make\` first" >&2 && exit 1; }
mkdir -p "$prefix/bin" "$prefix/share/doc/agent-box"
install -m 755 -t "$prefix/bin" "$binaries"/{agent-box,containerd-shim-agent-box-v1}
install -m 644 -t "$prefix/share/doc/agent-box" "$checkout/LICENSE" "$checkout"/docs/*.md
"$binaries/agent-box" internal manual "$prefix/share"

#!/bin/sh
# Fails on a crate in the shipped programs whose licence is not permissive, or that is there in two versions.
# It asks no registry once the crates are fetched.
set -eu
cd "$(dirname "$0")/.."

licences='Apache-2.0|BSD-[23]-Clause|CC0-1.0|CDLA-Permissive-2.0|ISC|MIT|MIT-0|Unicode-3.0|Unlicense|Zlib'
# pathrs, which libcontainer needs, is under the MPL 2.0 and is not changed. rust-criu has the MIT licence in a file.
excepted='^(pathrs v[^ ]* MPL-2\.0 OR .*|rust-criu v[^ ]* )$'
# Our dependencies disagree on these.
twice='bitflags|block-buffer|cfg-if|cpufeatures|crypto-common|digest|hashbrown|memoffset|nix|sha2|syn|thiserror(-impl)?'

crates=$("${CARGO:-cargo}" tree --locked -p agent-box -e normal --prefix none -f '{p} {l}' | sed -E 's/ \((\*|proc-macro|\/[^)]*)\)//g' | sort -u)

# Each term of an AND needs one allowed licence.
barred=$(echo "$crates" | grep -Ev "$excepted" | awk -v allowed="[ (/]($licences)[ )/]" '{
    count = split(substr($0, length($1 $2) + 3), terms, " AND ")
    for (at = 1; at <= count && " " terms[at] " " ~ allowed; at++);
    if (count == 0 || at <= count) print
}')
doubled=$(echo "$crates" | cut -d' ' -f1 | uniq -d | grep -Evx "$twice" || true)

[ -z "$barred" ] || printf '%s: replace these crates, or allow their licences:\n%s\n' "$0" "$barred" >&2
[ -z "$doubled" ] || printf '%s: use one version of these crates, or list them:\n%s\n' "$0" "$doubled" >&2
[ -z "$barred$doubled" ]

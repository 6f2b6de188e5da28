#!/bin/sh
# usage: fuzz/run.sh TARGET_DIR SECONDS [PROPERTY...]
# Cargo also runs this in place of rustc, for the workspace's own crates, which then report their coverage.
set -eu
case $1 in
*rustc)
    exec "$@" -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
        -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
        -Cllvm-args=-sanitizer-coverage-trace-compares
    ;;
esac
target=$1 seconds=$2
shift 2
# With the main package, the dependencies keep their features, and so their builds.
RUSTC_WORKSPACE_WRAPPER=$(realpath "$0") "${CARGO:-cargo}" build -p agent-box -p agent-box-fuzz --bin fuzz \
    --features agent-box-fuzz/libfuzzer
SEEDS=$target/corpus "$target/debug/fuzz"
[ $# -gt 0 ] || set -- "$target"/corpus/*
status=0
for property; do
    property=${property##*/}
    echo "$property"
    PROPERTY=$property "$target/debug/fuzz" -max_total_time="$seconds" -timeout=20 -verbosity=0 -print_final_stats=1 \
        -artifact_prefix="$target/$property-" "$target/corpus/$property" || status=1
done
exit $status

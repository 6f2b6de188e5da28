# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this, and sets the variables.
# The tools that apply a suggested diff in tests/e2e/report.

if [[ $goal == test ]]; then
    packages+=(git patch)
fi

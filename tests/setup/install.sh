# shellcheck shell=bash disable=SC2154 # tests/setup.sh sets the goal.
# Builds the packages, and reads their man pages.
if [[ $goal == test ]]; then packages+=(dpkg-dev git man-db); fi

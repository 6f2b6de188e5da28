# shellcheck shell=bash disable=SC2154 # tests/setup.sh sets goal.
# The benchmarks of whole engines need Podman too. Its part also holds the CNI plugins that the containerd tests use.
if [[ $goal == bench ]]; then parts+=(podman); fi

# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this, and sets the variables.
# A cluster's programs, for `make test-kubernetes`. Podman's part holds the CNI plugins, and `protocols` gRPC.

if [[ $goal == kubernetes ]]; then parts+=(docker podman docker28 image kubernetes protocols); fi

fetch_kubernetes() {
    # A conda environment cannot be moved, so `root` is a link to it.
    "$MICROMAMBA" create -qy -r "$cache/conda" -n kubernetes --override-channels -c conda-forge \
        kubernetes-{server,node,client}=1.34 kubernetes-helm etcd coredns
    ln -s "$cache/conda/envs/kubernetes" root
}

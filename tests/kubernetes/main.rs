//! Boxes on a real kubelet, API server, etcd and containerd, installed by the chart. `make test-kubernetes` runs these
//! one at a time, in one cluster.

mod cluster;
mod fleet;
mod pods;
mod tenancy;

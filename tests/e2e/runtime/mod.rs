//! The runtime under Docker and Podman.

//! Rootless Podman, systemd and security modules.

//! Engines that live in a virtual machine, where the runtime has to be as well.

use std::path::Path;

use super::{Report, kernel};

pub fn describe(report: &Report) {
    let (release, home) = (kernel::release().to_lowercase(), std::env::home_dir().unwrap_or_default());
    let has_any = |paths: &[&str]| paths.iter().any(|path| home.join(path).exists());
    if release.contains("microsoft") {
        report.note(
            "WSL 2",
            "untested; it needs an engine installed in this distribution, and a kernel that passes the checks above \
             (`wsl --update` fetches a newer one); WSL 1 cannot work",
        );
    }
    if release.contains("linuxkit") || has_any(&["/opt/docker-desktop", "/mnt/wsl/docker-desktop", ".docker/desktop"]) {
        report.note(
            "Docker Desktop",
            "not supported: its engine runs in a virtual machine that `install` cannot reach; use Docker Engine or Podman",
        );
    }
    if Path::new("/etc/containers/podman-machine").exists() {
        report
            .note("podman machine", "untested; boxes, secrets and records are this virtual machine's, not its host's");
    } else if has_any(&[".config/containers/podman/machine"]) {
        report.note(
            "podman machine",
            "untested; `install` does not reach into one, so install agent-box there, through `podman machine ssh`",
        );
    }
}

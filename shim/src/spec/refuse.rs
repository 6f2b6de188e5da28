//! Refuses rights that would break a promise, naming the flag to drop.

use std::fs;
use std::os::fd::RawFd;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use netfence::sys::inherited;
use oci_spec::runtime::{
    Capability, LinuxDeviceType, LinuxNamespace, LinuxNamespaceType, LinuxSeccompAction, Mount, Spec,
};
use rustix::fs::{FileType, fstat};
use rustix::net::{AddressFamily, getpeername, sockopt};

use super::mounts::{host_source, is_writable};

/// What engines grant unasked. The workload gets none of these either, but their presence is nobody's choice.
const ENGINE_DEFAULTS: [Capability; 14] = [
    Capability::AuditWrite,
    Capability::Chown,
    Capability::DacOverride,
    Capability::Fowner,
    Capability::Fsetid,
    Capability::Kill,
    Capability::Mknod,
    Capability::NetBindService,
    Capability::NetRaw,
    Capability::Setfcap,
    Capability::Setgid,
    Capability::Setpcap,
    Capability::Setuid,
    Capability::SysChroot,
];

/// Classes of character device that reach a disk, or a network, directly.
const RAW_CLASSES: &[&str] = &["bsg", "infiniband_verbs", "macvtap", "mtd", "nvme", "nvme-generic", "scsi_generic"];

pub fn namespace(spec: &Spec, kind: LinuxNamespaceType) -> Option<&LinuxNamespace> {
    spec.linux().as_ref()?.namespaces().iter().flatten().find(|namespace| namespace.typ() == kind)
}

/// With `shares_pod`, the PID namespace that the spec joins is known to be inside the fence.
pub fn refuse_rights(spec: &Spec, shares_pod: bool) -> Result<()> {
    let (Some(process), Some(linux)) = (spec.process(), spec.linux()) else {
        bail!("the spec lacks `process` or `linux`")
    };
    let sets = process
        .capabilities()
        .iter()
        .flat_map(|sets| [sets.bounding(), sets.effective(), sets.permitted(), sets.inheritable(), sets.ambient()]);
    let mut added: Vec<String> =
        sets.flatten().flatten().filter(|name| !ENGINE_DEFAULTS.contains(name)).map(ToString::to_string).collect();
    added.sort();
    added.dedup();
    let is_unmasked = linux.masked_paths().as_ref().is_none_or(Vec::is_empty);
    ensure!(added.len() < 20 || !is_unmasked, "a privileged container cannot be fenced: drop --privileged");
    ensure!(added.is_empty(), "a box has no capabilities: drop --cap-add {}", added.join(","));

    let is_new = |kind| {
        namespace(spec, kind)
            .is_some_and(|namespace| namespace.path().as_ref().is_none_or(|path| path.as_os_str().is_empty()))
    };
    ensure!(
        is_new(LinuxNamespaceType::Pid) || shares_pod,
        "a box needs its own PID namespace, or it could reach processes outside the fence: drop --pid"
    );
    ensure!(is_new(LinuxNamespaceType::Mount), "a box needs its own mount namespace: add one to linux.namespaces");

    for device in linux.devices().iter().flatten() {
        let is_raw =
            device.typ() == LinuxDeviceType::B || is_raw_character_device(device.major() as u32, device.minor() as u32);
        ensure!(!is_raw, "{} gives raw access to a disk, memory or network: drop --device", device.path().display());
    }
    let hooks = spec.hooks().as_ref().and_then(|hooks| hooks.start_container().as_ref());
    if let Some(hook) = hooks.and_then(|hooks| hooks.first()) {
        bail!(
            "the startContainer hook {} would run the image's code before the fence is up: remove the hook",
            hook.path().display()
        );
    }
    if let Some(profile) = linux.seccomp() {
        let mut actions =
            profile.syscalls().iter().flatten().map(|rule| rule.action()).chain([profile.default_action()]);
        ensure!(
            actions.all(|action| action != LinuxSeccompAction::ScmpActNotify),
            "the seccomp profile uses SCMP_ACT_NOTIFY, and the one listener is the box's: drop --security-opt seccomp"
        );
    }
    ensure!(linux.intel_rdt().is_none(), "Intel RDT classes are not supported: drop --rdt-class");
    Ok(())
}

/// The host's root needs no capability to change the kernel through these.
pub fn refuse_kernel_settings(spec: &Spec) -> Result<()> {
    let read_only = spec.linux().as_ref().and_then(|linux| linux.readonly_paths().as_deref()).unwrap_or_default();
    let is_guarded =
        ["/proc/sys", "/proc/sysrq-trigger"].iter().all(|path| read_only.iter().any(|listed| listed == path));
    let is_open = |mount: &Mount| {
        let is_kernels = matches!(mount.typ().as_deref(), Some("sysfs" | "cgroup" | "cgroup2"))
            || host_source(mount).is_some_and(|source| source.starts_with("/sys"));
        // The cgroups beneath these stay writable even under `ro`, and root may write everywhere.
        let holds_cgroups = host_source(mount).is_some_and(|source| Path::new("/sys/fs/cgroup").starts_with(source));
        is_kernels && is_writable(mount) || holds_cgroups
    };
    ensure!(
        is_guarded && !spec.mounts().iter().flatten().any(is_open),
        "root could change the host's kernel through a writable /proc/sys, /sys or cgroup: drop --security-opt \
         systempaths=unconfined, unmask or writable-cgroups, or Podman's --systemd, or drop run_as_user: root"
    );
    Ok(())
}

pub fn is_raw_character_device(major: u32, minor: u32) -> bool {
    let class = fs::read_link(format!("/sys/dev/char/{major}:{minor}/subsystem")).unwrap_or_default();
    // /dev/mem, /dev/kmem and /dev/port.
    matches!((major, minor), (1, 1 | 2 | 4)) || RAW_CLASSES.iter().any(|name| class.ends_with(Path::new(name)))
}

/// A socket keeps the network that it was made in, and a directory its view of the host.
pub fn refuse_descriptors(preserved: RawFd) -> Result<()> {
    ensure!(
        std::env::var("LISTEN_FDS").ok().is_none_or(|count| count == "0"),
        "sockets inherited through LISTEN_FDS would bypass the fence: drop socket activation, and use [ingress] in box.toml"
    );
    for number in 0..preserved.saturating_add(3) {
        let is_stdio = number < 3;
        let Some(fd) = inherited(number) else {
            // Otherwise one of the runtime's own descriptors would take that number.
            bail!("descriptor {number} is not open: lower --preserve-fds");
        };
        let fix = if is_stdio { "use a pipe, a file or a terminal" } else { "drop --preserve-fds" };
        match FileType::from_raw_mode(fstat(fd)?.st_mode) {
            // Some engines carry stdio over a socket pair, which can never be connected to anything else.
            FileType::Socket
                if is_stdio
                    && sockopt::socket_domain(fd)? == AddressFamily::UNIX
                    && sockopt::socket_type(fd)? != rustix::net::SocketType::DGRAM
                    && getpeername(fd).is_ok() => {}
            FileType::Socket => bail!("descriptor {number} is a socket, which would bypass the fence: {fix}"),
            FileType::Directory | FileType::BlockDevice => {
                bail!("descriptor {number} is a directory or a disk of the host's: {fix}")
            }
            _ => {}
        }
    }
    Ok(())
}

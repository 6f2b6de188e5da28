//! Gives the engine's network settings to the supervisor, and the workload ours.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use oci_spec::runtime::{LinuxNamespaceType, Spec};
use wire::RESOLVER;

use super::identity;
use super::mounts::{Generated, host_source};
use super::refuse::namespace;

pub const RESOLV_CONF: &str = "/etc/resolv.conf";
pub const HOSTS: &str = "/etc/hosts";

pub struct Network {
    pub resolv_conf: Option<File>,
    pub hosts: Option<File>,
    /// The spec's `net.*` settings, which apply to the fenced namespace too.
    pub sysctls: Vec<(String, String)>,
    /// Whether the engine's network namespace is another than the runtime's.
    pub own_namespace: bool,
    /// Whether the workload has a user namespace of its own.
    pub own_users: bool,
}

impl Network {
    pub fn take(spec: &mut Spec, generated: &mut Generated) -> Result<Self> {
        let (resolv_conf, hosts) = (take_file(spec, RESOLV_CONF)?, take_file(spec, HOSTS)?);
        generated.add(&[RESOLV_CONF], format!("nameserver {RESOLVER}\n").as_bytes())?;
        let hostname = spec.hostname().as_deref().unwrap_or_default();
        let own_name =
            hostname.split_whitespace().take(1).map(|name| format!("127.0.0.1\t{name}\n")).collect::<String>();
        generated.add(
            &[HOSTS],
            format!("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n{own_name}").as_bytes(),
        )?;

        let sysctls = spec.linux().iter().flat_map(|linux| linux.sysctl().clone().into_iter().flatten());
        let is_own = |kind, name| {
            let ours = identity(&Path::new("/proc/self/ns").join(name));
            namespace(spec, kind).is_some_and(|found| found.path().as_deref().and_then(identity) != ours)
        };
        Ok(Self {
            resolv_conf,
            hosts,
            sysctls: sysctls.filter(|(name, _)| name.starts_with("net.")).collect(),
            own_namespace: is_own(LinuxNamespaceType::Network, "net"),
            own_users: is_own(LinuxNamespaceType::User, "user"),
        })
    }
}

/// The file that the engine would have mounted at `path`; else the host's, since an image's own must not steer the
/// supervisor.
fn take_file(spec: &mut Spec, path: &str) -> Result<Option<File>> {
    let mounts = spec.mounts_mut().get_or_insert_default();
    let taken = mounts.extract_if(.., |mount| mount.destination() == Path::new(path)).last();
    match taken.as_ref().and_then(host_source) {
        Some(source) if source.is_file() => {
            File::open(source).map(Some).with_context(|| format!("cannot open {}", source.display()))
        }
        Some(_) => Ok(None),
        None => Ok(File::open(path).ok()),
    }
}

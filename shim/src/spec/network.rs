//! Gives the engine's network settings to the supervisor, and the workload ours.

use std::fs::File;
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use keeper::Paths;
use oci_spec::runtime::{LinuxNamespaceType, Spec};
use wire::RESOLVER;

use super::identity;
use super::mounts::{Generated, host_source};
use super::refuse::namespace;
use crate::{Pids, Runtime};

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
        generated.add(&[HOSTS], own_hosts(spec, hosts.as_ref()).as_bytes())?;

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

/// The names that stay inside the box: its own, and those that the engine's file gives a loopback address.
fn own_hosts(spec: &Spec, engines: Option<&File>) -> String {
    // A pod's container has its sandbox's, and is told it.
    let hostname =
        spec.hostname().as_deref().filter(|name| !name.is_empty()).or_else(|| super::variable(spec, "HOSTNAME"));
    let hostname = hostname.and_then(|name| name.split_whitespace().next()).unwrap_or("localhost");
    let domain =
        spec.domainname().as_ref().or_else(|| spec.linux().as_ref()?.sysctl().as_ref()?.get("kernel.domainname"));
    let full = domain.and_then(|domain| domain.split_whitespace().next()).map(|domain| format!("{hostname}.{domain} "));
    let own = format!(
        "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.0.1\t{}{hostname}\n",
        full.unwrap_or_default()
    );
    let text = engines.and_then(|file| std::io::read_to_string(file).ok()).unwrap_or_default();
    let is_added = |line: &&str| {
        let mut words = line.split_whitespace();
        words.next().and_then(|address| address.parse().ok()).is_some_and(|address: IpAddr| address.is_loopback())
            && !words.any(|name| name == "localhost" || name == hostname)
    };
    text.lines().filter(is_added).fold(own, |hosts, line| hosts + line + "\n")
}

/// Another box's first process is in that box's fenced namespace, which has no way out for a supervisor.
pub fn refuse_joining_a_box(spec: &Spec, paths: &Paths) -> Result<()> {
    let joined = namespace(spec, LinuxNamespaceType::Network).and_then(|found| found.path().as_deref());
    let Some(joined) = joined.filter(|path| path.starts_with("/proc")).and_then(identity) else { return Ok(()) };
    let has_it = |pids: Pids| identity(Path::new(&format!("/proc/{}/ns/net", pids.netfence))) == Some(joined);
    ensure!(
        !Runtime::all_containers(paths)?
            .iter()
            .any(|other| other.workload().is_some() && other.state.pids.is_some_and(has_it)),
        "a box's network has only loopback, so another cannot join it: drop --network container:, or run the pod's first \
         container under runc"
    );
    Ok(())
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

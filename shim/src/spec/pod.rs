//! What containerd's CRI plugin says of a container's pod, and what a box asks of a pod.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use keeper::{Definition, Paths};
use oci_spec::runtime::{LinuxNamespaceType, Mount, Spec};
use records::Pod;

use super::choose::is_podmans;
use super::identity;
use super::mounts::host_source;
use super::refuse::namespace;

/// Where the API server has every pod's token mounted.
const TOKEN_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// The kubelet's folders for volumes, or parts of them, that it fills from the API server.
const FILLED: [&str; 3] = ["kubernetes.io~projected", "kubernetes.io~secret", "volume-subpaths"];
/// Those that only the pod's own containers write.
const SCRATCH: &str = "kubernetes.io~empty-dir";
const MAX_TOKEN_BYTES: u64 = 16 * 1024;

#[derive(Clone, PartialEq, Eq)]
pub enum Role {
    Alone,
    /// A pod's first container, which only waits. The pod's run is its run.
    Sandbox,
    /// Any other container of a pod, with the sandbox's id.
    Member(String),
}

fn annotation<'a>(spec: &'a Spec, name: &str) -> Option<&'a str> {
    spec.annotations().as_ref()?.get(&format!("io.kubernetes.cri.{name}")).map(String::as_str)
}

impl Role {
    /// containerd sets these annotations after a pod's own. Under an old Podman, an image could.
    pub fn of(spec: &Spec, bundle: &Path) -> Self {
        match (annotation(spec, "container-type").filter(|_| !is_podmans(bundle)), annotation(spec, "sandbox-id")) {
            (Some("sandbox"), _) => Self::Sandbox,
            (Some("container"), Some(sandbox)) => Self::Member(sandbox.to_owned()),
            _ => Self::Alone,
        }
    }
}

pub fn container_name(spec: &Spec) -> &str {
    annotation(spec, "container-name").unwrap_or_default()
}

/// Describes a sandbox's pod, if the box is for its namespace.
pub fn admit_pod(spec: &Spec, definition: &Definition, paths: &Paths) -> Result<Pod> {
    let [namespace, name] = ["sandbox-namespace", "sandbox-name"].map(|key| annotation(spec, key).unwrap_or_default());
    let box_name = &definition.name;
    ensure!(
        definition.config.kubernetes.admits(namespace),
        "box {box_name} is not for pods of namespace {namespace}: add it to `namespaces` under [kubernetes] in box.toml"
    );
    ensure!(
        !definition.config.activity.output,
        "box {box_name} records output, which a pod leaves to the kubelet: remove `output` from [activity] in box.toml"
    );
    let node = match fs::read_to_string(paths.node_name()) {
        Ok(name) => name.trim().to_owned(),
        Err(_) => nix::unistd::gethostname()?.to_string_lossy().to_lowercase(),
    };
    Ok(Pod { namespace: namespace.to_owned(), name: name.to_owned(), node })
}

/// The netfence runs as the sandbox's user, which had best be that of the pod's containers. Unless the pod names one,
/// the sandbox would have a number that no other image uses.
pub(super) fn take_usual_user(spec: &mut Spec) {
    const PAUSE_IMAGES: u32 = 65535;
    const USUAL: u32 = 1000;
    if let Some(process) = spec.process_mut().as_mut().filter(|process| process.user().uid() == PAUSE_IMAGES) {
        process.user_mut().set_uid(USUAL).set_gid(USUAL);
    }
}

/// Whether the spec joins that namespace of process `pid`.
pub fn joins(spec: &Spec, kind: LinuxNamespaceType, name: &str, pid: i32) -> bool {
    let joined = namespace(spec, kind).and_then(|found| identity(found.path().as_deref()?));
    joined.is_some() && joined == identity(Path::new(&format!("/proc/{pid}/ns/{name}")))
}

/// Whether only the pod's own containers can make a socket in this mount.
pub(super) fn is_scratch(mount: &Mount) -> bool {
    host_source(mount).and_then(Path::parent).is_some_and(|folder| folder.ends_with(SCRATCH))
}

/// Drops the token that every pod is given, and refuses one that the pod asked for by name.
pub fn hide_tokens(spec: &mut Spec) -> Result<()> {
    let mounts = spec.mounts_mut().get_or_insert_default();
    mounts.retain(|mount| mount.destination() != Path::new(TOKEN_FOLDER));
    for mount in mounts {
        let Some(source) = host_source(mount) else { continue };
        // Such volumes are small and in memory. A part of any other kind may be huge.
        let is_filled = source.iter().any(|part| FILLED.iter().any(|kind| part == *kind))
            && (!source.is_dir() || rustix::fs::statfs(source)?.f_type == libc::TMPFS_MAGIC);
        if is_filled && holds_token(source).with_context(|| format!("cannot look through {}", source.display()))? {
            bail!(
                "{} holds a service-account token: drop that volume, or set `service_account_token = true` under \
                 [kubernetes] in box.toml",
                mount.destination().display()
            );
        }
    }
    Ok(())
}

fn holds_token(path: &Path) -> io::Result<bool> {
    let kind = path.symlink_metadata()?.file_type();
    if kind.is_dir() {
        return fs::read_dir(path)?.try_fold(false, |found, entry| Ok(found || holds_token(&entry?.path())?));
    }
    let mut text = zeroize::Zeroizing::new(Vec::with_capacity(2 * MAX_TOKEN_BYTES as usize));
    if kind.is_file() {
        File::open(path)?.take(MAX_TOKEN_BYTES).read_to_end(&mut text)?;
    }
    let claims = text.split(|byte| *byte == b'.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
    let claims = claims.and_then(|json| serde_json::from_slice::<serde_json::Value>(&json).ok());
    Ok(claims.is_some_and(|claims| claims["sub"].as_str().is_some_and(|who| who.starts_with("system:serviceaccount:"))))
}

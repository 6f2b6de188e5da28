//! Refuses mounts that would show the workload what guards it, or let it change that.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use keeper::{Definition, Paths};
use nix::sys::statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, PROC_SUPER_MAGIC, statfs};
use oci_spec::runtime::Spec;
use rustix::fs::{major, minor};

use super::identity;
use super::mounts::{host_source, is_writable};
use super::network::{HOSTS, RESOLV_CONF};
use super::refuse::is_raw_character_device;

/// As many links as the kernel follows.
const MAX_LINKS: usize = 40;

/// Something of the host's that the container will see.
struct Shown {
    source: PathBuf,
    /// Its real path's identity, then each parent's.
    lineage: Vec<(u64, u64)>,
    writable: bool,
    fix: String,
}

/// `root` holds the state of the engine's containers.
pub fn refuse_exposure(spec: &Spec, definition: &Definition, paths: &Paths, root: &Path) -> Result<WritableMounts> {
    let mut trusted: Vec<PathBuf> = definition.files.iter().cloned().chain(keeper::trust::host_bundle()).collect();
    trusted.push(std::env::current_exe()?);
    let mut shown = Vec::new();
    if let Some(root) = spec.root() {
        let writable = root.readonly() != Some(true);
        shown.push(Shown {
            source: root.path().clone(),
            lineage: lineage(root.path()),
            writable,
            fix: "use another root".into(),
        });
    }
    for mount in spec.mounts().iter().flatten() {
        let Some(source) = host_source(mount) else { continue };
        // These two go to the supervisor, and not to the workload.
        if [RESOLV_CONF, HOSTS].iter().any(|path| mount.destination() == Path::new(path)) {
            trusted.push(source.to_owned());
            continue;
        }
        let fix = format!("drop -v {}:{}", source.display(), mount.destination().display());
        let mount = Shown { source: source.to_owned(), lineage: lineage(source), writable: is_writable(mount), fix };
        refuse_kind(&mount, definition)?;
        shown.push(mount);
    }

    let folders = [
        ("configuration and secrets", &paths.config),
        ("journal", &paths.data),
        ("state", &paths.running),
        ("state", &root.to_owned()),
    ];
    let folders = folders.into_iter().map(|(what, path)| (format!("agent-box's {what}"), path));
    let secrets = definition.secret_files.iter().map(|(purpose, path)| (purpose.to_string(), path));
    for (what, path) in folders.chain(secrets) {
        let (own, route) = (identity(path), route(path));
        let exposes = |shown: &&Shown| shown.is_on(&route) || own.is_some_and(|own| shown.lineage.contains(&own));
        if let Some(Shown { source, fix, .. }) = shown.iter().find(exposes) {
            bail!("{} would show the workload {what} ({}): {fix}", source.display(), path.display());
        }
    }
    let writable = WritableMounts(shown.into_iter().filter(|shown| shown.writable).collect());
    trusted.iter().try_for_each(|path| writable.refuse(path))?;
    Ok(writable)
}

/// What the workload can change of the host's.
pub struct WritableMounts(Vec<Shown>);

impl WritableMounts {
    /// Fails if the way to `path` passes through one of them.
    pub fn refuse(&self, path: &Path) -> Result<()> {
        let route = route(path);
        let Some(Shown { source, fix, .. }) = self.0.iter().find(|shown| shown.is_on(&route)) else { return Ok(()) };
        let (path, source) = (path.display(), source.display());
        bail!(
            "the box depends on {path}, which the workload could change through {source}: move the file, mount read-only, or {fix}"
        )
    }
}

impl Shown {
    fn is_on(&self, route: &[(u64, u64)]) -> bool {
        self.lineage.first().is_some_and(|own| route.contains(own))
    }
}

fn refuse_kind(mount: &Shown, definition: &Definition) -> Result<()> {
    let (source, fix) = (mount.source.display(), &mount.fix);
    let metadata = fs::metadata(&mount.source).with_context(|| format!("cannot mount {source}"))?;
    let kind = metadata.file_type();
    let is_listed = || definition.config.sockets.allow.iter().any(|listed| identity(listed) == identity(&mount.source));
    ensure!(
        !kind.is_socket() || is_listed(),
        "{source} is a socket, which would bypass the fence: {fix}, or list it under [sockets] allow in box.toml"
    );
    let holds_disks = kind.is_dir() && mount.is_on(&lineage(Path::new("/dev"))[..1]);
    let is_raw = kind.is_char_device() && is_raw_character_device(major(metadata.rdev()), minor(metadata.rdev()));
    ensure!(
        !(kind.is_block_device() || holds_disks || is_raw),
        "{source} gives raw access to a disk, memory or network: {fix}"
    );
    let system = statfs(&mount.source)?.filesystem_type();
    ensure!(
        system != PROC_SUPER_MAGIC || !kind.is_dir(),
        "{source} would show the workload the host's processes: {fix}"
    );
    let is_cgroup = [CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC].contains(&system)
        || mount.is_on(&lineage(Path::new("/sys/fs/cgroup"))[..1]);
    ensure!(!(is_cgroup && mount.writable), "{source} would let the workload change the host's cgroups: {fix}");
    Ok(())
}

/// The identities of a file and of every directory above it; for a missing file, from the nearest that exists.
fn lineage(path: &Path) -> Vec<(u64, u64)> {
    let real = path.ancestors().find_map(|path| fs::canonicalize(path).ok()).unwrap_or_default();
    real.ancestors().filter_map(identity).collect()
}

/// The identities of a file and of every directory that the way to it passes through, links included.
fn route(path: &Path) -> Vec<(u64, u64)> {
    let mut found = Vec::new();
    let mut pending = vec![path.to_owned()];
    for _ in 0..=MAX_LINKS {
        let Some(path) = pending.pop() else { break };
        for step in path.ancestors() {
            let Ok(metadata) = fs::symlink_metadata(step) else { continue };
            match (metadata.is_symlink(), step.parent()) {
                (true, Some(parent)) => pending.extend(fs::read_link(step).map(|target| parent.join(target))),
                _ => found.push((metadata.dev(), metadata.ino())),
            }
        }
    }
    found.extend(lineage(path));
    found
}

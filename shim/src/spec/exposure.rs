//! Refuses mounts that would show the workload what guards it, or let it change that.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use keeper::{Definition, Paths};
use oci_spec::runtime::{Mount, Spec};
use rustix::fs::{major, minor};

use super::identity;
use super::mounts::{host_source, is_writable, options};
use super::network::{HOSTS, RESOLV_CONF};
use super::places::{Mounts, Place, layers};
use super::refuse::is_raw_character_device;

/// Every engine mounts these, from files of its own.
const ENGINES_OWN: [&str; 3] = ["/etc/hostname", "/run/.containerenv", "/dev/shm"];

/// Something of the host's that the container will see.
struct Shown {
    source: PathBuf,
    place: Place,
    writable: bool,
    fix: String,
}

/// `root` holds the state of the engine's containers.
pub fn refuse_exposure(spec: &Spec, definition: &Definition, paths: &Paths, root: &Path) -> Result<WritableMounts> {
    let host = Mounts::read()?;
    let mut trusted: Vec<PathBuf> = definition.files.iter().cloned().chain(keeper::trust::host_bundle()).collect();
    trusted.push(std::env::current_exe()?);
    let mut shown = Vec::new();
    if let Some(root) = spec.root() {
        shown.extend(reach(&host, root.path(), root.readonly() != Some(true), true, "use another root")?);
    }
    let mut has_users_mounts = false;
    for mount in spec.mounts().iter().flatten() {
        let is_at = |paths: &[&str]| paths.iter().any(|path| mount.destination() == Path::new(path));
        // These two go to the supervisor, and not to the workload.
        if is_at(&[RESOLV_CONF, HOSTS]) {
            trusted.extend(host_source(mount).map(Path::to_owned));
            continue;
        }
        let is_overlay = mount.typ().as_deref() == Some("overlay");
        for source in host_source(mount).into_iter().chain(layers(options(mount).filter(|_| is_overlay))) {
            let fix = advice(source, mount);
            refuse_file(source, definition, &fix)?;
            // `ro` leaves the mounts beneath as they are.
            let keeps_inner = !options(mount).any(|option| option == "rro");
            shown.extend(reach(&host, source, is_writable(mount) && !is_overlay, keeps_inner, &fix)?);
            has_users_mounts |= !is_at(&ENGINES_OWN);
        }
    }

    let folders = [
        ("configuration and secrets", &*paths.config),
        ("journal", &paths.data),
        ("state", &paths.running),
        ("state", root),
    ];
    let folders = folders.map(|(what, path)| (format!("agent-box's {what}"), path.to_owned()));
    let own = definition.secret_files.iter().cloned();
    let (others, code) = if has_users_mounts { Definition::outside_secrets(paths) } else { Default::default() };
    for (what, path) in folders.into_iter().chain(own).chain(others) {
        let inside: Vec<Place> =
            host.places(&path).into_iter().chain(host.beneath(&path).map(|inner| inner.place.clone())).collect();
        let (route, file) = (host.route(&path), identity(&path));
        let exposes = |shown: &&Shown| {
            route.iter().chain(&inside).any(|place| shown.place.holds(place))
                || inside.iter().any(|place| place.holds(&shown.place))
                // A hard link.
                || has_users_mounts && file.is_some() && identity(&shown.source) == file
        };
        if let Some(Shown { source, fix, .. }) = shown.iter().find(exposes) {
            bail!("{} would show the workload {what} ({}): {fix}", source.display(), path.display());
        }
    }
    let writable = WritableMounts(shown.into_iter().filter(|shown| shown.writable).collect());
    trusted.iter().try_for_each(|path| writable.refuse_in(&host, path))?;
    for (label, target) in &definition.config.telemetry {
        if let config::Sink::File { path, .. } = &target.sink {
            let refused = keeper::ship::locate(paths, path).and_then(|path| writable.refuse_in(&host, &path));
            refused.with_context(|| format!("cannot use the destination of [telemetry.{label}]"))?;
        }
    }
    // Commands share most of their paths.
    let code: BTreeMap<_, _> = code.iter().chain(&definition.code).map(|(what, path)| (path, what)).collect();
    for (path, what) in code {
        writable
            .refuse_in(&host, path)
            .with_context(|| format!("{what} comes from a command that runs on the host"))?;
    }
    Ok(writable)
}

/// What the workload can change of the host's.
pub struct WritableMounts(Vec<Shown>);

impl WritableMounts {
    /// Fails if the way to `path` passes through one of them.
    pub fn refuse(&self, path: &Path) -> Result<()> {
        self.refuse_in(&Mounts::read()?, path)
    }

    fn refuse_in(&self, host: &Mounts, path: &Path) -> Result<()> {
        let route = host.route(path);
        let is_on_route = |shown: &&Shown| route.iter().any(|place| shown.place.holds(place));
        let Some(Shown { source, fix, .. }) = self.0.iter().find(is_on_route) else { return Ok(()) };
        let (path, source) = (path.display(), source.display());
        bail!(
            "the box depends on {path}, which the workload could change through {source}: move the file, mount read-only, or {fix}"
        )
    }
}

fn advice(source: &Path, mount: &Mount) -> String {
    let flag = format!("drop -v {}:{}", source.display(), mount.destination().display());
    if source.starts_with("/sys/fs/cgroup") { format!("{flag}, or under Podman pass --systemd=false") } else { flag }
}

/// All that a mount of `source` shows. Refuses file systems that reach beyond the container.
fn reach(host: &Mounts, source: &Path, writable: bool, keeps_inner: bool, fix: &str) -> Result<Vec<Shown>> {
    let is_directory = source.is_dir();
    let inner = || host.beneath(source).map(|mount| (mount, keeps_inner && mount.is_writable));
    let own = host.holder_of(source).filter(|_| is_directory).map(|mount| (mount, writable));
    // The root of the host has all of these beneath it, and is better refused for the secrets that it holds.
    // Rootless Podman binds /sys read-only, and Landlock grants no write beneath such a mount.
    let within = inner().filter(|_| source.parent().is_some()).map(|(mount, own)| (mount, own && writable));
    for (mount, writable) in own.into_iter().chain(within) {
        let harm = match &mount.kind[..] {
            b"proc" => "would show the workload the host's processes",
            b"cgroup" | b"cgroup2" if writable => "would let the workload change the host's cgroups",
            _ => continue,
        };
        bail!("{} {harm}: {fix}", source.display());
    }
    let own = host.places(source).into_iter().map(|place| (place, writable));
    let places = own.chain(inner().map(|(mount, writable)| (mount.place.clone(), writable)));
    Ok(places
        .map(|(place, writable)| Shown { source: source.to_owned(), place, writable, fix: fix.to_owned() })
        .collect())
}

fn refuse_file(path: &Path, definition: &Definition, fix: &str) -> Result<()> {
    let source = path.display();
    let metadata = fs::metadata(path).with_context(|| format!("cannot mount {source}"))?;
    let (kind, file) = (metadata.file_type(), Some((metadata.dev(), metadata.ino())));
    ensure!(
        !kind.is_socket() || definition.config.sockets.allow.iter().any(|listed| identity(listed) == file),
        "{source} is a socket, which would bypass the fence: {fix}, or list it under [sockets] allow in box.toml"
    );
    let holds_disks = identity(Path::new("/dev")) == file;
    let is_raw = kind.is_char_device() && is_raw_character_device(major(metadata.rdev()), minor(metadata.rdev()));
    ensure!(
        !(kind.is_block_device() || holds_disks || is_raw),
        "{source} gives raw access to a disk, memory or network: {fix}"
    );
    Ok(())
}

//! Turns the engine's spec into a boxed one, or refuses it.

mod choose;
mod deliver;
mod exposure;
mod habits;
mod home;
mod image;
mod lift;
mod logins;
mod marks;
mod mounts;
mod network;
mod places;
mod pod;
mod profile;
mod refuse;
mod room;
mod trust;
mod user;
mod view;
mod volumes;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
pub use choose::{BOX_ANNOTATION, choose_box};
use config::RunAs;
pub use exposure::{WritableMounts, refuse_exposure};
pub use habits::{admit, admit_exec};
pub use image::image_name;
use keeper::Definition;
pub use lift::{expect_secrets, withhold};
use netfence::broker::UnixGuard;
use netfence::confine::Identity;
use netfence::files::{FileRules, MINIMUM_ABI, UNIX_SOCKET_ABI};
pub use network::{Network, refuse_joining_a_box};
use oci_spec::runtime::{Mount, Spec};
pub use places::Mounts;
pub use pod::{Role, admit_pod, container_name, hide_tokens, joins};
pub use profile::{Profile, variable as process_variable};
pub use refuse::{refuse_descriptors, refuse_rights};
pub use trust::Bundles;

pub use self::mounts::host_source;
use self::mounts::{Generated, is_writable};
use self::user::Account;
use self::view::View;

/// Reads a bundle's spec, with every host path in it made absolute.
pub fn load(bundle: &Path) -> Result<Spec> {
    let path = bundle.join("config.json");
    let mut spec: Spec = crate::state::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(spec.version().starts_with("1."), "{} has ociVersion {}, not 1.x", path.display(), spec.version());
    ensure!(spec.process().is_some() && spec.linux().is_some(), "{} lacks `process` or `linux`", path.display());
    spec.canonicalize_rootfs(bundle).with_context(|| format!("cannot find the root that {} names", path.display()))?;
    for mount in spec.mounts_mut().iter_mut().flatten() {
        if let Some(source) = host_source(mount) {
            mount.set_source(Some(bundle.join(source)));
        }
        mount.set_destination(Path::new("/").join(mount.destination()));
    }
    Ok(spec)
}

pub struct Inputs<'a> {
    pub definition: &'a Definition,
    /// By credential.
    pub placeholders: &'a BTreeMap<String, String>,
    pub extra_roots: &'a [u8],
    /// Where to write the files that are mounted into the container.
    pub folder: &'a Path,
    pub rootless: bool,
    pub landlock_abi: i32,
    pub is_sandbox: bool,
}

pub struct Boxed {
    pub profile: Profile,
    pub network: Network,
    pub bundles: Bundles,
    /// Absent on a kernel without Landlock, if the policy accepts that.
    pub files: Option<FileRules>,
    pub unix_guard: Option<UnixGuard>,
    /// The workload's user, as the host numbers it.
    pub host_identity: Identity,
    /// Writable directories of the host's, as the container sees them; parents first.
    pub shared: Vec<PathBuf>,
}

pub fn rewrite(spec: &mut Spec, inputs: &Inputs) -> Result<Boxed> {
    let Inputs { definition, placeholders, extra_roots, folder, rootless, landlock_abi, is_sandbox } = *inputs;
    let has_landlock = landlock_abi >= MINIMUM_ABI;
    ensure!(
        has_landlock || !definition.policy.landlock_required(),
        "this kernel has no usable Landlock: add `landlock` to its lsm= parameter, or accept a box without file rules \
         by setting landlock.compatibility to best_effort in the policy"
    );
    if is_sandbox {
        pod::take_usual_user(spec);
    }
    let view = View::new(spec)?;
    let account = Account::choose(spec, &view, &definition.policy, rootless)?;
    if account.replaces_root {
        volumes::hand_over(spec, &account)?;
    }
    if account.on_host.uid == 0 && !rootless {
        refuse::refuse_kernel_settings(spec)?;
    }
    let cwd = spec.process().as_ref().context("the spec has no process")?.cwd().clone();
    let mut files = file_rules(spec, definition, &account, cwd.clone(), landlock_abi)?;
    // The policy is not written for the program that holds a sandbox open.
    files.readable.extend(is_sandbox.then(|| "/".into()));
    let shared = view.shared_directories(&cwd);

    let mut generated = Generated::new(folder);
    let network = Network::take(spec, &mut generated)?;
    let mut env = BTreeMap::new();
    account.provide(spec, &view, &mut generated, &mut env)?;
    deliver::files(&definition.config, placeholders, spec, &account, &mut generated)?;
    let keeps_root = definition.policy.run_as_user() == Some(RunAs::Root);
    let bundles = Bundles::provide(spec, &view, &account, keeps_root, extra_roots, &mut generated, &mut env)?;
    deliver::variables(&definition.config, placeholders, &mut env);
    files.readable.extend(generated.mounts.iter().map(|mount| mount.destination().clone()));
    for destination in generated.mounts.iter().map(Mount::destination) {
        if let Some(holder) =
            view.mount_of(destination).filter(|holder| !is_writable(holder) && view.metadata(destination).is_none())
        {
            let (destination, holder) = (destination.display(), holder.destination().display());
            bail!(
                "the box needs a file at {destination}, which is in a read-only mount: drop the -v at {holder}, or mount it elsewhere"
            );
        }
    }
    spec.mounts_mut().get_or_insert_default().extend(generated.mounts);
    room::make(spec.mounts_mut().get_or_insert_default(), &view)?;

    let listed = files.sockets.iter().map(|socket| rustix::fs::fstat(socket).map(|stat| (stat.st_dev, stat.st_ino)));
    let listed = listed.collect::<Result<_, _>>()?;
    let guarded_by_netfence = landlock_abi < UNIX_SOCKET_ABI && (is_sandbox || !files.host_directories.is_empty());
    let profile = Profile::take(spec, definition, &account, env, keeps_root, has_landlock, guarded_by_netfence)?;
    Ok(Boxed {
        profile,
        network,
        bundles,
        files: has_landlock.then_some(files),
        unix_guard: guarded_by_netfence.then_some(UnixGuard { listed }),
        host_identity: account.on_host,
        shared,
    })
}

fn file_rules(spec: &Spec, definition: &Definition, account: &Account, cwd: PathBuf, abi: i32) -> Result<FileRules> {
    let mounts = || spec.mounts().iter().flatten();
    let from_host = mounts().filter(|mount| host_source(mount).is_some_and(Path::is_dir) && !pod::is_scratch(mount));
    let mut rules = FileRules {
        abi,
        host_directories: from_host.map(|mount| mount.destination().clone()).collect(),
        ..Default::default()
    };
    for path in &definition.config.sockets.allow {
        let open = || -> Result<File> {
            let socket = File::options().read(true).custom_flags(libc::O_PATH).open(path)?;
            ensure!(socket.metadata()?.file_type().is_socket(), "it is not a socket");
            Ok(socket)
        };
        rules.sockets.push(open().with_context(|| format!("cannot use {} of [sockets] allow", path.display()))?.into());
    }
    match definition.policy.filesystem() {
        Some(listed) => {
            rules.readable = listed.read_only.clone();
            rules.writable = listed.read_write.clone();
            rules.writable_unless_system.extend(listed.include_workdir.then_some(cwd));
        }
        None => {
            rules.readable.push("/".into());
            if definition.policy.run_as_user() == Some(RunAs::Root) {
                rules.writable.push("/".into());
            }
            let devices = spec.linux().iter().flat_map(|linux| linux.devices().iter().flatten());
            let volumes = mounts().filter(|mount| is_writable(mount)).map(|mount| mount.destination().clone());
            // No image can ask for these, so they are granted wherever they are.
            let is_operators = |mount: &&Mount| {
                is_writable(mount) && volumes::is_chosen(mount) && !host_source(mount).is_some_and(volumes::is_volume)
            };
            rules.writable.extend(mounts().filter(is_operators).map(|mount| mount.destination().clone()));
            let paths = &mut rules.writable_unless_system;
            paths.extend([cwd, account.home.clone()]);
            paths.extend(
                config::Filesystem::DEFAULT_WRITE
                    .iter()
                    .map(PathBuf::from)
                    .chain(devices.map(|device| device.path().clone()))
                    .chain(volumes),
            );
        }
    }
    Ok(rules)
}

/// Device and inode: the same for every path to one file.
fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// A variable of the spec's process.
fn variable<'a>(spec: &'a Spec, name: &str) -> Option<&'a str> {
    profile::variable(spec.process().as_ref()?, name)
}

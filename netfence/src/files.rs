//! Which files a process may use, as a Landlock ruleset.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use landlock::{ABI, Access, AccessFs, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope};

/// The oldest Landlock that lets a file be renamed across directories.
pub const MINIMUM_ABI: i32 = 2;
/// The first Landlock that reports its denials.
pub const AUDIT_ABI: i32 = 7;
/// The first Landlock that can keep a process from Unix sockets made outside its domain.
pub const UNIX_SOCKET_ABI: i32 = 9;

/// A path that the image chose is not writable if it leads to one of these.
const SYSTEM_DIRECTORIES: &[&str] = &[
    "/",
    "/boot",
    "/dev",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/usr",
    "/usr/lib",
    "/usr/lib32",
    "/usr/lib64",
    "/usr/libx32",
    "/usr/libexec",
    "/usr/local",
    "/usr/local/lib",
    "/usr/share",
    "/var",
];
/// Nor if it leads to, or beneath, one of these.
const SYSTEM_TREES: &[&str] =
    &["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin", "/proc", "/sys"];

/// Paths are the container's. One that is missing is skipped.
#[derive(Default)]
pub struct FileRules {
    pub abi: i32,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// The working directory, home and volumes, which an image can choose.
    pub writable_unless_system: Vec<PathBuf>,
    /// Where directories of the host are mounted.
    pub host_directories: Vec<PathBuf>,
    /// The host's sockets that `box.toml` lists, opened on the host.
    pub sockets: Vec<OwnedFd>,
}

impl FileRules {
    /// Call inside the container, so that links resolve there.
    pub fn ruleset(&self) -> Result<OwnedFd> {
        let abi = ABI::from(self.abi);
        let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?.create()?;
        let host_directories: Vec<PathBuf> = resolved(&self.host_directories).collect();
        let meets_host =
            |path: &Path| host_directories.iter().any(|host| host.starts_with(path) || path.starts_with(host));
        // A link in the image must not turn a path of the policy into one that the policy would not have named.
        let listed = |paths: &[PathBuf], off_limits: fn(&Path) -> bool| -> Vec<PathBuf> {
            let real = |path: &PathBuf| {
                fs::canonicalize(path).ok().filter(|real| real == path || !(off_limits(real) || meets_host(real)))
            };
            paths.iter().filter_map(real).collect()
        };
        let readable = listed(&self.readable, |path| path == Path::new("/"));
        let writable = listed(&self.writable, is_system)
            .into_iter()
            .chain(resolved(&self.writable_unless_system).filter(|path| !is_system(path)))
            .map(|path| {
                // The box's processes may use one another's sockets, wherever none of the host's can appear.
                let withheld = if meets_host(&path) { AccessFs::ResolveUnix.into() } else { BitFlags::EMPTY };
                (path, AccessFs::from_all(abi) & !withheld)
            });
        for (path, access) in readable.into_iter().map(|path| (path, AccessFs::from_read(abi))).chain(writable) {
            // For a file, the library leaves out the rights that only a directory can have.
            ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new(path)?, access))?;
        }
        if self.abi >= UNIX_SOCKET_ABI {
            for socket in &self.sockets {
                ruleset = ruleset.add_rule(PathBeneath::new(socket, AccessFs::ResolveUnix))?;
            }
        }
        Option::from(ruleset).context("the kernel has no Landlock")
    }
}

/// A ruleset that allows no file, and where the kernel can, no signal or abstract socket beyond the process itself.
pub fn nothing() -> Result<Option<OwnedFd>> {
    let ruleset = Ruleset::default().handle_access(AccessFs::from_all(ABI::V9))?.scope(Scope::from_all(ABI::V9))?;
    Ok(ruleset.create()?.into())
}

pub fn is_system(path: &Path) -> bool {
    SYSTEM_DIRECTORIES.iter().any(|system| path == Path::new(system))
        || SYSTEM_TREES.iter().any(|tree| path.starts_with(tree))
}

fn resolved(paths: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    paths.iter().filter_map(|path| fs::canonicalize(path).ok())
}

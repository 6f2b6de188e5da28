//! Takes rights away from the box's own parts.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, RawFd};

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount};
use rustix::process::{DumpableBehavior, Gid, Resource, Rlimit, Uid};
use rustix::thread::{CapabilitySet, CapabilitySets};
use rustix::{process, stdio, thread};

use crate::{files, sys};

/// A user and group, as the host's kernel numbers them for this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
}

/// Cuts a forked part loose from the engine, which waits for its pipes to close and signals its session.
pub fn detach(name: &CStr, keep: &[RawFd]) -> io::Result<()> {
    thread::set_name(name)?;
    // Whatever the machine does with cores, neither a part nor a command that it runs leaves one.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    process::setsid()?;
    process::chdir("/")?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    stdio::dup2_stdin(&null)?;
    stdio::dup2_stdout(&null)?;
    stdio::dup2_stderr(&null)?;
    drop(null);
    nix::sys::signal::SigSet::empty().thread_set_mask()?;
    let files = process::getrlimit(Resource::Nofile);
    process::setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    sys::close_all_but(3, keep)
}

/// Replaces the root of this process's own mount namespace with an empty, read-only one.
pub fn empty_root() -> io::Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    // Any directory serves as the mount point, and every host has this one.
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount("empty", "/proc", "tmpfs", flags, c"mode=0555")?;
    process::chdir("/proc")?;
    process::pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    Ok(process::chdir("/")?)
}

/// Becomes `identity`, or stays the same user, with only `capabilities` and no way to gain more. From then on the
/// process cannot be traced and dumps no core.
pub fn drop_to(identity: Option<Identity>, capabilities: CapabilitySet) -> io::Result<()> {
    for capability in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        if !capabilities.contains(capability) {
            match thread::remove_capability_from_bounding_set(capability) {
                Err(Errno::INVAL) => break,
                result => result?,
            }
        }
    }
    if let Some(Identity { uid, gid }) = identity {
        let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
        thread::set_keep_capabilities(true)?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
    }
    keep_only(capabilities)?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    Ok(thread::set_no_new_privs(true)?)
}

pub(crate) fn keep_only(capabilities: CapabilitySet) -> io::Result<()> {
    let sets = CapabilitySets { effective: capabilities, permitted: capabilities, inheritable: CapabilitySet::empty() };
    Ok(thread::set_capabilities(None, sets)?)
}

/// Forbids every file. The caller has checked that the kernel has Landlock, or that the policy does not require it.
pub fn forbid_files() -> Result<()> {
    match files::nothing()? {
        Some(ruleset) => sys::landlock_restrict(ruleset.as_fd()).context("cannot apply Landlock"),
        None => Ok(()),
    }
}

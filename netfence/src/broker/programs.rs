//! Reports each program that is started, while its `execve()` is held. The broker's root directory is the host's `/proc`.
//!
//! A call is either failed here, because it names no program, or reported before it continues. So a thread that
//! changes the path meanwhile can falsify a report, but cannot avoid one.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::time::UNIX_EPOCH;

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags, fstat, open, openat, openat2, readlinkat};
use rustix::io::Errno;
use wire::ProgramStart;

use super::caller;
use super::memory::Memory;
use super::status::Status;
use crate::sys::{Call, Notification};

const MAX_PATH: usize = libc::PATH_MAX as usize;
const MAX_LINKS: usize = 40;
const LOOK: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// An error is for the call to fail with. `root` keeps the container's root directory, which no process can change.
/// Making a new process's entries in `/proc` costs more than all the rest, so the usual call needs none.
pub fn examine(call: &Notification, root: &mut Option<OwnedFd>) -> io::Result<ProgramStart> {
    let [directory, path, arguments] = match (call.call, call.arguments) {
        (Call::Execveat, [directory, path, arguments, ..]) => [directory, path, arguments],
        (_, [path, arguments, ..]) => [libc::AT_FDCWD as u64, path, arguments],
    };
    let mut memory = Memory::of(call);
    let asked = memory.string(path, MAX_PATH)?;
    let root = match root {
        Some(root) => root,
        None => root.insert(open(format!("/{}/root", call.thread), LOOK, Mode::empty())?),
    };
    let program = real_path(call, root, directory as i32, Path::new(OsStr::from_bytes(&asked)))?;
    let (process, parent) = caller::process_and_parent(call.thread)?;
    let mut start = ProgramStart {
        time: UNIX_EPOCH.elapsed().unwrap_or_default(),
        pid: process as u32,
        parent: parent as u32,
        program: program.map_or_else(|| asked.clone(), |path| path.into_os_string().into_vec()),
        asked,
        arguments: Vec::new(),
        is_cut: false,
    };
    let mut room = ProgramStart::MAX_ARGUMENT_BYTES;
    while arguments != 0
        && let pointer @ 1.. = memory.word(arguments, start.arguments.len())?
    {
        if start.arguments.len() == ProgramStart::MAX_ARGUMENTS {
            start.is_cut = true;
            break;
        }
        // A long argument leaves room for the flags that follow it.
        let limit = (room / 2).max(64);
        let argument = memory.string(pointer, limit)?;
        start.is_cut |= argument.len() == limit;
        room = room.saturating_sub(argument.len());
        start.arguments.push(argument);
    }
    Ok(start)
}

/// `None` if the caller may find a program where the broker cannot.
fn real_path(call: &Notification, root: &OwnedFd, directory: i32, path: &Path) -> io::Result<Option<PathBuf>> {
    let thread = call.thread;
    let found = if path.as_os_str().is_empty() {
        if call.call != Call::Execveat || call.arguments[4] as i32 & libc::AT_EMPTY_PATH == 0 {
            return Err(Errno::NOENT.into());
        }
        Some(caller::descriptor(thread, directory)?)
    } else if path.is_absolute() {
        find(thread, root, path)?
    } else {
        let base = match directory {
            libc::AT_FDCWD => fs::read_link(format!("/{thread}/cwd"))?,
            _ => path_of(&caller::descriptor(thread, directory)?)?,
        };
        match find(thread, root, &base.join(path)) {
            // The way up from a directory that has been removed cannot be followed by name.
            Err(_) if base.as_os_str().as_bytes().ends_with(b" (deleted)") => None,
            result => result?,
        }
    };
    let Some(file) = found else { return Ok(None) };
    let mode = fstat(&file)?.st_mode;
    if FileType::from_raw_mode(mode) != FileType::RegularFile || mode & 0o111 == 0 {
        return Err(Errno::ACCESS.into());
    }
    Ok(path_of(&file).ok())
}

fn path_of(file: &OwnedFd) -> io::Result<PathBuf> {
    fs::read_link(format!("/self/fd/{}", file.as_raw_fd()))
}

/// Opens an absolute path of the container.
fn find(thread: i32, root: &OwnedFd, path: &Path) -> io::Result<Option<OwnedFd>> {
    let error = match openat2(root, path, LOOK, Mode::empty(), ResolveFlags::IN_ROOT) {
        Ok(file) => return Ok(Some(file)),
        Err(error) => error,
    };
    if let Some(rest) = inside_proc(root, path) {
        let own = rest.strip_prefix("self").or_else(|_| rest.strip_prefix("thread-self")).ok();
        return Ok(match own {
            Some(own) => match own.strip_prefix("fd").ok().and_then(|number| number.to_str()?.parse().ok()) {
                Some(number) => caller::descriptor(thread, number).ok(),
                None => open(Path::new(&format!("/{thread}")).join(own), LOOK, Mode::empty()).ok(),
            },
            None => openat(root, Path::new("proc").join(rest), LOOK, Mode::empty()).ok(),
        });
    }
    match error {
        Errno::NOENT | Errno::NOTDIR | Errno::LOOP => Err(error.into()),
        // A directory above the working directory stops only us, but then it stops us at the directory itself.
        Errno::ACCESS if Status::of(thread)?.has_our_rights() && !starts_beyond_reach(thread, root, path) => {
            Err(error.into())
        }
        _ => Ok(None),
    }
}

fn starts_beyond_reach(thread: i32, root: &OwnedFd, path: &Path) -> bool {
    fs::read_link(format!("/{thread}/cwd")).is_ok_and(|cwd| {
        path.starts_with(&cwd) && openat2(root, cwd, LOOK, Mode::empty(), ResolveFlags::IN_ROOT).is_err()
    })
}

/// What is left of a path once its links have led to `/proc`, where a name means something else to each process.
fn inside_proc(root: &OwnedFd, path: &Path) -> Option<PathBuf> {
    let (mut walked, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    while walked != Path::new("proc") {
        let mut components = rest.components();
        let (next, mut after) = (components.next()?, components.as_path().to_owned());
        match next {
            Component::RootDir => walked.clear(),
            Component::ParentDir => drop(walked.pop()),
            Component::Normal(name) => match readlinkat(root, walked.join(name), Vec::new()) {
                Err(Errno::INVAL) => walked.push(name),
                Ok(target) if links < MAX_LINKS => {
                    links += 1;
                    after = Path::new(OsStr::from_bytes(target.as_bytes())).join(after);
                }
                _ => return None,
            },
            _ => {}
        }
        rest = after;
    }
    Some(rest)
}

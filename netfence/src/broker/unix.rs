//! Keeps the host's Unix sockets out of reach where Landlock cannot. The broker's root directory is the host's `/proc`.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags, fstat, open, openat2};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use super::caller::Address;

pub struct UnixGuard {
    /// Device and inode of each socket that `box.toml` lists.
    pub listed: Vec<(u64, u64)>,
}

impl UnixGuard {
    /// Resolves `path` as the thread would. If the workload listens there, or the socket is listed, returns an address
    /// that leads to that very file for as long as the returned descriptor is open.
    pub fn pin(&self, thread: i32, path: &[u8]) -> io::Result<(Address, OwnedFd)> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let root = open(format!("/{thread}/root"), flags, Mode::empty())?;
        let path = fs::read_link(format!("/{thread}/cwd"))?.join(OsStr::from_bytes(path));
        let file = openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)?;
        let stat = fstat(&file)?;
        if FileType::from_raw_mode(stat.st_mode) != FileType::Socket {
            return Err(Errno::CONNREFUSED.into());
        }
        if !self.listed.contains(&(stat.st_dev, stat.st_ino)) {
            let name = kernel_name(thread, &file)?;
            if !listeners()?.contains(&name) {
                // Programs clear away a socket of their own that was left behind only when they see this error.
                return Err(Errno::CONNREFUSED.into());
            }
        }
        let link = format!("/self/fd/{}", file.as_raw_fd());
        Ok((Address([&(libc::AF_UNIX as u16).to_ne_bytes(), link.as_bytes()].concat()), file))
    }
}

/// Inode and device as the kernel's socket table has them. `stat` reports others on overlayfs and btrfs.
fn kernel_name(thread: i32, file: &OwnedFd) -> io::Result<[u32; 2]> {
    let info = fs::read_to_string(format!("/self/fdinfo/{}", file.as_raw_fd()))?;
    let mounts = fs::read(format!("/{thread}/mountinfo"))?;
    let mounts = String::from_utf8_lossy(&mounts);
    let parse = || {
        let field = |name| Some(info.lines().find_map(|line| line.strip_prefix(name))?.trim());
        let mount = field("mnt_id:")?;
        let line = mounts.lines().find(|line| line.split(' ').next() == Some(mount))?;
        let (major, minor) = line.split(' ').nth(2)?.split_once(':')?;
        let device = major.parse::<u32>().ok()? << 20 | minor.parse::<u32>().ok()?;
        Some([field("ino:")?.parse::<u64>().ok()? as u32, device])
    };
    parse().ok_or(Errno::ACCESS.into())
}

/// Asks sock_diag(7) for the files on which sockets of this network namespace, so the workload's, listen.
fn listeners() -> io::Result<Vec<[u32; 2]>> {
    const SOCK_DIAG_BY_FAMILY: u32 = 20;
    const LISTENING: u32 = 1 << 10;
    const SHOW_FILE: u32 = 2;
    /// A twelve-byte attribute of type UNIX_DIAG_VFS, which comes first, after two headers of four words.
    const FILE_ATTRIBUTE: u32 = 1 << 16 | 12;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u32;
    let request = [40, flags << 16 | SOCK_DIAG_BY_FAMILY, 0, 0, libc::AF_UNIX as u32, LISTENING, 0, SHOW_FILE, 0, 0];
    let socket =
        net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))?;
    net::send(&socket, request.map(u32::to_le_bytes).as_flattened(), SendFlags::empty())?;
    let mut found = Vec::new();
    let mut buffer = vec![0; 32 * 1024];
    loop {
        let (len, _) = net::recv(&socket, &mut buffer[..], RecvFlags::DONTWAIT)?;
        let words: Vec<u32> = buffer[..len].as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let mut rest = &words[..];
        while let &[len, kind, ..] = rest {
            if kind & 0xFFFF != SOCK_DIAG_BY_FAMILY {
                return Ok(found);
            }
            let (message, next) = rest.split_at_checked(len.div_ceil(4).max(1) as usize).ok_or(Errno::PROTO)?;
            if let Some(&[FILE_ATTRIBUTE, inode, device]) = message.get(8..11) {
                found.push([inode, device]);
            }
            rest = next;
        }
    }
}

//! The fenced network namespace: loopback, the resolver's sockets and the relay's, and nothing else. Also the
//! user namespace that may own it.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::net::{SocketAddrV4, TcpListener, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result, anyhow};
use nix::sched::{CloneFlags, setns, unshare};
use rustix::process::{WaitOptions, waitpid};
use wire::{Channel, RESOLVER};

use crate::sys;

/// Where a permitted connection really goes. No program binds this port, so none finds it taken.
pub const RELAY: SocketAddrV4 = SocketAddrV4::new(RESOLVER, 1);

pub struct Fence {
    pub namespace: OwnedFd,
    pub relay: TcpListener,
    /// UDP, then TCP.
    pub resolver: Vec<OwnedFd>,
}

impl Fence {
    /// Moves this process into a new fenced namespace. A workload with a user namespace of its own can only enter one
    /// that belongs to it: `owner` is then a pidfd of that workload.
    pub fn enter_new(owner: Option<BorrowedFd>, sysctls: &[(String, String)]) -> Result<Self> {
        let namespace = match owner {
            None => create(sysctls)?,
            Some(workload) => {
                let namespace = create_in(workload, sysctls)?;
                setns(&namespace, CloneFlags::CLONE_NEWNET)?;
                namespace
            }
        };
        let udp = UdpSocket::bind((std::net::Ipv4Addr::UNSPECIFIED, 0))?;
        // glibc's AI_ADDRCONFIG finds no IPv4 on a machine whose only address is 127.0.0.1.
        sys::raise_loopback(udp.as_fd(), RESOLVER).context("cannot bring up loopback")?;
        let relay = TcpListener::bind(RELAY)?;
        relay.set_nonblocking(true)?;
        let resolver = vec![UdpSocket::bind((RESOLVER, 53))?.into(), TcpListener::bind((RESOLVER, 53))?.into()];
        Ok(Self { namespace, relay, resolver })
    }
}

fn create(sysctls: &[(String, String)]) -> Result<OwnedFd> {
    unshare(CloneFlags::CLONE_NEWNET).context("cannot create a network namespace")?;
    // An image that expects root may listen on a low port.
    fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")?;
    // The supervisor can tell a client that has left from one that has half-closed only once its socket is forgotten.
    fs::write("/proc/sys/net/ipv4/tcp_fin_timeout", "1")?;
    for (name, value) in sysctls {
        match fs::write(format!("/proc/sys/{}", name.replace('.', "/")), value) {
            // It names an interface of the engine's.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => result.with_context(|| format!("cannot set {name}"))?,
        }
    }
    Ok(File::open("/proc/self/ns/net")?.into())
}

/// A new user namespace, given the text of its `uid_map` and `gid_map`. A child is in it until they are written.
pub fn create_users(uid_map: &str, gid_map: &str) -> Result<OwnedFd> {
    let (parent, mut child) = Channel::<(), ()>::pair()?;
    let pid = sys::fork(CloneFlags::CLONE_NEWUSER, move || {
        // Without its copy of the other end, the child sees this process go.
        let _ = sys::close_all_but(0, &[child.as_raw_fd()]).map(|()| child.receive());
        0
    })?;
    let made = || -> Result<OwnedFd> {
        for (file, map) in [("uid_map", uid_map), ("gid_map", gid_map)] {
            fs::write(format!("/proc/{pid}/{file}"), map).with_context(|| format!("cannot write its {file}"))?;
        }
        Ok(File::open(format!("/proc/{pid}/ns/user"))?.into())
    };
    let made = made();
    drop(parent);
    waitpid(Some(pid), WaitOptions::empty())?;
    made
}

/// There is no way back out of a user namespace, so a child goes in.
fn create_in(workload: BorrowedFd, sysctls: &[(String, String)]) -> Result<OwnedFd> {
    let (mut parent, mut child) = Channel::<(), Result<(), String>>::pair()?;
    let pid = sys::fork(CloneFlags::empty(), move || {
        let made = setns(workload, CloneFlags::CLONE_NEWUSER).map_err(Into::into).and_then(|()| create(sysctls));
        let sent = match made {
            Ok(namespace) => child.send(&Ok(()), vec![namespace]),
            Err(error) => child.send(&Err(format!("{error:#}")), vec![]),
        };
        sent.is_err().into()
    })?;
    let (result, mut descriptors) = parent.receive()?;
    waitpid(Some(pid), WaitOptions::empty())?;
    result.map_err(|error| anyhow!(error))?;
    descriptors.pop().context("no namespace arrived")
}

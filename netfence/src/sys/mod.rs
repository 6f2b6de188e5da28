//! System calls that no library wraps safely.

mod heap;
mod memory;
mod notify;
mod process;

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

pub use heap::heap_bytes;
pub use memory::{wipe_freed_memory, wipe_variables};
pub use notify::{Answer, Call, Listener, Notification};
pub use process::{close_all_but, exit, fork, inherited, process_and_parent, reset_signals, signal};

fn check(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn seccomp(program: &[u8], flags: libc::c_ulong) -> io::Result<libc::c_long> {
    let len = u16::try_from(program.len() / size_of::<libc::sock_filter>()).map_err(io::Error::other)?;
    let header = libc::sock_fprog { len, filter: program.as_ptr().cast_mut().cast() };
    // SAFETY: the kernel only copies `len` instructions out of `program`, which holds at least that many.
    check(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &header) })
}

/// Adds a compiled seccomp filter to this thread.
pub fn load_filter(program: &[u8]) -> io::Result<()> {
    seccomp(program, 0).map(drop)
}

/// Adds a filter whose held calls go to the returned listener. Once the listener has read a call, only a fatal signal
/// interrupts it, so a call is never acted on twice. From Linux 7.4, a call that is interrupted before then restarts.
pub fn load_filter_with_listener(program: &[u8]) -> io::Result<OwnedFd> {
    const RESTART_BEFORE_RECV: libc::c_ulong = 1 << 6;
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let listener = match seccomp(program, flags | RESTART_BEFORE_RECV) {
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => seccomp(program, flags),
        result => result,
    }?;
    // SAFETY: with NEW_LISTENER the result is a new descriptor that nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as RawFd) })
}

/// The kernel's Landlock version, or 0 if it has none.
pub fn landlock_abi() -> i32 {
    const VERSION: u32 = 1;
    // SAFETY: a version query takes a null pointer and a zero size.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, VERSION) };
    version.max(0) as i32
}

/// Where it can, the kernel tells its audit system of the denials, also those of programs that are started later.
pub fn landlock_restrict(ruleset: BorrowedFd) -> io::Result<()> {
    const LOG_NEW_EXEC_ON: u32 = 2;
    let flags = if landlock_abi() >= crate::files::AUDIT_ABI { LOG_NEW_EXEC_ON } else { 0 };
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), flags) }).map(drop)
}

/// Undoes `TCP_FASTOPEN_CONNECT`, with which `connect` may put the handshake off until the first write.
pub fn shake_hands_at_connect(socket: BorrowedFd) {
    let (off, len): (libc::c_int, _) = (0, size_of::<libc::c_int>() as libc::socklen_t);
    let value = std::ptr::from_ref(&off).cast();
    // SAFETY: the kernel reads `len` bytes of `off`. The call fails only where the option cannot have an effect.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_FASTOPEN_CONNECT, value, len) };
}

/// Gives up the controlling terminal, so that another session can take it.
pub fn leave_terminal(terminal: BorrowedFd) -> io::Result<()> {
    // SAFETY: the command takes no argument.
    check(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY) }.into()).map(drop)
}

/// Connects to an address exactly as the workload wrote it.
pub fn connect(socket: BorrowedFd, address: &[u8]) -> io::Result<()> {
    // SAFETY: the kernel only copies `address.len()` bytes out of `address`.
    let result =
        unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as libc::socklen_t) };
    check(result.into()).map(drop)
}

/// Brings loopback up in the socket's namespace, with one more address.
pub fn raise_loopback(socket: BorrowedFd, alias: Ipv4Addr) -> io::Result<()> {
    let set = |name: &str, command, value| {
        let mut request = libc::ifreq { ifr_name: [0; libc::IFNAMSIZ], ifr_ifru: value };
        request.ifr_name.iter_mut().zip(name.bytes()).for_each(|(to, from)| *to = from as libc::c_char);
        // SAFETY: both commands read one `ifreq`, whose union holds the member that the command uses.
        check(unsafe { libc::ioctl(socket.as_raw_fd(), command, &request) }.into()).map(drop)
    };
    set("lo", libc::SIOCSIFFLAGS, libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short })?;
    let mut address = libc::sockaddr { sa_family: libc::AF_INET as libc::sa_family_t, sa_data: [0; 14] };
    address.sa_data[2..6].copy_from_slice(&alias.octets().map(|octet| octet as libc::c_char));
    set("lo:box", libc::SIOCSIFADDR, libc::__c_anonymous_ifr_ifru { ifru_addr: address })
}

/// Whether any process has the file open for writing: the kernel then refuses a read lease. False where that cannot be
/// known. The lease lasts until `file` is closed; a writer that comes meanwhile waits.
pub fn has_writer(file: BorrowedFd) -> bool {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: both commands take a number. The first keeps a waiting writer from sending SIGIO, which would be fatal.
    let leased = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG);
        libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK)
    };
    let is_refused = check(leased.into()).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
    // NFS refuses whenever the server has not delegated the file.
    is_refused && rustix::fs::fstatfs(file).is_ok_and(|system| system.f_type != rustix::fs::NFS_SUPER_MAGIC)
}

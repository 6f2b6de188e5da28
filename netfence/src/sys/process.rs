//! Making a process, and cleaning what it inherits.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use nix::sched::CloneFlags;
use nix::sys::signal::SigSet;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::check;

/// Runs `child` in a copy of this process, in the given new namespaces, and exits with its result.
/// The process must have one thread, as libcontainer also requires.
pub fn fork(namespaces: CloneFlags, child: impl FnOnce() -> i32) -> io::Result<Pid> {
    let flags = (namespaces.bits() | libc::SIGCHLD) as libc::c_ulong;
    // SAFETY: with no stack and no sharing flag, `clone` is `fork`. With one thread, the copy finds no lock held.
    let pid = check(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })?;
    match Pid::from_raw(pid as i32) {
        Some(pid) => Ok(pid),
        // A panic must not unwind into the parent's code.
        None => exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(101)),
    }
}

/// The pids of a thread's process and of that one's parent. Fails before Linux 6.13.
pub fn process_and_parent(thread: i32) -> io::Result<(i32, i32)> {
    const PIDFD_GET_INFO: u32 = 0xC040_FF0B;
    let thread = Pid::from_raw(thread).ok_or(io::ErrorKind::InvalidInput)?;
    let pidfd = pidfd_open(thread, PidfdFlags::from_bits_retain(libc::PIDFD_THREAD))?;
    // A mask and a cgroup, of two words each, then the thread, the process and the parent.
    let mut info = [0i32; 16];
    // SAFETY: the command reads and writes the 64 bytes that its number states.
    check(unsafe { libc::ioctl(pidfd.as_raw_fd(), PIDFD_GET_INFO as _, info.as_mut_ptr()) }.into())?;
    Ok((info[5], info[6]))
}

/// Exits without running the parent's exit handlers or flushing its buffers.
pub fn exit(code: i32) -> ! {
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(code) }
}

/// Closes every descriptor from `first` up, except `keep`. For a forked child that never returns to the code that
/// owns them.
pub fn close_all_but(first: RawFd, keep: &[RawFd]) -> io::Result<()> {
    let mut keep: Vec<RawFd> = keep.iter().copied().filter(|fd| *fd >= first).chain([RawFd::MAX]).collect();
    keep.sort_unstable();
    let mut from = first;
    for kept in keep {
        if from < kept {
            // SAFETY: the owners of these descriptors are the parent's values, which the child neither uses nor drops.
            check(unsafe { libc::syscall(libc::SYS_close_range, from, kept - 1, 0) })?;
        }
        from = kept.saturating_add(1);
    }
    Ok(())
}

/// A descriptor that the engine passed to this process, if it is open.
pub fn inherited(fd: RawFd) -> Option<BorrowedFd<'static>> {
    // SAFETY: F_GETFD takes no pointer; it only tells whether the number is open, and how.
    let flags = unsafe { libc::fcntl(fd, libc::F_GETFD) };
    // SAFETY: this process opens everything close-on-exec, so one without the flag was inherited and is never closed.
    (flags == 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) })
}

/// Undoes what `execve` would otherwise pass on: blocked signals, and ignored ones, such as Rust's SIGPIPE and a
/// background job's SIGINT.
pub fn reset_signals() -> io::Result<()> {
    // The C library will not touch its own two signals, which `posix_spawn` leaves ignored.
    let default = [0u64; 4];
    for signal in (1..=libc::SIGRTMAX()).filter(|signal| ![libc::SIGKILL, libc::SIGSTOP].contains(signal)) {
        // SAFETY: the kernel reads one `sigaction` of its own layout, four words; all zeros is the default action.
        check(unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &default, 0usize, size_of::<u64>()) })?;
    }
    Ok(SigSet::empty().thread_set_mask()?)
}

/// Any signal that may be sent to a workload, real-time ones included.
pub fn signal(number: i32) -> Option<rustix::process::Signal> {
    // SAFETY: the number is in the kernel's range, and goes only to other processes, never to this one's C library.
    (1..=libc::SIGRTMAX()).contains(&number).then(|| unsafe { rustix::process::Signal::from_raw_unchecked(number) })
}

//! The kernel's side of a held system call.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use super::check;

/// The numbers of `connect`, `execve` and `execveat` at the 32-bit entry point.
#[cfg(target_arch = "x86_64")]
const NUMBERS_32: [i64; 3] = [362, 11, 358];
#[cfg(target_arch = "aarch64")]
const NUMBERS_32: [i64; 3] = [283, 11, 387];

/// The calls that the workload's filter holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Connect,
    Execve,
    Execveat,
    Socketcall,
}

/// A held call.
#[derive(Clone, Copy)]
pub struct Notification {
    pub id: u64,
    pub call: Call,
    /// The size of the caller's pointers.
    pub word: usize,
    /// The calling thread.
    pub thread: i32,
    pub arguments: [u64; 6],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The kernel runs the call, with whatever its arguments point to by then.
    Continue,
    Return(i32),
    Fail(i32),
}

impl From<io::Error> for Answer {
    fn from(error: io::Error) -> Self {
        Self::Fail(error.raw_os_error().unwrap_or(libc::EACCES))
    }
}

/// Receives the calls that one seccomp filter holds.
pub struct Listener(OwnedFd);

impl Listener {
    pub fn new(fd: OwnedFd) -> Self {
        const SYNC_WAKE_UP: libc::c_ulong = 1;
        // SAFETY: the argument is a number. Before Linux 6.6 the call fails, and wake-ups are only slower.
        unsafe { libc::ioctl(fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Self(fd)
    }

    /// Fails if the caller was interrupted since the listener became readable.
    pub fn receive(&self) -> io::Result<Notification> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: the command fills one zeroed `seccomp_notif`.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) }.into())?;
        const IS_64_BIT: u32 = 1 << 31;
        let (word, numbers, arguments) = match call.data.arch & IS_64_BIT {
            // The kernel ignores the upper half of each register, and so must we.
            0 => (4, NUMBERS_32, call.data.args.map(|argument| u64::from(argument as u32))),
            _ => (8, [libc::SYS_connect, libc::SYS_execve, libc::SYS_execveat], call.data.args),
        };
        let index = numbers.iter().position(|number| *number == i64::from(call.data.nr));
        let kind = index.map_or(Call::Socketcall, |index| [Call::Connect, Call::Execve, Call::Execveat][index]);
        Ok(Notification { id: call.id, call: kind, word, thread: call.pid as i32, arguments })
    }

    /// Gives the caller a copy of `fd`, and returns its number there.
    pub fn lend(&self, id: u64, fd: BorrowedFd, closes_on_exec: bool) -> io::Result<i32> {
        let newfd_flags = if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 };
        let request = libc::seccomp_notif_addfd { id, flags: 0, srcfd: fd.as_raw_fd() as u32, newfd: 0, newfd_flags };
        // SAFETY: the command reads one `seccomp_notif_addfd`.
        let number = unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request) };
        check(number.into()).map(|_| number)
    }

    /// Whether the caller still waits, so that what was read through its pid was read from it.
    pub fn is_waiting(&self, id: u64) -> bool {
        // SAFETY: the command reads one `u64`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0 }
    }

    /// A caller that has been killed needs no answer, so this cannot fail.
    pub fn answer(&self, id: u64, answer: Answer) {
        let (value, error, flags) = match answer {
            Answer::Continue => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Return(value) => (value, 0, 0),
            Answer::Fail(errno) => (0, -errno, 0),
        };
        let response = libc::seccomp_notif_resp { id, val: value.into(), error, flags };
        // SAFETY: the command reads one `seccomp_notif_resp`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

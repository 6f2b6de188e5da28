//! The life of one held `connect()`: read, ask the supervisor, connect, hand over, answer.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use wire::{CallId, Channel, FromNetfence, ToNetfence};

use super::caller::{self, Address};
use super::dial::{Relay, Socket};
use super::unix::UnixGuard;
use crate::sys::{Answer, Listener, Notification};

struct Held {
    listener: Rc<Listener>,
    id: u64,
    socket: Socket,
}

/// A connection that could not be made at once.
enum Retry {
    Relay(CallId),
    /// The descriptor keeps a Unix socket's address valid.
    Local(Address, #[expect(dead_code)] Option<OwnedFd>),
}

enum Next {
    Answer(Answer),
    Ask(Socket, Vec<i32>, FromNetfence),
    Dial(Socket, Retry),
}

pub struct Calls {
    pub supervisor: Channel<FromNetfence, ToNetfence>,
    pub relay: Relay,
    unix_guard: Option<UnixGuard>,
    /// With the pids of the caller and its ancestors.
    asked: HashMap<CallId, (Held, Vec<i32>)>,
    retries: Vec<(Held, Retry)>,
    count: u64,
}

impl Calls {
    pub fn new(supervisor: Channel<FromNetfence, ToNetfence>, relay: Relay, unix_guard: Option<UnixGuard>) -> Self {
        Self { supervisor, relay, unix_guard, asked: HashMap::new(), retries: Vec::new(), count: 0 }
    }

    /// Takes one call from a readable listener. Like the other steps, it fails only if the supervisor is gone.
    pub fn begin(&mut self, listener: &Rc<Listener>) -> io::Result<()> {
        let Ok(notification) = listener.receive() else { return Ok(()) };
        self.count += 1;
        let call = CallId(self.count);
        let held = |socket| Held { listener: Rc::clone(listener), id: notification.id, socket };
        match self.examine(call, &notification).unwrap_or_else(|error| Next::Answer(failure(&error))) {
            Next::Answer(answer) => listener.answer(notification.id, answer),
            // The pid may by now be another process's.
            _ if !listener.is_waiting(notification.id) => {}
            Next::Ask(socket, pids, question) => {
                self.asked.insert(call, (held(socket), pids));
                self.supervisor.post(&question, vec![])?;
            }
            Next::Dial(socket, retry) => self.dial(held(socket), retry)?,
        }
        Ok(())
    }

    fn examine(&self, call: CallId, notification: &Notification) -> io::Result<Next> {
        let address = Address::of(notification)?;
        let outside = address.outside();
        // A call that continues can have its address changed by another thread. That gains nothing, since the
        // namespace has no route, unless it is up to us to guard Unix sockets: then no call continues.
        if outside.is_none() && self.unix_guard.is_none() {
            return Ok(Next::Answer(Answer::Continue));
        }
        let socket = Socket::new(caller::socket(notification)?)?;
        if let Some(destination) = outside
            && socket.is_tcp_for(&address.0)?
        {
            if socket.is_connected() {
                return Ok(Next::Answer(Answer::Fail(libc::EISCONN)));
            }
            let ((caller, pids), blocking) = (caller::identify(notification.thread)?, socket.is_blocking());
            return Ok(Next::Ask(socket, pids, FromNetfence::Connect { call, caller, destination, blocking }));
        }
        Ok(match (&self.unix_guard, address.path()) {
            (None, _) => Next::Answer(Answer::Continue),
            (Some(_), None) => Next::Dial(socket, Retry::Local(address, None)),
            (Some(guard), Some(path)) => {
                let (address, file) = guard.pin(notification.thread, path)?;
                Next::Dial(socket, Retry::Local(address, Some(file)))
            }
        })
    }

    /// Acts on everything that the supervisor has said.
    pub fn settle(&mut self) -> io::Result<()> {
        loop {
            match self.supervisor.try_receive() {
                Ok((ToNetfence::Accept { call }, _)) => {
                    if let Some((held, _)) = self.asked.remove(&call) {
                        self.dial(held, Retry::Relay(call))?;
                    }
                }
                Ok((ToNetfence::Fail { call, errno }, _)) => {
                    if let Some((held, _)) = self.asked.remove(&call) {
                        held.listener.answer(held.id, Answer::Fail(errno.max(1)));
                    }
                }
                Ok((ToNetfence::Executable { call, index }, _)) => {
                    let pid = self.asked.get(&call).and_then(|(_, pids)| pids.get(index));
                    let file = pid.and_then(|pid| caller::open_executable(*pid));
                    self.supervisor.post(&FromNetfence::Executable, file.into_iter().collect())?;
                }
                Ok((ToNetfence::Sockets, _)) => self.supervisor.post(&FromNetfence::Sockets, fenced_sockets())?,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }

    pub fn has_retries(&self) -> bool {
        !self.retries.is_empty()
    }

    pub fn retry(&mut self) -> io::Result<()> {
        for (held, retry) in std::mem::take(&mut self.retries) {
            if held.listener.is_waiting(held.id) {
                self.dial(held, retry)?;
            } else if let Retry::Relay(call) = retry {
                self.supervisor.post(&FromNetfence::Abandoned { call }, vec![])?;
            }
        }
        Ok(())
    }

    fn dial(&mut self, held: Held, retry: Retry) -> io::Result<()> {
        let outcome = match retry {
            Retry::Local(ref address, _) => held.socket.connect(&address.0),
            Retry::Relay(call) => match held.socket.connect_to_relay(&mut self.relay) {
                Ok(None) => None,
                Ok(Some(far)) => {
                    self.supervisor.post(&FromNetfence::Connected { call }, vec![far])?;
                    Some(Ok(()))
                }
                Err(error) => {
                    self.supervisor.post(&FromNetfence::Abandoned { call }, vec![])?;
                    Some(Err(error))
                }
            },
        };
        match outcome {
            None => self.retries.push((held, retry)),
            Some(result) => {
                // Our copy goes first, so that the caller's `close` really closes.
                drop(held.socket);
                held.listener.answer(held.id, result.map_or_else(|error| failure(&error), |()| Answer::Succeed));
            }
        }
        Ok(())
    }
}

fn fenced_sockets() -> Vec<OwnedFd> {
    let open = |family| socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None);
    [AddressFamily::INET, AddressFamily::INET6].into_iter().map_while(|family| open(family).ok()).collect()
}

fn failure(error: &io::Error) -> Answer {
    Answer::Fail(error.raw_os_error().unwrap_or(libc::EACCES))
}

//! The life of one held `connect()`: read, ask the supervisor, connect, hand over, answer.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use wire::{CallId, Channel, FromNetfence, ToNetfence};

use super::caller::{self, Address};
use super::dial::{Relay, Socket};
use super::status::{Signal, Status};
use super::unix::UnixGuard;
use crate::sys::{Answer, Listener, Notification};

const RETRY_AFTER: Duration = Duration::from_millis(2);
/// How long a blocking call may keep a signal waiting.
const PATIENCE: Duration = Duration::from_millis(50);
/// The kernel turns this into `EINTR`, or makes the call again, as the signal's handler asks.
const ERESTARTSYS: i32 = 512;
const MAX_INTERRUPTED: usize = 256;

struct Held {
    listener: Rc<Listener>,
    id: u64,
    thread: i32,
    socket: Socket,
    since: Instant,
    signal: Option<Signal>,
}

impl Held {
    /// The kernel wakes a held call only for a fatal signal, so the others have to be looked for.
    fn is_interrupted(&mut self) -> bool {
        if self.socket.is_blocking() && self.since.elapsed() >= PATIENCE {
            self.signal = Status::of(self.thread).ok().and_then(|status| status.signal());
        }
        self.signal.is_some()
    }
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
    /// The cookies of sockets that were connected by a call that a signal ended, and that may be made again.
    interrupted: VecDeque<u64>,
    next_look: Instant,
    count: u64,
}

impl Calls {
    pub fn new(supervisor: Channel<FromNetfence, ToNetfence>, relay: Relay, unix_guard: Option<UnixGuard>) -> Self {
        let (asked, retries, interrupted) = Default::default();
        Self { supervisor, relay, unix_guard, asked, retries, interrupted, next_look: Instant::now(), count: 0 }
    }

    pub fn guards_unix(&self) -> bool {
        self.unix_guard.is_some()
    }

    /// Like the other steps, it fails only if the supervisor is gone.
    pub fn begin(&mut self, listener: &Rc<Listener>, notification: &Notification) -> io::Result<()> {
        let Notification { id, thread, .. } = *notification;
        self.count += 1;
        let call = CallId(self.count);
        let held =
            |socket| Held { listener: Rc::clone(listener), id, thread, socket, since: Instant::now(), signal: None };
        match self.examine(call, notification).unwrap_or_else(|error| Next::Answer(error.into())) {
            Next::Answer(answer) => listener.answer(id, answer),
            // The pid may by now be another process's.
            _ if !listener.is_waiting(id) => {}
            Next::Ask(socket, pids, question) => {
                self.asked.insert(call, (held(socket), pids));
                self.supervisor.post(&question, vec![])?;
            }
            Next::Dial(socket, retry) => self.dial(held(socket), retry)?,
        }
        Ok(())
    }

    fn examine(&mut self, call: CallId, notification: &Notification) -> io::Result<Next> {
        let address = Address::of(notification)?;
        let outside = address.outside();
        // A call that continues can have its address changed by another thread. That gains nothing, since the
        // namespace has no route, unless it is up to us to guard Unix sockets: then no call continues.
        if outside.is_none() && self.unix_guard.is_none() {
            return Ok(Next::Answer(Answer::Continue));
        }
        let socket = Socket::new(caller::descriptor(notification.thread, notification.arguments[0] as i32)?)?;
        if let Some(destination) = outside
            && socket.is_tcp_for(&address.0)?
        {
            if socket.is_connected() {
                let cookie = socket.cookie()?;
                let again = self.interrupted.iter().position(|earlier| *earlier == cookie);
                let again = again.and_then(|index| self.interrupted.remove(index));
                return Ok(Next::Answer(again.map_or(Answer::Fail(libc::EISCONN), |_| Answer::Return(0))));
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

    /// Whether a connection to the relay is under way.
    pub fn is_dialling(&self) -> bool {
        self.retries.iter().any(|(_, retry)| matches!(retry, Retry::Relay(_)))
    }

    /// How soon to call [`Self::retry`].
    pub fn pause(&self) -> Option<Duration> {
        (!self.retries.is_empty()).then_some(RETRY_AFTER).or((!self.asked.is_empty()).then_some(PATIENCE))
    }

    pub fn retry(&mut self) -> io::Result<()> {
        let now = Instant::now();
        if now >= self.next_look {
            for (&call, (held, _)) in &mut self.asked {
                if held.is_interrupted() {
                    self.supervisor.post(&FromNetfence::Interrupted { call }, vec![])?;
                }
            }
            self.retries.iter_mut().for_each(|(held, _)| _ = held.is_interrupted());
            // However many calls wait, looking takes a tenth of the time at most.
            self.next_look = now + PATIENCE.max(now.elapsed() * 10);
        }
        for (held, retry) in std::mem::take(&mut self.retries) {
            if let (Some(signal), Retry::Local(..)) = (held.signal, &retry) {
                let errno = if signal == Signal::Own { ERESTARTSYS } else { libc::EINTR };
                held.listener.answer(held.id, Answer::Fail(errno));
            } else if held.listener.is_waiting(held.id) {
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
                let answer = match (result, held.signal) {
                    // As with any interrupted `connect()`, the connection is made all the same.
                    (Ok(()), Some(Signal::Own)) => {
                        self.interrupted.truncate(MAX_INTERRUPTED);
                        self.interrupted.push_front(held.socket.cookie().unwrap_or(0));
                        Answer::Fail(ERESTARTSYS)
                    }
                    (Ok(()), _) => Answer::Return(0),
                    (Err(error), _) => error.into(),
                };
                // Our copy goes first, so that the caller's `close` really closes.
                drop(held.socket);
                held.listener.answer(held.id, answer);
            }
        }
        Ok(())
    }
}

fn fenced_sockets() -> Vec<OwnedFd> {
    let open = |family| socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None);
    [AddressFamily::INET, AddressFamily::INET6].into_iter().map_while(|family| open(family).ok()).collect()
}

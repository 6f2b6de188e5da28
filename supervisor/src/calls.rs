//! Answers the `connect()` calls that the netfence holds, and takes over their connections.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::rc::Rc;

use rustix::io::Errno;
use tokio::io::Interest;
use tokio::sync::{Notify, oneshot};
use tokio::task::{spawn_local, yield_now};
use wire::{CallId, Channel, FromNetfence, ToNetfence};

use crate::connection::{self, Accepted};
use crate::pins::Caller;
use crate::signals::Signals;
use crate::vigil::Event;
use crate::{Supervisor, dns, local, memory, readiness};

/// How many messages are read before open connections get their turn.
const BURST: usize = 64;

/// How other tasks reach the netfence.
#[derive(Default)]
pub struct Netfence {
    outbox: RefCell<Vec<ToNetfence>>,
    has_mail: Notify,
    accepted: RefCell<HashMap<CallId, Accepted>>,
    /// Dropping one ends a blocking call's wait for its server.
    dialling: RefCell<HashMap<CallId, oneshot::Sender<()>>>,
    /// Those who wait for descriptors, which come in the order asked for.
    waiting: RefCell<VecDeque<oneshot::Sender<Vec<OwnedFd>>>>,
}

impl Netfence {
    /// See [`FromNetfence::Sockets`].
    pub async fn sockets(&self) -> Vec<OwnedFd> {
        self.descriptors(ToNetfence::Sockets).await
    }

    pub async fn executable(&self, call: CallId, index: usize) -> Option<OwnedFd> {
        self.descriptors(ToNetfence::Executable { call, index }).await.pop()
    }

    async fn descriptors(&self, request: ToNetfence) -> Vec<OwnedFd> {
        let (sender, receiver) = oneshot::channel();
        self.waiting.borrow_mut().push_back(sender);
        self.post(request);
        receiver.await.unwrap_or_default()
    }

    fn answer(&self, call: CallId, verdict: Result<Accepted, Errno>) -> ToNetfence {
        match verdict {
            Ok(connection) => {
                self.accepted.borrow_mut().insert(call, connection);
                ToNetfence::Accept { call }
            }
            Err(errno) => ToNetfence::Fail { call, errno: errno.raw_os_error() },
        }
    }

    fn post(&self, message: ToNetfence) {
        self.outbox.borrow_mut().push(message);
        self.has_mail.notify_one();
    }
}

/// Returns when the netfence has closed its channel and all that it sent is read.
pub async fn answer(
    supervisor: Rc<Supervisor>,
    mut netfence: Channel<ToNetfence, FromNetfence>,
    mut signals: Option<Signals>,
) -> io::Result<()> {
    let socket = readiness(&netfence)?;
    let accepted = &supervisor.netfence.accepted;
    let mut verdicts = Vec::new();
    loop {
        let interest =
            if netfence.is_backed_up() { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        tokio::select! {
            biased;
            ready = socket.ready(interest) => drop(ready?),
            () = supervisor.netfence.has_mail.notified() => {}
        }

        supervisor.vigil.note(Event::Connection);
        let mut is_drained = false;
        for _ in 0..BURST {
            match socket.try_io(Interest::READABLE, || netfence.try_receive()) {
                Ok((FromNetfence::Resolver, mut sockets)) => {
                    signals.take().and_then(|signals| Some(signals.start(sockets.pop()?))).transpose()?;
                    dns::start(&supervisor, sockets)?;
                }
                Ok((FromNetfence::Connect { call, caller, destination, .. }, _))
                    if local::is_at(&supervisor, destination) =>
                {
                    supervisor.netfence.post(supervisor.local.admit(call, caller));
                }
                Ok((FromNetfence::Connect { call, caller, destination, blocking }, _)) => {
                    let mut caller = Caller::unhashed(caller);
                    if !caller.is_pinned(&supervisor) {
                        verdicts.push((call, blocking, connection::decide(&supervisor, caller, destination)));
                        continue;
                    }
                    let supervisor = supervisor.clone();
                    spawn_local(async move {
                        caller.hash(&supervisor, call).await;
                        let verdict = connection::decide(&supervisor, caller, destination).settle();
                        answer_later(supervisor, call, blocking, verdict).await;
                    });
                }
                Ok((FromNetfence::Connected { call }, mut sockets)) => {
                    if let Some(connection) = accepted.borrow_mut().remove(&call) {
                        connection.start(sockets.pop());
                        memory::watch(&supervisor);
                    } else {
                        local::start(&supervisor, call, sockets.pop());
                    }
                }
                Ok((FromNetfence::Interrupted { call }, _)) => {
                    drop(supervisor.netfence.dialling.borrow_mut().remove(&call))
                }
                Ok((FromNetfence::Abandoned { call }, _)) => {
                    accepted.borrow_mut().remove(&call);
                    local::start(&supervisor, call, None);
                }
                Ok((FromNetfence::Sockets | FromNetfence::Executable, descriptors)) => {
                    if let Some(waiter) = supervisor.netfence.waiting.borrow_mut().pop_front() {
                        let _ = waiter.send(descriptors);
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    is_drained = true;
                    break;
                }
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
                Err(error) => unless_closed(error)?,
            }
        }

        for (call, blocking, verdict) in verdicts.drain(..) {
            match verdict.settle() {
                Ok(connection) if blocking && connection.is_tunnel() => {
                    spawn_local(answer_later(supervisor.clone(), call, blocking, Ok(connection)));
                }
                verdict => {
                    netfence.post(&supervisor.netfence.answer(call, verdict), Vec::new()).or_else(unless_closed)?
                }
            }
        }
        for message in supervisor.netfence.outbox.take() {
            netfence.post(&message, Vec::new()).or_else(unless_closed)?;
        }
        let flushed = socket.try_io(Interest::WRITABLE, || {
            netfence.flush()?;
            if netfence.is_backed_up() { Err(ErrorKind::WouldBlock.into()) } else { Ok(()) }
        });
        flushed.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(()) } else { unless_closed(error) })?;
        if !is_drained {
            yield_now().await;
        }
    }
}

/// A blocking `connect()` to a tunnel waits for the server, or for a signal.
async fn answer_later(supervisor: Rc<Supervisor>, call: CallId, blocking: bool, verdict: Result<Accepted, Errno>) {
    let verdict = match verdict {
        Ok(connection) if blocking => {
            let (waiting, interrupted) = oneshot::channel();
            supervisor.netfence.dialling.borrow_mut().insert(call, waiting);
            let verdict = connection.dialled(interrupted).await;
            supervisor.netfence.dialling.borrow_mut().remove(&call);
            verdict
        }
        verdict => verdict,
    };
    supervisor.netfence.post(supervisor.netfence.answer(call, verdict));
}

/// A netfence that has left may still have messages in the channel, so only their end ends the run.
fn unless_closed(error: io::Error) -> io::Result<()> {
    match error.kind() {
        ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Ok(()),
        kind => Err(io::Error::new(kind, format!("the netfence's channel failed: {error}"))),
    }
}

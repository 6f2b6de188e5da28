//! Answers the `connect()` calls that the netfence holds, and takes over their connections.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::rc::Rc;

use tokio::io::Interest;
use tokio::sync::{Notify, oneshot};
use tokio::task::yield_now;
use wire::{Channel, FromNetfence, ToNetfence};

use crate::connection::{self, Accepted};
use crate::{Supervisor, dns, readiness};

/// How many messages are read before open connections get their turn.
const BURST: usize = 64;

/// How other tasks reach the netfence.
#[derive(Default)]
pub struct Netfence {
    outbox: RefCell<Vec<ToNetfence>>,
    has_mail: Notify,
    awaiting_sockets: RefCell<VecDeque<oneshot::Sender<Vec<OwnedFd>>>>,
}

impl Netfence {
    /// See [`FromNetfence::Sockets`].
    pub async fn sockets(&self) -> Vec<OwnedFd> {
        let (sender, receiver) = oneshot::channel();
        self.awaiting_sockets.borrow_mut().push_back(sender);
        self.post(ToNetfence::Sockets);
        receiver.await.unwrap_or_default()
    }

    fn post(&self, message: ToNetfence) {
        self.outbox.borrow_mut().push(message);
        self.has_mail.notify_one();
    }
}

/// Returns when the netfence has closed its channel and all that it sent is read.
pub async fn answer(supervisor: Rc<Supervisor>, mut netfence: Channel<ToNetfence, FromNetfence>) -> io::Result<()> {
    let socket = readiness(&netfence)?;
    let mut accepted: HashMap<_, Accepted> = HashMap::new();
    let mut verdicts = Vec::new();
    loop {
        let interest =
            if netfence.is_backed_up() { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        tokio::select! {
            biased;
            ready = socket.ready(interest) => drop(ready?),
            () = supervisor.netfence.has_mail.notified() => {}
        }

        let mut is_drained = false;
        for _ in 0..BURST {
            match socket.try_io(Interest::READABLE, || netfence.try_receive()) {
                Ok((FromNetfence::Resolver, sockets)) => dns::start(&supervisor, sockets)?,
                Ok((FromNetfence::Connect { call, caller, destination, .. }, _)) => {
                    verdicts.push((call, connection::decide(&supervisor, &caller, destination)));
                }
                Ok((FromNetfence::Connected { call }, mut sockets)) => {
                    if let Some(connection) = accepted.remove(&call) {
                        connection.start(sockets.pop());
                    }
                }
                Ok((FromNetfence::Abandoned { call }, _)) => drop(accepted.remove(&call)),
                Ok((FromNetfence::Sockets, sockets)) => {
                    if let Some(waiter) = supervisor.netfence.awaiting_sockets.borrow_mut().pop_front() {
                        let _ = waiter.send(sockets);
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

        for (call, verdict) in verdicts.drain(..) {
            let answer = match verdict.settle() {
                Ok(connection) => {
                    accepted.insert(call, connection);
                    ToNetfence::Accept { call }
                }
                Err(errno) => ToNetfence::Fail { call, errno: errno.raw_os_error() },
            };
            netfence.post(&answer, Vec::new()).or_else(unless_closed)?;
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

/// A netfence that has left may still have messages in the channel, so only their end ends the run.
fn unless_closed(error: io::Error) -> io::Result<()> {
    match error.kind() {
        ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Ok(()),
        kind => Err(io::Error::new(kind, format!("the netfence's channel failed: {error}"))),
    }
}

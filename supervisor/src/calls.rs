//! Answers the `connect()` calls that the netfence holds, and takes over their connections.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::rc::Rc;

use tokio::io::Interest;
use tokio::task::yield_now;
use wire::{Channel, FromNetfence, ToNetfence};

use crate::connection::{self, Accepted};
use crate::{Supervisor, dns, readiness};

/// How many messages are read before open connections get their turn.
const BURST: usize = 64;

/// Returns when the netfence has closed its channel and all that it sent is read.
pub async fn answer(supervisor: Rc<Supervisor>, mut netfence: Channel<ToNetfence, FromNetfence>) -> io::Result<()> {
    let socket = readiness(&netfence)?;
    let mut accepted: HashMap<_, Accepted> = HashMap::new();
    let mut verdicts = Vec::new();
    loop {
        let interest =
            if netfence.is_backed_up() { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        socket.ready(interest).await?;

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

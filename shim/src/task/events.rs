//! Sends events to containerd in order, and keeps them while it is away.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{io, iter, thread};

use containerd_shim::event::Event;
use containerd_shim::protos::protobuf::MessageDyn;
use containerd_shim::protos::ttrpc::{self, context};
use containerd_shim::publisher::RemotePublisher;

const REPLY_LIMIT: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(10);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);

enum Item {
    Event(String, Box<dyn MessageDyn>),
    /// Dropped once all before it have gone.
    Mark(Sender<()>),
}

#[derive(Clone)]
pub struct Events(Sender<Item>);

impl Events {
    pub fn start(address: String, namespace: String) -> io::Result<Self> {
        let (sender, queue) = mpsc::channel();
        thread::Builder::new().name("events".into()).spawn(move || {
            while let Ok(first) = queue.recv() {
                // An open ttrpc client wakes every 10 ms, so none is kept while there is nothing to say.
                let mut connection = None;
                for item in iter::once(first).chain(queue.try_iter()) {
                    match item {
                        Item::Event(topic, event) => deliver(&mut connection, &address, &namespace, &topic, &*event),
                        Item::Mark(mark) => drop(mark),
                    }
                }
            }
        })?;
        Ok(Self(sender))
    }

    pub fn send(&self, event: impl Event) {
        let _ = self.0.send(Item::Event(event.topic(), Box::new(event)));
    }

    /// Waits, within a limit, until containerd has every event so far.
    pub fn flush(&self) {
        let (mark, passed) = mpsc::channel();
        let _ = self.0.send(Item::Mark(mark));
        let _ = passed.recv_timeout(REPLY_LIMIT);
    }
}

fn deliver(
    connection: &mut Option<RemotePublisher>,
    address: &str,
    namespace: &str,
    topic: &str,
    event: &dyn MessageDyn,
) {
    let mut delay = FIRST_RETRY;
    loop {
        let sent = connection.take().map_or_else(|| RemotePublisher::new(address), Ok).and_then(|publisher| {
            publisher.publish(context::with_duration(REPLY_LIMIT), topic, namespace, event.clone_box())?;
            *connection = Some(publisher);
            Ok(())
        });
        match sent {
            Ok(()) => return,
            Err(containerd_shim::Error::Ttrpc(ttrpc::Error::RpcStatus(status))) => {
                return log::warn!("containerd refused the event {topic}: {}", status.message);
            }
            Err(_) => thread::sleep(delay),
        }
        delay = SLOWEST_RETRY.min(delay * 2);
    }
}

//! Brings the parts' own errors and panics to the journal.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc;
use std::time::Duration;

use records::{Action, Event, attribute};
use rustix::pipe::{PipeFlags, pipe_with};

/// The far end of a part's stderr. Whatever the part, Rust or the C library writes there is an error.
pub struct Diagnostics {
    part: &'static str,
    pipe: PipeReader,
    text: Vec<u8>,
    pub(super) is_open: bool,
}

impl Diagnostics {
    /// Also gives the part's stderr, which never blocks it.
    pub fn of(part: &'static str) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        Ok((Self { part, pipe: reader.into(), text: Vec::new(), is_open: true }, writer.into()))
    }

    pub(super) fn read(&mut self) {
        self.is_open = self.pipe.read_to_end(&mut self.text).is_err();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// A panic is written in pieces, so they are gathered for a moment first.
    pub(super) fn take(&mut self) -> Option<Event> {
        let text = std::mem::take(&mut self.text);
        (!text.is_empty()).then(|| event(self.part, String::from_utf8_lossy(&text).trim()))
    }
}

impl AsFd for Diagnostics {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}

pub(super) fn event(part: &str, text: &str) -> Event {
    Event::new(Action::Diagnostic).with(attribute::PART, part).refused(text)
}

/// The keeper has no other part to read its stderr.
pub(super) fn record_own_panics(record: impl Fn(Event) + Clone + Send + Sync + 'static) {
    std::panic::set_hook(Box::new(move |panic| {
        let (event, record, (done, finished)) = (event("keeper", &panic.to_string()), record.clone(), mpsc::channel());
        // This thread may hold the journal's lock.
        let _ = std::thread::Builder::new().spawn(move || {
            record(event);
            done.send(())
        });
        let _ = finished.recv_timeout(Duration::from_secs(1));
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_of_any_thread_is_recorded_before_it_goes_on() {
        let (usual, (sender, recorded)) = (std::panic::take_hook(), mpsc::channel());
        record_own_panics(move |event| drop(sender.send(event)));
        assert!(std::thread::spawn(|| panic!("out of order")).join().is_err());
        std::panic::set_hook(usual);
        let is_ours = |event: &Event| event.message.as_ref().is_some_and(|text| text.ends_with("out of order"));
        assert_eq!(recorded.iter().find(is_ours).unwrap().text(attribute::PART), Some("keeper"));
    }
}

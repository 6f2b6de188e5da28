//! The span of a permit, kept open while what it permits goes on.

use std::cell::Cell;
use std::rc::Rc;

use bytes::Bytes;
use hyper::body::Frame;
use records::{Ending, Span};
use tokio::io::AsyncRead;
use tokio_util::io::InspectReader;

use super::{Recorder, StagedPermit};

/// The span ends when this is dropped.
pub struct Trace {
    recorder: Rc<Recorder>,
    span: Option<Span>,
    /// That of a request's connection, which ends after it. Each byte counts in one span only, so that they add up.
    _within: Option<Rc<Trace>>,
    pub status: Cell<Option<u16>>,
    pub sent: Counter,
    pub received: Counter,
    pub has_failed: Cell<bool>,
}

/// Of bytes.
#[derive(Default)]
pub struct Counter(Cell<u64>);

impl Counter {
    pub fn add(&self, bytes: u64) {
        self.0.update(|count| count + bytes);
    }

    pub fn add_frame(&self, frame: &Frame<Bytes>) {
        self.add(frame.data_ref().map_or(0, Bytes::len) as u64);
    }

    /// Counts what is read from `source`, and passes writes on.
    pub fn reading<R: AsyncRead>(&self, source: R) -> InspectReader<R, impl FnMut(&[u8])> {
        InspectReader::new(source, |bytes| self.add(bytes.len() as u64))
    }
}

impl Trace {
    /// For what was refused, and has no span to keep open.
    pub fn none(recorder: &Rc<Recorder>) -> Rc<Self> {
        Self::new(recorder, None, None)
    }

    fn new(recorder: &Rc<Recorder>, span: Option<Span>, within: Option<Rc<Self>>) -> Rc<Self> {
        let (status, sent, received, has_failed) = Default::default();
        Rc::new(Self { recorder: recorder.clone(), span, _within: within, status, sent, received, has_failed })
    }
}

impl StagedPermit<'_> {
    pub fn trace(&mut self, within: Option<&Rc<Trace>>) -> Rc<Trace> {
        Trace::new(self.0.recorder, self.0.span.take(), within.cloned())
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        let (sent, received) = (self.sent.0.get(), self.received.0.get());
        let ending = Ending { status: self.status.get(), sent, received, has_failed: self.has_failed.get() };
        self.recorder.end_span(self.span.take(), ending);
    }
}

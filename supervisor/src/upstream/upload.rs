//! A request's body on its way to the server.

use std::cell::Cell;
use std::error::Error;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Request, StatusCode, Version, header};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::budget::Meter;
use crate::limits;
use crate::recorder::Trace;

/// The default is empty.
#[derive(Default)]
pub struct Upload {
    /// What was read to be judged.
    pub read: Bytes,
    /// What follows that.
    pub rest: Option<Incoming>,
    pub meter: Option<Rc<Meter>>,
    pub trace: Option<Rc<Trace>>,
    /// Cleared once the client has sent it all.
    pub is_awaited: Option<Rc<Cell<bool>>>,
    /// Nothing is sent before this is ready.
    gate: Option<Pin<Box<dyn Future<Output = ()>>>>,
}

impl Upload {
    pub fn note_end(&self) {
        if self.rest.as_ref().is_none_or(Body::is_end_stream) {
            self.is_awaited.iter().for_each(|is_awaited| is_awaited.set(false));
        }
    }

    /// hyper tells a client to continue when its body is first read, so that waits until the server has said so.
    pub(super) fn await_continue(request: &mut Request<Self>) {
        let is_unread = request.body().rest.is_some() && request.body().read.is_empty();
        let expects = || {
            request.headers().get(header::EXPECT).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"100-continue"))
        };
        if !(is_unread && request.version() == Version::HTTP_11 && expects()) {
            return;
        }
        let told = Arc::new(Notify::new());
        let tell = told.clone();
        hyper::ext::on_informational(request, move |response| {
            if response.status() == StatusCode::CONTINUE {
                tell.notify_one();
            }
        });
        request.body_mut().gate =
            Some(Box::pin(async move { timeout(limits::CONTINUE, told.notified()).await.unwrap_or_default() }));
    }
}

impl From<Incoming> for Upload {
    fn from(body: Incoming) -> Self {
        Self { rest: Some(body).filter(|body| !body.is_end_stream()), ..Self::default() }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = Box<dyn Error + Send + Sync>;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let Self { read, rest, meter, trace, gate, .. } = &mut *self;
        if let Some(closed) = gate {
            ready!(closed.as_mut().poll(context));
            *gate = None;
        }
        let frame = match rest {
            _ if !read.is_empty() => Some(Frame::data(std::mem::take(read))),
            Some(rest) => ready!(Pin::new(rest).poll_frame(context)).transpose()?,
            None => None,
        };
        let data = frame.as_ref().and_then(Frame::data_ref);
        if meter.as_ref().zip(data).is_some_and(|(meter, data)| !meter.passes(data.len() as u64)) {
            return Poll::Ready(Some(Err("the upload is over its budget".into())));
        }
        trace.as_ref().zip(frame.as_ref()).inspect(|(trace, frame)| trace.sent.add_frame(frame));
        rest.take_if(|_| frame.is_none());
        self.note_end();
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.read.is_empty() && self.rest.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        match self.rest.as_ref().map_or(Some(0), |rest| rest.size_hint().exact()) {
            Some(rest) => SizeHint::with_exact(rest.saturating_add(self.read.len() as u64)),
            None => SizeHint::new(),
        }
    }
}

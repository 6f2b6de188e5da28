//! Writes the decisions of one turn of the event loop at once, and turns written ones into permits.

mod outbox;
mod trace;

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::rc::Rc;
use std::task::Poll;

use records::{Connection, Decision, Ending, Journal, Reason, Request, Span, Subject, Verdict, Visitor};

use crate::local::Denials;
use crate::refusal::Refusal;
use crate::tally::Tally;
use outbox::Outbox;
pub use trace::Trace;

/// Proof that a decision is in the journal. Nothing is resolved, dialled or forwarded without one.
pub struct Permit(());

/// How the write of a batch went, once it has been tried.
type Batch = Rc<OnceCell<Result<(), Refusal>>>;

pub struct Recorder {
    journal: RefCell<Journal>,
    batch: RefCell<Batch>,
    /// Each placeholder, and what records say in its stead.
    masks: Vec<(String, String)>,
    outbox: Outbox,
    pub tally: RefCell<Tally>,
    pub recent: Denials,
}

/// A decision that waits for its batch. Dropping it writes the batch, so no decision stays behind.
pub struct Staged<'a> {
    recorder: &'a Rc<Recorder>,
    batch: Batch,
    /// It ends with the write, unless a [`Trace`] has taken it.
    span: Option<Span>,
    ending: Ending,
}

/// A staged decision to let something through.
pub struct StagedPermit<'a>(Staged<'a>);

impl Recorder {
    pub fn new(journal: Journal, placeholders: &BTreeMap<String, String>) -> Self {
        let masks = placeholders.iter().map(|(name, text)| (text.clone(), format!("<credential {name}>"))).collect();
        Self {
            journal: RefCell::new(journal),
            batch: RefCell::default(),
            masks,
            outbox: Outbox::default(),
            tally: RefCell::default(),
            recent: Denials::default(),
        }
    }

    pub fn subject(&self, connection: Connection) -> Subject {
        let (host, program) = (self.mask(connection.host), self.mask(connection.program));
        let mut ancestors: Vec<String> = connection.ancestors.iter().map(|path| self.mask(path).into()).collect();
        ancestors.dedup();
        self.journal.borrow().subject(&Connection {
            host: &host,
            program: &program,
            ancestors: &ancestors,
            ..connection
        })
    }

    pub fn visitor(&self, peer: SocketAddr, port: u16, policy: &str) -> Subject {
        self.journal.borrow().visitor(&Visitor { peer, port, policy })
    }

    pub fn allow(self: &Rc<Self>, subject: &Subject, decision: Decision) -> StagedPermit<'_> {
        StagedPermit(self.stage(subject, decision))
    }

    pub fn refuse(self: &Rc<Self>, subject: &Subject, request: Option<Request>, refusal: &Refusal) -> Staged<'_> {
        self.recent.note(subject, request.map(|request| (request.method, request.path)), refusal);
        let mut staged = self.stage(subject, refusal.decision(request));
        staged.ending.status = request.map(|_| refusal.status.as_u16());
        staged
    }

    /// Commits outside any decision. Those that wait learn how their own write went.
    fn commit(self: &Rc<Self>) {
        let batch = self.batch.borrow().clone();
        drop(Staged { recorder: self, batch, span: None, ending: Ending::default() });
    }

    fn stage(self: &Rc<Self>, subject: &Subject, decision: Decision) -> Staged<'_> {
        let (method, path, operation, message, fix);
        let mut decision = decision;
        if let Some(request) = decision.request {
            (method, path) = (self.mask(request.method), self.mask(request.path));
            operation = request.operation.map(|operation| self.mask(operation));
            decision.request =
                Some(Request { method: &method, path: &path, operation: operation.as_deref(), ..request });
        }
        if let Some(reason) = decision.reason {
            (message, fix) = (self.mask(reason.message), reason.fix.map(|fix| self.mask(fix)));
            decision.reason = Some(Reason { message: &message, fix: fix.as_deref(), ..reason });
            if decision.verdict == Verdict::Denied {
                self.tally.borrow_mut().count(&message);
            }
        }
        let span = self.journal.borrow_mut().stage(subject, &decision);
        Staged { recorder: self, batch: self.batch.borrow().clone(), span, ending: Ending::default() }
    }

    /// Some APIs take their key in the path, so a placeholder can turn up in what is recorded.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.masks.iter().fold(text.into(), |text, (placeholder, mask)| match text.contains(placeholder) {
            true => text.replace(placeholder, mask).into(),
            false => text,
        })
    }
}

impl Staged<'_> {
    /// Lets every task that is ready stage its decision too. The first to resume writes for them all.
    pub async fn written(self) {
        back_of_the_queue().await;
    }

    fn write(&self) -> &Result<(), Refusal> {
        self.batch.get_or_init(|| {
            self.recorder.batch.take();
            let committed = self.recorder.journal.borrow_mut().commit();
            self.recorder.after_commit();
            committed.map_err(|error| Refusal::unrecorded(&error))
        })
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        if self.write().is_ok() {
            self.recorder.end_span(self.span.take(), self.ending);
        }
    }
}

impl StagedPermit<'_> {
    /// Like [`Staged::written`].
    pub async fn written(self) -> Result<Permit, Refusal> {
        back_of_the_queue().await;
        self.write_now()
    }

    pub fn write_now(self) -> Result<Permit, Refusal> {
        self.0.write().clone().map(|()| Permit(()))
    }
}

/// Unlike tokio's `yield_now`, this costs no extra poll of the sockets.
async fn back_of_the_queue() {
    let mut yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

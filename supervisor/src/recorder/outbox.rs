//! What the recorder leaves for later: spans, and word to the keeper of events, counts and how far it has written.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::{Duration, SystemTime};

use records::{Ending, Event, Field, Progress, Span, Stream};
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::sleep;
use wire::ToKeeper;

use super::Recorder;

/// How long a span waits to be written, and a decision to be reported for signing.
const LINGER: Duration = Duration::from_secs(1);
/// About a line of them.
const SPANS_AT_ONCE: usize = 40;
const BETWEEN_COUNTS: Duration = Duration::from_secs(30);
/// While the keeper does not read, further events other than control records are lost, and counted.
const MAX_WAITING: usize = 1024;

#[derive(Default)]
pub struct Outbox {
    waiting: RefCell<VecDeque<ToKeeper>>,
    sender: Cell<Option<Waker>>,
    /// They are rendered and written together, when no response is waiting for that.
    spans: RefCell<Vec<(Span, Ending)>>,
    has_many_spans: Notify,
    has_news: Notify,
    may_have_counts: Notify,
    reported: Cell<Progress>,
    /// The last segment that was reported as complete.
    completed: Cell<u32>,
}

impl Recorder {
    /// Starts the tasks that catch up after a decision. They have no timer while nothing happens.
    pub fn start(self: &Rc<Self>) {
        let (many, spans, counts) = (self.clone(), self.clone(), self.clone());
        spawn_local(async move {
            loop {
                many.outbox.has_many_spans.notified().await;
                many.write_spans();
            }
        });
        spawn_local(async move {
            loop {
                spans.outbox.has_news.notified().await;
                sleep(LINGER).await;
                spans.catch_up();
            }
        });
        spawn_local(async move {
            loop {
                counts.outbox.may_have_counts.notified().await;
                sleep(LINGER).await;
                if counts.report_counts() {
                    sleep(BETWEEN_COUNTS).await;
                }
            }
        });
    }

    /// Has the keeper record anything but a decision.
    pub fn event(&self, mut event: Event) {
        if event.action.stream() != Stream::Control && self.outbox.waiting.borrow().len() >= MAX_WAITING {
            self.outbox.may_have_counts.notify_one();
            return self.journal.borrow_mut().lose(1, SystemTime::now());
        }
        let texts = event.fields.iter_mut().flat_map(|(_, field)| match field {
            Field::Text(text) => std::slice::from_mut(text),
            Field::List(texts) => texts,
            Field::Number(_) | Field::Flag(_) => &mut [],
        });
        texts.chain(&mut event.message).for_each(|text| *text = self.mask(text).into_owned());
        self.tell(ToKeeper::Event(event));
    }

    pub fn tell(&self, message: ToKeeper) {
        self.outbox.waiting.borrow_mut().push_back(message);
        self.outbox.sender.take().into_iter().for_each(Waker::wake);
    }

    pub async fn next_message(&self) -> ToKeeper {
        poll_fn(|context| {
            let next = self.outbox.waiting.borrow_mut().pop_front();
            self.outbox.sender.set(next.is_none().then(|| context.waker().clone()));
            next.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Records that the keeper has died, which no one else can.
    pub fn mourn(&self, policy: &str) {
        let event = Event::new(records::Action::Diagnostic).with(records::attribute::PART, "supervisor");
        let _ =
            self.journal.borrow_mut().record_alone(&event.refused("the run was ended: the keeper has died"), policy);
    }

    /// Writes what is left, and returns all that the keeper has yet to hear.
    pub fn last_words(self: &Rc<Self>) -> VecDeque<ToKeeper> {
        self.catch_up();
        self.report_counts();
        self.outbox.waiting.take()
    }

    /// `file` is missing when the kernel dropped it at the descriptor limit. The keeper then offers it again.
    pub fn rotate(&self, number: u32, file: Option<OwnedFd>) {
        file.into_iter().for_each(|file| self.journal.borrow_mut().rotate(number, file.into()));
        self.report_progress();
    }

    pub fn set_full(&self, is_full: bool) {
        self.journal.borrow_mut().is_full = is_full;
    }

    pub(super) fn after_commit(&self) {
        let journal = self.journal.borrow();
        let progress = journal.progress();
        if journal.needs_segment() && self.outbox.completed.replace(progress.segment) != progress.segment {
            self.report_progress();
        }
        if progress != self.outbox.reported.get() {
            self.outbox.has_news.notify_one();
        }
        if journal.has_counts() {
            self.outbox.may_have_counts.notify_one();
        }
    }

    pub(super) fn end_span(&self, span: Option<Span>, ending: Ending) {
        if let Some(span) = span {
            let mut spans = self.outbox.spans.borrow_mut();
            spans.push((span.ended(), ending));
            if spans.len() == SPANS_AT_ONCE {
                self.outbox.has_many_spans.notify_one();
            }
            self.outbox.has_news.notify_one();
        }
    }

    fn write_spans(self: &Rc<Self>) {
        let mut journal = self.journal.borrow_mut();
        self.outbox.spans.borrow_mut().drain(..).for_each(|(span, ending)| journal.end_span(&span, ending));
        journal.stage_spans();
        drop(journal);
        self.commit();
    }

    fn catch_up(self: &Rc<Self>) {
        self.write_spans();
        self.report_progress();
    }

    fn report_progress(&self) {
        let progress = self.journal.borrow().progress();
        if self.outbox.reported.replace(progress) != progress {
            self.tell(ToKeeper::Written(progress));
        }
    }

    /// Returns whether there were any.
    fn report_counts(&self) -> bool {
        let counts = self.journal.borrow_mut().take_counts();
        counts.into_iter().map(|count| self.tell(ToKeeper::Event(count))).count() > 0
    }
}

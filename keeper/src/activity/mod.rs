//! Records what the workload and the parts do besides connecting: program starts, file denials, output and diagnostics.

mod arguments;
mod audit;
mod denials;
mod diagnostics;
mod lines;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, UNIX_EPOCH};

pub use audit::Audit;
pub use diagnostics::Diagnostics;
use records::{Action, Event, attribute};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use wire::{Activity, Channel, ProgramStart, Stdio};
#[doc(hidden)]
pub use {denials::Denials, lines::Lines};

use self::denials::Denial;
use crate::Desk;

/// Program starts gather in their socket for this long, so that a busy script does not wake the keeper for each.
const GATHER: Duration = Duration::from_millis(10);
/// How many messages of one source are read before the others get their turn.
const BURST: usize = 64;
/// How long the rest of a line, a panic or an audit event is waited for.
const PATIENCE: Duration = Duration::from_millis(500);
/// How long the kernel is given to deliver a run's last audit records.
const LAST_RECORDS: Duration = Duration::from_millis(50);

pub struct Sources {
    pub activity: Channel<(), Activity>,
    pub diagnostics: Vec<Diagnostics>,
    pub audit: Option<Audit>,
    /// From a credential's name to its placeholder.
    pub placeholders: BTreeMap<String, String>,
}

pub(crate) struct Observer {
    stop: PipeWriter,
    thread: JoinHandle<()>,
}

impl Observer {
    /// If the thread fails, the netfence sees its channel close, and ends the workload.
    pub fn start(sources: Sources, settings: config::Activity, desk: &Desk) -> io::Result<Self> {
        let own = desk.clone();
        diagnostics::record_own_panics(move |event| own.record(event));
        let Sources { activity, diagnostics, audit, placeholders } = sources;
        let mut listener = Listener {
            activity: Some(activity),
            diagnostics,
            audit,
            denials: Denials::new(netfence::lockdown::domain_name(&desk.run().run)),
            output: Default::default(),
            writer: Writer { desk: desk.clone(), placeholders, keeps_arguments: settings.arguments },
        };
        let (stopped, stop) = io::pipe()?;
        let thread = thread::Builder::new().name("box-activity".into()).spawn(move || {
            if let Err(error) = listener.listen(&stopped) {
                listener.writer.desk.record(diagnostics::event("keeper", &format!("cannot record activity: {error}")));
            }
        })?;
        Ok(Self { stop, thread })
    }

    /// Records what is left.
    pub fn finish(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}

struct Listener {
    activity: Option<Channel<(), Activity>>,
    diagnostics: Vec<Diagnostics>,
    audit: Option<Audit>,
    denials: Denials,
    output: [Lines; 2],
    writer: Writer,
}

impl Listener {
    fn listen(&mut self, stopped: &PipeReader) -> io::Result<()> {
        let mut due: Option<Instant> = None;
        while !self.wait(stopped, due)? {
            let is_busy = self.read()?;
            if due.take_if(|due| *due <= Instant::now()).is_some() {
                self.flush(PATIENCE);
            }
            let is_whole = self.denials.is_empty()
                && self.output.iter().all(Lines::is_empty)
                && self.diagnostics.iter().all(Diagnostics::is_empty);
            due = (!is_whole).then(|| due.unwrap_or(Instant::now() + PATIENCE));
            if !is_busy {
                wire::is_readable(stopped, GATHER);
            }
        }
        if self.audit.as_ref().is_some_and(Audit::is_on) {
            thread::sleep(LAST_RECORDS);
        }
        // Only the host's audit records can go on for ever.
        let limit = Instant::now() + PATIENCE;
        while self.read()? {
            self.audit.take_if(|_| Instant::now() > limit);
        }
        self.flush(Duration::ZERO);
        Ok(())
    }

    /// Whether it is time to stop.
    fn wait(&self, stopped: &PipeReader, due: Option<Instant>) -> io::Result<bool> {
        let pipes = self.diagnostics.iter().filter(|pipe| pipe.is_open).map(AsFd::as_fd);
        let sockets = self.activity.iter().map(AsFd::as_fd).chain(self.audit.iter().map(AsFd::as_fd));
        let all = [stopped.as_fd()].into_iter().chain(pipes).chain(sockets);
        let mut polled: Vec<_> = all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let limit = due.and_then(|due| Timespec::try_from(due.saturating_duration_since(Instant::now())).ok());
        retry_on_intr(|| poll(&mut polled, limit.as_ref()))?;
        Ok(!polled[0].revents().is_empty())
    }

    /// Whether more is likely to be waiting.
    fn read(&mut self) -> io::Result<bool> {
        self.diagnostics.iter_mut().for_each(Diagnostics::read);
        Ok(self.read_activity()? | self.read_audit()?)
    }

    fn read_activity(&mut self) -> io::Result<bool> {
        let mut is_writing = false;
        for _ in 0..BURST {
            match self.activity.as_mut().map(Channel::try_receive) {
                Some(Ok((Activity::Program(start), _))) => self.writer.program(&start),
                Some(Ok((Activity::Output(stream, bytes), _))) => {
                    self.output[stream as usize].push(&bytes, |line| self.writer.line(stream, line));
                    is_writing = true;
                }
                Some(Err(error)) if wire::is_hang_up(&error) => self.activity = None,
                Some(Err(error)) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                _ => return Ok(is_writing),
            }
        }
        Ok(true)
    }

    fn read_audit(&mut self) -> io::Result<bool> {
        let Some(audit) = &mut self.audit else { return Ok(false) };
        for _ in 0..BURST {
            match audit.receive() {
                Ok((kind, text)) => self.denials.hear(kind, &text).into_iter().for_each(|it| self.writer.denial(it)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if Errno::from_io_error(&error) == Some(Errno::NOBUFS) => {
                    let why = "the host's audit records came too fast, so file denials may be missing";
                    self.writer.desk.record(Event::gap("unheard", 0).message(why));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    fn flush(&mut self, patience: Duration) {
        for stream in [Stdio::Out, Stdio::Err] {
            self.output[stream as usize].flush(patience, |line| self.writer.line(stream, line));
        }
        self.denials.flush().into_iter().for_each(|denial| self.writer.denial(denial));
        self.diagnostics.iter_mut().filter_map(Diagnostics::take).for_each(|event| self.writer.desk.record(event));
    }
}

struct Writer {
    desk: Desk,
    placeholders: BTreeMap<String, String>,
    keeps_arguments: bool,
}

impl Writer {
    fn program(&self, start: &ProgramStart) {
        let text = |bytes: &Vec<u8>| self.mask(&String::from_utf8_lossy(bytes));
        let arguments: Vec<String> =
            if self.keeps_arguments { start.arguments.iter().map(text).collect() } else { arguments::redact(start) };
        let event = Event { time: UNIX_EPOCH + start.time, ..Event::new(Action::ProgramStart) }
            .with(attribute::PROGRAM, text(&start.program))
            .with(attribute::PID, start.pid)
            .with(attribute::PARENT_PID, start.parent)
            .with(attribute::ARGUMENTS, arguments);
        self.desk.record(if start.is_cut { event.with(attribute::ARGUMENTS_CUT, true) } else { event });
    }

    fn line(&self, stream: Stdio, line: &str) {
        let name = if stream == Stdio::Out { "stdout" } else { "stderr" };
        self.desk.record(Event::new(Action::Output).message(self.mask(line)).with(attribute::IOSTREAM, name));
    }

    fn denial(&self, Denial { path, rights, program }: Denial) {
        let event =
            Event::new(Action::FileDenial).with(attribute::FILE, self.mask(&path)).with(attribute::OPERATION, rights);
        self.desk.record(match program {
            Some((pid, program)) => event.with(attribute::PROGRAM, self.mask(&program)).with(attribute::PID, pid),
            None => event,
        });
    }

    fn mask(&self, text: &str) -> String {
        let mask = |text: String, (name, placeholder)| text.replace(placeholder, &format!("<credential {name}>"));
        self.placeholders.iter().fold(text.into(), mask)
    }
}

//! Joins a process to the FIFOs, file or logger that containerd names.
//!
//! The process gets only pipes or a terminal, never a file of the host's.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use containerd_shim::protos::events::task::TaskIO;
use rustix::termios::{Winsize, tcsetwinsize};
use url::Url;

use super::logger::Logger;
use super::relay::{self, Backlog, Sink, open_fifo};

/// How long a process's children may go on writing after it is deleted.
const STRAGGLER_LIMIT: Duration = Duration::from_secs(2);
/// How much longer a slow reader has to take what they wrote.
const READER_LIMIT: Duration = Duration::from_secs(8);

/// What a process is made with.
pub struct Ends {
    pub terminal: bool,
    pub stdio: [Stdio; 3],
}

pub struct Streams {
    pub names: TaskIO,
    pub backlog: Backlog,
    /// Keeps stdin from ending when a client detaches.
    stdin_writer: Option<File>,
    /// These two are taken when the process exists. Each has the shim's end of a pipe, unless there is a terminal.
    stdin: Option<(File, Option<File>)>,
    outputs: Vec<(Sink, Option<File>)>,
    terminal: Option<File>,
    size: Option<Winsize>,
    copying: Option<Copying>,
    /// Last, so that its pipes have closed when it is dropped.
    _logger: Option<Logger>,
}

struct Copying {
    stop: PipeWriter,
    /// Disconnects when every output has ended.
    ended: Receiver<()>,
}

impl Streams {
    pub fn open(names: TaskIO, namespace: &str, id: &str) -> Result<(Self, Ends)> {
        let mut stdio = [Stdio::null(), Stdio::null(), Stdio::null()];
        let mut pipe = |number: usize| -> io::Result<Option<File>> {
            if names.terminal {
                return Ok(None);
            }
            let (reader, writer) = io::pipe()?;
            let (reader, writer) = (OwnedFd::from(reader), OwnedFd::from(writer));
            let (theirs, ours) = if number == 0 { (reader, writer) } else { (writer, reader) };
            stdio[number] = theirs.into();
            Ok(Some(ours.into()))
        };
        let (mut stdin, mut stdin_writer) = (None, None);
        if !names.stdin.is_empty() {
            let open =
                |write| open_fifo(names.stdin.as_ref(), write).with_context(|| format!("cannot open {}", names.stdin));
            stdin = Some((open(false)?, pipe(0)?));
            stdin_writer = Some(open(true)?);
        }
        let (logger, sinks) =
            sinks(&names, namespace, id).with_context(|| format!("cannot write to {}", names.stdout))?;
        let mut outputs = Vec::new();
        for (sink, number) in sinks.into_iter().zip(1..).take(if names.terminal { 1 } else { 2 }) {
            if let Some(sink) = sink {
                outputs.push((sink, pipe(number)?));
            }
        }
        let fifos = [&names.stdout, &names.stderr].into_iter().filter(|name| name.starts_with('/')).map(PathBuf::from);
        let backlog = Backlog { fifos: fifos.collect(), ..Backlog::default() };
        let ends = Ends { terminal: names.terminal, stdio };
        Ok((
            Self {
                names,
                backlog,
                stdin_writer,
                stdin,
                outputs,
                terminal: None,
                size: None,
                copying: None,
                _logger: logger,
            },
            ends,
        ))
    }

    /// Starts copying, once the process exists. What the runtime printed when it failed is thus never passed on.
    pub fn connect(&mut self, terminal: Option<File>) -> io::Result<()> {
        self.terminal = terminal;
        self.apply_size()?;
        let end = |pipe: Option<File>| match (pipe, &self.terminal) {
            (Some(pipe), _) => Ok(pipe),
            (None, Some(terminal)) => terminal.try_clone(),
            (None, None) => Err(io::ErrorKind::NotConnected.into()),
        };
        if let Some((fifo, pipe)) = self.stdin.take() {
            let process = end(pipe)?;
            // A process may close its stdin whenever it likes, so an error here is no news.
            thread::Builder::new().name("stdin".into()).spawn(move || relay::input(fifo, process))?;
        }
        let ((stopped, stop), (running, ended)) = (io::pipe()?, mpsc::channel());
        let shared: Arc<(PipeReader, Sender<()>)> = Arc::new((stopped, running));
        for (sink, pipe) in self.outputs.drain(..) {
            let (process, shared, in_hand) = (Arc::new(end(pipe)?), shared.clone(), self.backlog.in_hand.clone());
            self.backlog.pipes.push(Arc::downgrade(&process));
            thread::Builder::new().name("output".into()).spawn(move || {
                if let Err(error) = relay::output(&process, sink, &shared.0, &in_hand) {
                    log::warn!("cannot pass a process's output on: {error}");
                }
            })?;
        }
        self.copying = Some(Copying { stop, ended });
        Ok(())
    }

    /// Lets a client see the end of a process that was never made.
    pub fn abandon(&mut self) {
        self.outputs.clear();
    }

    pub fn close_stdin(&mut self) {
        self.stdin_writer = None;
    }

    /// A size that comes before the terminal is kept for it.
    pub fn resize(&mut self, width: u16, height: u16) -> io::Result<()> {
        self.size = Some(Winsize { ws_row: height, ws_col: width, ws_xpixel: 0, ws_ypixel: 0 });
        self.apply_size()
    }

    fn apply_size(&self) -> io::Result<()> {
        Ok(self.terminal.as_ref().zip(self.size).map_or(Ok(()), |(terminal, size)| tcsetwinsize(terminal, size))?)
    }

    /// Waits, within limits, until the output has been passed on.
    pub fn finish(mut self) {
        let Some(Copying { stop, ended }) = self.copying.take() else { return };
        let _ = ended.recv_timeout(STRAGGLER_LIMIT);
        drop(stop);
        if ended.recv_timeout(READER_LIMIT) == Err(RecvTimeoutError::Timeout) {
            log::warn!("nobody reads the last output at {}", self.names.stdout);
        }
    }
}

/// Where stdout and stderr go. A URI for stdout counts for both.
fn sinks(names: &TaskIO, namespace: &str, id: &str) -> Result<(Option<Logger>, [Option<Sink>; 2])> {
    let Ok(uri) = Url::parse(&names.stdout) else {
        let fifo = |path: &str| (!path.is_empty()).then(|| Sink::fifo(Path::new(path))).transpose();
        let stdout = match fifo(&names.stdout)? {
            // A terminal that nobody reads fills up.
            None if names.terminal => Some(Sink::Open(File::options().write(true).open("/dev/null")?)),
            stdout => stdout,
        };
        return Ok((None, [stdout, if names.terminal { None } else { fifo(&names.stderr)? }]));
    };
    let path: PathBuf = uri.to_file_path().ok().context("the URI needs an absolute path")?;
    let (logger, files) = match uri.scheme() {
        "file" => {
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            let file = File::options().append(true).create(true).mode(0o644).open(&path)?;
            (None, [file.try_clone()?, file])
        }
        "binary" | "binary-v2" => {
            Logger::start(&uri, &path, namespace, id).map(|(logger, pipes)| (Some(logger), pipes))?
        }
        other => bail!("the scheme {other} is unknown: use file or binary"),
    };
    Ok((logger, files.map(|file| Some(Sink::Open(file)))))
}

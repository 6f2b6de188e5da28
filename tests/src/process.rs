//! Running commands and waiting for conditions, always with a deadline.

use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(90);

/// How a command ended, and what it printed.
pub struct Output {
    pub command: String,
    /// The exit status, or 128 plus the signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts success, and gives stdout without the white space around it.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert!(self.code == 0, "expected success:\n{self}");
        self.stdout.trim()
    }

    /// Asserts failure, with `text` in stdout or stderr.
    #[track_caller]
    pub fn fails_with(&self, text: &str) {
        let said = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(self.code != 0 && said, "expected a failure that says {text:?}:\n{self}");
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "$ {}\nexit {}\n--- stdout\n{}\n--- stderr\n{}", self.command, self.code, self.stdout, self.stderr)
    }
}

/// Runs a [`Command`] to its end, and panics if that takes too long.
pub trait Run {
    /// Output goes to files, so this returns when the command does, even if a container holds its stdio.
    fn run_with(&mut self, stdin: &[u8], timeout: Duration) -> Output;

    #[track_caller]
    fn run(&mut self) -> Output {
        self.run_with(b"", TIMEOUT)
    }

    #[track_caller]
    fn run_with_stdin(&mut self, stdin: &str) -> Output {
        self.run_with(stdin.as_bytes(), TIMEOUT)
    }
}

impl Run for Command {
    #[track_caller]
    fn run_with(&mut self, stdin: &[u8], timeout: Duration) -> Output {
        let command = format!("{self:?}");
        let [mut input, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().expect("/tmp is writable"));
        input.write_all(stdin).and_then(|()| input.rewind()).expect("/tmp has room");
        let share = |file: &File| file.try_clone().expect("a descriptor is free");
        let spawned = self.stdin(input).stdout(share(&stdout)).stderr(share(&stderr)).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {command}: {error}"));
        let in_time = poll(timeout, || child.try_wait().expect("the child is ours")).is_some();
        child.kill().expect("the child is ours");
        let status = child.wait().expect("the child is ours");
        let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
        let output = Output { command, code, stdout: contents(&stdout), stderr: contents(&stderr) };
        assert!(in_time, "timed out after {timeout:?}:\n{output}");
        output
    }
}

fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().expect("the file is open").len() as usize];
    file.read_exact_at(&mut bytes, 0).expect("the file is open");
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A command to run in the lab, outside any container.
pub fn command(program: impl AsRef<OsStr>, args: &[&str]) -> Command {
    crate::require_lab();
    let mut command = Command::new(program);
    command.args(args);
    command
}

/// Writes a shell script. Another process does it, since a child forked by another test would hold it open and so make
/// it busy.
pub fn install_script(path: impl AsRef<OsStr>, body: &str) {
    command("install", &["-Dm755", "/dev/stdin"]).arg(path).run_with_stdin(&format!("#!/bin/sh\n{body}\n")).ok();
}

/// Runs the binary under test.
#[track_caller]
pub fn agent_box(args: &[&str]) -> Output {
    command(crate::paths::AGENT_BOX, args).run()
}

/// Waits until `probe` gives a value. `what` completes "timed out waiting for ...".
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll(TIMEOUT, probe) else { panic!("timed out waiting for {what}") };
    value
}

/// Waits until `condition` holds. `what` completes "timed out waiting for ...".
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

fn poll<T>(timeout: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let value = probe();
        if value.is_some() || start.elapsed() > timeout {
            return value;
        }
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}

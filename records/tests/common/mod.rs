//! A box's folder, and runs that write to it as the keeper and the supervisor do.
#![allow(dead_code)]

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use agent_box_records::*;
use tempfile::TempDir;

pub const CONNECTION: Connection =
    Connection { pid: 7, program: "/usr/bin/curl", ancestors: &[], host: "api.example.com", port: 443, policy: "abc" };
pub const REASON: Reason = Reason { cause: "no_rule", message: "no \"rule\"\n", fix: Some("add one") };

pub fn allowed() -> Decision<'static> {
    Decision { rule: Some("api"), ..Decision::default() }
}

pub fn request<'a>(method: &'a str, path: &'a str) -> Decision<'a> {
    Decision { request: Some(Request { method, scheme: "https", path, ..Request::default() }), ..allowed() }
}

pub fn with(verdict: Verdict, decision: Decision) -> Decision {
    Decision { verdict, reason: Some(REASON), ..decision }
}

pub fn info(run: &str) -> RunInfo {
    RunInfo { pod: None, box_name: "dev".into(), run: run.into(), container: "c0".into(), image: Some("debian".into()) }
}

pub struct Host {
    pub data: TempDir,
    pub key: Arc<Key>,
    pub limits: Limits,
}

pub struct Run {
    pub book: Book,
    pub journal: Journal,
}

impl Host {
    pub fn new(limits: Limits) -> Self {
        let data = tempfile::tempdir().unwrap();
        Self { key: Key::read_or_create(data.path()).unwrap().into(), data, limits }
    }

    pub fn dir(&self) -> PathBuf {
        self.data.path().join("boxes/dev")
    }

    pub fn run_dir(&self, run: &str) -> PathBuf {
        self.dir().join("runs").join(run)
    }

    pub fn file(&self, run: &str, stream: Stream) -> PathBuf {
        stream.path(&self.run_dir(run), 1)
    }

    pub fn begin(&self, run: &str) -> Run {
        fs::create_dir_all(self.run_dir(run)).unwrap();
        let started = Event::new(Action::RunStart).with(attribute::POLICY, "abc");
        let book = Book::begin(&self.run_dir(run), &info(run), self.key.clone(), self.limits, started).unwrap();
        Run { journal: Journal::new(book.decisions(1).unwrap(), &info(run), &self.limits), book }
    }

    /// A run that ends in good order, with a line for each of so many decisions.
    pub fn run(&self, run: &str, decisions: usize) {
        let mut run = self.begin(run);
        (0..decisions).for_each(|_| run.write(&[allowed()]));
        run.end();
    }

    pub fn entries(&self) -> Vec<Entry> {
        let entry = |item| match item {
            Ok(Item::Entry(entry)) => *entry,
            other => panic!("{other:?}"),
        };
        Reader::of_box(&self.dir()).unwrap().map(entry).collect()
    }

    pub fn sweep(&self) -> Swept {
        sweep(&self.dir(), &self.key, self.limits, true).unwrap().unwrap()
    }

    pub fn verify(&self) -> BoxCheck {
        verify(&self.dir(), self.key.public()).unwrap()
    }

    pub fn faults(&self) -> String {
        let check = self.verify();
        Vec::from_iter(check.runs.into_iter().flat_map(|run| run.faults).chain(check.faults)).join("\n")
    }
}

impl Run {
    pub fn write(&mut self, decisions: &[Decision]) {
        let subject = self.journal.subject(&CONNECTION);
        decisions.iter().for_each(|decision| drop(self.journal.stage(&subject, decision)));
        self.commit();
    }

    pub fn commit(&mut self) {
        self.journal.commit().unwrap();
        self.book.decided(self.journal.progress());
        self.book.next_segment().into_iter().for_each(|(number, file)| self.journal.rotate(number, file));
    }

    pub fn end(mut self) {
        self.journal.take_counts().iter().for_each(|count| self.book.record(count));
        self.book.end(Event::new(Action::RunEnd), true).unwrap();
    }
}

//! The latest denials, each with the proposal that would lift it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::SystemTime;

use config::Target;
use config::amend::{Denied, Proposal, Wish};
use http::StatusCode;
use records::{MAX_VALUE_BYTES, Subject};
use serde_json::{Value, json};

use crate::Supervisor;
use crate::refusal::Refusal;

const KEPT: usize = 32;

/// Newest first.
#[derive(Default)]
pub struct Denials(RefCell<VecDeque<Denial>>);

struct Denial {
    time: SystemTime,
    program: String,
    host: String,
    port: u16,
    /// The method, and the path without its query.
    request: Option<(String, String)>,
    refusal: Refusal,
}

impl Denials {
    /// A denial replaces its repeats, and one like it that knew of no request.
    pub fn note(&self, subject: &Subject, request: Option<(&str, &str)>, refusal: &Refusal) {
        let party = &subject.party;
        let (StatusCode::FORBIDDEN, Some(program)) = (refusal.status, &party.program) else { return };
        let request = request.filter(|(method, path)| method.len() + path.len() <= MAX_VALUE_BYTES);
        let request = request.map(|(method, path)| (method.into(), path.into()));
        let mut all = self.0.borrow_mut();
        all.retain(|old| {
            let is_like = old.refusal.message == refusal.message && old.program == *program;
            !is_like || (old.request.is_some() && old.request != request)
        });
        all.truncate(KEPT - 1);
        let (program, host, port) = (program.clone(), party.host.clone(), party.port);
        all.push_front(Denial { time: SystemTime::now(), program, host, port, request, refusal: refusal.clone() });
    }
}

impl Denial {
    fn wish(&self) -> Option<Wish> {
        let Self { program, host, port, refusal, .. } = self;
        let request = match &self.request {
            Some((method, path)) => Some((method.as_str(), Target::parse(path).ok()?.into_owned())),
            None => None,
        };
        let (cause, rule, fix) = (refusal.cause, refusal.rule.as_deref(), refusal.fix.as_deref());
        Denied { cause, rule, fix, program, host: host.parse().ok()?, port: *port, request }.wish()
    }
}

pub fn list(supervisor: &Supervisor, last: usize) -> Value {
    let policy = supervisor.policy.get();
    let draft = Proposal::drafter(&policy, &supervisor.policy.text());
    let describe = |denial: &Denial| {
        let Denial { time, program, host, port, request, refusal } = denial;
        let (method, path) = request.as_ref().map(|(method, path)| (method, path)).unzip();
        // A placeholder changes with each run, and is masked in what the operator gets.
        let is_lasting = path.is_none_or(|path| supervisor.recorder.mask(path) == path.as_str());
        json!({
            "time": humantime::format_rfc3339_seconds(*time).to_string(),
            "binary": program,
            "host": host,
            "port": port,
            "method": method,
            "path": path,
            "cause": refusal.cause,
            "reason": refusal.message,
            "proposal": denial.wish().filter(|_| is_lasting).and_then(|wish| draft(&wish, &refusal.message)),
        })
    };
    json!({ "denials": supervisor.recorder.recent.0.borrow().iter().take(last).map(describe).collect::<Value>() })
}

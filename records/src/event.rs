//! Anything that is recorded other than a network decision.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::attribute;
use crate::decision::Verdict;
use crate::render::nanoseconds;
use crate::stream::Stream;

/// What a record is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Connect,
    Request,
    /// A [`crate::Visitor`]. The record's host is the peer's address, and its port the workload's.
    Ingress,
    RunStart,
    RunEnd,
    Reload,
    ReloadRefused,
    /// A credential was rotated, or could not be.
    Credential,
    /// A further container has joined a pod's run.
    Join,
    Freeze,
    Thaw,
    Proposal,
    Approval,
    Rejection,
    Heartbeat,
    /// Records were lost.
    Gap,
    /// Records past a quota were counted instead.
    Count,
    Diagnostic,
    ProgramStart,
    FileDenial,
    Finding,
    Output,
}

impl Action {
    pub fn as_str(self) -> &'static str {
        self.filing().0
    }

    pub fn stream(self) -> Stream {
        self.filing().1
    }

    fn filing(self) -> (&'static str, Stream) {
        match self {
            Self::Connect => ("connect", Stream::Decisions),
            Self::Request => ("request", Stream::Decisions),
            Self::Ingress => ("ingress", Stream::Decisions),
            Self::RunStart => ("run_start", Stream::Control),
            Self::RunEnd => ("run_end", Stream::Control),
            Self::Reload => ("reload", Stream::Control),
            Self::ReloadRefused => ("reload_refused", Stream::Control),
            Self::Credential => ("credential", Stream::Control),
            Self::Join => ("join", Stream::Control),
            Self::Freeze => ("freeze", Stream::Control),
            Self::Thaw => ("thaw", Stream::Control),
            Self::Proposal => ("proposal", Stream::Control),
            Self::Approval => ("approval", Stream::Control),
            Self::Rejection => ("rejection", Stream::Control),
            Self::Heartbeat => ("heartbeat", Stream::Control),
            Self::Gap => ("gap", Stream::Control),
            Self::Count => ("count", Stream::Activity),
            Self::Diagnostic => ("diagnostic", Stream::Activity),
            Self::ProgramStart => ("program_start", Stream::Activity),
            Self::FileDenial => ("file_denial", Stream::Activity),
            Self::Finding => ("finding", Stream::Activity),
            Self::Output => ("output", Stream::Output),
        }
    }
}

/// Its action picks its stream and its OCSF class. Each field becomes a flat attribute.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub action: Action,
    pub time: SystemTime,
    pub is_refused: bool,
    pub message: Option<String>,
    pub fields: Vec<(String, Field)>,
}

impl Event {
    pub fn new(action: Action) -> Self {
        let event = Self { action, time: SystemTime::now(), is_refused: false, message: None, fields: Vec::new() };
        match action {
            Action::FileDenial => Self { is_refused: true, ..event }.with(attribute::VERDICT, Verdict::Denied.as_str()),
            _ => event,
        }
    }

    /// `count` records were lost, for a `cause` of one word.
    pub fn gap(cause: &str, count: u64) -> Self {
        Self::new(Action::Gap).with(attribute::CAUSE, cause).with(attribute::COUNT, count)
    }

    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    /// Marks it as refused or failed.
    pub fn refused(self, why: impl Into<String>) -> Self {
        Self { is_refused: true, ..self.message(why) }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<Field>) -> Self {
        self.fields.retain(|(other, _)| other != name);
        self.fields.push((name.to_owned(), value.into()));
        self
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|(other, _)| other == name).map(|(_, value)| value)
    }

    pub(crate) fn time_in(&self, name: &str) -> Option<SystemTime> {
        let Field::Number(milliseconds) = self.field(name)? else { return None };
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(*milliseconds))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        if let Field::Text(text) = self.field(name)? { Some(text) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Field {
    Text(String),
    Number(u64),
    Flag(bool),
    List(Vec<String>),
}

macro_rules! fields {
    ($($variant:ident: $($source:ty),+;)+) => {$($(
        impl From<$source> for Field {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)+};
}

fields! {
    Text: &str, &String, String;
    Number: u16, u32, u64;
    Flag: bool;
    List: Vec<String>;
}

/// In milliseconds since 1970, as OCSF's times are.
impl From<SystemTime> for Field {
    fn from(time: SystemTime) -> Self {
        Self::Number(nanoseconds(time) / 1_000_000)
    }
}

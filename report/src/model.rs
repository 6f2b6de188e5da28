//! What a report holds. Its JSON is these types.

use std::time::SystemTime;

use serde::{Serialize, Serializer};

use crate::Window;

#[derive(Serialize)]
pub struct Report {
    pub since: Time,
    pub until: Time,
    pub findings: usize,
    pub boxes: Vec<BoxReport>,
}

impl Report {
    /// Boxes with findings come first.
    pub fn new(window: Window, mut boxes: Vec<BoxReport>) -> Self {
        boxes.iter_mut().for_each(|report| report.findings.sort_by_key(|finding| finding.kind));
        boxes.sort_by_key(|report| report.findings.is_empty());
        let findings = boxes.iter().map(|report| report.findings.len()).sum();
        Self { since: Time(window.since), until: Time(window.until), findings, boxes }
    }
}

/// Counts are of the report's window.
#[derive(Default, Serialize)]
pub struct BoxReport {
    #[serde(rename = "box")]
    pub name: String,
    pub allowed: u64,
    /// With what was only audited.
    pub denied: u64,
    /// Allowed, and then not working.
    pub failed: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    /// Denials from before the window, which are no findings.
    pub earlier_denials: u64,
    pub last_record: Option<Time>,
    pub runs: Vec<RunSpan>,
    pub findings: Vec<Finding>,
    /// The busiest of those that were reached.
    pub destinations: Vec<Destination>,
    /// Equal slots, oldest first.
    pub timeline: Vec<Slot>,
    /// Changes of authority.
    pub events: Vec<Event>,
}

#[derive(Serialize)]
pub struct RunSpan {
    pub run: String,
    /// `running`, `ended`, or `lost` if it stopped without a record of its end.
    pub state: &'static str,
    pub first: Time,
    pub last: Time,
}

#[derive(Serialize)]
pub struct Destination {
    pub destination: String,
    pub count: u64,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Slot {
    pub allowed: u64,
    pub denied: u64,
}

#[derive(Serialize)]
pub struct Event {
    pub time: Time,
    pub action: String,
}

/// The most pressing comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Alert,
    Silent,
    Gap,
    Denial,
    Drift,
    Volume,
    NewDestination,
    UnusedGrant,
}

impl Kind {
    /// Each, with its name in JSON and on the command line, and its heading.
    pub const ALL: [(Self, &str, &str); 8] = [
        (Self::Alert, "alert", "Alerts"),
        (Self::Silent, "silent", "Gone silent"),
        (Self::Gap, "gap", "Gaps in the records"),
        (Self::Denial, "denial", "Denials"),
        (Self::Drift, "drift", "Drift from the committed policy"),
        (Self::Volume, "volume", "Unusual volume"),
        (Self::NewDestination, "new_destination", "New destinations"),
        (Self::UnusedGrant, "unused_grant", "Grants never used"),
    ];
}

/// Its texts may come from the workload.
#[derive(Clone, Default, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub summary: String,
    /// Why, or an example.
    pub detail: Option<String>,
    pub fix: Option<String>,
    pub program: Option<String>,
    /// `host:port`, or a file's path.
    pub destination: Option<String>,
    pub cause: Option<String>,
    pub rule: Option<String>,
    pub count: Option<u64>,
    pub first: Option<Time>,
    pub last: Option<Time>,
    /// The id of an example.
    pub record: Option<String>,
}

impl Finding {
    pub fn new(kind: Kind, summary: String) -> Self {
        Self { kind, summary, ..Self::default() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub SystemTime);

impl std::fmt::Display for Time {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        humantime::format_rfc3339_seconds(self.0.max(SystemTime::UNIX_EPOCH)).fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

//! A report for a terminal, and the words that it shares with the page.

use std::fmt;

use bytesize::ByteSize;
use config::amend::inert;

use crate::model::{BoxReport, Finding, Kind, Report};

/// How much of one text of the workload's is kept.
const MAX_CHARS: usize = 400;
/// How many findings of a kind are shown for a box. JSON has them all.
const MAX_SHOWN: usize = 20;

pub fn clip(text: &str) -> String {
    text.char_indices().nth(MAX_CHARS).map_or_else(|| text.into(), |(end, _)| format!("{}...", &text[..end]))
}

/// With a comma between thousands.
pub fn number(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", number(count / 1000), count % 1000) }
}

pub fn counted(count: u64, thing: &str) -> String {
    let ending = if count == 1 {
        ""
    } else if thing.ends_with('x') {
        "es"
    } else {
        "s"
    };
    format!("{} {thing}{ending}", number(count))
}

impl Report {
    pub(crate) fn headline(&self) -> String {
        let (boxes, troubled) =
            (self.boxes.len() as u64, self.boxes.iter().filter(|it| !it.findings.is_empty()).count());
        match (self.findings, boxes) {
            (0, _) => format!("No findings in {}", counted(boxes, "box")),
            (findings, 1) => format!("{} in 1 box", counted(findings as u64, "finding")),
            (findings, _) => format!("{} in {troubled} of {boxes} boxes", counted(findings as u64, "finding")),
        }
    }
}

impl BoxReport {
    /// Each kind that it has, with its heading and its findings, which are sorted by kind.
    pub(crate) fn sections(&self) -> impl Iterator<Item = (&'static str, &'static str, &[Finding])> {
        self.findings.chunk_by(|one, other| one.kind == other.kind).filter_map(|findings| {
            let (_, name, heading) = Kind::ALL.into_iter().find(|(kind, ..)| *kind == findings[0].kind)?;
            Some((name, heading, findings))
        })
    }

    pub(crate) fn totals(&self) -> String {
        let mut parts = vec![counted(self.runs.len() as u64, "run")];
        parts.extend([format!("{} allowed", number(self.allowed)), format!("{} denied", number(self.denied))]);
        parts.extend((self.failed > 0).then(|| format!("{} failed", number(self.failed))));
        parts.push(format!("{} sent, {} received", ByteSize(self.bytes_sent), ByteSize(self.bytes_received)));
        parts.extend((self.earlier_denials > 0).then(|| counted(self.earlier_denials, "earlier denial")));
        parts.join(", ")
    }
}

impl Finding {
    /// How often and when.
    pub(crate) fn occurrence(&self) -> String {
        if let (Some(1), Some(last), false) = (self.count, self.last, self.kind == Kind::Gap) {
            return format!("once, at {last}");
        }
        let unit = if self.kind == Kind::Gap { "record" } else { "time" };
        let count = self.count.filter(|count| *count > 0).map(|count| counted(count, unit));
        let last = self.last.map(|last| format!("last at {last}"));
        count.into_iter().chain(last).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for report in &self.boxes {
            writeln!(f, "{}: {}", inert(&report.name), report.totals())?;
            for (_, heading, findings) in report.sections() {
                writeln!(f, "\n  {heading}")?;
                for finding in findings.iter().take(MAX_SHOWN) {
                    let when = Some(finding.occurrence()).filter(|it| !it.is_empty()).map(|it| format!(" ({it})"));
                    writeln!(f, "  - {}{}", inert(&finding.summary), when.unwrap_or_default())?;
                    for (label, text) in [("", &finding.detail), ("fix: ", &finding.fix), ("record: ", &finding.record)]
                    {
                        text.iter().try_for_each(|text| writeln!(f, "      {label}{}", inert(text)))?;
                    }
                }
                if findings.len() > MAX_SHOWN {
                    writeln!(f, "  - and {} more, which --json lists", findings.len() - MAX_SHOWN)?;
                }
            }
            writeln!(f)?;
        }
        write!(f, "{}, from {} to {}.", self.headline(), self.since, self.until)
    }
}

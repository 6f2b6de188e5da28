//! Picks one run's file denials out of the audit records of the whole host.
//!
//! A denial's record names only a Landlock domain. The first of a domain is followed by one that names the thread which
//! made it, and each, where system calls are audited, by one that names the program. These share a serial number.

use std::collections::{HashSet, VecDeque};

const SYSCALL: u16 = 1300;
const ACCESS: u16 = 1423;
const DOMAIN: u16 = 1424;
/// Denials that wait for the rest of their records.
const MAX_WAITING: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub struct Denial {
    pub path: String,
    /// Such as `write_file` or `make_reg,refer`.
    pub rights: String,
    pub program: Option<(u32, String)>,
}

struct Waiting {
    serial: String,
    domain: String,
    denial: Denial,
}

pub struct Denials {
    name: String,
    ours: HashSet<String>,
    waiting: VecDeque<Waiting>,
}

impl Denials {
    /// `name` is that of the threads which make this run's domains.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ours: HashSet::new(), waiting: VecDeque::new() }
    }

    /// The denials that this record completes.
    pub fn hear(&mut self, kind: u16, record: &str) -> Vec<Denial> {
        self.parse(kind, record).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Gives up waiting for the programs' names.
    pub fn flush(&mut self) -> Vec<Denial> {
        self.take(|_| true)
    }

    fn parse(&mut self, kind: u16, record: &str) -> Option<Vec<Denial>> {
        let (serial, fields) = record.split_once("): ")?;
        // The kernel writes a text that has a space or a quote in hexadecimal, so no path can pose as a field.
        let field = |name: &str| fields.split(' ').find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
        let text = |name| match field(name)?.strip_prefix('"') {
            Some(quoted) => Some(quoted.trim_end_matches('"').to_owned()),
            None => Some(String::from_utf8_lossy(&hex::decode(field(name)?).ok()?).into_owned()),
        };
        match kind {
            ACCESS => {
                let rights = field("blockers")?.strip_prefix("fs.")?.replace(",fs.", ",");
                let denial = Denial { path: text("path").or_else(|| text("name"))?, rights, program: None };
                self.waiting.push_back(Waiting { serial: serial.into(), domain: field("domain")?.into(), denial });
                let oldest = self.waiting.front().filter(|_| self.waiting.len() > MAX_WAITING)?.serial.clone();
                Some(self.take(|waiting| waiting.serial == oldest))
            }
            DOMAIN if field("status")? == "allocated" => {
                self.ours.extend(field("domain").filter(|_| text("comm").as_ref() == Some(&self.name)).map(Into::into));
                None
            }
            DOMAIN => {
                let domain = field("domain")?;
                let last = self.take(|waiting| waiting.domain == domain);
                self.ours.remove(domain);
                Some(last)
            }
            SYSCALL => {
                let complete = self.take(|waiting| waiting.serial == serial).into_iter();
                let program = || field("pid")?.parse().ok().zip(text("exe"));
                Some(complete.map(|denial| Denial { program: program(), ..denial }).collect())
            }
            _ => None,
        }
    }

    fn take(&mut self, is_due: impl Fn(&Waiting) -> bool) -> Vec<Denial> {
        let (due, later): (VecDeque<_>, _) = self.waiting.drain(..).partition(is_due);
        self.waiting = later;
        due.into_iter().filter(|waiting| self.ours.contains(&waiting.domain)).map(|waiting| waiting.denial).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_events_go_to_their_own_run_and_program() {
        let records = [
            (ACCESS, 1, r#"domain=a1 blockers=fs.make_reg,fs.refer path="/etc" dev="vda" ino=1"#),
            (ACCESS, 2, r#"domain=b2 blockers=fs.write_file path="/theirs" dev="vda" ino=2"#),
            (DOMAIN, 2, r#"domain=b2 status=allocated mode=enforcing pid=8 uid=0 exe="/x" comm="other""#),
            (DOMAIN, 1, r#"domain=a1 status=allocated mode=enforcing pid=7 uid=0 exe="/x" comm="ours""#),
            (SYSCALL, 2, r#"syscall=257 ppid=1 pid=80 comm="ours" exe="/bin/theirs""#),
            (SYSCALL, 1, r#"syscall=257 ppid=7 pid=70 comm="ln" exe="/bin/ln""#),
            (ACCESS, 3, r#"domain=a1 blockers=scope.signal opid=1 ocomm="init""#),
            (ACCESS, 4, r#"domain=a1 blockers=fs.read_file path=2F612062 dev="vda" ino=3"#),
            (DOMAIN, 5, "domain=a1 status=deallocated denials=3"),
        ];
        let mut denials = Denials::new("ours");
        let hear = |(kind, serial, text)| denials.hear(kind, &format!("audit(1700000000.001:{serial}): {text}"));
        let heard: Vec<_> = records.into_iter().flat_map(hear).collect();
        let denial = |path: &str, rights: &str, program| Denial { path: path.into(), rights: rights.into(), program };
        assert_eq!(
            heard,
            [denial("/etc", "make_reg,refer", Some((70, "/bin/ln".into()))), denial("/a b", "read_file", None)]
        );
        assert!(denials.is_empty() && denials.ours.is_empty());
    }
}

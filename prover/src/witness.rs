//! What shows that a candidate exceeds its boundary, in words and as commands.

use std::fmt;

use config::{Host, printable};

use crate::{Attempt, Form, Load, Obstacle, Privilege, Sent};

#[derive(Clone, Debug)]
pub enum Witness {
    /// The candidate's `rule` permits the attempt, and the boundary refuses it so.
    Network {
        rule: String,
        attempt: Attempt,
        refusal: Box<str>,
        obstacle: Obstacle,
    },
    /// The candidate permits all these sends, whose `total` is over the `limit` of the boundary's `rule`.
    Budget {
        rule: String,
        limit: Load,
        total: Load,
        sends: Vec<(Attempt, Load)>,
    },
    Sandbox(Privilege),
}

/// A run of `agent-box policy test FILE ARGUMENTS...`.
pub struct Test {
    /// The candidate allows it. If this is false, the file is the boundary, which denies it.
    pub is_of_candidate: bool,
    pub arguments: Vec<String>,
}

impl Test {
    /// For a shell.
    pub fn command(&self, file: &str) -> String {
        let words = ["agent-box", "policy", "test", file].into_iter().chain(self.arguments.iter().map(String::as_str));
        words.map(quoted).collect::<Vec<_>>().join(" ")
    }
}

fn quoted(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=@%,+".contains(c)) {
        word.into()
    } else if printable(word) == word {
        format!("'{}'", word.replace('\'', "'\\''"))
    } else {
        format!("$'{}'", word.as_bytes().escape_ascii())
    }
}

impl Witness {
    /// The runs of `policy test` that confirm it.
    pub fn tests(&self) -> Vec<Test> {
        let both = |arguments: Vec<String>| {
            [true, false].map(|is_of_candidate| Test { is_of_candidate, arguments: arguments.clone() }).into()
        };
        match self {
            Self::Network { attempt, .. } => both(attempt.arguments(None)),
            Self::Sandbox(privilege) => both(privilege.arguments()),
            Self::Budget { total, sends, .. } => {
                let own = sends
                    .iter()
                    .map(|(attempt, load)| Test { is_of_candidate: true, arguments: attempt.arguments(Some(*load)) });
                let all = sends
                    .last()
                    .map(|(attempt, _)| Test { is_of_candidate: false, arguments: attempt.arguments(Some(*total)) });
                own.chain(all).collect()
            }
        }
    }

    /// What the candidate permits, in one printable line.
    pub fn permitted(&self) -> String {
        printable(&match self {
            Self::Network { rule, attempt, .. } => format!("rule {rule} lets {attempt}"),
            Self::Sandbox(privilege) => format!("the workload may {privilege}"),
            Self::Budget { sends, .. } => {
                let sends = sends.iter().map(|(attempt, load)| format!("{attempt} ({load})"));
                format!("its budgets let {}", sends.collect::<Vec<_>>().join(", and "))
            }
        })
    }

    /// The way out, where the two files look alike.
    pub fn hint(&self) -> Option<&'static str> {
        Some(match self {
            Self::Network { obstacle: Obstacle::Private, .. } => {
                "name the host exactly in the boundary too, or give the boundary's wildcard `allowed_ips: [0.0.0.0/0, \"::/0\"]`"
            }
            Self::Network { obstacle: Obstacle::Inspection, .. } => "give the policy's endpoint `access` or `rules`",
            Self::Network { obstacle: Obstacle::DenyRule, .. } => "copy that deny rule to the policy's endpoint",
            Self::Sandbox(Privilege::User(None)) => "copy the boundary's `process.run_as_user` to the policy",
            Self::Sandbox(Privilege::Group(None)) => "copy the boundary's `process.run_as_group` to the policy",
            Self::Sandbox(Privilege::Read(_) | Privilege::Write(..)) => {
                "grant it in the boundary's `filesystem_policy`, or not in the policy's. A file without one grants the default paths"
            }
            _ => return None,
        })
    }

    /// Why the boundary does not, in one printable line.
    pub fn refusal(&self) -> String {
        printable(&match self {
            Self::Network { refusal, .. } => refusal.to_string(),
            Self::Budget { rule, limit, .. } => format!("rule {rule} allows {limit}"),
            Self::Sandbox(Privilege::Read(_) | Privilege::Write(..)) => "filesystem_policy does not grant that".into(),
            Self::Sandbox(Privilege::User(_) | Privilege::Group(_)) => "process does not grant that".into(),
            Self::Sandbox(Privilege::NoLandlock) => "Landlock is required".into(),
        })
    }
}

impl fmt::Display for Witness {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; under the boundary, {}", self.permitted(), self.refusal())
    }
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let plural = if self.amount() == 1 { "" } else { "s" };
        match self {
            Self::Requests(count, period) => {
                write!(f, "{count} request{plural} in {}", humantime::format_duration(*period))
            }
            Self::Bytes(count) => write!(f, "{count} byte{plural} of uploads"),
        }
    }
}

impl Attempt {
    pub fn url(&self) -> String {
        let place = self.host.with_port(self.port);
        let Some(Sent { target, form, .. }) = &self.sent else { return format!("tcp://{place}") };
        let scheme = if *form == Form::Request { "http" } else { "ws" };
        let secure = if self.port == 80 { "" } else { "s" };
        let place = place.strip_suffix(":443").or(place.strip_suffix(":80")).unwrap_or(&place);
        format!("{scheme}{secure}://{place}{target}")
    }

    /// Those beside the `Content-Type` that goes with any body.
    fn headers(&self) -> impl Iterator<Item = String> {
        let headers = self.sent.iter().flat_map(|sent| &sent.headers).filter(|(name, _)| *name != "content-type");
        headers.map(|(name, value)| format!("{name}: {}", String::from_utf8_lossy(value.as_bytes())))
    }

    fn arguments(&self, load: Option<Load>) -> Vec<String> {
        let Self { programs, digests, host, port: _, address, time, sent } = self;
        let mut options: Vec<(&str, String)> = programs.iter().map(|program| ("--binary", program.clone())).collect();
        options.extend(digests.iter().flatten().map(|digest| ("--sha256", hex::encode(digest))));
        options.extend(address.filter(|_| matches!(host, Host::Name(_))).map(|it| ("--address", it.to_string())));
        options.extend(time.map(|time| ("--at", humantime::format_rfc3339(time).to_string())));
        options.extend(self.headers().map(|header| ("--header", header)));
        if let Some(Sent { body, padded_to, .. }) = sent.as_ref().filter(|sent| !sent.body.is_empty()) {
            options.push(("--data", String::from_utf8_lossy(body).into()));
            options.extend((*padded_to > 0).then(|| ("--pad-to", padded_to.to_string())));
        }
        match load {
            Some(Load::Requests(count, period)) => {
                options.extend([
                    ("--requests", count.to_string()),
                    ("--per", humantime::format_duration(period).to_string()),
                ]);
            }
            Some(Load::Bytes(count)) => options.push(("--upload-bytes", count.to_string())),
            None => {}
        }
        let last = [sent.as_ref().map_or("CONNECT", Sent::verb).into(), self.url()];
        options.into_iter().flat_map(|(name, value)| [name.into(), value]).chain(last).collect()
    }
}

/// What follows "lets".
impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.programs.join(" under "))?;
        match &self.sent {
            None => write!(f, " send any bytes to {}", self.host.with_port(self.port))?,
            Some(sent) => {
                match sent.form {
                    Form::Request => write!(f, " {} {}", sent.method, self.url())?,
                    Form::Upgrade => write!(f, " open {}", self.url())?,
                    Form::Text => write!(f, " send text on {}", self.url())?,
                    Form::Binary => write!(f, " send binary messages on {}", self.url())?,
                }
                let body = Some(String::from_utf8_lossy(&sent.body).into_owned()).filter(|body| !body.is_empty());
                for (index, part) in self.headers().chain(body).enumerate() {
                    write!(f, " {} `{part}`", if index == 0 { "with" } else { "and" })?;
                }
                if sent.padded_to > 0 {
                    write!(f, " padded to {} bytes", sent.padded_to)?;
                }
            }
        }
        if let (Some(address), Host::Name(_)) = (self.address, &self.host) {
            write!(f, " at the address {address}")?;
        }
        self.time.iter().try_for_each(|time| write!(f, " on {}", humantime::format_rfc3339(*time)))
    }
}

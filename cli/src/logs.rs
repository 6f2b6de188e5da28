//! `agent-box logs`: prints the records of a box.

use std::io::{self, BufWriter, Write};
use std::path::{Component, Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use config::amend::inert;
use keeper::Paths;
use records::{Action, Damage, DamageKind, Entry, Item, Reader, Verdict, attribute};

use crate::author::allow_denial;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);
const ROUTINE: [Action; 3] = [Action::Heartbeat, Action::ProgramStart, Action::Output];

#[derive(clap::Args)]
pub struct Args {
    /// The box whose records to print, oldest run first
    #[arg(value_name = "BOX")]
    box_name: String,
    /// Print only denials, and what `enforcement: audit` would have denied
    #[arg(long)]
    denied: bool,
    /// Also print heartbeats, program starts and the workload's output
    #[arg(long, short)]
    all: bool,
    /// Keep printing new records, of new runs too
    #[arg(long, short)]
    follow: bool,
    /// Print one OCSF event a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, boxes_dir: &Path) -> Result<()> {
    let name = &args.box_name;
    let box_dir = box_dir(boxes_dir, name, !args.follow)?;
    let is_rootless = Paths::discover()?.rootless;
    match print(&args, &box_dir, is_rootless, &mut BufWriter::new(io::stdout().lock())) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => {
            let corrupt = result?;
            ensure!(corrupt == 0, "the records of box {name:?} are incomplete; corrupt lines: {corrupt}");
            Ok(())
        }
    }
}

/// The folder of a box's records.
pub fn box_dir(boxes_dir: &Path, name: &str, must_exist: bool) -> Result<PathBuf> {
    let parts: Vec<_> = Path::new(name).components().collect();
    ensure!(matches!(parts[..], [Component::Normal(_)]), "{name:?} is not the name of a box");
    let box_dir = boxes_dir.join(name);
    ensure!(
        !must_exist || !matches!(box_dir.try_exists(), Ok(false)),
        "box {name:?} has no records in {}: check the name, or wait for its first run",
        boxes_dir.display()
    );
    Ok(box_dir)
}

/// Returns the number of corrupt lines.
fn print(args: &Args, box_dir: &Path, is_rootless: bool, out: &mut impl Write) -> io::Result<u64> {
    let mut reader = Reader::of_box(box_dir)?.following(args.follow);
    let mut corrupt = 0;
    loop {
        for item in &mut reader {
            match item? {
                Item::Entry(entry)
                    if args.denied && !matches!(entry.verdict, Some(Verdict::Denied | Verdict::Audited)) => {}
                Item::Entry(entry) if !args.all && ROUTINE.contains(&entry.action) => {}
                Item::Entry(entry) if args.json => writeln!(out, "{}", inert(&entry.ocsf()?.to_string()))?,
                Item::Entry(entry) => {
                    let command = allow_denial::command(&args.box_name, &entry, is_rootless);
                    writeln!(out, "{}", inert(&describe(&entry, command)))?;
                }
                Item::Damage(damage) => {
                    out.flush()?;
                    warn(&damage)?;
                    corrupt += u64::from(damage.kind != DamageKind::Torn);
                }
            }
        }
        out.flush()?;
        if !args.follow {
            return Ok(corrupt);
        }
        thread::sleep(FOLLOW_INTERVAL);
        reader.refresh()?;
    }
}

fn warn(damage: &Damage) -> io::Result<()> {
    writeln!(io::stderr(), "agent-box: {}", inert(&damage.to_string()))
}

fn describe(entry: &Entry, command: Option<String>) -> String {
    fn text(field: &Option<String>) -> &str {
        field.as_deref().unwrap_or_default()
    }
    let field = |name| entry.field(name).map_or(String::new(), |it| it.as_str().map_or(it.to_string(), Into::into));
    let verdict = entry.verdict.map_or("", Verdict::as_str);
    let (host, port) = (text(&entry.host), entry.port.unwrap_or_default());
    let place = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    let (word, what) = match entry.action {
        Action::RunStart => ("started", format!("run {} with policy {}", entry.run, text(&entry.policy))),
        Action::RunEnd => ("ended", format!("run {}", entry.run)),
        Action::Reload => ("loaded", format!("policy {}", text(&entry.policy))),
        Action::ReloadRefused => ("refused", format!("a change; policy {} stays", text(&entry.policy))),
        Action::Connect => (verdict, format!("connect {place}")),
        Action::Ingress => (verdict, format!("ingress to port {port} from {host}")),
        Action::Request => {
            (verdict, format!("{} {}://{place}{}", text(&entry.method), text(&entry.scheme), text(&entry.path)))
        }
        Action::FileDenial => (verdict, format!("file {}", field(attribute::FILE))),
        Action::ProgramStart => ("program", format!("{} {}", field(attribute::PID), field(attribute::ARGUMENTS))),
        Action::Heartbeat => ("alive", format!("run {}", entry.run)),
        Action::Gap => ("gap", format!("{}; records lost: {}", text(&entry.cause), field(attribute::COUNT))),
        Action::Count => {
            let to = if entry.host.is_some() { format!(" to {place}") } else { String::new() };
            ("counted", format!("{} x {} {verdict}{to}", field(attribute::COUNT), field(attribute::COUNTED)))
        }
        Action::Proposal if entry.is_refused => ("refused", format!("proposal {}", field(attribute::PROPOSAL))),
        Action::Proposal => ("asked", format!("proposal {}", field(attribute::PROPOSAL))),
        Action::Approval => {
            let [id, scope, by] = [attribute::PROPOSAL, attribute::SCOPE, attribute::BY].map(field);
            ("ok", format!("approval of {id} for the {scope} by {by}"))
        }
        Action::Rejection => ("ok", format!("rejection of {} by {}", field(attribute::PROPOSAL), field(attribute::BY))),
        other => {
            let source = [attribute::PART, attribute::IOSTREAM].map(field).concat();
            (if entry.is_refused { "refused" } else { "ok" }, format!("{} {source}", other.as_str()))
        }
    };
    // A path or a program must not be able to pose as a further field, least of all as the command to run.
    let one_field = |text: &str| text.replace('|', r"\u007c");
    let mut line = format!("{} {word:<7} {}", entry.timestamp(), one_field(what.trim_end()));
    let details = [
        (" for ", &entry.operation),
        (" by ", &entry.program),
        (", rule ", &entry.rule),
        (", credential ", &entry.credential),
        (" | why: ", &entry.reason),
        (" | fix: ", &entry.fix),
    ];
    line.extend(
        details.into_iter().filter_map(|(label, value)| Some(label.to_owned() + &one_field(value.as_deref()?))),
    );
    if entry.truncated {
        line.push_str(" | cut short");
    }
    line.extend(command.map(|command| format!(" | allow: {command}")));
    line
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn text_from_the_workload_cannot_steer_a_terminal() {
        assert_eq!(inert("/é\x1b[2J\n\u{9b}\u{202e}"), r"/é\u001b[2J\u000a\u009b\u202e");
    }

    #[test]
    fn escaped_json_keeps_its_meaning() {
        let event = serde_json::json!({ "path": "\"\\\u{7f}\u{202e}\u{e0001}" });
        assert_eq!(serde_json::from_str::<serde_json::Value>(&inert(&event.to_string())).unwrap(), event);
    }
}

//! `agent-box policy suggest`.

use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context, Result};
use config::{BoxName, DENY_ALL, Policy, printable};
use keeper::{Ceiling, Paths};
use similar::TextDiff;

use crate::report::{current_policy, history, parse_since};

#[derive(clap::Args)]
pub struct Args {
    /// The box whose journal and policy.yaml to read
    #[arg(value_name = "BOX")]
    name: BoxName,
    /// Only decisions since then: a duration such as 7d, or a time such as 2030-01-31T18:00:00Z
    #[arg(long, value_name = "WHEN", default_value = "all", value_parser = parse_since)]
    since: SystemTime,
    /// Print the whole draft instead of a diff
    #[arg(long)]
    full: bool,
}

pub fn run(Args { name, since, full }: &Args) -> Result<(ExitCode, String)> {
    let paths = Paths::with_records()?;
    let (history, written) = (history(&paths, name)?, current_policy(&paths, name)?.map(|(text, _)| text));
    let text = written.as_deref().unwrap_or(DENY_ALL);
    let ceiling = Ceiling::load(&paths)?;
    let fits = |policy: &Policy| ceiling.check(policy).is_ok();
    let draft = report::suggest(&history, *since, text, &fits).with_context(|| format!("box {name}"))?;
    for note in &draft.notes {
        eprintln!("agent-box: {}", printable(note));
    }
    let shown = if *full {
        draft.text
    } else if draft.text == text {
        eprintln!("agent-box: nothing to change in the policy of box {name}");
        String::new()
    } else {
        let (from, old) = written.as_deref().map_or(("/dev/null", ""), |text| ("a/policy.yaml", text));
        TextDiff::from_lines(old, &draft.text).unified_diff().header(from, "b/policy.yaml").to_string()
    };
    Ok((ExitCode::SUCCESS, shown.strip_suffix('\n').unwrap_or(&shown).into()))
}

//! `agent-box proposals`.

use std::io::{self, Write};

use anyhow::{Result, anyhow};
use config::amend::inert;
use config::{BoxName, printable};
use keeper::proposals::{Case, Review};
use keeper::{Definition, Paths};
use serde_json::{Value, json};

use super::{Run, review_for_file};

struct Row<'a> {
    run: &'a Run,
    is_live: bool,
    case: Case,
    file: Result<Review>,
    is_automatic: bool,
}

pub fn run(paths: &Paths, name: Option<&BoxName>, json: bool) -> Result<()> {
    let (runs, mut rows) = (Run::all(paths)?, Vec::new());
    for run in runs.iter().filter(|run| name.is_none_or(|name| *name == run.name)) {
        run.wait(|| Ok(run.docket()?.open.iter().all(|case| case.review.is_some())))?;
        let (is_live, open) = (run.is_live(), run.docket()?.open);
        if open.is_empty() {
            continue;
        }
        let definition = Definition::load(paths, run.name.clone());
        let is_automatic = definition.as_ref().is_ok_and(|definition| definition.config.approves_proposals);
        // An approval for one run has ended with it.
        for case in open.into_iter().filter(|case| is_live || !case.is_approved) {
            let file = match &definition {
                Ok(definition) => review_for_file(paths, definition, &definition.policy_text, &case).map(|it| it.0),
                Err(error) => Err(anyhow!("{error:#}")),
            };
            rows.push(Row { run, is_live, case, file, is_automatic });
        }
    }
    let mut out = io::stdout().lock();
    if json {
        return Ok(writeln!(out, "{}", inert(&rows.iter().map(Row::json).collect::<Value>().to_string()))?);
    }
    if rows.is_empty() {
        eprintln!("agent-box: no proposal is open");
    }
    Ok(write!(out, "{}", rows.iter().map(Row::text).collect::<Vec<_>>().join("\n"))?)
}

impl Row<'_> {
    /// What approving it for its run would do, if that can still be done.
    fn for_run(&self) -> Option<&Review> {
        self.case.review.as_ref().filter(|_| self.is_live && !self.case.is_approved)
    }

    fn json(&self) -> Value {
        let Case { id, program, proposal, is_approved, .. } = &self.case;
        let show = |review: &Review| json!({ "id": review.ticket(id), "rules": review.rules, "diff": review.diff });
        json!({
            "id": id,
            "box": self.run.name.as_str(),
            "run": self.run.id,
            "is_running": self.is_live,
            "status": if *is_approved { "approved" } else { "pending" },
            "program": program,
            "reason": proposal.reason,
            "for_run": self.for_run().map(show),
            "for_file": self.file.as_ref().ok().map(show),
        })
    }

    /// Only the first line starts at the margin, and the workload's words stay on one line, in quotes.
    fn text(&self) -> String {
        let (Case { id, program, proposal, review, is_approved, .. }, Run { name, id: run, .. }) =
            (&self.case, self.run);
        let state = match (self.is_live, is_approved) {
            (false, _) => "pending; the run has ended",
            (true, false) => "pending",
            (true, true) => "approved for this run",
        };
        let quoted = |text: &str| inert(&Value::from(text).to_string());
        let mut lines = vec![format!("asked by {}", quoted(program))];
        lines.push(format!("the agent says: {}", quoted(&proposal.reason)));
        let indented = |text: &str| Vec::from_iter(text.lines().map(|line| format!("  {line}")));
        if let Some(review) = self.file.as_ref().ok().or(review.as_ref()) {
            lines.push("rules:".into());
            lines.extend(review.rules.lines().map(String::from));
        }
        let mut commands = Vec::new();
        if let Some(review) = self.for_run() {
            lines.extend(review.diff.lines().map(String::from));
            let doubt = review.needs_person.iter().filter(|_| self.is_automatic);
            lines.extend(doubt.map(|why| format!("not approved automatically, as {why}")));
            commands.push(format!("for this run:   agent-box approve {}", review.ticket(id)));
        }
        match &self.file {
            Ok(review) => {
                if self.for_run().is_none_or(|shown| shown.ticket(id) != review.ticket(id)) {
                    lines.push("in policy.yaml, it:".into());
                    lines.extend(indented(&review.diff));
                }
                commands.push(format!("to policy.yaml: agent-box approve {} --file", review.ticket(id)));
            }
            Err(why) => lines.push(printable(&format!("it cannot go in policy.yaml: {why:#}"))),
        }
        commands.push(format!("to refuse:      agent-box reject {id} REASON"));
        let body = indented(&[lines, commands].concat().join("\n")).join("\n");
        format!("proposal {id} of box {name}, run {}: {state}\n{body}\n", printable(run))
    }
}

//! Drafts the least policy that covers a journal, and replays the journal under it.

use std::collections::BTreeSet;
use std::io;
use std::time::SystemTime;

use config::amend::{self, Wishes};
use config::recall::{Change, Recorded, Usage};
use config::{Cause, Host, Policy};

use crate::decision::Decisions;
use crate::history::{History, Linked};
use crate::text::counted;

/// How many distinct denials are named that the draft leaves, and how many hosts one round may set apart.
const MAX_NAMED: usize = 20;
const MAX_HARMED: usize = 1000;
const MAX_ROUNDS: usize = 6;

/// A rule for something else must not lift one of these in passing.
const GUARDS: [Cause; 5] =
    [Cause::PrivateAddress, Cause::AddressNotAllowed, Cause::DenyRule, Cause::DigestMismatch, Cause::RuleExpired];

pub struct Suggestion {
    /// The whole file.
    pub text: String,
    /// What its reader must know. They may hold text of the workload's.
    pub notes: Vec<String>,
}

/// `text` is the box's policy. Nothing that it would let pass again is denied by the draft, or put in doubt.
/// `fits` tells whether a policy is within the host's ceiling.
pub fn suggest(
    history: &History,
    since: SystemTime,
    text: &str,
    fits: &dyn Fn(&Policy) -> bool,
) -> io::Result<Suggestion> {
    let parse = |text: &str| Policy::parse(text).map_err(io::Error::other);
    let (decisions, mut current) = (Decisions::new(history, since)?, Linked::new(parse(text)?));
    let (mut wishes, mut count) = (Wishes::default(), 0);
    decisions.each(|decision| {
        count += 1;
        let policy = current.in_run(history, decision.run);
        // What passed may have done so by its query, which a new rule would leave free.
        if decision.recorded != Recorded::Allowed
            || matches!(decision.change_under(policy), Some(Change::Denied(_) | Change::Audited(_)))
        {
            let was_tunnel = decision.has_passed() && decision.old.is_some_and(|old| old.tunnels(decision.seen));
            wishes.note(policy, decision.seen, was_tunnel);
        }
    })?;
    if count == 0 {
        return Err(io::Error::other("no decision is on record to learn from; run the box first"));
    }

    // A host whose traffic a draft would harm first keeps its grants, and then gains none.
    let (mut spared, mut closed) = (Vec::<Host>::new(), Vec::<Host>::new());
    for _ in 0..MAX_ROUNDS {
        let granted = wishes.grant(text, |host| !closed.contains(host), fits).map_err(io::Error::other)?;
        let policy = parse(&granted)?;
        let (mut usage, mut linked) = (Usage::new(&policy).with_patterns(), Linked::new(policy.clone()));
        decisions.each(|decision| usage.note(linked.in_run(history, decision.run), decision.seen))?;
        let text = amend::prune(&granted, &policy, &usage, &spared);

        let (harmed, left) = trial(&decisions, &mut current, Linked::new(parse(&text)?))?;
        if harmed.is_empty() {
            return Ok(Suggestion { text, notes: notes(&decisions, &spared, left) });
        }
        for host in harmed {
            if spared.contains(&host) { closed.push(host) } else { spared.push(host) }
        }
    }
    Err(io::Error::other("every draft would deny what passed or lift a guard; try fewer records, with --since"))
}

/// The hosts at which the draft is worse than the current policy, and the denials that it leaves.
fn trial(decisions: &Decisions, current: &mut Linked, mut draft: Linked) -> io::Result<(Vec<Host>, BTreeSet<String>)> {
    let (mut harmed, mut left) = (Vec::new(), BTreeSet::new());
    let harm = |change: &Option<Change>| match change {
        Some(Change::Denied(_)) => 2,
        Some(Change::Unknown(_)) => 1,
        _ => 0,
    };
    decisions.each(|decision| {
        let (history, run, host) = (decisions.history, decision.run, decision.seen.host);
        let draft = draft.in_run(history, run);
        let change = decision.change_under(draft);
        let mut before = || decision.change_under(current.in_run(history, run));
        let after = harm(&change);
        let is_worse = match decision.recorded {
            Recorded::Denied(cause) if GUARDS.iter().any(|guard| guard.as_str() == cause) => {
                change.is_some() && before().is_none()
            }
            Recorded::Denied(_) => false,
            _ => after > 0 && after > harm(&before()),
        };
        if is_worse {
            harmed.extend((harmed.len() < MAX_HARMED && !harmed.contains(host)).then(|| host.clone()));
        } else if left.len() <= MAX_NAMED && (!decision.has_passed() || after == 2) {
            let stands = || decision.row.text(records::attribute::REASON).filter(|_| change.is_none());
            left.extend(draft.objection(decision.seen).map(|it| it.to_string()).or_else(|| stands().map(String::from)));
        }
    })?;
    Ok((harmed, left))
}

fn notes(decisions: &Decisions, spared: &[Host], left: BTreeSet<String>) -> Vec<String> {
    let mut notes: Vec<_> = left.iter().take(MAX_NAMED).map(|denial| format!("not added: {denial}")).collect();
    notes.extend((left.len() > MAX_NAMED).then(|| "more is not added; `agent-box logs --denied` lists it".into()));
    let kept = |host| format!("the rules for {host} are kept, as a change might deny what passed or lift a guard");
    notes.extend(spared.iter().take(MAX_NAMED).map(kept));
    if decisions.missing > 0 {
        notes.push(format!("the draft does not cover {} only counted or lost", counted(decisions.missing, "record")));
    }
    notes
}

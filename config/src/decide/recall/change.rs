//! Whether another policy would have changed a recorded decision. Nothing is guessed.

use super::{Conditions, Recalled, Seen, TUNNEL};
use crate::{Cause, Denial, Policy};

/// Denials that no policy is asked about: the guards', and those of a supervisor out of room.
const BEYOND_POLICY: [&str; 4] = ["forbidden_address", "forbidden_port", "limit", "journal"];

/// How a decision went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recorded<'a> {
    /// It passed.
    Allowed,
    /// It passed only through `enforcement: audit`.
    Audited,
    /// With its cause, as records spell it.
    Denied(&'a str),
}

/// What a new policy would have decided instead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// It would pass.
    Allowed,
    /// It would pass only through `enforcement: audit`.
    Audited(Denial),
    /// It would not pass.
    Denied(Denial),
    /// That depends on this, which no record holds.
    Unknown(&'static str),
}

impl Policy {
    /// What this policy would make of a decision that `old` made, unless surely the same.
    ///
    /// `is_real` tells whether a path is known to be no link in the container, or has had its link added.
    pub fn replay(
        &self,
        old: Option<&Self>,
        seen: Seen,
        recorded: Recorded,
        is_real: impl Fn(&str) -> bool,
    ) -> Option<Change> {
        if matches!(recorded, Recorded::Denied(cause) if BEYOND_POLICY.contains(&cause)) {
            return None;
        }
        let (old, new) = (old.map(|old| old.recall(seen)), self.recall(seen));
        if let Err(Some(denial)) = &new.verdict
            && denial.cause() == Cause::ProgramNotAllowed
        {
            let endpoints = self.network.endpoints_of(seen.host).filter(|it| it.ports.contains(&seen.port));
            let binaries = endpoints.flat_map(|endpoint| &self.network.rules[endpoint.rule_index].binaries);
            if binaries.map(|binary| binary.glob.fixed_path()).any(|path| !path.is_empty() && !is_real(path)) {
                return Some(Change::Unknown("whether a path in `binaries` is a link to this program"));
            }
        }
        match recorded {
            Recorded::Denied(cause) => was_denied(old, new, cause),
            _ => had_passed(old, new, recorded == Recorded::Audited),
        }
    }
}

/// What the first condition reads that is in `these` alone.
fn beyond(these: &Conditions, those: Option<&Conditions>) -> Option<&'static str> {
    these.iter().find(|it| those.is_none_or(|those| !those.contains(it))).map(|(lacks, _)| *lacks)
}

/// No old limit denied it. If the old verdict did, one of the old chances allowed it.
fn had_passed(old: Option<Recalled>, new: Recalled, was_audited: bool) -> Option<Change> {
    let old = old.as_ref();
    if let Err(denial) = &new.verdict {
        let by_chance = old.filter(|old| old.verdict.is_err() && !old.chances.is_empty());
        let keeps_chances = by_chance.is_some_and(|old| old.chances.is_subset(&new.chances));
        match (new.chances.first(), denial) {
            _ if keeps_chances => {}
            (Some((lacks, _)), _) => return Some(Change::Unknown(lacks)),
            (None, _) if old.is_some_and(|old| old.verdict.is_err() && old.chances.is_empty()) || denial.is_none() => {
                return Some(Change::Unknown("more than its record holds"));
            }
            (None, denial) => return denial.clone().map(Change::Denied),
        }
    }
    // The requests on a connection that was inspected have records of their own.
    let mut limits = new.limits;
    limits.retain(|(lacks, _)| *lacks != TUNNEL || !old.is_some_and(|old| old.inspects));
    if let Some(lacks) = beyond(&limits, old.map(|old| &old.limits)) {
        return Some(Change::Unknown(lacks));
    }
    let is_explained = old.is_none_or(|old| matches!(old.verdict, Ok(Some(_))) == was_audited);
    match new.verdict {
        Ok(Some(denial)) if !was_audited && is_explained && new.chances.is_empty() => Some(Change::Audited(denial)),
        Ok(None) if was_audited && is_explained => Some(Change::Allowed),
        _ => None,
    }
}

fn was_denied(old: Option<Recalled>, mut new: Recalled, cause: &str) -> Option<Change> {
    // The rules as far as they can be read explain it, so no old chance allowed it.
    let is_explained = |old: &Recalled| matches!(&old.verdict, Err(Some(denial)) if denial.cause().as_str() == cause);
    let old = old.as_ref();
    let unexplained = old.filter(|old| !is_explained(old) && cause != Cause::RuleExpired.as_str());
    if let Some(old) = unexplained {
        let is_as_narrow = new.verdict.is_err() && new.chances.is_subset(&old.chances);
        if (old.verdict.is_ok() || is_as_narrow) && old.limits.is_subset(&new.limits) && old.inspects <= new.inspects {
            return None;
        }
    }
    if new.verdict.is_err() {
        return beyond(&new.chances, old.filter(|old| is_explained(old)).map(|old| &old.chances)).map(Change::Unknown);
    }
    if let Some(old) = unexplained {
        return Some(Change::Unknown(beyond(&old.limits, Some(&new.limits)).unwrap_or("more than its record holds")));
    }
    new.limits.retain(|(lacks, _)| *lacks != TUNNEL);
    match (new.limits.first(), new.verdict) {
        (Some((lacks, _)), _) => Some(Change::Unknown(lacks)),
        (None, Ok(Some(denial))) => Some(Change::Audited(denial)),
        (None, _) => Some(Change::Allowed),
    }
}

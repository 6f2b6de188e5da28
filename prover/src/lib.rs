//! Decides whether one policy permits anything that another does not, and shows it. Does no I/O.
//!
//! There is no solver and no second model of a policy. Automata over the enforcer's compiled globs find one concrete
//! attempt for each class of attempts, and the enforcer's own code judges it.
#![forbid(unsafe_code)]

mod addresses;
mod attempt;
mod automaton;
mod budgets;
mod diff;
mod findings;
mod hosts;
mod model;
mod programs;
mod sandbox;
mod search;
mod witness;
mod work;

pub use attempt::{Attempt, Form, Passed, Refused, Sent, WEBSOCKET_BINARY};
pub use budgets::Load;
use config::Policy;
pub use diff::{Change, Diff, Finding, FindingKind, diff};
pub use sandbox::{Links, Place, Privilege};
pub use search::Obstacle;
use search::{Gap, Search};
pub use witness::{Test, Witness};
pub use work::WORK_LIMIT;
use work::Work;

#[derive(Debug)]
pub enum Proof {
    /// Whatever the candidate permits, now or later, the boundary permits too.
    Within,
    Exceeds(Box<Witness>),
    /// No witness was found, and this is why there may be one.
    Undecided(String),
}

/// Takes every path in the two policies as it is written.
pub fn prove(candidate: &Policy, boundary: &Policy) -> Proof {
    decide(candidate, boundary, &|_| None)
}

/// The same in one container, where links make programs and files of both policies stand for others.
pub fn prove_with_links(candidate: &Policy, boundary: &Policy, links: Links) -> Proof {
    let [candidate, boundary] = [candidate, boundary].map(|policy| {
        let found: Vec<_> =
            policy.binary_paths().into_iter().filter_map(|path| links(&path).map(|real| (path, real))).collect();
        let mut policy = policy.clone();
        policy.add_links(&found);
        policy
    });
    decide(&candidate, &boundary, links)
}

fn decide(candidate: &Policy, boundary: &Policy, links: Links) -> Proof {
    if let Some(privilege) = sandbox::excess(candidate, boundary, links).into_iter().next() {
        return Proof::Exceeds(Witness::Sandbox(privilege).into());
    }
    let work = Work::default();
    let mut search = Search::first([candidate.parts().network, boundary.parts().network], &work);
    // An early end leaves a gap in the search, or its reason in `work`.
    let _ = search.run();
    match search.gaps.first().map(Gap::witness).or_else(|| search.spending.excess(&work).into_iter().next()) {
        Some(witness) => Proof::Exceeds(witness.into()),
        None => work.into_doubt().map_or(Proof::Within, Proof::Undecided),
    }
}

impl Gap<'_> {
    fn witness(&self) -> Witness {
        Witness::Network {
            rule: self.endpoint.rule.to_string(),
            attempt: self.attempt.clone(),
            refusal: self.refusal.as_str().into(),
            obstacle: self.obstacle,
        }
    }
}

//! Takes a proposal in, and reviews it away from the keeper's loop, which a workload must not be able to hold up.

use std::io;
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow, ensure};
use config::BoxConfig;
use config::amend::Proposal;
use records::{Action, Event, attribute};
use wire::{Answer, FromKeeper, Stage};

use super::review::short_hash;
use super::{Case, Review};
use crate::definition::conflict;
use crate::{Desk, Paths};

/// Who is recorded as deciding, where no person did.
pub const NOBODY: &str = "(automatic)";

/// As much as the main thread has, on which the same policies are parsed and proved.
const STACK: usize = 8 << 20;

/// Records whatever was posted, and queues it if it is well formed.
pub fn hear(desk: &Desk, number: usize, program: String, json: &str) {
    let id = short_hash(&format!("{} {number}", desk.run().run), 5);
    let event = Event::new(Action::Proposal).with(attribute::PROPOSAL, &id).with(attribute::PROGRAM, &program);
    let event = event.with(attribute::PROPOSED, json);
    match Proposal::parse(json, &id) {
        Ok(proposal) => {
            desk.record(event.message(&proposal.reason));
            desk.proposals().push(Case { id, number, program, proposal, review: None, is_approved: false });
        }
        Err(why) => {
            desk.record(event.refused(why.to_string()));
            desk.post(FromKeeper::Answer(number, Answer { id, stage: Stage::Rejected(why.to_string()) }), vec![]);
        }
    }
}

/// The reviews of some cases, by their ids.
pub type Batch = JoinHandle<Vec<(String, Result<Review>)>>;

pub fn review(cases: Vec<Case>, base: String, config: BoxConfig, paths: Paths) -> io::Result<Batch> {
    let one = move |Case { id, proposal, .. }| {
        let review = Review::of(&proposal, &base, &config, &paths).and_then(|(review, _, policy)| {
            ensure!(review.adds_something, "it adds nothing: the policy allows this already, or no rule can");
            conflict(&config, &policy).map_or(Ok(review), |(fault, _)| Err(anyhow!(fault)))
        });
        (id, review)
    };
    thread::Builder::new().name("review".into()).stack_size(STACK).spawn(|| cases.into_iter().map(one).collect())
}

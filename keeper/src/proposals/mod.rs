//! The rules that the workload asks for, and the policy in force: the file's, plus those approved for this run.
//!
//! `intake` records a proposal and has it `review`ed. The operator reads that, and answers, through `files`.

mod files;
mod intake;
mod review;

use std::borrow::Cow;

use anyhow::{Context, Result, anyhow, ensure};
use config::Policy;
use records::{Action, Event, attribute};
use wire::{Answer, FromKeeper, PolicySource, Stage};

pub use files::{Case, Docket, Filed, Order, Verdict};
pub(crate) use intake::hear;
use intake::{Batch, NOBODY};
pub use review::Review;

use crate::follow::unlinked;
use crate::reload::needs_restart;
use crate::{Definition, Desk, Paths, versions};

/// Proposals that are pending, or approved for this run only.
const OPEN: usize = 32;

/// Resolves the links of a policy with this text, or says why it may not come into force.
pub(crate) type Admit<'a> = &'a dyn Fn(&str, &Policy) -> Result<PolicySource>;

pub(crate) struct Proposals<'a> {
    paths: &'a Paths,
    definition: &'a Definition,
    /// The text of `policy.yaml` as it was last loaded.
    file: Cow<'a, str>,
    /// With the links of the containers that have joined.
    pub in_force: PolicySource,
    docket: Docket,
    /// Under way, and whether the policy in force is still the one that it began with.
    batch: Option<(Batch, bool)>,
}

impl<'a> Proposals<'a> {
    pub fn new(paths: &'a Paths, definition: &'a Definition) -> Self {
        let (file, in_force) = (Cow::from(&definition.policy_text), unlinked(definition.policy_text.clone()));
        Self { paths, definition, file, in_force, docket: Docket::default(), batch: None }
    }

    pub fn is_busy(&self) -> bool {
        self.docket.open.iter().any(|case| case.review.is_none())
    }

    /// Does no I/O while no proposal is open.
    pub fn look(&mut self, desk: &Desk, admit: Admit) {
        let arrived = std::mem::take(&mut *desk.proposals());
        for case in arrived {
            if self.docket.open.len() < OPEN {
                self.docket.open.push(case);
            } else {
                dismiss(desk, &case, &anyhow!("{OPEN} proposals are open already; wait for the operator"));
            }
        }
        if self.docket.open.is_empty() {
            return;
        }
        if let Some((batch, is_current)) = self.batch.take_if(|(batch, _)| batch.is_finished()) {
            let reviews = batch.join().ok().filter(|_| is_current).unwrap_or_default();
            self.take_reviews(desk, admit, reviews);
        }
        if let Ok(Some(order)) = Order::read(desk.folder())
            && !matches!(order.verdict, Verdict::File)
        {
            let outcome = self.obey(desk, admit, &order);
            self.finish_order(desk, outcome.as_ref().err());
        }
        if self.batch.is_none() && self.is_busy() {
            let cases = self.docket.open.iter().filter(|case| case.review.is_none()).cloned().collect();
            let (base, config) = (self.in_force.text.clone(), self.definition.config.clone());
            // If no thread can be had, the next look tries again.
            self.batch = intake::review(cases, base, config, self.paths.clone()).ok().map(|batch| (batch, true));
        }
    }

    fn take_reviews(&mut self, desk: &Desk, admit: Admit, reviews: Vec<(String, Result<Review>)>) {
        let mut automatic = None;
        for (id, review) in reviews {
            let Ok(index) = self.find(&id) else { continue };
            match review {
                Err(error) => dismiss(desk, &self.docket.open.remove(index), &error),
                Ok(review) if self.definition.config.approves_proposals && review.needs_person.is_none() => {
                    automatic.get_or_insert((id, review));
                }
                Ok(review) => {
                    self.docket.open[index].review = Some(review);
                    tell(desk, &self.docket.open[index], Stage::Pending);
                }
            }
        }
        // One at a time: the others are reviewed again, against the policy that this one makes.
        if let Some((id, review)) = automatic {
            let order = Order { verdict: Verdict::Approve(review.ticket(&id)), id, by: NOBODY.into() };
            if let (Err(error), Ok(index)) = (self.obey(desk, admit, &order), self.find(&order.id)) {
                dismiss(desk, &self.docket.open.remove(index), &error.context("it cannot be put into force"));
            }
        }
        self.publish(desk);
    }

    fn find(&self, id: &str) -> Result<usize> {
        self.docket.open.iter().position(|case| case.id == id).with_context(|| format!("proposal {id} is not open"))
    }

    fn obey(&mut self, desk: &Desk, admit: Admit, order: &Order) -> Result<()> {
        let index = self.find(&order.id)?;
        let mut case = self.docket.open[index].clone();
        match &order.verdict {
            Verdict::Approve(ticket) => {
                ensure!(!case.is_approved, "proposal {} is already approved for this run", case.id);
                let (review, text, policy) = self.review(&case, &self.in_force.text)?;
                review.check_ticket(&case.id, ticket)?;
                self.deliver(desk, &policy, admit(&text, &policy)?)?;
                desk.record(order.event(&case).with(attribute::NEW_POLICY, policy.hash()));
                tell(desk, &case, Stage::Approved);
                (case.review, case.is_approved) = (Some(review), true);
                self.docket.open.remove(index);
                self.docket.open.push(case);
            }
            Verdict::Reject(reason) => {
                self.docket.open.remove(index);
                if case.is_approved {
                    let file = self.file.to_string();
                    let withdrawn = self.rebuild(desk, admit, &file, Policy::parse(&file)?, None);
                    withdrawn.inspect_err(|_| self.docket.open.insert(index, case.clone()))?;
                }
                desk.record(order.event(&case));
                tell(desk, &case, Stage::Rejected(reason.clone()));
            }
            Verdict::File => {}
        }
        Ok(())
    }

    fn review(&self, case: &Case, base: &str) -> Result<(Review, String, Policy)> {
        Review::of(&case.proposal, base, &self.definition.config, self.paths)
    }

    /// Puts a new `policy.yaml` into force, or changes nothing.
    pub fn load(&mut self, desk: &Desk, admit: Admit, text: &str, policy: Policy) -> Result<()> {
        if self.docket.open.is_empty() {
            return self.rebuild(desk, admit, text, policy, None);
        }
        let order = Order::read(desk.folder()).ok().flatten().filter(|order| matches!(order.verdict, Verdict::File));
        let outcome = self.rebuild(desk, admit, text, policy, order.as_ref());
        match order {
            Some(order) if outcome.is_err() || self.find(&order.id).is_err() => {
                self.finish_order(desk, outcome.as_ref().err());
            }
            _ => self.publish(desk),
        }
        outcome
    }

    /// Adds each approval to the file's policy again. It lapses if it would do more there than the operator saw.
    fn rebuild(&mut self, desk: &Desk, admit: Admit, text: &str, file: Policy, order: Option<&Order>) -> Result<()> {
        let (mut source, mut amended) = (admit(text, &file)?, None);
        let (mut open, mut filed, mut lapsed) = (Vec::new(), Vec::new(), Vec::new());
        for case in self.docket.open.clone() {
            match case.review.as_ref().filter(|_| case.is_approved) {
                _ if case.proposal.is_in(&file) => filed.push(case),
                None => open.push(case),
                Some(approved) => {
                    let again = self.review(&case, &source.text).and_then(|(review, text, policy)| {
                        review.check_within(approved)?;
                        Ok((admit(&text, &policy)?, Some(policy)))
                    });
                    match again {
                        Ok(next) => {
                            (source, amended) = next;
                            open.push(case);
                        }
                        Err(error) => lapsed.push((case, error.context("its approval lapsed, as the policy changed"))),
                    }
                }
            }
        }
        let policy = amended.as_ref().unwrap_or(&file);
        let before = std::mem::replace(&mut self.docket.open, open);
        self.deliver(desk, policy, source).inspect_err(|_| self.docket.open = before)?;
        self.file = text.to_owned().into();
        for case in filed {
            let by_hand = Order { id: case.id.clone(), verdict: Verdict::File, by: "(an edit)".into() };
            let order = order.filter(|order| order.id == case.id).unwrap_or(&by_hand);
            desk.record(order.event(&case).with(attribute::NEW_POLICY, policy.hash()));
            tell(desk, &case, Stage::Approved);
        }
        lapsed.iter().for_each(|(case, why)| dismiss(desk, case, why));
        Ok(())
    }

    fn deliver(&mut self, desk: &Desk, policy: &Policy, source: PolicySource) -> Result<()> {
        versions::keep(self.paths, &desk.run().box_name, policy.hash(), &source.text)?;
        self.in_force = source.clone();
        self.batch.iter_mut().for_each(|(_, is_current)| *is_current = false);
        self.docket.open.iter_mut().filter(|case| !case.is_approved).for_each(|case| case.review = None);
        let note = needs_restart(&self.definition.policy, policy);
        desk.post(FromKeeper::Reload { policy: source, note }, vec![]);
        Ok(())
    }

    fn finish_order(&mut self, desk: &Desk, trouble: Option<&anyhow::Error>) {
        self.docket.trouble = trouble.map(|error| format!("{error:#}"));
        self.publish(desk);
        Order::remove(desk.folder());
    }

    fn publish(&self, desk: &Desk) {
        if let Err(error) = self.docket.write(desk.folder()) {
            desk.record(Event::new(Action::Diagnostic).with(attribute::PART, "keeper").refused(format!("{error:#}")));
        }
    }
}

fn tell(desk: &Desk, case: &Case, stage: Stage) {
    desk.post(FromKeeper::Answer(case.number, Answer { id: case.id.clone(), stage }), vec![]);
}

/// Rejects without the operator. The record gets the whole cause, which may name the host's files.
fn dismiss(desk: &Desk, case: &Case, why: &anyhow::Error) {
    let order = Order { id: case.id.clone(), verdict: Verdict::Reject(format!("{why:#}")), by: NOBODY.into() };
    desk.record(order.event(case));
    tell(desk, case, Stage::Rejected(why.to_string()));
}

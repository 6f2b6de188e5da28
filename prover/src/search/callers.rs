//! Which callers to try. A caller matches every rule that admits it or one of its ancestors, so any set of programs is
//! one. The verdict on a request depends only on the facts that a caller's endpoints bring to it, and many sets bring
//! the same.

use config::model::Effect;
use foldhash::{HashMap, HashSet};

use super::site::{End, Site};
use crate::{
    model::{self, Bearing, Shape},
    work::Flow,
};

/// What keeping a caller costs.
const STEPS_PER_CALLER: usize = 200;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Fact<'a> {
    /// An endpoint matches the connection.
    Connects { side: usize, is_expired: bool, bearing: Bearing<'a> },
    /// One is on or near the path. Among those that audit, the first pays, so where one has a budget its place counts.
    Holds { side: usize, is_expired: bool, shape: Shape<'a>, nearness: u32, place: Option<usize> },
    /// A clause of one that is such matches the request, under some of its readings.
    Matches { holder: u128, effect: Effect, readings: u128, is_overridden: [bool; 2] },
}

/// A set of facts, and of the rules whose budgets are charged.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Facts {
    pub bits: u128,
    budgets: Vec<(usize, usize)>,
}

/// Gives each fact a bit.
#[derive(Clone, Default)]
pub struct Register<'a>(HashMap<Fact<'a>, u128>);

impl<'a> Register<'a> {
    fn bit(&mut self, fact: Fact<'a>, site: &Site) -> Flow<u128> {
        let next = 1u128.checked_shl(self.0.len() as u32);
        match self.0.get(&fact).copied().or(next) {
            Some(bit) => Ok(*self.0.entry(fact).or_insert(bit)),
            None => site.work.give_up(),
        }
    }

    pub fn connects(&mut self, site: &Site<'a, '_>, end: &End<'a>) -> Flow<u128> {
        self.bit(
            Fact::Connects { side: end.side, is_expired: end.is_expired, bearing: model::bearing(end.endpoint) },
            site,
        )
    }

    pub fn holds(&mut self, site: &Site<'a, '_>, end: &End<'a>, nearness: u32, audit_pays: bool) -> Flow<u128> {
        let Some(rest) = &end.endpoint.rest else { return Ok(0) };
        let place = (rest.audits && audit_pays).then_some(end.endpoint.position);
        self.bit(
            Fact::Holds { side: end.side, is_expired: end.is_expired, shape: model::shape(rest), nearness, place },
            site,
        )
    }

    pub fn matches(
        &mut self,
        site: &Site,
        holder: u128,
        effect: Effect,
        readings: u128,
        is_overridden: [bool; 2],
    ) -> Flow<u128> {
        self.bit(Fact::Matches { holder, effect, readings, is_overridden }, site)
    }
}

/// The facts of each program.
#[derive(Clone)]
pub struct Table(Vec<Facts>);

impl Table {
    pub fn new(site: &Site) -> Self {
        Self(vec![Facts::default(); site.programs.len()])
    }

    pub fn note(&mut self, end: &End, bit: u128, is_charged: bool) {
        for program in &end.programs {
            let facts = &mut self.0[*program];
            facts.bits |= bit;
            facts
                .budgets
                .extend((is_charged && end.endpoint.budget.is_some()).then_some((end.side, end.endpoint.rule_index)));
        }
    }

    /// A smallest caller for each set of facts that has one of `openers`, the smallest first.
    ///
    /// A program that brings only a budget is never added to others: under the candidate it can only restrict, and
    /// the boundary's budgets are weighed one by one, so it is enough to start from it.
    pub fn callers(mut self, openers: u128, site: &Site) -> Flow<Vec<(Facts, Vec<usize>)>> {
        self.0.iter_mut().for_each(Facts::tidy);
        let mut seen = HashSet::default();
        let mut singles: Vec<_> = self.0.into_iter().zip(0..).filter(|(facts, _)| seen.insert(facts.clone())).collect();
        singles.sort_by_key(|(facts, _)| facts.bits & openers == 0);
        let mut callers: Vec<_> = singles.iter().map(|(facts, program)| (facts.clone(), vec![*program])).collect();
        let mut next = 0;
        while let Some((facts, caller)) = callers.get(next).cloned() {
            site.work.spend(STEPS_PER_CALLER + singles.len())?;
            for (more, program) in singles.iter().filter(|(more, _)| more.bits & !facts.bits != 0) {
                let mut both =
                    Facts { bits: facts.bits | more.bits, budgets: [&facts.budgets[..], &more.budgets].concat() };
                both.tidy();
                if seen.insert(both.clone()) {
                    site.work.spend(STEPS_PER_CALLER)?;
                    callers.push((both, [&caller[..], &[*program]].concat()));
                }
            }
            next += 1;
        }
        callers.retain(|(facts, _)| facts.bits & openers != 0);
        Ok(callers)
    }
}

impl Facts {
    fn tidy(&mut self) {
        self.budgets.sort_unstable();
        self.budgets.dedup();
    }
}

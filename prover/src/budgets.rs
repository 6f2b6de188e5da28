//! Whether the candidate's budgets keep a workload within each of the boundary's.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use config::Budget;

use crate::{Attempt, Passed, Witness, work::Work};

/// An amount that a budget may limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    /// So many requests, timed at will within a period of this length.
    Requests(u64, Duration),
    Bytes(u64),
}

impl Load {
    pub fn amount(self) -> u64 {
        let (Self::Requests(amount, _) | Self::Bytes(amount)) = self;
        amount
    }

    fn of(self, amount: u64) -> Self {
        if let Self::Requests(_, period) = self { Self::Requests(amount, period) } else { Self::Bytes(amount) }
    }

    /// The most of this kind that a budget lets through, if it sets a limit.
    pub fn most_under(self, budget: &Budget) -> Option<u64> {
        let Budget { rule: _, requests, upload_bytes } = budget;
        let Self::Requests(_, period) = self else { return *upload_bytes };
        requests.map(|(count, per)| {
            let bursts = period.as_nanos().div_ceil(per.as_nanos()).max(1);
            (count as u64).saturating_mul(bursts.try_into().unwrap_or(u64::MAX))
        })
    }
}

/// Attempts that spend one budget of the boundary, and the same ones of the candidate.
struct Stream {
    attempt: Attempt,
    budgets: Vec<Arc<Budget>>,
    /// Whether the candidate and the boundary count it as a request.
    is_counted: [bool; 2],
}

type Streams = BTreeMap<(Vec<Arc<str>>, [bool; 2]), Stream>;

/// By the boundary's rule.
#[derive(Default)]
pub struct Spending(BTreeMap<Arc<str>, (Arc<Budget>, Streams)>);

impl Spending {
    pub fn note(&mut self, passed: &Passed, within: &Passed, attempt: impl Fn() -> Attempt) {
        for bound in &within.budgets {
            let mut rules: Vec<_> = passed.budgets.iter().map(|budget| budget.rule.clone()).collect();
            rules.sort();
            let is_counted = [passed.requests > 0, within.requests > 0];
            let streams = &mut self.0.entry(bound.rule.clone()).or_insert_with(|| (bound.clone(), Streams::new())).1;
            let stream = || Stream { attempt: attempt(), budgets: passed.budgets.clone(), is_counted };
            streams.entry((rules, is_counted)).or_insert_with(stream);
        }
    }

    /// A witness for each limit of the boundary that can be passed.
    pub fn excess(&self, work: &Work) -> Vec<Witness> {
        let limits = self.0.values().flat_map(|(bound, streams)| {
            let requests = bound.requests.map(|(count, period)| Load::Requests(count as u64, period));
            requests.into_iter().chain(bound.upload_bytes.map(Load::Bytes)).map(move |limit| (bound, limit, streams))
        });
        limits.filter_map(|(bound, limit, streams)| weigh(&bound.rule, limit, streams, work)).collect()
    }
}

/// The streams together send at most the sum of any budgets that cover them all, and at least what they can send one
/// after another. Only where budgets overlap in a ring do the two leave room between them.
fn weigh(rule: &str, limit: Load, streams: &Streams, work: &Work) -> Option<Witness> {
    let counts = |stream: &Stream, side: usize| stream.is_counted[side] || matches!(limit, Load::Bytes(_));
    let mut streams: Vec<(&Stream, Vec<(u64, &str)>)> =
        Vec::from_iter(streams.values().filter(|it| counts(it, 1)).map(|it| {
            let caps = it.budgets.iter().filter(|_| counts(it, 0));
            (it, caps.filter_map(|budget| Some((limit.most_under(budget)?, &*budget.rule))).collect())
        }));
    streams.sort_by_key(|(_, caps)| caps.len());
    let (mut spent, mut sends, mut needed) =
        (BTreeMap::<&str, u64>::new(), Vec::new(), limit.amount().saturating_add(1));
    for (stream, caps) in &streams {
        let room = caps.iter().map(|(most, rule)| most - spent.get(rule).unwrap_or(&0)).fold(needed, u64::min);
        caps.iter().for_each(|(_, rule)| *spent.entry(rule).or_default() += room);
        sends.extend((room > 0).then(|| (stream.attempt.clone(), limit.of(room))));
        needed -= room;
        if needed == 0 {
            return Some(Witness::Budget {
                rule: rule.into(),
                limit,
                total: limit.of(limit.amount().saturating_add(1)),
                sends,
            });
        }
    }
    // Each stream is held back by some budget that is used up.
    let (mut cover, mut most) = (Vec::new(), 0u64);
    for (_, caps) in &streams {
        if !caps.iter().any(|(_, rule)| cover.contains(rule)) {
            let (cap, rule) = caps.iter().filter(|(cap, rule)| spent.get(rule) == Some(cap)).min()?;
            cover.push(*rule);
            most = most.saturating_add(*cap);
        }
    }
    let is_common = |cap: &(u64, &str)| cap.0 <= limit.amount() && streams.iter().all(|(_, caps)| caps.contains(cap));
    if most > limit.amount() && !streams.iter().take(1).flat_map(|(_, caps)| caps).any(is_common) {
        work.doubt(|| {
            format!("several budgets overlap under that of the boundary's rule {rule}; give those requests one rule")
        });
    }
    None
}

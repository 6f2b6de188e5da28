//! Splits the values of one field of a request: a key of the query, a name, a ref or an argument.

use std::{cell::RefCell, collections::hash_map::Entry, rc::Rc};

use config::model::{Effect, Names};
use foldhash::{HashMap, HashSet};

use super::{
    BOUNDARY, CANDIDATE,
    site::{Clause, Site},
};
use crate::{
    automaton::{
        Class, Question, Splitter, View,
        grammar::Grammar,
        pattern::{Pattern, glob},
    },
    work::Flow,
};

/// What keeping a choice costs.
const STEPS_PER_CHOICE: usize = 200;

pub struct Field<'f, 'a> {
    /// Tells it from every other field.
    pub name: String,
    pub grammar: fn() -> Grammar,
    /// What a clause asks of it, if anything.
    pub asked: &'f dyn Fn(&Clause<'a>) -> Option<Vec<Pattern>>,
    /// What else the enforcer tells apart. Each is a bit of [`Choice::features`].
    pub features: fn() -> Vec<Pattern>,
    /// Whether it may have any number of values, of which an allow needs all to match, and a deny any.
    pub repeats: bool,
}

#[derive(Clone, Default)]
pub struct Choice {
    pub values: Vec<String>,
    /// Of the clauses that ask something of the field, those that match. Sorted.
    pub matching: Vec<usize>,
    pub features: u32,
}

#[derive(Default)]
pub struct Cache {
    /// By the clauses that ask something of a field.
    choices: ByField<usize, Choice>,
    /// By what they ask, which many rules spell alike.
    classes: ByField<Vec<Pattern>, Class>,
}

type ByField<K, V> = RefCell<HashMap<(String, Vec<K>), Rc<[V]>>>;

/// The choices for a field, and the clauses that leave it free.
pub struct Choices {
    pub all: Rc<[Choice]>,
    free: Vec<usize>,
}

impl Choices {
    /// Each choice with the clauses that may still match, if the candidate may still allow the request.
    pub fn open<'s>(&'s self, site: &'s Site) -> impl Iterator<Item = (&'s Choice, Vec<usize>)> {
        let is_open = self.free.iter().any(|at| site.opens(*at));
        let open = self.all.iter().filter(move |it| is_open || it.matching.iter().any(|at| site.opens(*at)));
        open.map(|choice| (choice, [&choice.matching[..], &self.free].concat()))
    }
}

pub fn names(names: &Names) -> Vec<Pattern> {
    let Names { globs, lowered } = names;
    globs.iter().map(glob).chain(lowered.iter().map(|it| glob(it).seen(View::LOWER))).collect()
}

pub fn split<'a>(site: &Site<'a, '_>, live: &[usize], field: Field<'_, 'a>) -> Flow<Choices> {
    let (mut asking, mut free) = (Vec::new(), Vec::new());
    for at in live {
        match (field.asked)(&site.clauses[*at]) {
            Some(patterns) => asking.push((*at, patterns)),
            None => free.push(*at),
        }
    }
    site.work.spend(free.len() + STEPS_PER_CHOICE * (asking.len() + 1))?;
    asking.sort_by_key(|(at, _)| *at);
    let key = (field.name.clone(), asking.iter().map(|(at, _)| *at).collect());
    if let Some(known) = site.values.choices.borrow().get(&key) {
        return Ok(Choices { all: known.clone(), free });
    }
    let mut splitter = Splitter::new((field.grammar)());
    let mut asked = Vec::from_iter((field.features)().into_iter().map(|pattern| vec![pattern]));
    let features: Vec<Question> = asked.iter().map(|patterns| splitter.ask(patterns.clone())).collect();
    asked.extend(asking.iter().map(|(_, patterns)| patterns.clone()));
    let mut askers = HashMap::<Question, Vec<usize>>::default();
    asking.into_iter().for_each(|(at, patterns)| askers.entry(splitter.ask(patterns)).or_default().push(at));
    let mut choices = Vec::new();
    let classes = match site.values.classes.borrow_mut().entry((field.name, asked)) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(new) => new.insert(splitter.split(site.work)?.into()).clone(),
    };
    for class in &*classes {
        let mut matching: Vec<usize> = class.hits.iter().filter_map(|hit| askers.get(hit)).flatten().copied().collect();
        matching.sort_unstable();
        site.work.spend(matching.len())?;
        let features = features.iter().enumerate().map(|(bit, it)| u32::from(class.has(*it)) << bit).sum();
        choices.push(Choice { values: vec![class.text.clone()], matching, features });
    }
    if field.repeats {
        let several = several(site, &choices)?;
        choices.extend(several.into_iter().chain([Choice::default()]));
    }
    let all: Rc<[Choice]> = choices.into();
    site.values.choices.borrow_mut().insert(key, all.clone());
    Ok(Choices { all, free })
}

/// Values that together fit one of the candidate's allows, and fewer of the boundary's than any does alone. A further
/// value can only lose allows and gain denies, and to meet a deny of the boundary one value is enough.
fn several(site: &Site, singles: &[Choice]) -> Flow<Vec<Choice>> {
    let clause = |at: &usize| site.clauses[*at];
    let is_budgeted = |at: &usize| site.ends[clause(at).end].endpoint.budget.is_some();
    let is_allow = |at: &usize| clause(at).effect == Effect::Allow;
    let is_worth_losing = |at: &usize| is_allow(at) && (clause(at).side == BOUNDARY || is_budgeted(at));
    let is_own_deny = |at: &usize| !is_allow(at) && clause(at).side == CANDIDATE;
    let has_budgets = singles.iter().flat_map(|it| &it.matching).any(is_budgeted);

    // `None` stands for the allows that leave the field free.
    let mut pools = std::collections::BTreeMap::<Option<usize>, Vec<&Choice>>::new();
    for single in singles {
        let allows = single.matching.iter().filter(|at| is_allow(at) && clause(at).side == CANDIDATE);
        allows.map(|at| Some(*at)).chain([None]).for_each(|allow| pools.entry(allow).or_default().push(single));
    }
    let (mut found, mut seen) = (Vec::new(), HashSet::default());
    for pool in pools.values() {
        let is_best =
            |it: &&Choice| it.features == 0 && !it.matching.iter().any(|at| is_worth_losing(at) || is_own_deny(at));
        if !has_budgets && pool.iter().any(is_best) {
            continue;
        }
        let mut pending: std::collections::VecDeque<Choice> = pool.iter().map(|it| (*it).clone()).collect();
        let mut met = HashSet::default();
        while let Some(some) = pending.pop_front() {
            site.work.spend(pool.len() * (1 + some.matching.len()))?;
            let fits = |more: &Choice, at: &usize| more.matching.binary_search(at).is_ok();
            for more in pool.iter().filter(|more| some.matching.iter().any(|at| is_worth_losing(at) && !fits(more, at)))
            {
                let kept = some.matching.iter().filter(|at| !is_allow(at) || fits(more, at));
                let mut matching: Vec<usize> =
                    kept.chain(more.matching.iter().filter(|at| !is_allow(at))).copied().collect();
                matching.sort_unstable();
                matching.dedup();
                let features = some.features | more.features;
                let key =
                    (Vec::from_iter(matching.iter().copied().filter(|at| is_allow(at) || is_own_deny(at))), features);
                if met.insert(key.clone()) {
                    site.work.spend(STEPS_PER_CHOICE)?;
                    let both = Choice { values: [&some.values[..], &more.values].concat(), matching, features };
                    found.extend(seen.insert(key).then(|| both.clone()));
                    pending.push_back(both);
                }
            }
        }
    }
    Ok(found)
}

/// Whether each of the candidate's allows that may match is beside an enforced deny that does. More fields cannot
/// change that.
pub fn is_shut(site: &Site, live: &[usize], denies: impl Fn(&Clause) -> bool) -> bool {
    let clauses = live.iter().map(|at| &site.clauses[*at]);
    let enforced = clauses.filter(|it| it.side == CANDIDATE && it.effect == Effect::Deny && !it.rest.audits);
    let shut: Vec<_> = enforced.filter(|it| denies(it)).map(|it| site.ends[it.end].endpoint.rule_index).collect();
    let mut openers = live.iter().filter(|at| site.opens(**at));
    openers.all(|at| shut.contains(&site.ends[site.clauses[*at].end].endpoint.rule_index))
}

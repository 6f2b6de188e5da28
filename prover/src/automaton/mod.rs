//! Splits all texts into classes that a set of questions cannot tell apart, and finds a shortest text of each.
//!
//! It is the subset construction over all the patterns at once, breadth first.

pub mod grammar;
mod letters;
pub mod pattern;
mod view;

use std::{collections::VecDeque, rc::Rc};

use foldhash::{HashMap, HashSet};
pub use view::{BARE_SEMICOLON, ENCODED_PERCENT, ENCODED_SLASH, Reading, View};

use crate::work::{Flow, Work};
use grammar::Grammar;
use pattern::{ANY, Op, Pattern};
use view::Memory;

/// What keeping a state costs, for each pattern that is alive in it and for itself. This bounds memory.
const STEPS_PER_KEPT: usize = 8;
const STEPS_PER_STATE: usize = 200;

/// Whether a text matches any of some patterns.
pub type Question = u32;
/// Those of the grammar.
const REQUIRED: Question = 0;
const FORBIDDEN: Question = 1;

#[derive(Clone)]
pub struct Class {
    pub text: String,
    /// The questions whose answer is yes, sorted.
    pub hits: Vec<Question>,
}

impl Class {
    pub fn has(&self, question: Question) -> bool {
        self.hits.binary_search(&question).is_ok()
    }
}

struct Node {
    op: Op,
    question: Question,
    view: u8,
    /// Whether every text is accepted from here.
    is_sink: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct State {
    /// Sorted, and so by question.
    nodes: Vec<u32>,
    memories: Vec<Memory>,
}

pub struct Splitter {
    grammar: Grammar,
    nodes: Vec<Node>,
    starts: Vec<u32>,
    views: Vec<View>,
    asked: HashMap<Vec<Pattern>, Question>,
    /// By question.
    wanted: Vec<bool>,
    is_choosy: bool,
    /// By question, the node that stands for all its sinks.
    sinks: Vec<Option<u32>>,
}

impl Splitter {
    pub fn new(mut grammar: Grammar) -> Self {
        let (required, forbidden) = (std::mem::take(&mut grammar.required), std::mem::take(&mut grammar.forbidden));
        let (nodes, starts, views, asked, wanted, sinks) = Default::default();
        let mut splitter = Self { grammar, nodes, starts, views, asked, wanted, sinks, is_choosy: false };
        splitter.add(&required);
        splitter.add(&forbidden);
        splitter
    }

    pub fn ask(&mut self, patterns: impl IntoIterator<Item = Pattern>) -> Question {
        let patterns = Vec::from_iter(patterns);
        self.asked.get(&patterns).copied().unwrap_or_else(|| {
            let question = self.add(&patterns);
            self.asked.insert(patterns, question);
            question
        })
    }

    /// From now on, only the classes that hit a wanted question are found.
    pub fn want(&mut self, question: Question) {
        (self.wanted[question as usize], self.is_choosy) = (true, true);
    }

    fn add(&mut self, patterns: &[Pattern]) -> Question {
        let question = self.wanted.len() as Question;
        self.wanted.push(false);
        let mut sink = None;
        for Pattern { ops, view } in patterns {
            if !self.views.contains(view) {
                self.views.push(*view);
            }
            let view = self.views.iter().position(|known| known == view).unwrap_or_default() as u8;
            self.starts.push(self.nodes.len() as u32);
            for (at, op) in ops.iter().chain([&Op::Accept]).enumerate() {
                let is_sink = at + 1 == ops.len() && matches!(op, Op::Many(set) if **set == ANY);
                sink = sink.or(is_sink.then_some(self.nodes.len() as u32));
                self.nodes.push(Node { op: op.clone(), question, view, is_sink });
            }
        }
        self.sinks.push(sink);
        question
    }

    pub fn split(&self, work: &Work) -> Flow<Vec<Class>> {
        let mut start = State { nodes: Vec::new(), memories: vec![Memory::default(); self.views.len()] };
        self.starts.iter().for_each(|node| self.enter(*node, Memory::default(), &mut start.nodes));
        self.settle(&mut start);
        // Each state's last letter, and the state before it.
        let mut trail = vec![('\0', 0)];
        let (mut seen, mut pending) = (HashSet::<Rc<State>>::default(), VecDeque::from([(Rc::new(start), 0)]));
        let (mut classes, mut answers) = (Vec::new(), HashSet::default());
        let (mut next, mut letters, mut scratch) = (State::default(), Vec::new(), Default::default());
        while let Some((state, index)) = pending.pop_front() {
            if let Some(hits) = self.hits(&state).filter(|hits| answers.insert(hits.clone())) {
                let back = std::iter::successors(Some(index), |at: &usize| Some(trail[*at].1));
                let text: Vec<char> = back.take_while(|at| *at != 0).map(|at| trail[at].0).collect();
                classes.push(Class { text: text.into_iter().rev().collect(), hits });
            }
            self.letters(&state, &mut letters);
            work.spend(STEPS_PER_STATE + state.nodes.len() * letters.len())?;
            for letter in &letters {
                self.step(&state, *letter, &mut next, &mut scratch);
                if self.settle(&mut next) && !seen.contains(&next) {
                    work.spend(STEPS_PER_STATE + STEPS_PER_KEPT * next.nodes.len())?;
                    let kept = Rc::new(next.clone());
                    seen.insert(kept.clone());
                    pending.push_back((kept, trail.len()));
                    trail.push((*letter, index));
                }
            }
        }
        Ok(classes)
    }

    /// Adds a node, and all that follow from it without reading.
    fn enter(&self, mut at: u32, memory: Memory, nodes: &mut Vec<u32>) {
        loop {
            match self.nodes[at as usize].op {
                Op::Char(_) | Op::One(_) | Op::Accept => return nodes.push(at),
                Op::Many(_) => nodes.push(at),
                Op::Fork(by) => self.enter(at.wrapping_add_signed(by), memory, nodes),
                Op::Jump(by) => at = at.wrapping_add_signed(by - 1),
                Op::NotAfterGit if memory.is_after_git() => return,
                Op::NotAfterSlash if memory.after_slash => return,
                Op::NotAfterGit | Op::NotAfterSlash => {}
            }
            at += 1;
        }
    }

    fn advance(&self, at: u32, (c, memory): (char, Memory), nodes: &mut Vec<u32>) {
        match &self.nodes[at as usize].op {
            Op::Char(only) if *only == c => self.enter(at + 1, memory, nodes),
            Op::One(set) if set.contains(c) => self.enter(at + 1, memory, nodes),
            Op::Many(set) if set.contains(c) => self.enter(at, memory, nodes),
            _ => {}
        }
    }

    fn step(&self, from: &State, letter: char, to: &mut State, read: &mut Vec<Vec<(char, Memory)>>) {
        to.nodes.clear();
        to.memories.clone_from(&from.memories);
        read.resize_with(self.views.len(), Vec::new);
        for ((view, memory), read) in self.views.iter().zip(&mut to.memories).zip(&mut *read) {
            read.clear();
            view.read(memory, letter, |c, memory| read.push((c, memory)));
        }
        for at in &from.nodes {
            let (begin, read) = (to.nodes.len(), &read[usize::from(self.nodes[*at as usize].view)]);
            let Some((first, rest)) = read.split_first() else {
                to.nodes.push(*at);
                continue;
            };
            self.advance(*at, *first, &mut to.nodes);
            for c in rest {
                let end = to.nodes.len();
                (begin..end).for_each(|index| self.advance(to.nodes[index], *c, &mut to.nodes));
                to.nodes.drain(begin..end);
            }
        }
    }

    /// Gives a state its one form. Tells whether a text that is of use can begin so.
    fn settle(&self, state: &mut State) -> bool {
        let node = |at: &u32| &self.nodes[*at as usize];
        let has_use = |at: &u32| !self.is_choosy || self.wanted[node(at).question as usize];
        if !state.nodes.iter().any(has_use) {
            return false;
        }
        state.nodes.sort_unstable();
        state.nodes.dedup();
        // Once a question's answer is certain, it does not matter which of its patterns gave it.
        let (mut kept, mut at) = (0, 0);
        while at < state.nodes.len() {
            let question = node(&state.nodes[at]).question;
            let end = at + state.nodes[at..].iter().take_while(|it| node(it).question == question).count();
            if let Some(sink) = self.sinks[question as usize]
                && state.nodes[at..end].iter().any(|it| node(it).is_sink)
            {
                if question == FORBIDDEN {
                    return false;
                }
                state.nodes[kept] = sink;
                kept += 1;
            } else {
                state.nodes.copy_within(at..end, kept);
                kept += end - at;
            }
            at = end;
        }
        state.nodes.truncate(kept);
        let in_use = state.nodes.iter().map(node).filter(|it| !it.is_sink).fold(0u64, |used, it| used | 1 << it.view);
        for (_, memory) in state.memories.iter_mut().enumerate().filter(|(view, _)| in_use >> view & 1 == 0) {
            *memory = Memory::default();
        }
        state.nodes.first().is_some_and(|first| node(first).question == REQUIRED)
    }

    /// The answers for a text that ends here, if it is grammatical and wanted.
    fn hits(&self, state: &State) -> Option<Vec<Question>> {
        let accepts =
            |at: &u32| matches!(&self.nodes[*at as usize], Node { op: Op::Accept, .. } | Node { is_sink: true, .. });
        let accepts_at_end = |at: &&u32| {
            let view = usize::from(self.nodes[**at as usize].view);
            if !self.views[view].ends_in_slash || state.memories[view].after_slash {
                return accepts(at);
            }
            let mut after = Vec::new();
            self.advance(**at, ('/', state.memories[view]), &mut after);
            after.iter().any(accepts)
        };
        let mut hits: Vec<_> =
            state.nodes.iter().filter(accepts_at_end).map(|at| self.nodes[*at as usize].question).collect();
        hits.dedup();
        let is_wanted = !self.is_choosy || hits.iter().any(|hit| self.wanted[*hit as usize]);
        (is_wanted && hits.first() == Some(&REQUIRED) && hits.get(1) != Some(&FORBIDDEN)).then(|| hits.split_off(1))
    }
}

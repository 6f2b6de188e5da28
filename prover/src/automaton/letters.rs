//! The few letters that stand for all others in one state.

use config::model::{Set, lower};

use super::{Reading, Splitter, State, View, pattern::Op};

/// In the order in which they make the plainest examples.
const PLAIN: &str = "xyzabcdefghijklmnopqrstuvw0123456789_-XYZABCDEFGHIJKLMNOPQRSTUVW";
/// Each of these is a letter's second capital.
const OTHER_CAPITALS: [char; 5] = ['\u{212a}', '\u{130}', '\u{212b}', '\u{2126}', '\u{1e9e}'];

impl Splitter {
    /// Where each wanted pattern is amid literal text, no letters but those of that text lead to a wanted class.
    fn literal_letters(&self, state: &State, letters: &mut Vec<char>) -> bool {
        let nodes = state.nodes.iter().map(|at| &self.nodes[*at as usize]);
        for node in nodes.filter(|node| self.wanted[node.question as usize]) {
            let is_written = View { looks_back: false, ..self.views[usize::from(node.view)] } == View::WRITTEN;
            match node.op {
                // These two are also what an encoded letter starts with.
                Op::Char(c) if is_written && c != '%' && c != ';' => {
                    letters.extend((letters.last() != Some(&c)).then_some(c))
                }
                Op::Accept if is_written => {}
                _ => return false,
            }
        }
        letters.sort_unstable_by_key(|c| (!c.is_ascii_lowercase(), *c));
        letters.dedup();
        letters.retain(|c| (self.grammar.has_letter)(*c));
        true
    }

    pub(super) fn letters(&self, state: &State, letters: &mut Vec<char>) {
        letters.clear();
        if self.is_choosy && self.literal_letters(state, letters) {
            return;
        }
        letters.clear();
        letters.extend(self.grammar.special);
        let (mut lowers, mut has_ranges, mut holds_back) = (false, false, false);
        let mut note = |op: &Op, letters: &mut Vec<char>| match op {
            Op::Char(c) => letters.push(*c),
            Op::One(set) | Op::Many(set) => match &**set {
                Set::Char(c) => letters.push(*c),
                Set::AnyBut(but) => letters.extend(but),
                Set::Class { ranges, but, .. } => {
                    let ends = ranges.iter().flat_map(|range| [*range.start(), *range.end()]).map(u32::from);
                    letters.extend(
                        ends.flat_map(|end| end.saturating_sub(1)..=end + 1).filter_map(char::from_u32).chain(*but),
                    );
                    has_ranges |= ranges.iter().any(|range| range.start() != range.end());
                }
            },
            _ => {}
        };
        for node in state.nodes.iter().map(|at| &self.nodes[*at as usize]).filter(|node| !node.is_sink) {
            let view = self.views[usize::from(node.view)];
            (lowers, holds_back) = (lowers || view.lowers, holds_back || view.reading == Reading::Resolved);
            letters.extend(
                view.looks_back
                    .then(|| [state.memories[usize::from(node.view)].next_of_git(), '.'])
                    .into_iter()
                    .flatten(),
            );
            note(&node.op, letters);
        }
        // What a view holds back is read first, so the letter meets later nodes.
        if holds_back {
            let resolved = self.nodes.iter().filter(|it| self.views[usize::from(it.view)].reading == Reading::Resolved);
            resolved.for_each(|node| note(&node.op, letters));
        }
        if has_ranges {
            letters.extend((' '..='~').chain(['é']));
        }
        letters.sort_unstable();
        letters.dedup();
        if lowers {
            for at in 0..letters.len() {
                let c = letters[at];
                letters.extend(
                    c.to_uppercase().chain([lower(c)]).chain(OTHER_CAPITALS.into_iter().filter(|it| lower(*it) == c)),
                );
            }
            letters.sort_unstable();
            letters.dedup();
        }
        let is_fresh = |c: &char| (self.grammar.has_letter)(*c) && letters.binary_search(c).is_err();
        let fresh = PLAIN.chars().chain('\u{4e00}'..).take(PLAIN.len() + letters.len() + 1).find(is_fresh);
        letters.retain(|c| (self.grammar.has_letter)(*c));
        letters.sort_by_key(|c| !c.is_ascii_lowercase());
        letters.splice(..0, fresh);
    }
}

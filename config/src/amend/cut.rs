//! Removes and replaces entries in a policy's text, leaves every other byte, and proves the result.

use std::ops::Range;

use serde_json::{Value, json};

use super::{
    RULES, document,
    outline::{Kind, Node},
    splice::line_start,
    style::Style,
};
use crate::Policy;

#[derive(Clone)]
pub struct Edit {
    /// Keys and indices, from the root. No edit's place lies within another's.
    pub place: Vec<Value>,
    /// What takes the place of a mapping's entry.
    pub entry: Option<(&'static str, Value)>,
}

/// Makes each edit that gives the intended document, and a policy that `is_good`. One inside an anchor may not.
pub fn apply(text: &str, mut edits: Vec<Edit>, is_good: &dyn Fn(&Policy) -> bool) -> String {
    // Last first, so that the indices of the others hold.
    let order = |edit: &Edit| -> Vec<_> {
        edit.place.iter().map(|step| (step.as_u64(), step.as_str().map(String::from))).collect()
    };
    edits.sort_by_cached_key(|edit| std::cmp::Reverse(order(edit)));
    halve(text.to_owned(), &edits, is_good)
}

fn halve(text: String, edits: &[Edit], is_good: &dyn Fn(&Policy) -> bool) -> String {
    match attempt(&text, edits).filter(|edited| Policy::parse(edited).is_ok_and(|policy| is_good(&policy))) {
        Some(edited) => edited,
        None if edits.len() <= 1 => text,
        None => edits.chunks(edits.len().div_ceil(2)).fold(text, |text, half| halve(text, half, is_good)),
    }
}

fn attempt(text: &str, edits: &[Edit]) -> Option<String> {
    let body = crate::text::body(text).ok()?;
    let (root, mut expected) = (Node::of(body)?, document(text)?);
    let mut changes = Vec::new();
    for Edit { place, entry } in edits {
        let (last, path) = place.split_last()?;
        let parent = path.iter().try_fold(&root, |node, step| Some(member(node, step)?.1))?;
        let (first, value) = member(parent, last)?;
        let range = first.range.start..value.range.end.max(first.range.end);
        changes.push(match entry {
            Some((key, value)) => (range.clone(), spelt(body, &root, parent, range.start, key, value)),
            None => (extent(body, parent, range)?, String::new()),
        });
        let pointer = |value, step: &Value| match (value, step) {
            (Some(value), Value::String(key)) => Value::get_mut(value, key),
            (value, index) => Value::get_mut(value?, index.as_u64()? as usize),
        };
        match path.iter().fold(Some(&mut expected), pointer)? {
            Value::Array(list) => drop(list.remove(last.as_u64().filter(|at| *at < list.len() as u64)? as usize)),
            map => {
                map.as_object_mut()?.remove(last.as_str()?);
                entry.iter().for_each(|(key, value)| map[key] = value.clone());
            }
        }
    }
    changes.sort_by_key(|(range, _)| range.start);
    let (mut edited, mut at) = (text[..text.len() - body.len()].to_owned(), 0);
    for (range, new) in changes {
        edited.extend([body.get(at..range.start)?, &new]);
        at = range.end;
    }
    edited.push_str(&body[at..]);
    let mut found = document(&edited)?;
    if found.get(RULES).is_some_and(Value::is_null) && expected[RULES] == json!({}) {
        found[RULES] = json!({});
    }
    (found == expected).then_some(edited)
}

/// The first and last node of an entry: a key and its value, or a list's member twice.
fn member<'a>(node: &'a Node, step: &Value) -> Option<(&'a Node, &'a Node)> {
    match step {
        Value::String(key) => node.entry(key),
        index => node.children.get(index.as_u64()? as usize).map(|child| (child, child)),
    }
}

/// What goes with an entry: its lines, or in flow style a comma.
fn extent(text: &str, parent: &Node, entry: Range<usize>) -> Option<Range<usize>> {
    let end = text[..entry.end].trim_end().len();
    let after_line = text[end..].find('\n').map_or(text.len(), |found| end + found + 1);
    let (start, rest) = (line_start(text, entry.start), text[end..after_line].trim());
    let is_alone = text[start..entry.start].trim().is_empty() && rest.split('#').next()?.trim() == ",";
    if parent.kind == Kind::Block || is_alone {
        return Some(start..after_line);
    }
    let ranges = || parent.children.iter().map(|child| &child.range);
    Some(match ranges().find(|next| next.start >= entry.end) {
        Some(next) => entry.start..next.start,
        None => ranges().rev().find(|earlier| earlier.end <= entry.start).map_or(entry.start, |it| it.end)..entry.end,
    })
}

/// An entry in the style of the one at `at`.
fn spelt(text: &str, root: &Node, parent: &Node, at: usize, key: &str, value: &Value) -> String {
    let eol = if text.contains("\r\n") { "\r\n" } else { "\n" };
    match (&root.kind, &parent.kind) {
        (Kind::Flow, _) => Style::inline(key, value),
        (_, Kind::Flow) => Style::Block.entry(key, value),
        _ => {
            let column = text[line_start(text, at)..at].chars().count();
            Style::Block.lines(key, value, "  ").join(&format!("{eol}{:column$}", ""))
        }
    }
}

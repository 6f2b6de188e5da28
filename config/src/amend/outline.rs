//! Where each key and value of a YAML or JSON document lies in its text.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, Span, StructureStyle};

pub struct Node {
    /// In bytes. A block collection ends where its last entry does, and a value that is left out is empty.
    pub range: Range<usize>,
    /// Where it starts, counted from 1.
    pub line: usize,
    pub column: usize,
    pub kind: Kind,
    /// A sequence's entries, or a mapping's keys and values in turn.
    pub children: Vec<Node>,
}

#[derive(PartialEq)]
pub enum Kind {
    Scalar(String),
    Alias,
    Block,
    Flow,
}

impl Node {
    /// `text` has no byte order mark, and has loaded as a policy, which bounds its depth.
    pub fn of(text: &str) -> Option<Self> {
        let mut open: Vec<Self> = Vec::new();
        for event in Parser::new_from_str(text) {
            let (event, span) = event.ok()?;
            let node = match event {
                Event::Scalar { value, .. } => Self::new(span, Kind::Scalar(value.into()))?,
                Event::Alias { .. } => Self::new(span, Kind::Alias)?,
                Event::MappingStart { style, .. } | Event::SequenceStart { style, .. } => {
                    open.push(Self::new(span, if style == StructureStyle::Flow { Kind::Flow } else { Kind::Block })?);
                    continue;
                }
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                    let mut node = open.pop()?;
                    node.range.end = match node.kind {
                        Kind::Flow => span.byte_range()?.start + 1,
                        _ => node.last_entry_end().unwrap_or(node.range.end),
                    };
                    node
                }
                _ => continue,
            };
            match open.last_mut() {
                Some(parent) => parent.children.push(node),
                None => return Some(node),
            }
        }
        None
    }

    fn new(span: Span, kind: Kind) -> Option<Self> {
        let (line, column) = (span.start.line(), span.start.col() + 1);
        Some(Self { range: span.byte_range()?, line, column, kind, children: Vec::new() })
    }

    /// Of a mapping: each key's text, the key and its value.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Self, &Self)> {
        self.children.chunks_exact(2).filter_map(|pair| match &pair[0].kind {
            Kind::Scalar(key) => Some((key.as_str(), &pair[0], &pair[1])),
            _ => None,
        })
    }

    /// Of a mapping: the key that reads `name`, and its value.
    pub fn entry(&self, name: &str) -> Option<(&Self, &Self)> {
        self.entries().find(|(text, ..)| *text == name).map(|(_, key, value)| (key, value))
    }

    pub fn last_entry_end(&self) -> Option<usize> {
        self.children.iter().rev().find(|child| !child.range.is_empty()).map(|child| child.range.end)
    }
}

//! Puts a rule into a policy's text, in that text's style, and leaves every other byte as it is.

use serde_json::{Value, json};

use super::{
    RULES,
    outline::{Kind, Node},
    style::Style,
};

/// The new text. Nothing here is trusted: the caller proves the result.
pub fn insert(text: &str, key: &str, rule: &Value) -> Option<String> {
    let body = crate::text::body(text).ok()?;
    let root = Node::of(body)?;
    let eol = body.find(['\r', '\n']).map_or("\n", |at| line_break(&body[at..]));
    let editor = Editor { text: body, eol, step: step(body, &root), is_json: root.kind == Kind::Flow };
    let rules = json!({ key: rule });
    let edited = match root.entry(RULES) {
        None => editor.append(&root, RULES, &rules)?,
        Some((_, value)) if !value.children.is_empty() => editor.append(value, key, rule)?,
        Some((name, value)) => editor.fill(name, value, key, rule)?,
    };
    Some(format!("{}{edited}", &text[..text.len() - body.len()]))
}

struct Editor<'a> {
    text: &'a str,
    eol: &'a str,
    /// One level of indentation.
    step: String,
    is_json: bool,
}

impl Editor<'_> {
    /// Adds a last entry to a mapping that has some.
    fn append(&self, mapping: &Node, key: &str, value: &Value) -> Option<String> {
        let (first, end) = (mapping.children.first()?.range.start, mapping.last_entry_end()?);
        let indent = indent_at(self.text, first);
        if mapping.kind == Kind::Block {
            let at = self.past_comments(end, indent.len());
            return Some(self.with(at, &self.lines(indent, Style::Block, key, value)));
        }
        let close = mapping.range.end - 1;
        let mut gap = self.text.get(end..close)?.split(['\r', '\n']);
        let has_comma = gap.any(|line| line.split('#').next().is_some_and(|code| code.contains(',')));
        if line_start(self.text, close) <= end {
            return Some(self.with(end, &format!(", {}", Style::inline(key, value))));
        }
        let at = self.text[..line_start(self.text, close)].trim_end_matches(['\r', '\n']).len();
        let comma = if has_comma { "," } else { "" };
        let mut edited = self.with(at, &(self.lines(indent, Style::Json, key, value) + comma));
        edited.insert_str(end, if has_comma { "" } else { "," });
        Some(edited)
    }

    /// Gives a first entry to a key whose value is `{}`, null or left out.
    fn fill(&self, name: &Node, empty: &Node, key: &str, value: &Value) -> Option<String> {
        let written = self.text.get(empty.range.clone())?;
        let outer = indent_at(self.text, name.range.start);
        let indent = format!("{outer}{}", self.step);
        let mut edited = self.text.to_owned();
        if empty.kind == Kind::Flow && written.contains(['\r', '\n']) {
            edited.insert_str(self.line_end(empty.range.start), &self.lines(&indent, Style::Json, key, value));
        } else if self.is_json && line_start(self.text, name.range.start) + outer.len() == name.range.start {
            let lines = self.lines(&indent, Style::Json, key, value);
            edited.replace_range(empty.range.clone(), &format!("{{{lines}{}{outer}}}", self.eol));
        } else if self.is_json {
            edited.replace_range(empty.range.clone(), &format!("{{ {} }}", Style::inline(key, value)));
        } else {
            let end = if written.is_empty() { name.range.end } else { empty.range.end };
            edited.insert_str(self.past_comments(end, outer.len()), &self.lines(&indent, Style::Block, key, value));
            if !written.is_empty() {
                edited.replace_range(self.text[..empty.range.start].trim_end_matches(' ').len()..end, "");
            }
        }
        Some(edited)
    }

    /// Each line starts with its line break, so they fit at the end of any line, a file's unfinished last one too.
    fn lines(&self, indent: &str, style: Style, key: &str, value: &Value) -> String {
        style.lines(key, value, &self.step).iter().flat_map(|line| [self.eol, indent, line]).collect()
    }

    fn with(&self, at: usize, added: &str) -> String {
        [&self.text[..at], added, &self.text[at..]].concat()
    }

    fn line_end(&self, at: usize) -> usize {
        self.text[at..].find(['\r', '\n']).map_or(self.text.len(), |found| at + found)
    }

    /// The end of the line on which an entry ends, or of the comments below that are indented as a part of it.
    fn past_comments(&self, end: usize, indent: usize) -> usize {
        let mut kept = self.line_end(self.text[..end].trim_end().len());
        let mut at = kept;
        while at < self.text.len() {
            let line = &self.text[at + 1..self.line_end(at + 1)];
            at += 1 + line.len();
            match line.trim_start() {
                "" => {}
                rest if rest.starts_with('#') && line.len() - rest.len() > indent => kept = at,
                _ => break,
            }
        }
        kept
    }
}

fn line_break(text: &str) -> &str {
    &text[..if text.starts_with("\r\n") { 2 } else { 1 }]
}

pub fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind(['\r', '\n']).map_or(0, |found| found + 1)
}

/// The white space that starts the line which holds `at`.
fn indent_at(text: &str, at: usize) -> &str {
    let line = &text[line_start(text, at)..at];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// How much further than its parent the file indents a key.
fn step(text: &str, root: &Node) -> String {
    let outer = indent_at(text, root.range.start).len();
    let sections = root.entries().map(|(.., value)| value);
    let firsts = std::iter::once(root).chain(sections).filter_map(|node| node.children.first());
    let mut steps = firsts.filter_map(|first| indent_at(text, first.range.start).get(outer..));
    steps.find(|step| !step.is_empty()).unwrap_or("  ").to_owned()
}

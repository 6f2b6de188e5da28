//! Which texts can reach the matchers, for each kind of text.

use super::{
    BARE_SEMICOLON, ENCODED_PERCENT, ENCODED_SLASH, Reading, View,
    pattern::{ANY, Pattern, among, like},
};

pub struct Grammar {
    pub(super) has_letter: fn(char) -> bool,
    /// Letters that a view treats in a way of their own.
    pub(super) special: &'static [char],
    pub(super) required: Vec<Pattern>,
    pub(super) forbidden: Vec<Pattern>,
}

fn grammar(has_letter: fn(char) -> bool, required: Pattern, forbidden: &[&str]) -> Grammar {
    let forbidden = forbidden.iter().map(|it| like(it)).collect();
    Grammar { has_letter, special: &[], required: vec![required], forbidden }
}

fn something() -> Pattern {
    like("").one(ANY).like("*")
}

fn is_ordinary(c: char) -> bool {
    c < BARE_SEMICOLON
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

/// `/.` or `/..`, as a last segment and as another.
fn dot_segment(view: View) -> Pattern {
    like("*/.").either(&[like(""), like(".")]).either(&[like(""), like("/*")]).seen(view)
}

pub fn host() -> Grammar {
    grammar(|c| is_name_char(c) && !c.is_ascii_uppercase(), something(), &[".*", "*..*"])
}

pub fn program() -> Grammar {
    let mut grammar = grammar(|c| c != '\0' && is_ordinary(c), like("/*"), &["*//*", "*/"]);
    grammar.forbidden.push(dot_segment(View::WRITTEN));
    grammar
}

/// A canonical path, decoded.
pub fn path(has_escapes: bool) -> Grammar {
    let mut grammar =
        grammar(|c| !c.is_ascii_control() && !"%;\\".contains(c) && is_ordinary(c), like("/*"), &["*//*"]);
    grammar.forbidden.push(dot_segment(if has_escapes { View::of(Reading::Resplit) } else { View::WRITTEN }));
    if has_escapes {
        grammar.has_letter = |c| !c.is_ascii_control() && c != '%' && c != BARE_SEMICOLON;
        grammar.special = &['/', ';', '\\', ENCODED_SLASH, ENCODED_PERCENT];
    }
    grammar
}

pub fn query_value() -> Grammar {
    Grammar { special: &[BARE_SEMICOLON], ..grammar(|c| c <= BARE_SEMICOLON, like("*"), &[]) }
}

pub fn argument() -> Grammar {
    Grammar { special: &['/', '.'], ..grammar(is_ordinary, like("*"), &[]) }
}

/// An operation may have no name.
pub fn graphql_name(may_be_empty: bool) -> Grammar {
    let required = if may_be_empty { like("*") } else { something() };
    let mut grammar = grammar(|c| c.is_ascii_alphanumeric() || c == '_', required, &[]);
    grammar.forbidden.push(like("").one(among("0123456789", false)).like("*"));
    grammar
}

/// A method or a tool.
pub fn call_name() -> Grammar {
    let spaces = || among(" \u{a0}\u{1680}\u{2000}\u{2028}\u{2029}\u{202f}\u{205f}\u{3000}", false);
    let mut grammar = grammar(|c| !c.is_control() && is_ordinary(c), something(), &[]);
    grammar.forbidden = vec![like("").one(spaces()).like("*"), like("*").one(spaces())];
    grammar
}

/// What `mcp.strict_tool_names` refuses.
pub fn unusual_tool() -> Pattern {
    let ranges = ['a'..='z', 'A'..='Z', '0'..='9', '-'..='.', '_'..='_'].into();
    like("*").one(config::model::Set::Class { ranges, negated: true, but: None }).like("*")
}

pub fn reference() -> Grammar {
    let forbidden = ["*..*", "*@{*", "*.", "*/", "*//*", "*/.*", "*.lock", "*.lock/*"];
    grammar(|c| !c.is_control() && !" ~^:?*[\\".contains(c) && is_ordinary(c), like("refs/*"), &forbidden)
}

//! Rules on GraphQL operations.

use serde_saphyr::Spanned;

use super::{Effect, Kind, Names, required};
use crate::{
    Error,
    action::{Operation, OperationKind},
    glob::Syntax,
    policy::{schema, yaml::keyword_or_any},
};

pub const KEYS: [&str; 3] = ["operation_type", "operation_name", "fields"];

/// `None` is any.
#[derive(Clone, Debug)]
pub struct GraphqlMatcher {
    pub kind: Option<OperationKind>,
    pub name: Option<Names>,
    pub fields: Option<Names>,
}

pub fn compile(spanned: &Spanned<schema::Matcher>, effect: Effect) -> Result<(Kind, String), Error> {
    let raw = &spanned.value;
    let word = required(spanned, "operation_type", &raw.operation_type)?;
    let kind = keyword_or_any("operation_type", word, &OperationKind::ALL.map(|kind| (kind.as_str(), kind)))?;
    let mut matcher = GraphqlMatcher { kind, name: None, fields: None };
    let mut summary = kind.map_or("any operation", OperationKind::as_str).to_owned();
    if let Some(name) = &raw.operation_name {
        matcher.name = Some(Names::one(name, Syntax::AllowedValue, effect)?);
        summary.extend([" ", &name.value]);
    }
    if let Some(fields) = &raw.fields {
        matcher.fields = Some(Names::compile(fields, &fields.value, Syntax::AllowedValue, effect)?);
        summary.extend([" {", &fields.value.join(" "), "}"]);
    }
    Ok((Kind::Graphql(matcher), summary))
}

impl GraphqlMatcher {
    pub fn matches(&self, effect: Effect, Operation { kind, name, fields }: &Operation) -> bool {
        self.kind.is_none_or(|listed| listed == *kind)
            && self.name.as_ref().is_none_or(|names| names.matches(name.as_deref().unwrap_or_default()))
            && self.fields.as_ref().is_none_or(|names| match effect {
                Effect::Allow => !fields.is_empty() && fields.iter().all(|field| names.matches(field)),
                Effect::Deny => fields.iter().any(|field| names.matches(field)),
            })
    }
}

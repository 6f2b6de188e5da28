//! An endpoint's settings that do nothing, or more than they seem to.

use super::{Step, Warn};
use crate::{
    amend::outline::{self, Node},
    policy::{
        endpoint::Endpoint,
        matcher::{Kind, Matcher},
    },
    text::clip,
};

/// `node` is the endpoint as written, for the keys that leave no trace once it is compiled.
pub fn check(endpoint: &Endpoint, node: Option<&Node>, warn: &mut impl Warn) {
    let written = |key| Some(node?.entry(key)?.1);
    let Some(rest) = &endpoint.rest else {
        for key in ["enforcement", "allow_encoded_slash"] {
            if written(key).is_some_and(|value| value.kind != outline::Kind::Scalar("false".into())) {
                let message = format!("`{key}` does nothing without request rules; add `access` or `rules`");
                warn(&[Step::Key(key)], message);
            }
        }
        return;
    };
    if rest.protocol.is_json() && rest.path.is_none() {
        let protocol = rest.protocol.as_str();
        let message =
            format!("this {protocol} endpoint has no `path`, so it applies to every path on the host; add one");
        warn(&[Step::Key("protocol")], message);
    }
    let key = "graphql_persisted_queries";
    if rest.options.registry.is_empty() && written(key).is_some_and(|value| !value.children.is_empty()) {
        warn(
            &[Step::Key(key)],
            format!("`{key}` does nothing without `persisted_queries: allow_registered`; add that"),
        );
    }
    for (key, matchers) in [("rules", rest.allow_rules()), ("deny_rules", &rest.denies)] {
        for (index, field) in matchers.iter().enumerate().filter_map(|(index, it)| Some((index, dotted_field(it)?))) {
            let message = format!("`{}` never matches, as `fields` are root fields, which hold no dot", clip(field));
            warn(&[Step::Key(key), Step::Index(index)], message);
        }
    }
}

/// A dot in a class is not certain to be needed.
fn dotted_field(matcher: &Matcher) -> Option<&str> {
    let Kind::Graphql(graphql) = &matcher.kind else { return None };
    graphql.fields.as_ref()?;
    let fields = matcher.summary.rsplit_once(" {")?.1.strip_suffix('}')?;
    fields.split(' ').find(|field| field.contains('.') && !field.contains('['))
}

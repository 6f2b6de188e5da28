//! Rules on fetches, pushes and deletions of refs.

use serde_saphyr::Spanned;

use super::{Effect, Kind, Names, required};
use crate::{
    Error,
    action::{Git, GitKind},
    glob::Syntax,
    policy::{
        schema,
        yaml::{Located, keyword_or_any},
    },
};

/// `None` is any.
#[derive(Clone, Debug)]
pub struct GitMatcher {
    pub kind: Option<GitKind>,
    pub repository: Names,
    pub refs: Option<Names>,
    /// What the path of every request that it matches begins with.
    pub path_prefix: String,
}

pub fn compile(spanned: &Spanned<schema::Matcher>, effect: Effect) -> Result<(Kind, String), Error> {
    let raw = &spanned.value;
    let word = required(spanned, "operation", &raw.operation)?;
    let kind = keyword_or_any("operation", word, &GitKind::ALL.map(|kind| (kind.as_str(), kind)))?;
    let written = required(spanned, "repository", &raw.repository)?;
    let name = written.value.trim_matches('/');
    let name = name.strip_suffix(".git").unwrap_or(name);
    if name.is_empty() || name.contains([':', '%']) || !super::is_resolved(name) {
        return Err(
            written.error("write `repository` as its path on the host, such as `my-org/app`, or \"**\" for any")
        );
    }
    let repository = Names::compile(written, &[name.into()], Syntax::Path, effect)?;
    let mut summary = format!("{} {name}", kind.map_or("any operation on", GitKind::as_str));
    let mut refs = None;
    if let Some(patterns) = &raw.reference {
        if kind == Some(GitKind::Fetch) {
            return Err(patterns.error("a fetch asks for commits, not refs, so `ref` cannot limit it; remove `ref`"));
        }
        if !patterns.value.0.iter().all(|pattern| pattern.starts_with("refs/") || pattern.starts_with("**")) {
            return Err(patterns.error("write `ref` in full, such as `refs/heads/main` or `refs/tags/*`"));
        }
        refs = Some(Names::compile(patterns, &patterns.value.0, Syntax::Path, effect)?);
        summary.extend([" ", &patterns.value.0.join(" ")]);
    }
    // A deny also matches other spellings.
    let path_prefix = match (effect, &repository.globs[..]) {
        (Effect::Allow, [glob]) => format!("/{}", glob.prefix()),
        _ => String::new(),
    };
    Ok((Kind::Git(GitMatcher { kind, repository, refs, path_prefix }), summary))
}

impl GitMatcher {
    pub fn matches(&self, effect: Effect, git: &Git) -> bool {
        let is_listed = self.kind.is_none_or(|kind| kind == git.kind);
        let fits = match (&git.reference, git.kind, effect) {
            (Some(name), ..) => is_listed && self.refs.as_ref().is_none_or(|refs| refs.matches(name)),
            // What leads up to a push leads up to a deletion too, of whatever ref.
            (None, GitKind::Push, Effect::Allow) => self.kind != Some(GitKind::Fetch),
            (None, ..) => is_listed && self.refs.is_none(),
        };
        fits && (self.repository.matches(&git.repository)
            || (effect == Effect::Deny && self.repository.matches(&bare(&git.repository))))
    }
}

/// Servers find one repository under `app`, `app.GIT`, `app/.git` and `app.git/.git`.
fn bare(repository: &str) -> String {
    let lowered = repository.to_lowercase();
    let mut name = lowered.as_str();
    while let Some(shorter) = name.strip_suffix(".git").or_else(|| name.strip_suffix('/')) {
        name = shorter;
    }
    name.into()
}

//! The ways to dress one request that the enforcer's readers mind, and no matcher does.

use config::model::{Action, Protocol};

use super::trial::{Probe, Trial};
use crate::Form;

/// Each is refused by some reader, and plainly none of another's business.
const QUERIES: [&str; 6] = ["x=x", "jsonrpc=x", "query=%7B", "id=x", "method=x", "_method=x"];
const BODIES: [&str; 5] = ["{", "{}", "x", r#"{"jsonrpc":"x"}"#, r#"{"query":"{"}"#];

impl Trial<'_, '_> {
    /// The probe as it is comes first.
    pub fn envelopes(&self, probe: &Probe) -> Vec<Probe> {
        let mut all = vec![probe.clone()];
        let with_header = |probe: &Probe, name, value: &str| {
            let mut probe = probe.clone();
            probe.headers.push((name, value.into()));
            probe
        };
        if self.has_audit {
            all.push(with_header(probe, "x-http-method-override", "DELETE"));
        }
        // Git's reader has no settings, so where it is the only one, both policies read any dress alike.
        if self.protocols.is_empty() || (self.is_only_git && !self.has_audit) {
            return all;
        }
        all.extend(QUERIES.map(|pair| Probe { start: probe.start.with_query(pair), ..probe.clone() }));
        let is_free = probe.body.is_empty() || matches!(probe.actions[..], [Action::Git(_)]);
        if is_free && probe.start.form != Form::Upgrade {
            all.extend(BODIES.map(|body| Probe { body: body.into(), ..probe.clone() }));
        }
        let readers = self.rests.iter().filter(|rest| rest.protocol.is_json() || rest.reads_graphql);
        let mut limits: Vec<usize> = readers.map(|rest| rest.options.max_body_bytes).collect();
        limits.sort_unstable();
        limits.dedup();
        limits.pop();
        let short: Vec<Probe> = all.iter().filter(|it| !it.body.is_empty()).cloned().collect();
        all.extend(
            limits.iter().flat_map(|limit| short.iter().map(move |it| Probe { padded_to: limit + 1, ..it.clone() })),
        );
        if self.protocols.contains(&Protocol::Mcp) && matches!(probe.actions.first(), Some(Action::Call(_))) {
            all.push(with_header(probe, "mcp-method", "x x"));
            let mut versions: Vec<&str> =
                self.rests.iter().flat_map(|it| &it.options.versions).map(String::as_str).collect();
            versions.extend((!versions.is_empty()).then_some("x"));
            versions.sort_unstable();
            versions.dedup();
            let unnamed = all.clone();
            all.extend(
                versions
                    .iter()
                    .flat_map(|it| unnamed.iter().map(|probe| with_header(probe, "mcp-protocol-version", it))),
            );
        }
        all
    }
}

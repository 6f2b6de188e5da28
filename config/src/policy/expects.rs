//! What an endpoint expects of the box's credentials. Only `box.toml` says where a secret goes, so this permits nothing.

use super::schema;
use crate::Position;

#[derive(Clone, Debug, Default)]
pub struct Expects {
    /// The credential that `credential_binding` names.
    pub credential: Option<String>,
    /// Each position, with its name and the key that asks for it.
    pub positions: Vec<(Position, &'static str, &'static str)>,
}

impl Expects {
    pub(super) fn compile(raw: &schema::Endpoint) -> Self {
        let keys = [
            (&raw.websocket_credential_rewrite, (Position::WebSocket, "websocket", "websocket_credential_rewrite")),
            (&raw.request_body_credential_rewrite, (Position::Form, "form", "request_body_credential_rewrite")),
        ];
        let asked = keys.into_iter().filter(|(flag, _)| flag.as_ref().is_some_and(|flag| flag.value));
        Self {
            credential: raw.credential_binding.as_ref().map(|binding| binding.provider.clone()),
            positions: asked.map(|(_, position)| position).collect(),
        }
    }
}

/// `credential_binding`, as written.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    provider: String,
}

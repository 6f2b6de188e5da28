//! A refusal in the client's own protocol.

use std::io;

use gix_packetline::{Channel, blocking_io::encode};
use serde_json::{Value, json};

/// In the range that JSON-RPC leaves to servers, and clear of the codes that MCP gives a meaning.
const RPC_CODE: i32 = -32_077;
const JSON: &str = "application/json";
/// What the smaller of git's side bands carries in a packet.
const BAND_BYTES: usize = 995;

/// How the client of one request understands an error. By default, as plain text.
#[derive(Clone, Debug, Default)]
pub struct Dialect(pub(super) Form);

#[derive(Clone, Debug, Default)]
pub(super) enum Form {
    #[default]
    Text,
    Graphql {
        batch: Option<usize>,
    },
    GraphqlSocket {
        id: String,
        is_legacy: bool,
    },
    Rpc {
        ids: Vec<Value>,
        is_batch: bool,
    },
    Push {
        refs: Vec<String>,
        has_sideband: bool,
    },
}

/// The body of a refusal.
#[derive(Debug)]
pub struct Answer {
    /// Its media type.
    pub content_type: &'static str,
    /// The error.
    pub body: Vec<u8>,
    /// Whether clients read it only under the status 200.
    pub needs_ok: bool,
}

impl Form {
    /// Finds the `id` in a call that is refused unread, if it comes before the fault or the cut.
    pub fn rpc_despite_fault(body: &[u8]) -> Self {
        struct FirstId<'a>(&'a mut Option<Value>);

        impl<'de> serde::de::Visitor<'de> for FirstId<'_> {
            type Value = ();

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a call")
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
                while members.next_key::<String>()?.is_some_and(|key| key != "id") {
                    members.next_value::<serde::de::IgnoredAny>()?;
                }
                *self.0 = Some(members.next_value()?);
                Ok(())
            }
        }

        let mut id = None;
        // It fails on what follows the `id`, if not before.
        let _ = serde::Deserializer::deserialize_map(&mut serde_json::Deserializer::from_slice(body), FirstId(&mut id));
        Self::Rpc { ids: Vec::from_iter(id), is_batch: false }
    }
}

impl Dialect {
    /// The answer that says `message` and `advice`, each one printable line, unless plain text is best.
    pub fn answer(&self, cause: &str, message: &str, advice: &str) -> Option<Answer> {
        let text = format!("{message} {advice}");
        let graphql = || json!({ "message": text, "extensions": { "code": "FORBIDDEN", "cause": cause } });
        let rpc = |id: &Value| json!({ "jsonrpc": "2.0", "id": id, "error": { "code": RPC_CODE, "message": text, "data": { "cause": cause } } });
        let body = match &self.0 {
            Form::Text => return None,
            Form::Graphql { batch: None } => json!({ "errors": [graphql()] }),
            Form::Graphql { batch: Some(count) } => vec![json!({ "errors": [graphql()] }); *count].into(),
            Form::GraphqlSocket { id, is_legacy } => {
                json!({ "type": "error", "id": id, "payload": if *is_legacy { graphql() } else { json!([graphql()]) } })
            }
            Form::Rpc { ids, is_batch: true } if !ids.is_empty() => ids.iter().map(rpc).collect(),
            Form::Rpc { ids, .. } => rpc(ids.first().unwrap_or(&Value::Null)),
            Form::Push { refs, has_sideband } => {
                let body = report(refs, *has_sideband, message, advice).ok()?;
                return Some(Answer { content_type: "application/x-git-receive-pack-result", body, needs_ok: true });
            }
        };
        let needs_ok = matches!(&self.0, Form::Rpc { ids, .. } if !ids.is_empty());
        Some(Answer { content_type: JSON, body: body.to_string().into(), needs_ok })
    }

    /// Whether the client reads no answer before it has sent its whole body.
    pub fn sends_first(&self) -> bool {
        matches!(self.0, Form::Push { .. })
    }
}

/// Rejects every ref of a push. Git prints the reason beside each, and the advice once.
fn report(refs: &[String], has_sideband: bool, message: &str, advice: &str) -> io::Result<Vec<u8>> {
    let mut report = Vec::new();
    encode::text_to_write(b"unpack ok", &mut report)?;
    for name in refs {
        encode::text_to_write(format!("ng {name} {message}").as_bytes(), &mut report)?;
    }
    encode::flush_to_write(&mut report)?;
    if !has_sideband {
        return Ok(report);
    }
    let mut banded = Vec::new();
    for (channel, bytes) in [(Channel::Progress, format!("{advice}\n").as_bytes()), (Channel::Data, &report)] {
        for chunk in bytes.chunks(BAND_BYTES) {
            encode::band_to_write(channel, chunk, &mut banded)?;
        }
    }
    encode::flush_to_write(&mut banded)?;
    Ok(banded)
}

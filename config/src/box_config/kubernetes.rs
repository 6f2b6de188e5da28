//! `[kubernetes]`: which pods may use a box.

use serde::Deserialize;

use super::schema::{Source, Text};
use crate::{Error, text::clip};

const ANY: &str = "*";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the table [kubernetes]")]
pub struct Table {
    namespaces: Vec<Text>,
    service_account_token: bool,
}

/// `[kubernetes]`. The default admits no pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kubernetes {
    namespaces: Vec<String>,
    /// Whether the workload may see its pod's service-account token.
    pub shows_token: bool,
}

impl Kubernetes {
    /// Whether pods of this namespace may use the box.
    pub fn admits(&self, namespace: &str) -> bool {
        self.namespaces.iter().any(|listed| listed == ANY || listed == namespace)
    }

    pub(super) fn compile(source: Source, raw: &Table) -> Result<Self, Error> {
        let is_name = |name: &str| {
            (1..=63).contains(&name.len()) && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        let namespace = |text: &Text| match text.get_ref().as_str() {
            name if name == ANY || is_name(name) => Ok(name.to_owned()),
            name => {
                Err(source.error(text, format!("`{}` is no namespace; write a whole name, or `*` for all", clip(name))))
            }
        };
        let namespaces = raw.namespaces.iter().map(namespace).collect::<Result<_, _>>()?;
        Ok(Self { namespaces, shows_token: raw.service_account_token })
    }
}

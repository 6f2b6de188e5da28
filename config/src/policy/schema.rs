//! The shape of `policy.yaml`, as written. Values keep their positions, and are checked when compiled.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, de};
use serde_saphyr::Spanned;

pub type Text = Spanned<String>;

/// Keys of the format that this version refuses by name.
pub const UNSUPPORTED_KEYS: &[&str] = &[
    "network_middlewares",
    "websocket_credential_rewrite",
    "request_body_credential_rewrite",
    "allow_uninspected_credentials",
    "credential_binding",
    "credential_signing",
    "signing_service",
    "signing_region",
    "persisted_queries",
    "graphql_persisted_queries",
    "graphql_max_body_bytes",
    "json_rpc",
    "mcp",
    "operation_type",
    "operation_name",
    "fields",
    "tool",
    "params",
    "command",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub version: Text,
    pub filesystem_policy: Option<Filesystem>,
    pub landlock: Option<Landlock>,
    pub process: Option<Process>,
    pub network_policies: Option<BTreeMap<String, Rule>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filesystem {
    pub include_workdir: bool,
    pub read_only: Vec<Text>,
    pub read_write: Vec<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Landlock {
    pub compatibility: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Process {
    pub run_as_user: Option<Text>,
    pub run_as_group: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    pub name: Option<String>,
    pub endpoints: Vec<Spanned<Endpoint>>,
    pub binaries: Vec<Binary>,
    #[serde(deserialize_with = "not_null")]
    pub expires: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binary {
    pub path: Text,
    #[serde(default, deserialize_with = "not_null")]
    pub sha256: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Endpoint {
    #[serde(deserialize_with = "not_null")]
    pub host: Option<Text>,
    pub port: Option<Text>,
    pub ports: Vec<Text>,
    #[serde(deserialize_with = "not_null")]
    pub path: Option<Text>,
    #[serde(deserialize_with = "not_null")]
    pub allowed_ips: Option<Spanned<Vec<Text>>>,
    #[serde(deserialize_with = "not_null")]
    pub protocol: Option<Text>,
    pub tls: Option<Text>,
    pub enforcement: Option<Text>,
    #[serde(deserialize_with = "not_null")]
    pub access: Option<Text>,
    #[serde(deserialize_with = "not_null")]
    pub rules: Option<Spanned<Vec<Allow>>>,
    #[serde(deserialize_with = "not_null")]
    pub deny_rules: Option<Spanned<Vec<Matcher>>>,
    pub allow_encoded_slash: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Allow {
    pub allow: Matcher,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Matcher {
    pub method: Text,
    pub path: Text,
    #[serde(default)]
    pub query: BTreeMap<String, Spanned<Globs>>,
}

/// A glob, or `{any: [globs]}`.
pub struct Globs(pub Vec<String>);

/// For keys that narrow an endpoint: left blank, they must not pass for absent, which would widen it.
fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl<'de> Deserialize<'de> for Globs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(GlobsVisitor)
    }
}

struct GlobsVisitor;

impl<'de> de::Visitor<'de> for GlobsVisitor {
    type Value = Globs;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a glob in quotes, or `{any: [globs]}`")
    }

    fn visit_str<E>(self, glob: &str) -> Result<Globs, E> {
        Ok(Globs(vec![glob.to_owned()]))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Globs, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Any {
            any: Vec<String>,
        }
        Any::deserialize(de::value::MapAccessDeserializer::new(map)).map(|list| Globs(list.any))
    }
}

//! The shape of `policy.yaml`, as written. Values keep their positions, and are checked when compiled.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, de};
use serde_saphyr::Spanned;

pub type Text = Spanned<String>;

/// Keys of the format that this version refuses by name.
pub const UNSUPPORTED_KEYS: &[&str] = &["network_middlewares", "command"];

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
    #[serde(deserialize_with = "not_null")]
    pub budget: Option<Spanned<Budget>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    #[serde(deserialize_with = "not_null")]
    pub requests: Option<Text>,
    #[serde(deserialize_with = "not_null")]
    pub per: Option<Text>,
    #[serde(deserialize_with = "not_null")]
    pub upload_bytes: Option<Text>,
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
    pub deny_rules: Option<Spanned<Vec<Spanned<Matcher>>>>,
    pub allow_encoded_slash: bool,
    pub persisted_queries: Option<Text>,
    pub graphql_persisted_queries: BTreeMap<String, Operation>,
    pub graphql_max_body_bytes: Option<Text>,
    pub json_rpc: Option<JsonRpc>,
    pub mcp: Option<Mcp>,
    pub credential_binding: Option<super::expects::Binding>,
    pub websocket_credential_rewrite: Option<Spanned<bool>>,
    pub request_body_credential_rewrite: Option<Spanned<bool>>,
    pub allow_uninspected_credentials: bool,
    pub credential_signing: Option<Text>,
    pub signing_service: Option<Text>,
    pub signing_region: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operation {
    pub operation_type: Text,
    pub operation_name: Option<String>,
    #[serde(default)]
    pub fields: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JsonRpc {
    pub max_body_bytes: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mcp {
    pub max_body_bytes: Option<Text>,
    #[serde(deserialize_with = "not_null")]
    pub versions: Option<Spanned<Vec<Text>>>,
    pub strict_tool_names: Option<bool>,
    pub allow_all_known_mcp_methods: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Allow {
    pub allow: Spanned<Matcher>,
}

/// The keys of every protocol.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Matcher {
    #[serde(deserialize_with = "not_null")]
    pub method: Option<Text>,
    #[serde(deserialize_with = "not_null")]
    pub path: Option<Text>,
    pub query: BTreeMap<String, Spanned<Globs>>,
    #[serde(deserialize_with = "not_null")]
    pub operation_type: Option<Text>,
    #[serde(deserialize_with = "not_null")]
    pub operation_name: Option<Text>,
    #[serde(deserialize_with = "not_null")]
    pub fields: Option<Spanned<Vec<String>>>,
    #[serde(deserialize_with = "not_null")]
    pub tool: Option<Spanned<Globs>>,
    #[serde(deserialize_with = "not_null")]
    pub params: Option<Params>,
    #[serde(deserialize_with = "not_null")]
    pub arguments: Option<Spanned<BTreeMap<String, Spanned<Globs>>>>,
    #[serde(deserialize_with = "not_null")]
    pub operation: Option<Text>,
    #[serde(deserialize_with = "not_null")]
    pub repository: Option<Text>,
    #[serde(rename = "ref", deserialize_with = "not_null")]
    pub reference: Option<Spanned<Globs>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Params {
    pub name: Spanned<Globs>,
}

impl Matcher {
    /// The keys that are present.
    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        let keys = [
            ("method", self.method.is_some()),
            ("path", self.path.is_some()),
            ("query", !self.query.is_empty()),
            ("operation_type", self.operation_type.is_some()),
            ("operation_name", self.operation_name.is_some()),
            ("fields", self.fields.is_some()),
            ("tool", self.tool.is_some()),
            ("params", self.params.is_some()),
            ("arguments", self.arguments.is_some()),
            ("operation", self.operation.is_some()),
            ("repository", self.repository.is_some()),
            ("ref", self.reference.is_some()),
        ];
        keys.into_iter().filter_map(|(key, is_present)| is_present.then_some(key))
    }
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

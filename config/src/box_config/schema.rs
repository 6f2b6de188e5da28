//! The shape of `box.toml`, as written. Values keep their positions, and are checked when compiled.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use crate::{Error, text::clip};

pub type Text = Spanned<String>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct File {
    pub agent: Agent,
    pub credentials: BTreeMap<Text, Credential>,
    pub habits: Habits,
    pub commands: Commands,
    pub upstream: Upstream,
    pub(super) telemetry: BTreeMap<Text, super::telemetry::Table>,
    pub records: super::records::Table,
    pub ingress: Ingress,
    pub sockets: Sockets,
    pub kubernetes: super::kubernetes::Table,
    pub git: Git,
    pub proposals: Proposals,
    pub activity: super::Activity,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the table [agent.env]")]
pub struct Agent {
    pub env: BTreeMap<Text, Text>,
    pub files: BTreeMap<Text, Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [credentials.github]")]
pub struct Credential {
    pub secret: Text,
    pub env: Option<Text>,
    pub file: Option<Text>,
    pub prefix: Option<Text>,
    pub shape: Option<Text>,
    pub claims: Option<Text>,
    pub header: Option<Text>,
    pub username: Option<Text>,
    pub fields: Option<Vec<String>>,
    pub binaries: Option<Spanned<Vec<Text>>>,
    pub allow_other_credentials: Option<bool>,
    pub destinations: Spanned<Vec<Text>>,
    pub positions: Option<Spanned<Vec<Text>>>,
    pub client_credentials: Option<super::minted_schema::OAuth>,
    pub refresh_token: Option<super::minted_schema::OAuth>,
    pub google: Option<super::minted_schema::Google>,
    pub github_app: Option<super::minted_schema::GitHubApp>,
    pub aws: Option<super::minted_schema::Aws>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the table [upstream]")]
pub struct Upstream {
    pub ca_files: Vec<Text>,
    pub proxy: Option<Text>,
    pub proxy_secret: Option<Text>,
    pub no_proxy: Vec<Text>,
    pub client_certificates: BTreeMap<Text, ClientCertificate>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [upstream.client_certificates.corp]")]
pub struct ClientCertificate {
    pub certificate: Text,
    pub key: Text,
    pub destinations: Spanned<Vec<Text>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the table [commands]")]
pub struct Commands {
    pub timeout: Option<Text>,
    pub refresh: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the table [habits]")]
pub struct Habits {
    pub allow_env: Vec<Text>,
    pub allow_args: bool,
    pub allow_files: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the table [ingress]")]
pub struct Ingress {
    pub ports: Vec<Spanned<i64>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the table [git]")]
pub struct Git {
    pub protect: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the table [sockets]")]
pub struct Sockets {
    pub allow: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the table [proposals]")]
pub struct Proposals {
    pub auto_approve: bool,
}

/// The file's text, which turns offsets into lines and columns.
#[derive(Clone, Copy)]
pub struct Source<'a>(pub &'a str);

impl Source<'_> {
    pub fn read(self) -> Result<File, Error> {
        toml::from_str(self.0).map_err(|error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            // What was expected is in our words, and is kept whole.
            let (found, expected) =
                error.message().split_at(error.message().rfind(", expected ").unwrap_or(error.message().len()));
            super::telemetry::place(self.0, offset, Error::at_offset(self.0, offset, clip(found) + expected))
        })
    }

    pub fn error<T>(self, value: &Spanned<T>, message: impl ToString) -> Error {
        Error::at_offset(self.0, value.span().start, message)
    }
}

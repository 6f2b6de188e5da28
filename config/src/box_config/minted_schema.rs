//! The tables of a minted credential, as written.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::minted::{ClientAuth, Encoding};
use super::schema::Text;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `token_url` and `client_id`")]
pub struct OAuth {
    pub token_url: Text,
    pub client_id: String,
    pub client_secret: Option<Text>,
    #[serde(default)]
    pub client_auth: ClientAuth,
    #[serde(default)]
    pub encoding: Encoding,
    pub scopes: Option<Spanned<Vec<Text>>>,
    #[serde(default)]
    pub parameters: BTreeMap<Text, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `scopes`")]
pub struct Google {
    pub scopes: Spanned<Vec<Text>>,
    pub subject: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `app_id`, `installation_id`, `repositories` and `permissions`")]
pub struct GitHubApp {
    pub app_id: u64,
    pub installation_id: u64,
    pub repositories: Spanned<Vec<Text>>,
    pub permissions: Spanned<BTreeMap<String, String>>,
    pub api_url: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `services` and `regions`")]
pub struct Aws {
    pub services: Spanned<Vec<Text>>,
    pub regions: Spanned<Vec<Text>>,
    pub role_arn: Option<String>,
    pub external_id: Option<Text>,
    pub sts_url: Option<Text>,
}

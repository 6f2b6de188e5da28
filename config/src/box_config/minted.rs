//! Credentials whose secret stays in the keeper, which makes short-lived tokens from it.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::schema::{self, Source, Text};
use super::{SecretSource, minted_schema as written};
use crate::Error;

/// So that two days' signing keys and a session's token fit in one secret.
const MAX_AWS_SCOPES: usize = 40;
const MAX_AWS_NAME_BYTES: usize = 32;
/// The keeper sets these itself.
const OWN_PARAMETERS: [&str; 5] = ["grant_type", "client_id", "client_secret", "refresh_token", "scope"];

/// How tokens are made from a credential's secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mint {
    /// The secret is the client's.
    ClientCredentials(OAuth),
    /// The secret is a refresh token, or a login in JSON that holds one.
    RefreshToken(OAuth),
    /// The secret is a service account's key file.
    Google(Google),
    /// The secret is the app's private key.
    GitHubApp(GitHubApp),
    /// The secret is an access key.
    Aws(Aws),
}

/// An OAuth 2 client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OAuth {
    /// An `https` URL.
    pub token_url: String,
    /// The client's name at that endpoint.
    pub client_id: String,
    /// Of a confidential client that has a refresh token.
    pub client_secret: Option<SecretSource>,
    /// Where the client's secret goes.
    pub client_auth: ClientAuth,
    /// How the request's body is written.
    pub encoding: Encoding,
    /// Further fields of the request, `scope` among them.
    pub parameters: BTreeMap<String, String>,
}

/// The two ways of RFC 6749, section 2.3.1.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum ClientAuth {
    /// Every server must take this.
    #[default]
    Basic,
    /// As fields of the request.
    Body,
}

/// The type of a token request.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    /// As the RFC has it.
    #[default]
    Form,
    /// As some vendors want it.
    Json,
}

/// A Google service account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Google {
    /// Never empty.
    pub scopes: Vec<String>,
    /// The user to act as, under domain-wide delegation.
    pub subject: Option<String>,
}

/// An installation of a GitHub App.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitHubApp {
    /// An `https` URL.
    pub api_url: String,
    /// The app's number.
    pub app_id: u64,
    /// The installation's number.
    pub installation_id: u64,
    /// Names without their owner. Never empty, which to GitHub would mean all.
    pub repositories: Vec<String>,
    /// Never empty, for the same reason.
    pub permissions: BTreeMap<String, String>,
}

/// What an AWS key may sign for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aws {
    /// Signing names, such as `s3`. Never empty.
    pub services: Vec<String>,
    /// Never empty.
    pub regions: Vec<String>,
    /// The role whose sessions sign in the key's place.
    pub role_arn: Option<String>,
    /// What the role's trust policy asks for.
    pub external_id: Option<String>,
    /// The endpoint of STS in the first region.
    pub sts_url: String,
}

impl Mint {
    pub(super) fn compile(source: Source, raw: &schema::Credential) -> Result<Option<Self>, Error> {
        let mut mints = [
            raw.client_credentials.as_ref().map(|table| match &table.client_secret {
                Some(text) => Err(source.error(text, "the credential's `secret` is the client's secret; remove this")),
                None => oauth(source, table).map(Self::ClientCredentials),
            }),
            raw.refresh_token.as_ref().map(|table| oauth(source, table).map(Self::RefreshToken)),
            raw.google.as_ref().map(|table| google(source, table).map(Self::Google)),
            raw.github_app.as_ref().map(|table| github_app(source, table).map(Self::GitHubApp)),
            raw.aws.as_ref().map(|table| aws(source, table, raw).map(Self::Aws)),
        ]
        .into_iter()
        .flatten();
        match (mints.next(), mints.next()) {
            (_, Some(_)) => Err(source.error(&raw.secret, "this secret is minted in two ways; keep one of the tables")),
            (first, None) => first.transpose(),
        }
    }

    /// The secret that it needs besides the credential's own.
    pub(super) fn client_secret(&self) -> Option<&SecretSource> {
        if let Self::RefreshToken(client) = self { client.client_secret.as_ref() } else { None }
    }
}

impl super::Credential {
    /// Present if requests are signed with this credential, and carry no secret.
    pub fn aws(&self) -> Option<&Aws> {
        if let Some(Mint::Aws(aws)) = &self.mint { Some(aws) } else { None }
    }
}

/// Whether a secret may be sent to this URL.
pub fn is_token_url(text: &str) -> bool {
    let is_fit = |url: http::Uri| url.scheme_str() == Some("https") && url.host().is_some_and(|host| !host.is_empty());
    !text.contains(['@', '#']) && text.parse().is_ok_and(is_fit)
}

/// It may hold a password, so no message repeats it.
fn url(source: Source, text: &Text) -> Result<String, Error> {
    let url = text.get_ref().trim();
    let fault = || source.error(text, "a secret goes here, so write `https://HOST/PATH`, without a user or password");
    is_token_url(url).then(|| url.to_owned()).ok_or_else(fault)
}

fn words(source: Source, key: &str, list: &Spanned<Vec<Text>>) -> Result<Vec<String>, Error> {
    if list.get_ref().is_empty() {
        return Err(source.error(list, format!("`{key}` is empty; list what the workload needs")));
    }
    let word = |text: &Text| match text.get_ref().trim() {
        word if !word.is_empty() && word.bytes().all(|b| b.is_ascii_graphic()) => Ok(word.to_owned()),
        _ => Err(source.error(text, format!("write each of `{key}` as one word, in a string of its own"))),
    };
    list.get_ref().iter().map(word).collect()
}

fn oauth(source: Source, raw: &written::OAuth) -> Result<OAuth, Error> {
    let mut parameters = BTreeMap::new();
    for (name, value) in &raw.parameters {
        if OWN_PARAMETERS.contains(&name.get_ref().as_str()) {
            return Err(source.error(name, "the keeper sets this parameter from the other keys; remove it"));
        }
        parameters.insert(name.get_ref().clone(), value.clone());
    }
    if let Some(scopes) = &raw.scopes {
        parameters.insert("scope".into(), words(source, "scopes", scopes)?.join(" "));
    }
    Ok(OAuth {
        token_url: url(source, &raw.token_url)?,
        client_id: raw.client_id.trim().to_owned(),
        client_secret: raw.client_secret.as_ref().map(|text| SecretSource::compile(source, text)).transpose()?,
        client_auth: raw.client_auth,
        encoding: raw.encoding,
        parameters,
    })
}

fn google(source: Source, raw: &written::Google) -> Result<Google, Error> {
    Ok(Google { scopes: words(source, "scopes", &raw.scopes)?, subject: raw.subject.clone() })
}

fn github_app(source: Source, raw: &written::GitHubApp) -> Result<GitHubApp, Error> {
    if let Some(name) = raw.repositories.get_ref().iter().find(|name| name.get_ref().contains(['/', '*'])) {
        return Err(source.error(name, "write a repository's name alone, as the installation decides its owner"));
    }
    if raw.permissions.get_ref().is_empty() {
        return Err(
            source.error(&raw.permissions, "`permissions` is empty; name some, as in `{ contents = \"read\" }`")
        );
    }
    let api_url = raw.api_url.as_ref().map_or(Ok("https://api.github.com".into()), |text| url(source, text))?;
    Ok(GitHubApp {
        api_url: api_url.trim_end_matches('/').to_owned(),
        app_id: raw.app_id,
        installation_id: raw.installation_id,
        repositories: words(source, "repositories", &raw.repositories)?,
        permissions: raw.permissions.get_ref().clone(),
    })
}

/// Whether this can be the name of a service or a region.
pub(crate) fn is_aws_name(name: &str) -> bool {
    (1..=MAX_AWS_NAME_BYTES).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
}

fn aws(source: Source, raw: &written::Aws, credential: &schema::Credential) -> Result<Aws, Error> {
    let mut names = raw.services.get_ref().iter().chain(raw.regions.get_ref());
    if let Some(name) = names.find(|name| !is_aws_name(name.get_ref().trim())) {
        return Err(source.error(name, "write one name, such as `s3` or `us-east-1`, without wildcards"));
    }
    let (services, regions) = (words(source, "services", &raw.services)?, words(source, "regions", &raw.regions)?);
    if services.len() * regions.len() > MAX_AWS_SCOPES {
        let fault = format!("`services` and `regions` make over {MAX_AWS_SCOPES} pairs; list fewer");
        return Err(source.error(&raw.services, fault));
    }
    if let (None, Some(stray)) = (&raw.role_arn, raw.external_id.as_ref().or(raw.sts_url.as_ref())) {
        return Err(source.error(stray, "this has no effect without `role_arn`; add that, or remove this"));
    }
    const SIGNED: &str = "an AWS key signs requests, and is put nowhere; remove this";
    if let Some(positions) = &credential.positions {
        return Err(source.error(positions, SIGNED));
    }
    if let Some(header) = &credential.header {
        return Err(source.error(header, SIGNED));
    }
    let domain = if regions[0].starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let regional = format!("https://sts.{}.{domain}/", regions[0]);
    Ok(Aws {
        sts_url: raw.sts_url.as_ref().map_or(Ok(regional), |text| url(source, text))?,
        role_arn: raw.role_arn.clone(),
        external_id: raw.external_id.clone().map(Text::into_inner),
        services,
        regions,
    })
}

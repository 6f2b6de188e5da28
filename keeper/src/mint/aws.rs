//! AWS signing keys for the listed services and regions, derived from an access key or from a role's session.

use anyhow::{Context, Result};
use config::minted::Aws;
use http::Request;
use jiff::Timestamp;
use serde::Deserialize;
use sigv4::{AccessKey, Keys, Scope};

use super::token::{Hidden, Token, after, is_word};
use super::{Host, endpoint};

/// Derived keys are good until the end of the next day.
const DERIVED_SECONDS: i64 = 24 * 3600;
const MAX_SESSION_NAME_BYTES: usize = 64;

/// As STS and `credential_process` name its parts.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Key {
    access_key_id: String,
    secret_access_key: Hidden,
    session_token: Option<Hidden>,
    expiration: Option<Timestamp>,
}

pub fn mint(host: &Host, aws: &Aws, secret: &str) -> Result<Token> {
    let time = Timestamp::now();
    let mut key = Key::parse(secret).context(
        "its secret is not an access key: store KEY_ID:SECRET, or the JSON that `aws configure export-credentials` prints",
    )?;
    if let Some(role) = &aws.role_arn {
        key = assume(host, aws, role, &key, time)?;
    }
    let scopes =
        aws.regions.iter().flat_map(|region| aws.services.iter().map(move |service| Scope { time, region, service }));
    let latest = after(time, DERIVED_SECONDS)?;
    Token::new(key.derive(scopes), time, key.expiration.map_or(latest, |expiration| expiration.min(latest)))
}

fn assume(host: &Host, aws: &Aws, role: &str, key: &Key, time: Timestamp) -> Result<Key> {
    let mut session = format!("agent-box-{}", host.box_name);
    session.truncate(MAX_SESSION_NAME_BYTES);
    let fields =
        [("Action", "AssumeRole"), ("Version", "2011-06-15"), ("RoleArn", role), ("RoleSessionName", &session)];
    let form = endpoint::form(fields.into_iter().chain(aws.external_id.as_deref().map(|id| ("ExternalId", id))));
    let (mut head, body) = endpoint::request(&aws.sts_url, endpoint::FORM, form)?.into_parts();
    head.headers.remove(http::header::ACCEPT);
    // The client leaves a default port out of `Host`, and the signature must agree.
    head.uri = reqwest::Url::parse(&aws.sts_url)?.as_str().parse()?;
    let scope = Scope { time, region: &aws.regions[0], service: "sts" };
    let derived = key.derive([scope]);
    let signed = Keys::read(derived.as_bytes())
        .and_then(|keys| sigv4::sign(&mut head, &sigv4::hash(body.as_bytes()), scope, &keys));
    signed.context("its key cannot sign")?;
    endpoint::exchange(host, Request::from_parts(head, body), Key::from_xml)
}

impl Key {
    fn parse(secret: &str) -> Option<Self> {
        if secret.starts_with('{') {
            return endpoint::json(secret.as_bytes()).filter(Self::is_fit);
        }
        let mut parts = secret.splitn(3, ':').map(|part| part.trim().to_owned());
        let (access_key_id, secret_access_key) = (parts.next()?, parts.next()?.into());
        let session_token = parts.next().map(Hidden::new);
        Some(Self { access_key_id, secret_access_key, session_token, expiration: None }).filter(Self::is_fit)
    }

    fn from_xml(reply: &[u8]) -> Option<Self> {
        let document = roxmltree::Document::parse(str::from_utf8(reply).ok()?).ok()?;
        let field = |name| Some(document.descendants().find(|node| node.has_tag_name(name))?.text()?.trim());
        Some(Self {
            access_key_id: field("AccessKeyId")?.to_owned(),
            secret_access_key: field("SecretAccessKey")?.to_owned().into(),
            session_token: Some(field("SessionToken")?.to_owned().into()),
            expiration: Some(field("Expiration")?.parse().ok()?),
        })
        .filter(Self::is_fit)
    }

    fn is_fit(&self) -> bool {
        is_word(&self.access_key_id)
            && is_word(&self.secret_access_key)
            && self.session_token.as_ref().is_none_or(|token| is_word(token))
    }

    fn derive<'a>(&self, scopes: impl IntoIterator<Item = Scope<'a>>) -> Hidden {
        let session_token = self.session_token.as_ref().map(|token| token.as_str());
        AccessKey { id: &self.access_key_id, secret: &self.secret_access_key, session_token }.derive(scopes)
    }
}

//! The token endpoint of OAuth 2 (RFC 6749).

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use config::minted::{ClientAuth, Encoding, OAuth};
use http::Request;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::token::{Hidden, Token, after};
use super::{Host, endpoint, jwt, text};

/// The lifetime of a token that states none.
const USUAL_SECONDS: i64 = 3600;

/// Lenient, so that a new refresh token is kept whatever else is wrong.
#[derive(Deserialize)]
pub struct Grant {
    access_token: Option<Hidden>,
    pub refresh_token: Option<Hidden>,
    #[serde(default)]
    expires_in: Value,
    #[serde(skip)]
    asked: Timestamp,
}

impl Grant {
    pub fn ask(host: &Host, request: Request<Hidden>) -> Result<Self> {
        let asked = Timestamp::now();
        let is_one = |grant: &Self| grant.access_token.is_some() || grant.refresh_token.is_some();
        Ok(Self { asked, ..endpoint::exchange(host, request, |body| endpoint::json(body).filter(is_one))? })
    }

    pub fn token(self) -> Result<Token> {
        let value = self.access_token.context("the reply has no access_token")?;
        // Some servers write the number as a string.
        let stated = self.expires_in.as_f64().or_else(|| self.expires_in.as_str()?.parse().ok());
        let stated = stated.map(|seconds| seconds as i64).filter(|seconds| *seconds > 0);
        let seconds = stated.or_else(|| jwt::expiry(&value)?.checked_sub(self.asked.as_second()));
        Token::bearer(value, self.asked, after(self.asked, seconds.unwrap_or(USUAL_SECONDS))?)
    }
}

pub fn client_credentials(host: &Host, client: &OAuth, secret: &str) -> Result<Token> {
    ensure!(!secret.contains(char::is_control), "its secret has several lines: keep only the client's secret in it");
    Grant::ask(host, request(client, Some(secret), &[("grant_type", "client_credentials")])?)?.token()
}

pub fn refresh(host: &Host, client: &OAuth, refresh_token: &str) -> Result<Grant> {
    let secret = client.client_secret.as_ref().map(|source| host.secrets.get(source)).transpose()?;
    let grant = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
    Grant::ask(host, request(client, secret.as_ref().map(text).transpose()?, &grant)?)
}

fn request(client: &OAuth, secret: Option<&str>, grant: &[(&str, &str)]) -> Result<Request<Hidden>> {
    let parameters = client.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let mut fields: BTreeMap<_, _> = parameters.chain(grant.iter().copied()).collect();
    let basic = secret.filter(|_| client.client_auth == ClientAuth::Basic);
    if basic.is_none() {
        fields.insert("client_id", &client.client_id);
        fields.extend(secret.map(|secret| ("client_secret", secret)));
    }
    let mut request = match client.encoding {
        Encoding::Form => endpoint::request(&client.token_url, endpoint::FORM, endpoint::form(fields))?,
        Encoding::Json => endpoint::request(&client.token_url, endpoint::JSON, serde_json::to_string(&fields)?.into())?,
    };
    if let Some(secret) = basic {
        // Section 2.3.1 has each half encoded as in a form.
        let pair = Hidden::new(endpoint::form([(&*client.client_id, secret)]).replacen('=', ":", 1));
        endpoint::authorize(&mut request, "Basic", &Hidden::new(BASE64_STANDARD.encode(&pair)))?;
    }
    Ok(request)
}

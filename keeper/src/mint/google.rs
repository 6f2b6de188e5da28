//! A Google service account's access token, for a JWT that its key has signed (RFC 7523).

use anyhow::{Context, Result, ensure};
use config::minted::{Google, is_token_url};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::oauth::Grant;
use super::token::{Hidden, Token};
use super::{Host, endpoint, jwt};

/// Whichever endpoint the key file names.
const AUDIENCE: &str = "https://oauth2.googleapis.com/token";

#[derive(Deserialize)]
struct KeyFile {
    client_email: String,
    private_key: Hidden,
    private_key_id: Option<String>,
    token_uri: String,
}

pub fn mint(host: &Host, account: &Google, secret: &str) -> Result<Token> {
    let file: KeyFile = endpoint::json(secret.as_bytes())
        .context("its secret is not a service account's key: store the whole JSON file that Google gave")?;
    ensure!(is_token_url(&file.token_uri), "the token_uri of its key is not an https URL");
    let (now, scope) = (Timestamp::now().as_second(), account.scopes.join(" "));
    let mut claims =
        json!({ "iss": file.client_email, "aud": AUDIENCE, "scope": scope, "iat": now, "exp": now + 3600 });
    account.subject.iter().for_each(|subject| claims["sub"] = subject.as_str().into());
    let assertion = jwt::sign(&file.private_key, file.private_key_id.as_deref(), &claims)?;
    let form =
        endpoint::form([("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)]);
    Grant::ask(host, endpoint::request(&file.token_uri, endpoint::FORM, form)?)?.token()
}

//! A GitHub App's installation token, limited to some repositories and permissions.

use anyhow::Result;
use config::minted::GitHubApp;
use http::HeaderValue;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::token::{Hidden, Token};
use super::{Host, endpoint, jwt};

#[derive(Deserialize)]
struct Issued {
    token: Hidden,
    expires_at: Timestamp,
}

pub fn mint(host: &Host, app: &GitHubApp, pem: &str) -> Result<Token> {
    let now = Timestamp::now();
    // GitHub takes none from the future, nor any good for over ten minutes. This leaves a minute for either clock.
    let claims = json!({ "iss": app.app_id.to_string(), "iat": now.as_second() - 60, "exp": now.as_second() + 540 });
    let url = format!("{}/app/installations/{}/access_tokens", app.api_url, app.installation_id);
    let limits = json!({ "repositories": app.repositories, "permissions": app.permissions });
    let mut request = endpoint::request(&url, endpoint::JSON, limits.to_string().into())?;
    request.headers_mut().insert(http::header::ACCEPT, HeaderValue::from_static("application/vnd.github+json"));
    endpoint::authorize(&mut request, "Bearer", &jwt::sign(pem, None, &claims)?)?;
    let Issued { token, expires_at } = endpoint::exchange(host, request, endpoint::json)?;
    Token::bearer(token, now, expires_at)
}

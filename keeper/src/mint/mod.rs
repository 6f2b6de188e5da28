//! Makes short-lived tokens from long-lived keys, which go no further, and renews them while the run lasts.

mod aws;
mod endpoint;
mod github;
mod google;
mod jwt;
mod login;
mod oauth;
mod renewal;
mod token;

use anyhow::{Context, Result};
use config::minted::Mint;
use config::{SecretSource, Upstream};
use wire::{Channel, FromKeeper, Secret, ToKeeper};

use self::login::Login;
pub use self::login::{forget, hold_refreshes};
pub(crate) use self::renewal::keep_fresh;
use self::token::Token;
use crate::{Definition, Paths, Secrets};

/// One credential's source of tokens.
struct Minter {
    name: String,
    mint: Mint,
    source: SecretSource,
    host: Host,
    login: Login,
}

/// What minting needs of the box.
struct Host {
    box_name: String,
    secrets: Secrets,
    upstream: Upstream,
}

/// A minter, with its latest token and the key that this came from.
pub(crate) struct Minted {
    minter: Minter,
    key: Secret,
    token: Token,
}

/// Gives the supervisor each minted credential's first token.
pub(crate) fn first(
    paths: &Paths,
    definition: &Definition,
    run: &str,
    supervisor: &mut Channel<FromKeeper, ToKeeper>,
) -> Result<Vec<Minted>> {
    let Definition { name: box_name, config, secrets, .. } = definition;
    let mut all = Vec::new();
    for (name, credential) in &config.credentials {
        let Some(mint) = credential.mint.clone() else { continue };
        let host = Host { box_name: box_name.to_string(), secrets: secrets.clone(), upstream: config.upstream.clone() };
        let (source, login) = (credential.secret.clone(), Login::new(paths, run));
        let mut minter = Minter { name: name.clone(), mint, source, host, login };
        let made = minter.key().and_then(|key| Ok((minter.mint(&key)?, key)));
        let (token, key) = made.with_context(|| format!("cannot mint a token for [credentials.{name}]"))?;
        supervisor.send(&minter.message(&token), vec![])?;
        all.push(Minted { minter, key, token });
    }
    Ok(all)
}

impl Minter {
    fn key(&self) -> Result<Secret> {
        self.host.secrets.get_lines(&self.source)
    }

    fn mint(&mut self, key: &Secret) -> Result<Token> {
        let key = text(key)?;
        match &self.mint {
            Mint::ClientCredentials(client) => oauth::client_credentials(&self.host, client, key),
            Mint::RefreshToken(client) => self.login.token(&self.host, client, key),
            Mint::Google(account) => google::mint(&self.host, account, key),
            Mint::GitHubApp(app) => github::mint(&self.host, app, key),
            Mint::Aws(aws) => aws::mint(&self.host, aws, key),
        }
    }

    fn message(&self, token: &Token) -> FromKeeper {
        FromKeeper::Credential { name: self.name.clone(), value: Secret::new(token.value.as_bytes().to_vec()) }
    }
}

fn text(secret: &Secret) -> Result<&str> {
    str::from_utf8(secret.expose()).ok().context("its secret is not UTF-8 text")
}

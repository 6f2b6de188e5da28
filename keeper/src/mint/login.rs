//! A refresh token, which may be good for one use, shared by every box that names it.
//!
//! The source is never written. What has become of its token is kept in a folder named by that token's hash, so any
//! kind of source will do, storing the same login again loses nothing, and a new login starts afresh.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use config::minted::OAuth;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::token::{Hidden, Token, is_word};
use super::{Host, endpoint, oauth, text};
use crate::Paths;

const FILE: &str = "login.json";
const LOCK_POLL: Duration = Duration::from_millis(20);

pub struct Login {
    paths: Paths,
    /// The run's folder, which is locked while this keeper must not be killed.
    run: PathBuf,
    /// What is not yet written, and is the only copy of its refresh token. Both folders stay locked meanwhile.
    unsaved: Option<(Folder, State, File)>,
}

#[derive(Serialize, Deserialize)]
struct State {
    refresh_token: Hidden,
    /// By what was asked for.
    tokens: BTreeMap<String, Token>,
}

/// Locked against every other keeper.
struct Folder {
    path: PathBuf,
    lock: File,
}

impl Login {
    pub fn new(paths: &Paths, run: &str) -> Self {
        Self { paths: paths.clone(), run: paths.running.join(run), unsaved: None }
    }

    /// The token that another box has got, or else a new one.
    pub(super) fn token(&mut self, host: &Host, client: &OAuth, secret: &str) -> Result<Token> {
        self.save()?;
        let first = refresh_token(secret)?;
        let folder = Folder::lock(folder_of(&self.paths, &first))?;
        let mut state = folder.read()?.unwrap_or(State { refresh_token: first, tokens: BTreeMap::new() });
        let asked = serde_json::to_string(&(&client.token_url, &client.client_id, &client.parameters))?;
        state.tokens.retain(|_, token| !token.is_due(Timestamp::now()));
        if let Some(token) = state.tokens.remove(&asked) {
            return Ok(token);
        }
        // No token is spent where its successor could not be kept.
        folder.write(&state)?;
        let busy = File::open(&self.run).with_context(|| format!("cannot open {}", self.run.display()))?;
        busy.try_lock_shared().ok().context("the run is ending")?;
        let mut grant = oauth::refresh(host, client, &state.refresh_token)?;
        if let Some(next) = grant.refresh_token.take().filter(|next| !next.is_empty()) {
            state.refresh_token = next;
        }
        let token = grant.token();
        state.tokens.extend(token.iter().map(|token| (asked.clone(), token.clone())));
        self.unsaved = Some((folder, state, busy));
        self.save().and(token)
    }

    pub(super) fn save(&mut self) -> Result<()> {
        self.unsaved.iter().try_for_each(|(folder, state, _)| folder.write(state))?;
        self.unsaved = None;
        Ok(())
    }
}

/// Waits for a run's refreshes in flight, whose replies hold the only copy of the next token. No other starts until the
/// result is dropped, so the keeper can then end.
pub fn hold_refreshes(run_folder: &Path) -> Option<File> {
    lock(run_folder).ok()
}

/// Waits for longer than a refresh can take.
fn lock(folder: &Path) -> Result<File> {
    let (file, limit) = (File::open(folder)?, Instant::now() + 2 * endpoint::TIME_LIMIT);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if Instant::now() < limit => std::thread::sleep(LOCK_POLL),
            Err(TryLockError::WouldBlock) => bail!("another box is still refreshing this login: see its logs"),
            Err(error) => return Err(error.into()),
        }
    }
}

/// Removes the tokens that stem from a secret, if it is a login.
pub fn forget(paths: &Paths, secret: &wire::Secret) -> Result<()> {
    let Ok(first) = text(secret).and_then(refresh_token) else { return Ok(()) };
    let folder = folder_of(paths, &first);
    match fs::remove_dir_all(&folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", folder.display())),
    }
}

fn folder_of(paths: &Paths, first: &str) -> PathBuf {
    paths.data.join("logins").join(sigv4::hash(first.as_bytes()))
}

/// The secret itself, or the token in a login as Codex, Claude Code or gcloud saves it.
fn refresh_token(secret: &str) -> Result<Hidden> {
    #[derive(Deserialize)]
    struct Saved {
        #[serde(alias = "refreshToken")]
        refresh_token: Option<Hidden>,
        #[serde(alias = "claudeAiOauth")]
        tokens: Option<Box<Saved>>,
    }
    let token = match secret.starts_with('{') {
        true => endpoint::json::<Saved>(secret.as_bytes())
            .and_then(|it| it.refresh_token.or_else(|| it.tokens?.refresh_token)),
        false => Some(secret.to_owned().into()),
    };
    token.filter(|token| is_word(token)).context("its secret is neither a refresh token nor a login in JSON with one")
}

impl Folder {
    fn lock(path: PathBuf) -> Result<Self> {
        Paths::create_private(&path)?;
        let lock = lock(&path).with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(Self { path, lock })
    }

    fn read(&self) -> Result<Option<State>> {
        let file = self.path.join(FILE);
        let bytes = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => Zeroizing::new(read.with_context(|| format!("cannot read {}", file.display()))?),
        };
        endpoint::json(&bytes).map(Some).with_context(|| format!("{} is damaged: store a new login", file.display()))
    }

    /// Whole or not at all, and on the disk before it returns.
    fn write(&self, state: &State) -> Result<()> {
        let write = || -> Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            file.write_all(&Zeroizing::new(serde_json::to_vec(state)?))?;
            file.as_file().sync_all()?;
            file.persist(self.path.join(FILE))?;
            self.lock.sync_all()?;
            let sync = |folder: &Path| File::open(folder)?.sync_all();
            Ok(self.path.ancestors().skip(1).take(2).try_for_each(sync)?)
        };
        write().with_context(|| format!("cannot keep the refresh token in {}", self.path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refresh_token_is_found_in_each_kind_of_login() {
        for login in [
            "rt-1",
            r#"{"OPENAI_API_KEY": null, "tokens": {"access_token": "a", "refresh_token": "rt-1"}}"#,
            r#"{"claudeAiOauth": {"accessToken": "a", "refreshToken": "rt-1"}}"#,
            r#"{"type": "authorized_user", "refresh_token": "rt-1"}"#,
        ] {
            assert_eq!(*refresh_token(login).unwrap(), "rt-1");
        }
        for unfit in [r#"{"tokens": null, "key": "rt-1"}"#, "{rt-1", "rt-1\nrt-2"] {
            assert!(!refresh_token(unfit).unwrap_err().to_string().contains("rt-1"));
        }
    }
}

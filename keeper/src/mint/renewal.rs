//! Renews each token ahead of its expiry, and as soon as its key changes.

use std::io;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use config::SecretSource;
use jiff::Timestamp;
use records::{Action, Event, attribute};
use wire::Secret;

use super::Minted;
use crate::Desk;
use crate::secrets::REMOVED;

/// The time between looks at the clock and the key.
const TICK: Duration = Duration::from_millis(500);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(120);

/// Since the last success.
struct Failures {
    /// The key that failed, if it could be read.
    key: Option<Secret>,
    at: Instant,
    pause: Duration,
}

/// Starts a thread for each, so that one slow endpoint delays no other.
pub fn keep_fresh(all: Vec<Minted>, desk: &Desk) -> io::Result<()> {
    all.into_iter().try_for_each(|minted| {
        let desk = desk.clone();
        thread::Builder::new().name("box-mint".into()).spawn(move || renew(minted, &desk)).map(drop)
    })
}

fn renew(mut minted: Minted, desk: &Desk) {
    let mut failures: Option<Failures> = None;
    let mut was_removed = false;
    while !desk.wait_for_end(TICK) {
        // Two looks, as an editor may remove a file to save it.
        let is_removed = minted.is_removed();
        if std::mem::replace(&mut was_removed, is_removed) && is_removed {
            minted.withdraw(desk);
        }
        if is_removed {
            continue;
        }
        let is_pausing = failures.as_ref().is_some_and(|failed| failed.at.elapsed() < failed.pause);
        let failed_key = failures.as_ref().and_then(|failed| failed.key.as_ref()).map(Secret::expose);
        // A file costs nothing to try again. A command that has failed does.
        if is_pausing && failed_key.is_none() && matches!(minted.minter.source, SecretSource::Command(_)) {
            continue;
        }
        let key = minted.minter.key();
        let read = key.as_ref().ok().cloned();
        if is_pausing && read.as_ref().map(Secret::expose) == failed_key {
            continue;
        }
        failures = key.and_then(|key| minted.refresh(key, desk)).err().map(|error| {
            let pause = failures.as_ref().map_or(FIRST_RETRY, |failed| LAST_RETRY.min(failed.pause * 2));
            let (name, expires, seconds) = (&minted.minter.name, minted.token.expires, pause.as_secs());
            desk.record(minted.event().refused(format!(
                "cannot renew the token of [credentials.{name}], good until {expires:.0}: {error:#}; next try in {seconds} s"
            )));
            Failures { key: read, at: Instant::now(), pause }
        });
    }
    let _ = minted.minter.login.save();
}

impl Minted {
    fn refresh(&mut self, key: Secret, desk: &Desk) -> Result<()> {
        if key.expose() == self.key.expose() && !self.token.is_due(Timestamp::now()) {
            return Ok(());
        }
        let token = self.minter.mint(&key)?;
        if token.value != self.token.value {
            let message = format!("[credentials.{}] has a new token, until {:.0}", self.minter.name, token.expires);
            desk.announce(self.minter.message(&token), self.event().message(message));
        }
        (self.token, self.key) = (token, key);
        Ok(())
    }

    fn is_removed(&self) -> bool {
        let file = self.minter.host.secrets.file(&self.minter.source);
        file.is_some_and(|file| file.try_exists().is_ok_and(|exists| !exists))
    }

    /// Takes the token from the supervisor. Whatever key comes next counts as new.
    fn withdraw(&mut self, desk: &Desk) {
        if *self.token.value != REMOVED {
            (self.token.value, self.key) = (REMOVED.to_owned().into(), Secret::new(REMOVED.into()));
            self.token.expires = Timestamp::now();
            let (name, source) = (&self.minter.name, &self.minter.source);
            let event = self.event().refused(format!("[credentials.{name}] is no longer sent: {source} was removed"));
            desk.announce(self.minter.message(&self.token), event);
        }
    }

    fn event(&self) -> Event {
        Event::new(Action::Credential).with(attribute::CREDENTIAL, self.minter.name.as_str())
    }
}

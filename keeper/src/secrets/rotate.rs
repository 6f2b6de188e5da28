//! Gives the supervisor each secret's new value while the box runs, and records that.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context, Result};
use aws_lc_rs::digest;
use config::SecretSource;
use records::{Action, Event, attribute};
use wire::{FromKeeper, Secret};

use super::Secrets;
use super::deliver::Use;
use crate::Desk;
use crate::reload::Polled;

/// What servers get in place of a secret whose file is gone.
pub(crate) const REMOVED: &str = "secret-removed-from-agent-box";
/// The longest wait before a command that failed is run again.
const RETRY: Duration = Duration::from_secs(30);

/// A secret that the supervisor uses.
pub(super) struct Delivered {
    place: String,
    purpose: Use,
    source: SecretSource,
    secrets: Secrets,
    files: Vec<Polled>,
    /// A hash of what was last read, or why nothing could be.
    last: Result<Vec<u8>, String>,
}

impl Delivered {
    /// With the first value.
    pub fn new(place: String, purpose: Use, source: &SecretSource, secrets: &Secrets) -> Result<(Self, FromKeeper)> {
        let certificate =
            if let Use::ClientKey { certificate, .. } = &purpose { Some(certificate.clone()) } else { None };
        let files = secrets.file(source).into_iter().chain(certificate);
        // Reading a pipe changes it, and may wait.
        let files = files.filter(|file| file.is_file()).map(Polled::new).collect();
        let message = purpose.message(source, secrets).with_context(|| format!("cannot get {place}"))?;
        let (source, secrets, last) = (source.clone(), secrets.clone(), Ok(hash(&message)));
        Ok((Self { place, purpose, source, secrets, files, last }, message))
    }

    fn read(&self) -> Result<FromKeeper> {
        self.purpose.message(&self.source, &self.secrets)
    }

    /// Acts once on each change.
    fn take(&mut self, read: Result<FromKeeper>, desk: &Desk) {
        let outcome = read.as_ref().map(hash).map_err(|error| format!("{error:#}"));
        if std::mem::replace(&mut self.last, outcome) == self.last {
            return;
        }
        let (place, event) = (&self.place, Event::new(Action::Credential));
        let Use::Credential(name) = &self.purpose else {
            return match read {
                // Only the supervisor can tell whether it is fit for use, so it makes the record.
                Ok(message) => desk.post(message, vec![]),
                Err(error) => desk.record(event.refused(format!("{place} keeps its value: {error:#}"))),
            };
        };
        let (message, event) = match read {
            Ok(message) => (Some(message), event.message(format!("{place} has a new value"))),
            Err(_) if self.is_removed() => (
                Some(FromKeeper::Credential { name: name.clone(), value: Secret::new(REMOVED.into()) }),
                event.refused(format!("{place} is no longer sent: {} was removed", self.source)),
            ),
            Err(error) => (None, event.refused(format!("{place} keeps its value: {error:#}"))),
        };
        let event = event.with(attribute::CREDENTIAL, name.as_str());
        match message {
            Some(message) => desk.announce(message, event),
            None => desk.record(event),
        }
    }

    fn is_removed(&self) -> bool {
        self.files.iter().any(|file| file.path.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound))
    }
}

fn hash(message: &FromKeeper) -> Vec<u8> {
    let parts: [&[u8]; 2] = match message {
        FromKeeper::Credential { value, .. } | FromKeeper::ProxySecret(value) => [value.expose(), &[]],
        FromKeeper::ClientCertificate { chain, key, .. } => [key.expose(), chain],
        _ => [&[]; 2],
    };
    digest::digest(&digest::SHA256, &parts.concat()).as_ref().to_vec()
}

#[derive(Default)]
pub struct Rotation {
    polled: Vec<Delivered>,
    /// Those of `cmd://`, until a thread takes them over.
    timed: Vec<Delivered>,
}

impl Rotation {
    pub(super) fn add(&mut self, delivered: Delivered) {
        let is_timed = matches!(delivered.source, SecretSource::Command(_));
        if is_timed { &mut self.timed } else { &mut self.polled }.push(delivered);
    }

    /// Commands take their time, so a box that has any gets a thread for them. It ends with the process.
    pub fn start(&mut self, desk: &Desk) -> Result<()> {
        let (mut timed, desk) = (std::mem::take(&mut self.timed), desk.clone());
        let Some(refresh) = timed.first().map(|first| first.secrets.limits.refresh) else { return Ok(()) };
        let renew = move || {
            let pause =
                |all: &[Delivered]| if all.iter().all(|it| it.last.is_ok()) { refresh } else { refresh.min(RETRY) };
            while !desk.wait_for_end(pause(&timed)) {
                timed.iter_mut().for_each(|delivered| delivered.take(delivered.read(), &desk));
            }
        };
        std::thread::Builder::new().spawn(renew).map(drop).context("cannot start a thread for commands")
    }

    pub fn is_settling(&self) -> bool {
        self.polled.iter().flat_map(|delivered| &delivered.files).any(Polled::is_settling)
    }

    pub fn look(&mut self, desk: &Desk) {
        for delivered in &mut self.polled {
            if delivered.files.iter_mut().map(Polled::has_changed).filter(|changed| *changed).count() > 0 {
                let read = delivered.read();
                if delivered.files.iter().all(Polled::is_unchanged) {
                    delivered.take(read, desk);
                }
            }
        }
    }
}

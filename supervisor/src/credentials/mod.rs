//! The run's secrets, and which requests may carry them.
//!
//! `request` swaps placeholders in the `header` and the `fields` of a request, and `message` in those of a WebSocket.

mod fields;
mod header;
mod message;
mod request;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use config::{Credential, Host, Position, Target};
use http::header::HeaderName;
use wire::Secret;
use zeroize::Zeroizing;

use crate::refusal::Refusal;
use crate::scrub::Scrubber;

/// The value in force, and those before it that a server may still repeat.
const KEPT_VALUES: usize = 5;

type Wiped = Zeroizing<Vec<u8>>;

pub struct Credentials {
    all: Vec<Loaded>,
    /// Made when it is first needed.
    scrubber: RefCell<Option<Rc<Scrubber>>>,
}

pub struct Loaded {
    pub name: String,
    pub binding: Credential,
    header: HeaderName,
    pub placeholder: String,
    /// The newest first. Never empty.
    values: RefCell<Vec<Rc<Secret>>>,
}

/// A request as it will be forwarded.
pub struct Outgoing<'a> {
    pub is_tls: bool,
    pub method: &'a str,
    pub host: &'a Host,
    pub port: u16,
    pub target: &'a Target<'a>,
    /// The program that sends it, and then its ancestors.
    pub programs: &'a [String],
}

impl Credentials {
    pub fn new(
        bindings: BTreeMap<String, Credential>,
        placeholders: &BTreeMap<String, String>,
        mut secrets: BTreeMap<String, Secret>,
    ) -> io::Result<Self> {
        let load = |(name, binding): (String, Credential)| {
            let fault = |what| io::Error::other(format!("credential {name} {what}"));
            let placeholder = placeholders.get(&name).filter(|text| !text.is_empty());
            let placeholder = placeholder.ok_or_else(|| fault("has no placeholder"))?.clone();
            let secret = secrets.remove(&name).ok_or_else(|| fault("has no secret"))?;
            let header = binding.header.parse().map_err(|_| fault("names an invalid header"))?;
            let loaded = Loaded { name, binding, header, placeholder, values: RefCell::default() };
            loaded.take(secret).map(|()| loaded)
        };
        Ok(Self { all: bindings.into_iter().map(load).collect::<io::Result<_>>()?, scrubber: None.into() })
    }

    /// Gives a credential a new value, under the same placeholder.
    pub fn rotate(&self, name: &str, secret: Secret) -> io::Result<()> {
        let credential = self.all.iter().find(|credential| credential.name == name);
        self.scrubber.take();
        credential.ok_or_else(|| io::Error::other(format!("there is no credential {name}")))?.take(secret)
    }

    /// Those that this request may carry.
    pub fn bound(&self, request: &Outgoing) -> impl Iterator<Item = &Loaded> {
        self.all
            .iter()
            .filter(|it| request.is_safe() && it.is_meant_for(request) && it.binding.admits(request.programs))
    }

    /// Whether the path decides if a request to this server may carry a secret.
    pub fn read_paths(&self, host: &Host, port: u16) -> bool {
        self.all.iter().flat_map(|credential| &credential.binding.destinations).any(|it| it.is_part_of(host, port))
    }

    /// Whether this server may have been given a secret, so that whatever it sends must be scrubbed.
    pub fn are_known_to(&self, host: &Host, port: u16) -> bool {
        self.all.iter().any(|credential| credential.binding.binds_host(host, port))
    }

    /// Take it afresh for each chunk, as a secret may have changed.
    pub fn scrubber(&self) -> Rc<Scrubber> {
        let make = || {
            let values: Vec<_> = self.all.iter().map(|it| (it.values.borrow(), it.placeholder.as_str())).collect();
            let lines = values.iter().flat_map(|(values, placeholder)| {
                values
                    .iter()
                    .flat_map(|value| value.expose().split(|byte| *byte == b'\n'))
                    .map(|line| (line, *placeholder))
            });
            Rc::new(Scrubber::new(lines))
        };
        self.scrubber.borrow_mut().get_or_insert_with(make).clone()
    }

    fn with(&self, position: Position) -> impl Iterator<Item = &Loaded> {
        self.all.iter().filter(move |credential| credential.binding.positions.contains(&position))
    }
}

impl Outgoing<'_> {
    /// A server answers TRACE with the request's own headers.
    fn is_safe(&self) -> bool {
        self.is_tls && !self.method.eq_ignore_ascii_case("TRACE")
    }

    fn place(&self) -> String {
        self.host.with_port(self.port)
    }
}

impl Loaded {
    /// The value in force.
    pub fn secret(&self) -> Rc<Secret> {
        self.values.borrow()[0].clone()
    }

    fn take(&self, secret: Secret) -> io::Result<()> {
        if !self.binding.positions.is_empty() && secret.expose().iter().any(u8::is_ascii_control) {
            let fault = "has a line break or control character in its secret, which no header can carry";
            return Err(io::Error::other(format!("credential {} {fault}", self.name)));
        }
        let mut values = self.values.borrow_mut();
        values.retain(|earlier| earlier.expose() != secret.expose());
        values.insert(0, secret.into());
        values.truncate(KEPT_VALUES);
        Ok(())
    }

    fn is_meant_for(&self, request: &Outgoing) -> bool {
        self.binding.binds(request.host, request.port, request.target)
    }

    /// Decides a request that has the placeholder in a credential's position. Without a secret, it goes on as it is.
    fn release(&self, request: &Outgoing) -> Result<Option<Rc<Secret>>, Refusal> {
        if !self.is_meant_for(request) {
            return Err(Refusal::misplaced_credential(&self.name, &request.place(), request.target.path()));
        }
        if !self.binding.admits(request.programs) {
            let program = request.programs.first().map_or("", String::as_str);
            return Err(Refusal::credential_of_others(&self.name, &request.place(), program));
        }
        Ok(request.is_safe().then(|| self.secret()))
    }

    /// Decides a request that has some other value in this credential's position.
    fn tolerate(&self, request: &Outgoing) -> Result<(), Refusal> {
        match self.binding.allows_others || !self.is_meant_for(request) {
            true => Ok(()),
            false => Err(Refusal::foreign_credential(&self.name, &request.place())),
        }
    }
}

/// The names of the credentials that were put in, joined by commas.
#[derive(Default)]
struct Used<'a>(Option<std::borrow::Cow<'a, str>>);

impl<'a> Used<'a> {
    fn add(&mut self, Loaded { name, .. }: &'a Loaded) {
        match &mut self.0 {
            Some(names) if names.split(',').any(|used| used == name) => {}
            Some(names) => *names = format!("{names},{name}").into(),
            None => self.0 = Some(name.into()),
        }
    }
}

fn joined(parts: &[&[u8]]) -> Wiped {
    Zeroizing::new(parts.concat())
}

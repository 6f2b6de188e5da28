//! Takes up a new password for the proxy, or a new client certificate. One that is unfit leaves the last in use.

use std::io;

use records::{Action, Event};
use wire::Secret;

use super::{Dialler, Identity};

impl Dialler {
    pub fn renew_proxy(&self, secret: &Secret) -> Event {
        outcome("the proxy_secret of [upstream]", self.proxy.iter().try_for_each(|proxy| proxy.renew(secret)))
    }

    pub fn renew_identity(&self, name: &str, chain: &[u8], key: &Secret) -> Event {
        let renewed = Identity::new(name, chain, key).map(|identity| self.tls.renew(name, identity));
        outcome(&format!("the key of [upstream.client_certificates.{name}]"), renewed)
    }
}

fn outcome(place: &str, renewed: io::Result<()>) -> Event {
    let event = Event::new(Action::Credential);
    match renewed {
        Ok(()) => event.message(format!("{place} has a new value")),
        Err(error) => event.refused(format!("{place} keeps its value: {error}")),
    }
}

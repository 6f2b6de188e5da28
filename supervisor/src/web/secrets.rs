//! Where an exchange meets the box's secrets: they go into the request, and come out of all that comes back.

use std::borrow::Cow;

use config::Target;
use http::request::Parts;

use super::body;
use crate::connection::Connection;
use crate::credentials::Outgoing;
use crate::limits;
use crate::refusal::Refusal;
use crate::scrub::Fit;
use crate::upstream::{Route, Upload};

impl Route {
    pub fn outgoing<'a>(&'a self, method: &'a str, target: &'a Target) -> Outgoing<'a> {
        let Connection { host, port, caller, .. } = &*self.connection;
        Outgoing { is_tls: self.is_tls, method, host, port: *port, target, programs: &caller.programs }
    }
}

impl Connection {
    pub fn is_scrubbed(&self) -> bool {
        self.supervisor.credentials.are_known_to(&self.host, self.port)
    }

    /// An error can quote the server, as HTTP/2's GOAWAY does.
    pub fn scrubbed(&self, mut refusal: Refusal) -> Refusal {
        if let Some(new) = self.supervisor.credentials.scrubber().scrubbed(refusal.message.as_bytes(), Fit::Exact) {
            refusal.message = String::from_utf8_lossy(&new).into();
        }
        refusal
    }
}

/// Returns the names of the credentials that were put in.
pub async fn inject<'a>(
    connection: &'a Connection,
    request: &Outgoing<'_>,
    head: &mut Parts,
    upload: &mut Upload,
) -> Result<Option<Cow<'a, str>>, Refusal> {
    let credentials = &connection.supervisor.credentials;
    if !credentials.read_form(&head.headers) {
        return credentials.inject(request, head, None);
    }
    let is_long = |read: &[u8]| read.len() > limits::SWAPPED_BYTES;
    Box::pin(body::read(upload, is_long)).await.map_err(|error| Refusal::request_cut(&connection.place(), &error))?;
    if is_long(&upload.read) {
        credentials.pass_long_form(request)?;
    }
    credentials.inject(request, head, upload.rest.is_none().then_some(&mut upload.read))
}

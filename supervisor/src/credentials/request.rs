//! Puts secrets into a request, in each position that their credentials declare.

use std::borrow::Cow;

use bytes::Bytes;
use config::Position;
use http::header::{self, HeaderMap};
use http::request::Parts;
use http::uri::{PathAndQuery, Uri};

use super::fields::{IN_PATH, encoded, spliced};
use super::{Credentials, Outgoing, Used, joined};
use crate::refusal::Refusal;

const FORM: &[u8] = b"application/x-www-form-urlencoded";

impl Credentials {
    /// Whether [`Self::inject`] needs the body of a request with these headers.
    pub fn read_form(&self, headers: &HeaderMap) -> bool {
        let is_form = |kind: &[u8]| kind.get(..FORM.len()).is_some_and(|start| start.eq_ignore_ascii_case(FORM));
        self.with(Position::Form).next().is_some()
            && headers.get_all(header::CONTENT_TYPE).iter().any(|kind| is_form(kind.as_bytes()))
    }

    /// Decides a form that is too long to be read, and so could hide somebody else's key.
    pub fn pass_long_form(&self, request: &Outgoing) -> Result<(), Refusal> {
        match self.with(Position::Form).any(|it| it.is_meant_for(request)) {
            true => Err(Refusal::form_too_large(&request.place())),
            false => Ok(()),
        }
    }

    /// Returns the names of the credentials that were put in, joined by commas.
    pub fn inject(
        &self,
        request: &Outgoing,
        head: &mut Parts,
        form: Option<&mut Bytes>,
    ) -> Result<Option<Cow<'_, str>>, Refusal> {
        let mut used = Used::default();
        self.swap_headers(request, &mut head.headers, &mut used)?;
        self.swap_url(request, &mut head.uri, &mut used)?;
        if let Some(form) = form
            && let Some(new) = self.swap_fields(request, Position::Form, form, &mut used)?
        {
            head.headers.remove(header::TRANSFER_ENCODING);
            head.headers.insert(header::CONTENT_LENGTH, new.len().into());
            *form = Bytes::from_owner(new);
        }
        Ok(used.0)
    }

    fn swap_url<'a>(&'a self, request: &Outgoing, url: &mut Uri, used: &mut Used<'a>) -> Result<(), Refusal> {
        let mut swaps = Vec::new();
        for credential in self.with(Position::Path) {
            if let Some(start) = url.path().find(&credential.placeholder)
                && let Some(secret) = credential.release(request)?
            {
                swaps.push((start..start + credential.placeholder.len(), encoded(secret.expose(), IN_PATH)));
                used.add(credential);
            }
        }
        swaps.sort_by_key(|(span, _)| span.start);
        if swaps.is_empty() && used.0.is_none() {
            // Nothing marks a key in a path, so any other path may hold one.
            let mut only_there = self.all.iter().filter(|it| it.binding.positions == [Position::Path]);
            only_there.try_for_each(|it| it.tolerate(request))?;
        }
        let (path, query) = (url.path().as_bytes(), url.query().map(str::as_bytes));
        let new_query = query.map_or(Ok(None), |query| self.swap_fields(request, Position::Query, query, used))?;
        let new_path = spliced(path, &swaps);
        if new_path.is_none() && new_query.is_none() {
            return Ok(());
        }
        let (path, query) =
            (new_path.as_ref().map_or(path, |new| new), new_query.as_ref().map(|new| &new[..]).or(query));
        let target = Bytes::from_owner(query.map_or_else(|| joined(&[path]), |query| joined(&[path, b"?", query])));
        let malformed = || Refusal::malformed_url(&request.place());
        let mut parts = std::mem::take(url).into_parts();
        parts.path_and_query = Some(PathAndQuery::from_maybe_shared(target).map_err(|_| malformed())?);
        *url = Uri::from_parts(parts).map_err(|_| malformed())?;
        Ok(())
    }
}

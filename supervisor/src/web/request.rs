//! Judges one request in the form in which it will be forwarded, records it, and forwards it.

use std::rc::Rc;

use config::{Allowed, Denial, Target};
use http::header::{self, HeaderValue};
use http::request::Parts;
use http::{Method, Request, Response, StatusCode, Uri, Version};
use hyper::body::{Body, Incoming};
use records::{Decision, Verdict};

use super::{hops, upgrade};
use crate::connection::{HTTP_PORT, HTTPS_PORT};
use crate::credentials::Outgoing;
use crate::recorder::StagedPermit;
use crate::refusal::Refusal;
use crate::standing::Underway;
use crate::upstream::{Lease, Route, Upload};

/// A request whose response is under way.
pub struct Exchange {
    route: Rc<Route>,
    pub request: Rc<Underway>,
    _lease: Lease,
}

impl Exchange {
    pub fn record_cut(&self, error: &hyper::Error) {
        let (connection, target) = (&self.route.connection, target_of(&self.request.uri));
        let record = describe(&self.route, &self.request.method, &self.request.uri, &target);
        connection.refuse(Some(record), &Refusal::response_cut(&connection.place(), error));
    }
}

/// A refusal has been recorded by the time that it is returned.
pub async fn forward(route: &Rc<Route>, request: Request<Incoming>) -> Result<(Response<Incoming>, Exchange), Refusal> {
    let connection = &route.connection;
    let (mut head, body) = request.into_parts();
    let underway = Rc::new(Underway { method: head.method.clone(), uri: head.uri.clone() });
    let target = target_of(&underway.uri);
    let record = describe(route, &underway.method, &underway.uri, &target);

    let attempt = async {
        check_envelope(route, &head)?;
        let target = target.as_ref().map_err(Clone::clone)?;
        let grant = connection.grant()?;
        let allowed = grant.request(record.method, target)?;
        connection.follow(&underway);
        let protocol = upgrade::allowed(route, &grant, &head, !body.is_end_stream());
        rewrite(route, &mut head, target)?;
        if let Some(protocol) = &protocol {
            upgrade::restore(&mut head.headers, protocol.clone());
            // What follows a switch that no rule has seen is a tunnel again.
            connection.standing.is_inspected.update(|is_inspected| is_inspected && (grant.inspects() || route.is_tls));
        }

        let (host, port) = (&connection.host, connection.port);
        let outgoing = Outgoing { is_tls: route.is_tls, method: record.method, host, port, target };
        let credential = connection.supervisor.credentials.inject(&outgoing, &mut head.headers);
        let permit = stage(route, record, &allowed, credential.as_deref()).written().await?;

        let (response, lease) = route.send(permit, Request::from_parts(head, Upload::from(body))).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS
            && !upgrade::is_agreed(protocol.as_ref(), response.headers())
        {
            let error = std::io::Error::other("it switched protocols unasked");
            return Err(Refusal::no_response(&connection.place(), &error));
        }
        Ok((response, lease))
    };
    match attempt.await {
        Ok((response, lease)) => {
            drop(target);
            Ok((response, Exchange { route: route.clone(), request: underway, _lease: lease }))
        }
        Err(refusal) => {
            connection.refuse(Some(record), &refusal).written().await;
            Err(refusal)
        }
    }
}

fn target_of(uri: &Uri) -> Result<Target<'_>, Denial> {
    Target::parse(uri.path_and_query().map_or("", |target| target.as_str()))
}

fn describe<'a>(
    route: &Route,
    method: &'a Method,
    uri: &'a Uri,
    target: &'a Result<Target, Denial>,
) -> records::Request<'a> {
    let path = target.as_ref().map_or(uri.path(), Target::path);
    records::Request { method: method.as_str(), scheme: scheme(route).0, path }
}

/// The scheme and its default port.
fn scheme(route: &Route) -> (&'static str, u16) {
    if route.is_tls { ("https", HTTPS_PORT) } else { ("http", HTTP_PORT) }
}

/// Refuses a request that a server could take to be for another host, or to end elsewhere than hyper does.
fn check_envelope(route: &Route, head: &Parts) -> Result<(), Refusal> {
    let connection = &route.connection;
    if head.method.as_str().eq_ignore_ascii_case("CONNECT") {
        return Err(Refusal::connect_method(&connection.place()));
    }
    let (scheme, default_port) = scheme(route);
    let mut hosts = head.headers.get_all(header::HOST).iter();
    let host_agrees = match (hosts.next(), hosts.next()) {
        (Some(host), None) => connection.is_at(host.as_bytes(), default_port),
        (None, _) => {
            head.version == Version::HTTP_10 || (head.version == Version::HTTP_2 && head.uri.authority().is_some())
        }
        (Some(_), Some(_)) => false,
    };
    let url_agrees = head.uri.authority().is_none_or(|authority| {
        head.uri.scheme_str() == Some(scheme) && connection.is_at(authority.as_str().as_bytes(), default_port)
    });
    if !(host_agrees && url_agrees) {
        return Err(Refusal::host_disagrees(&connection.place()));
    }
    let mut codings = head.headers.get_all(header::TRANSFER_ENCODING).iter();
    if codings
        .next()
        .is_some_and(|first| !first.as_bytes().eq_ignore_ascii_case(b"chunked") || codings.next().is_some())
    {
        return Err(Refusal::transfer_coding(&connection.place()));
    }
    Ok(())
}

/// Gives the head the judged target, a host, and no hop-by-hop headers but the wish for trailers.
fn rewrite(route: &Route, head: &mut Parts, target: &Target) -> Result<(), Refusal> {
    let malformed = || Refusal::not_http(&route.connection.place());
    // Only escapes can differ in case alone, and a signature may cover them as written.
    if head.uri.path_and_query().is_none_or(|written| !written.as_str().eq_ignore_ascii_case(target.as_str())) {
        let mut url = std::mem::take(&mut head.uri).into_parts();
        url.path_and_query = Some(target.as_str().try_into().map_err(|_| malformed())?);
        head.uri = Uri::from_parts(url).map_err(|_| malformed())?;
    }
    let takes_trailers = head.headers.get(header::TE).is_some_and(|te| te.as_bytes().eq_ignore_ascii_case(b"trailers"));
    hops::strip(&mut head.headers);
    if takes_trailers {
        head.headers.insert(header::TE, HeaderValue::from_static("trailers"));
        head.headers.insert(header::CONNECTION, HeaderValue::from_static("te"));
    }
    if head.version == Version::HTTP_10 {
        let host = HeaderValue::try_from(route.connection.place()).map_err(|_| malformed())?;
        head.headers.entry(header::HOST).or_insert(host);
    }
    Ok(())
}

fn stage<'a>(
    route: &'a Route,
    request: records::Request,
    allowed: &Allowed,
    credential: Option<&str>,
) -> StagedPermit<'a> {
    let audited = allowed.audited().cloned().map(Refusal::from);
    let decision = Decision {
        verdict: if audited.is_some() { Verdict::Audited } else { Verdict::Allowed },
        request: Some(request),
        rule: Some(allowed.rule()),
        credential,
        reason: audited.as_ref().map(Refusal::reason),
    };
    route.connection.supervisor.recorder.allow(&route.connection.standing.subject.borrow(), decision)
}

//! Judges one request in the form in which it will be forwarded, records it, and forwards it.

use config::{Allowed, Target};
use http::header::{self, HeaderValue};
use http::request::Parts;
use http::{Request, Response, StatusCode, Uri, Version};
use hyper::body::Incoming;
use records::{Decision, Verdict};

use super::hops;
use crate::connection::{HTTP_PORT, HTTPS_PORT};
use crate::credentials::Outgoing;
use crate::recorder::StagedPermit;
use crate::refusal::Refusal;
use crate::upstream::{Lease, Route};

/// A refusal has been recorded by the time that it is returned.
pub async fn forward(route: &Route<'_>, request: Request<Incoming>) -> Result<(Response<Incoming>, Lease), Refusal> {
    let connection = route.connection;
    let (mut head, body) = request.into_parts();
    let (method, uri) = (head.method.clone(), head.uri.clone());
    let target = Target::parse(uri.path_and_query().map_or("", |target| target.as_str()));
    let path = target.as_ref().map_or(uri.path(), Target::path);
    let record = records::Request { method: method.as_str(), scheme: scheme(route).0, path };

    let attempt = async {
        check_envelope(route, &head)?;
        let target = target.as_ref().map_err(Clone::clone)?;
        let allowed = route.grant.request(record.method, target)?;
        rewrite(route, &mut head, target)?;

        let (host, port) = (&connection.host, connection.port);
        let outgoing = Outgoing { is_tls: route.is_tls, method: record.method, host, port, target };
        let credential = connection.supervisor.credentials.inject(&outgoing, &mut head.headers);
        let permit = stage(route, record, &allowed, credential.as_deref()).written().await?;

        let (response, lease) = route.send(permit, Request::from_parts(head, body)).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let error = std::io::Error::other("it switched protocols unasked");
            return Err(Refusal::no_response(&connection.place(), &error));
        }
        Ok((response, lease))
    };
    let outcome = attempt.await;
    if let Err(refusal) = &outcome {
        connection.refuse(Some(record), refusal).written().await;
    }
    outcome
}

/// The scheme and its default port.
fn scheme(route: &Route) -> (&'static str, u16) {
    if route.is_tls { ("https", HTTPS_PORT) } else { ("http", HTTP_PORT) }
}

/// Refuses a request that a server could take to be for another host, or to end elsewhere than hyper does.
fn check_envelope(route: &Route, head: &Parts) -> Result<(), Refusal> {
    let connection = route.connection;
    if head.method.as_str().eq_ignore_ascii_case("CONNECT") {
        return Err(Refusal::connect_method(&connection.place()));
    }
    let (scheme, default_port) = scheme(route);
    let mut hosts = head.headers.get_all(header::HOST).iter();
    let host_agrees = match (hosts.next(), hosts.next()) {
        (Some(host), None) => connection.is_at(host.as_bytes(), default_port),
        (None, _) => head.version == Version::HTTP_10,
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

/// Makes the head that of the next hop: HTTP/1.1, the judged target, and no hop-by-hop headers.
fn rewrite(route: &Route, head: &mut Parts, target: &Target) -> Result<(), Refusal> {
    let malformed = || Refusal::not_http(&route.connection.place());
    if head.uri.authority().is_some() || head.uri.path() != target.path() {
        head.uri = Uri::try_from(target.as_str()).map_err(|_| malformed())?;
    }
    hops::strip(&mut head.headers);
    if std::mem::replace(&mut head.version, Version::HTTP_11) == Version::HTTP_10 {
        let host = HeaderValue::try_from(route.connection.place()).map_err(|_| malformed())?;
        head.headers.entry(header::HOST).or_insert(host);
    }
    Ok(())
}

fn stage<'a>(
    route: &Route<'a>,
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
    route.connection.supervisor.recorder.allow(&route.connection.subject, decision)
}

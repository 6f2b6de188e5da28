//! Judges one request in the form in which it will be forwarded, records it, and forwards it.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use config::{Allowed, Dialect, Grant, Ruling, Target};
use http::header::{self, HeaderName, HeaderValue};
use http::request::Parts;
use http::{Request, Response, StatusCode, Uri, Version};
use hyper::body::{Body, Incoming};
use records::{Decision, Parent, Verdict};

use super::tools::Sieve;
use super::{body, hops, secrets, upgrade};
use crate::budget::Meter;
use crate::connection::{Connection, HTTP_PORT, HTTPS_PORT};
use crate::recorder::StagedPermit;
use crate::refusal::Refusal;
use crate::scrub::{Asked, Scrub};
use crate::sigv4::Signer;
use crate::standing::Underway;
use crate::upstream::{Lease, Route, Upload};
use crate::vigil::Event;

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

/// A request whose response is under way.
pub struct Exchange {
    pub route: Rc<Route>,
    pub request: Rc<Underway>,
    /// For a response that may list MCP tools.
    pub sieve: Option<Box<Sieve>>,
    /// For a response from a server that knows a secret.
    pub scrub: Option<Box<Scrub>>,
    meter: Option<Rc<Meter>>,
    _lease: Lease,
}

impl Exchange {
    pub fn record(&self, refusal: &Refusal) {
        let (Underway { method, uri, .. }, target) = (&*self.request, self.request.target());
        let record = describe(&self.route, method.as_str(), target.as_ref().map_or(uri.path(), Target::path));
        self.request.trace.get().inspect(|trace| trace.has_failed.set(true));
        self.route.connection.refuse(Some(record), refusal);
    }
}

/// A body can run out of budget after its response has begun.
impl Drop for Exchange {
    fn drop(&mut self) {
        self.meter.as_ref().and_then(|meter| meter.refusal.get()).inspect(|refusal| self.record(refusal));
    }
}

/// A refusal has been recorded by the time that it is returned, and `dialect` then says how to word it.
pub async fn forward(
    route: &Rc<Route>,
    request: Request<Incoming>,
    is_awaited: Option<Rc<Cell<bool>>>,
    dialect: &mut Dialect,
) -> Result<(Response<Incoming>, Exchange), Refusal> {
    let connection = &route.connection;
    let (mut head, body) = request.into_parts();
    let upgrades = upgrade::is_websocket(&head, !body.is_end_stream());
    let is_verbatim = !connection.reads_paths();
    let (method, uri) = (head.method.clone(), head.uri.clone());
    let underway = Rc::new(Underway {
        method,
        uri,
        is_verbatim,
        upgrades,
        evidence: OnceCell::new(),
        begun: Default::default(),
        trace: OnceCell::new(),
    });
    let (target, mut upload, mut operation) = (underway.target(), Upload::from(body), None);
    upload.is_awaited = is_awaited;
    let record = describe(route, underway.method.as_str(), target.as_ref().map_or(underway.uri.path(), Target::path));
    let parent = head.headers.get(TRACEPARENT).and_then(|header| Parent::parse(header.as_bytes()));
    let record = records::Request { has_query: head.uri.query().is_some(), upgrades, parent, ..record };

    let attempt = async {
        check_envelope(route, &head)?;
        connection.supervisor.memory.admit()?;
        let target = target.as_ref().map_err(Clone::clone)?;
        let judged = config::Request { method: record.method, target, headers: &head.headers, upgrades };
        let grant = read_enough(connection, judged, &mut upload).await?;
        let Ruling { verdict, operation: named, dialect: spoken, is_plain, may_list_tools } =
            grant.ruling(judged, &upload.read);
        (operation, *dialect) = (named, spoken);
        let allowed = verdict?;
        let meter = Meter::open(
            &connection.supervisor.ledger,
            allowed.budgets(),
            allowed.requests(),
            upload.size_hint().lower(),
        )?;
        upload.meter.clone_from(&meter);
        if !is_plain {
            underway.evidence.get_or_init(|| Box::new((head.headers.clone(), upload.read.clone())));
        }
        connection.follow(&underway);

        // The messages of a WebSocket would escape rules on bodies.
        let protocol = upgrade::allowed(route, &grant, &head, upgrades && is_plain);
        rewrite(route, &mut head, (!is_verbatim).then_some(target))?;
        if let Some(protocol) = &protocol {
            upgrade::restore(&mut head.headers, protocol.clone());
            // What follows a switch that no rule has seen is a tunnel again.
            connection.standing.is_inspected.update(|is_inspected| is_inspected && (grant.inspects() || route.is_tls));
        }
        if may_list_tools {
            head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }

        let credentials = &connection.supervisor.credentials;
        let asked = connection.is_scrubbed().then(|| Asked::new(&credentials.scrubber(), &mut head));
        let outgoing = route.outgoing(record.method, target);
        let mut credential = secrets::inject(connection, &outgoing, &mut head, &mut upload).await?;
        let signer = Signer::choose(credentials, &grant, &outgoing, &head)?;
        if let Some(signer) = &signer {
            signer.keep_key(&grant, &outgoing, &underway.uri, &mut head)?;
            Box::pin(signer.sign(&mut head, &mut upload)).await?;
            credential = Some(credential.map_or(signer.name().into(), |others| others + "," + signer.name()));
        }
        let is_verbatim = is_verbatim || (signer.is_some() && head.uri.path() == underway.uri.path());
        // Parameters are left out like the query, as their values may be secret.
        let path = Some(underway.uri.path()).filter(|path| is_verbatim && !path.contains(';')).unwrap_or(record.path);
        let record = records::Request { operation: operation.as_deref(), path, ..record };
        let mut staged = stage(route, record, &allowed, credential.as_deref());
        upload.trace = Some(underway.trace.get_or_init(|| staged.trace(Some(&connection.trace))).clone());
        let permit = staged.written().await?;

        connection.supervisor.vigil.note(Event::Request);
        let sent = route.send(permit, Request::from_parts(head, std::mem::take(&mut upload))).await;
        connection.supervisor.vigil.note(Event::Response);
        if let Some(refusal) = meter.as_ref().and_then(|meter| meter.refusal.get()) {
            return Err(refusal.clone());
        }
        let (mut response, lease) = sent.map_err(|refusal| connection.scrubbed(refusal))?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS
            && !upgrade::is_agreed(protocol.as_ref(), response.headers())
        {
            let error = std::io::Error::other("it switched protocols unasked");
            return Err(Refusal::no_response(&connection.place(), &error));
        }
        let scrub = match asked {
            Some(asked) => asked.answered(credentials, &mut response).await,
            None => Ok(None),
        };
        let scrub = scrub.map_err(|fault| connection.scrubbed(fault.refusal(&connection.place())))?;
        let sieve = if may_list_tools { sieve(connection, &mut response)? } else { None };
        Ok((response, Exchange { route: route.clone(), request: underway.clone(), sieve, scrub, meter, _lease: lease }))
    };
    let outcome = attempt.await;
    if let Some(trace) = underway.trace.get() {
        trace.status.set(Some(outcome.as_ref().map_or_else(|refusal| refusal.status, |it| it.0.status()).as_u16()));
    }
    if let Err(refusal) = &outcome {
        let record = records::Request { operation: operation.as_deref(), ..record };
        connection.refuse(Some(record), refusal).written().await;
        if dialect.sends_first() && refusal.status == StatusCode::FORBIDDEN {
            body::discard(&mut upload).await;
        }
        upload.note_end();
    }
    outcome
}

/// The grant in force once as much of the body has been read as that very grant needs.
async fn read_enough(
    connection: &Connection,
    request: config::Request<'_>,
    upload: &mut Upload,
) -> Result<Grant, Refusal> {
    loop {
        let grant = connection.grant()?;
        let Some(mut appetite) = grant.appetite(request) else { return Ok(grant) };
        if upload.rest.is_none() || appetite.is_sated(&upload.read) {
            return Ok(grant);
        }
        Box::pin(body::read(upload, move |read| appetite.is_sated(read)))
            .await
            .map_err(|error| Refusal::request_cut(&connection.place(), &error))?;
    }
}

fn sieve(connection: &Connection, response: &mut Response<Incoming>) -> Result<Option<Box<Sieve>>, Refusal> {
    let Some(sieve) = Sieve::of(response.headers()) else { return Ok(None) };
    if response.headers().get_all(header::CONTENT_ENCODING).iter().any(|coding| coding != "identity") {
        return Err(Refusal::unreadable_tools(&connection.place()));
    }
    response.headers_mut().remove(header::CONTENT_LENGTH);
    Ok(Some(sieve.into()))
}

pub fn describe<'a>(route: &Route, method: &'a str, path: &'a str) -> records::Request<'a> {
    records::Request { method, scheme: scheme(route).0, path, ..Default::default() }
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

/// Gives the head the judged target if one is given, a host, and no hop-by-hop headers but the wish for trailers.
fn rewrite(route: &Route, head: &mut Parts, target: Option<&Target>) -> Result<(), Refusal> {
    let malformed = || Refusal::not_http(&route.connection.place());
    // Only escapes can differ in case alone, and a signature may cover them as written.
    if let Some(target) = target
        && head.uri.path_and_query().is_none_or(|written| !written.as_str().eq_ignore_ascii_case(target.as_str()))
    {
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

pub fn stage<'a>(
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
        other_rules: allowed.rules(),
        credential,
        reason: audited.as_ref().map(Refusal::reason),
    };
    route.connection.supervisor.recorder.allow(&route.connection.standing.subject.borrow(), decision)
}

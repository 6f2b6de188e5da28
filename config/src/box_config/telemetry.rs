//! `[telemetry.LABEL]`: where a box's records are sent.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};

use bytesize::ByteSize;
use http::{HeaderName, HeaderValue, Uri};
use serde::Deserialize;
use toml::Spanned;
use toml::de::DeTable;

use super::schema::{Source, Text};
use super::{SecretSource, credential::header, file_path, upstream::split_url};
use crate::{Error, name, text::clip};

/// Where the workload of a box with targets sends its own signals. A collector of its own finds 4317 and 4318 free.
pub const RECEIVER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 53), 14318);
const VARIABLES: [&str; 3] =
    ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_PROTOCOL"];
/// Each takes three threads, of the few that a box's parts may have.
const MAX_TARGETS: usize = 6;
const DEFAULT_FILE_BYTES: u64 = 1 << 30;

/// One `[telemetry.LABEL]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Telemetry {
    /// Never empty.
    pub include: Vec<Include>,
    /// `kind`, with the keys that go with it.
    pub sink: Sink,
}

/// A class of records that a target may do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Include {
    /// What was denied or audited, and findings.
    Deny,
    /// What was allowed, and programs started.
    Permit,
    /// The workload's spans, and control records.
    Trace,
}

/// What takes a target's records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sink {
    /// `kind = "file"`.
    File {
        /// Starts with `/` or `~/`.
        path: String,
        /// The size at which it is rotated; 0 for never.
        max_bytes: u64,
    },
    /// `kind = "otlp"`.
    Otlp(Collector),
}

/// A receiver of OTLP.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collector {
    /// Where logs, traces and metrics are posted; one at least.
    pub urls: [Option<String>; 3],
    /// `protocol = "grpc"`.
    pub is_grpc: bool,
    /// `compression = "gzip"`.
    pub is_gzip: bool,
    /// `secret`, and the `header` that carries it.
    pub secret: Option<(SecretSource, String)>,
    /// Further headers, which are not secret.
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [telemetry.siem]")]
pub(super) struct Table {
    kind: Kind,
    destination: Option<Text>,
    include: Option<Spanned<Vec<Spanned<Include>>>>,
    max_size: Option<Text>,
    logs_destination: Option<Text>,
    traces_destination: Option<Text>,
    metrics_destination: Option<Text>,
    protocol: Option<Spanned<Protocol>>,
    compression: Option<Spanned<Compression>>,
    secret: Option<Text>,
    header: Option<Text>,
    headers: Option<Spanned<BTreeMap<Text, Text>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    File,
    Otlp,
}

#[derive(Deserialize, PartialEq)]
enum Protocol {
    #[serde(rename = "http/protobuf")]
    Http,
    #[serde(rename = "grpc")]
    Grpc,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Compression {
    Gzip,
    None,
}

pub(super) fn compile(source: Source, tables: &BTreeMap<Text, Table>) -> Result<BTreeMap<String, Telemetry>, Error> {
    if let Some(extra) = tables.keys().nth(MAX_TARGETS) {
        return Err(source.error(extra, format!("a box may have {MAX_TARGETS} targets; let a collector fan out")));
    }
    let compile = |(label, table): (&Text, &Table)| {
        name::check("target", label.get_ref()).map_err(|why| source.error(label, why))?;
        let sink = match table.kind {
            Kind::File => file(source, label, table),
            Kind::Otlp => collector(source, label, table).map(Sink::Otlp),
        };
        let target = sink.and_then(|sink| Ok(Telemetry { include: include(source, table)?, sink }));
        Ok((label.get_ref().clone(), target.map_err(|error| naming(label.get_ref(), error))?))
    };
    tables.iter().map(compile).collect()
}

/// The variables that lead the workload's SDK to [`RECEIVER`], if there is one.
pub(super) fn variables(
    source: Source,
    env: &BTreeMap<Text, Text>,
    has_targets: bool,
) -> Result<BTreeMap<String, String>, Error> {
    if let Some(name) = env.keys().find(|name| VARIABLES.contains(&name.get_ref().as_str())) {
        let fix = "remove it from [agent.env], and name the collector in a table such as [telemetry.siem]";
        return Err(source.error(name, format!("`{name}` is the box's own to set; {fix}")));
    }
    let values = [format!("http://{RECEIVER}"), format!("http://{RECEIVER}/v1/traces"), "http/protobuf".into()];
    Ok(VARIABLES.map(String::from).into_iter().zip(values).filter(|_| has_targets).collect())
}

/// Names the target in which the parser found `error`, at `offset`.
pub(super) fn place(text: &str, offset: usize, error: Error) -> Error {
    let Ok(file) = DeTable::parse(text) else { return error };
    let targets = file.get_ref().get("telemetry").and_then(|targets| targets.get_ref().as_table());
    let holder = targets.into_iter().flatten().find(|(_, table)| {
        let entries = table.get_ref().as_table().into_iter().flatten();
        entries.flat_map(|(key, value)| [key.span(), value.span()]).chain([table.span()]).any(|at| at.contains(&offset))
    });
    holder.into_iter().fold(error, |error, (label, _)| naming(label.get_ref(), error))
}

fn naming(label: &str, error: Error) -> Error {
    Error::new(error.line, error.column, format!("{} (in [telemetry.{}])", error.message, clip(label)))
}

fn include(source: Source, table: &Table) -> Result<Vec<Include>, Error> {
    let Some(list) = &table.include else { return Ok(vec![Include::Deny, Include::Permit, Include::Trace]) };
    let mut classes = Vec::new();
    for class in list.get_ref() {
        if classes.contains(class.get_ref()) {
            return Err(source.error(class, "`include` lists this twice; remove one"));
        }
        classes.push(*class.get_ref());
    }
    match classes.is_empty() {
        true => Err(source.error(list, "`include` is empty; list `deny`, `permit` or `trace`, or remove the key")),
        false => Ok(classes),
    }
}

fn file(source: Source, label: &Text, table: &Table) -> Result<Sink, Error> {
    let Table { logs_destination, traces_destination, metrics_destination, secret, header, .. } = table;
    let texts = [logs_destination, traces_destination, metrics_destination, secret, header].into_iter().flatten();
    let mut strays = (texts.map(Spanned::span))
        .chain(table.protocol.iter().map(Spanned::span))
        .chain(table.compression.iter().map(Spanned::span))
        .chain(table.headers.iter().map(Spanned::span));
    if let Some(stray) = strays.next() {
        return Err(Error::at_offset(source.0, stray.start, "this is for `kind = \"otlp\"`; remove it"));
    }
    let path = table.destination.as_ref().ok_or_else(|| source.error(label, "add `destination`, the file's path"))?;
    let size = |text: &Text| {
        let size = text.get_ref().trim().parse::<ByteSize>();
        size.map(|size| size.0).map_err(|_| source.error(text, "write `max_size` as a size, such as `100 MiB`"))
    };
    let max_bytes = table.max_size.as_ref().map_or(Ok(DEFAULT_FILE_BYTES), size)?;
    Ok(Sink::File { path: file_path(source, path)?, max_bytes })
}

fn collector(source: Source, label: &Text, table: &Table) -> Result<Collector, Error> {
    if let Some(stray) = &table.max_size {
        return Err(source.error(stray, "this is for `kind = \"file\"`; remove it"));
    }
    if let (Some(stray), None) = (&table.header, &table.secret) {
        return Err(source.error(stray, "this does nothing without `secret`; add that, or remove this"));
    }
    let is_grpc = table.protocol.as_ref().is_some_and(|protocol| *protocol.get_ref() == Protocol::Grpc);
    let signals = [
        (&table.logs_destination, "/v1/logs", "logs.v1.LogsService"),
        (&table.traces_destination, "/v1/traces", "trace.v1.TraceService"),
        (&table.metrics_destination, "/v1/metrics", "metrics.v1.MetricsService"),
    ];
    let base = table.destination.as_ref().map(|text| url(source, text, table, is_grpc)).transpose()?;
    if let (Some(base), Some(text)) = (base, &table.destination)
        && let Some((_, path, _)) = signals.iter().find(|(_, path, _)| base.trim_end_matches('/').ends_with(path))
    {
        let key = format!("{}_destination", &path["/v1/".len()..]);
        return Err(source.error(text, format!("`{path}` is added to `destination`; remove it, or use `{key}`")));
    }
    let mut urls = [None, None, None];
    for (slot, (own, path, service)) in urls.iter_mut().zip(signals) {
        let own = own.as_ref().map(|text| url(source, text, table, is_grpc)).transpose()?;
        let path = if is_grpc { &format!("/opentelemetry.proto.collector.{service}/Export") } else { path };
        *slot = match own {
            Some(own) if !is_grpc => Some(own.to_owned()),
            own => own.or(base).map(|base| [base.trim_end_matches('/'), path].concat()),
        };
    }
    if urls.iter().all(Option::is_none) {
        return Err(source.error(label, "add `destination`, such as `https://collector.example.com:4318`"));
    }
    let carrier = table.header.as_ref().map_or(Ok("authorization".into()), |text| header(source, text))?;
    let secret = table.secret.as_ref().map(|text| SecretSource::compile(source, text)).transpose()?;
    let pair = |(name, value): (&Text, &Text)| {
        let parsed = header(source, name)?.parse().map_err(|why| source.error(name, why))?;
        Ok((parsed, value.get_ref().parse().map_err(|_| source.error(value, "a header's value is one line of text"))?))
    };
    Ok(Collector {
        urls,
        is_grpc,
        is_gzip: table.compression.as_ref().is_none_or(|kind| *kind.get_ref() == Compression::Gzip),
        secret: secret.map(|secret| (secret, carrier)),
        headers: table.headers.iter().flat_map(Spanned::get_ref).map(pair).collect::<Result<_, Error>>()?,
    })
}

/// It may hold a password, so no message repeats it.
fn url<'a>(source: Source, text: &'a Text, table: &Table, is_grpc: bool) -> Result<&'a str, Error> {
    let url = text.get_ref().trim();
    let parts = url.parse::<Uri>().ok().filter(|_| !url.contains(['@', '?', '#'])).and_then(|uri| {
        let origin = split_url(&format!("{}://{}", uri.scheme_str()?, uri.authority()?))?;
        Some((origin, uri.path() == "/"))
    });
    let fault = match parts {
        None => "write this as `https://HOST[:PORT][/PATH]` or `http://...`, with no user, password or query",
        Some((_, false)) if is_grpc => "gRPC takes no path; write `https://HOST:PORT` or `http://HOST:PORT`",
        Some(((host, _, false), _)) if table.secret.is_some() && !host.is_loopback() => {
            "`secret` would cross the network in the clear; use `https://`"
        }
        _ => return Ok(url),
    };
    Err(source.error(text, fault))
}

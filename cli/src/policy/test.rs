//! `agent-box policy test`: tries a request against a policy.

use std::fs::File;
use std::io::Read;
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use config::model::WEBSOCKET_TEXT as TEXT;
use config::{Denial, Host, Policy, RunAs, printable};
use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use http::{Method, Uri};
use keeper::load;
use prover::{Attempt, Form, Load, Passed, Place, Privilege, Refused, Sent, WEBSOCKET_BINARY as BINARY};

const DENIED: u8 = 1;
/// More than any rule reads.
const MAX_READ_BYTES: u64 = 32 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The policy
    file: PathBuf,
    /// The program's real path in the container; repeat for each of its ancestors
    #[arg(long = "binary", value_name = "PATH")]
    programs: Vec<String>,
    /// The SHA-256 of the first --binary; repeat for the next
    #[arg(long = "sha256", value_name = "HEX")]
    digests: Vec<String>,
    /// The request's body or the WebSocket's message, or @FILE
    #[arg(long, short)]
    data: Option<String>,
    /// A header, as 'NAME: VALUE'; with --data, Content-Type is application/json unless given
    #[arg(long = "header", short = 'H', value_name = "HEADER")]
    headers: Vec<String>,
    /// Add spaces to --data, up to this length
    #[arg(long, value_name = "BYTES", requires = "data", value_parser = clap::value_parser!(u64).range(..=MAX_READ_BYTES))]
    pad_to: Option<u64>,
    /// The address that the URL's host resolves to
    #[arg(long, value_name = "IP")]
    address: Option<IpAddr>,
    /// Judge expiry as of this time, such as 2030-01-31T18:00:00Z
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_rfc3339)]
    at: Option<SystemTime>,
    /// Ask whether the budgets have room for so many of this request within --per
    #[arg(long, value_name = "COUNT", requires = "per")]
    requests: Option<u64>,
    /// A period, such as 1m
    #[arg(long, value_name = "PERIOD", requires = "requests", value_parser = humantime::parse_duration)]
    per: Option<Duration>,
    /// Ask whether the budgets have room for so many bytes in requests like this
    #[arg(long, value_name = "BYTES")]
    upload_bytes: Option<u64>,
    /// The path of READ or WRITE is the working directory
    #[arg(long)]
    workdir: bool,
    /// The path of READ or WRITE is the home, or a writable mount
    #[arg(long, conflicts_with = "workdir")]
    mount: bool,
    /// An HTTP method, such as GET; WEBSOCKET_TEXT or WEBSOCKET_BINARY for a message to a wss:// URL; CONNECT for a
    /// tcp:// URL; or without --binary, READ PATH, WRITE PATH, USER WHO, GROUP WHO or LANDLOCK absent
    method: String,
    /// https://HOST[:PORT]/PATH, the same with http://, wss:// or ws://, or tcp://HOST:PORT
    url: String,
}

pub fn run(args: &Args) -> Result<(ExitCode, String)> {
    let (text, now) = load(&args.file, Policy::parse)?;
    let policy = args.at.map_or(Ok(now), |time| Policy::parse_at(&text, time))?;
    let verdict = match privilege(args)? {
        Some(privilege) if privilege.is_within(&policy) => {
            Ok(printable(&format!("allowed: the workload may {privilege}")))
        }
        Some(privilege) => Err(printable(&format!("the workload may not {privilege}"))),
        None => {
            let requests = args.requests.zip(args.per).map(|(count, period)| Load::Requests(count, period));
            let loads = Vec::from_iter(requests.into_iter().chain(args.upload_bytes.map(Load::Bytes)));
            judge(&policy, &attempt(args)?, &loads)
        }
    };
    Ok(verdict.map_or_else(|why| (ExitCode::from(DENIED), format!("denied: {why}")), |how| (ExitCode::SUCCESS, how)))
}

fn judge(policy: &Policy, attempt: &Attempt, loads: &[Load]) -> Result<String, String> {
    let explain = |denial: &Denial| format!("{denial}\nfix: {}", denial.fix());
    let Passed { rule, is_inspected, audited, budgets, requests } =
        attempt.judge(policy).map_err(|refused| match refused {
            Refused::Denied(denial) => explain(&denial),
            other => other.to_string(),
        })?;
    for load in loads.iter().filter(|load| requests > 0 || matches!(load, Load::Bytes(_))) {
        let each = if matches!(load, Load::Bytes(_)) { 1 } else { requests as u64 };
        let is_over = |most: u64| load.amount().saturating_mul(each) > most;
        if let Some(budget) = budgets.iter().find(|budget| load.most_under(budget).is_some_and(is_over)) {
            return Err(printable(&format!("the budget of rule {} has no room for {load}", budget.rule)));
        }
    }
    let name = policy.rule_name(&rule).filter(|name| *name != rule).map(|name| format!(" ({name})"));
    let how = match audited {
        Some(denial) => format!(", which only audits; if enforced, {}", explain(&denial)),
        None if is_inspected => String::new(),
        None => ", which has no request rules".into(),
    };
    Ok(printable(&format!("allowed by rule {rule}{}", name.unwrap_or_default())) + &how)
}

/// What is asked, if that is not about the network.
fn privilege(Args { programs, method, url: object, workdir, mount, .. }: &Args) -> Result<Option<Privilege>> {
    let path = || {
        let path = PathBuf::from(object);
        ensure!(path.is_absolute() && !path.iter().any(|part| part == ".."), "write an absolute path without `..`");
        Ok(path)
    };
    let who = || match &*object.to_ascii_lowercase() {
        "default" => Ok(None),
        "root" | "0" => Ok(Some(RunAs::Root)),
        "sandbox" => Ok(Some(RunAs::Sandbox)),
        id => id.parse().map(|id| Some(RunAs::Id(id))).context("write `root`, `sandbox`, `default` or a number"),
    };
    let place = [(*workdir, Place::Workdir), (*mount, Place::Mount)].into_iter().find(|(is_given, _)| *is_given);
    Ok(Some(match &*method.to_ascii_uppercase() {
        _ if object.contains("://") && !programs.is_empty() => return Ok(None),
        "READ" if place.is_none() => Privilege::Read(path()?),
        "READ" | "WRITE" => Privilege::Write(path()?, place.map_or(Place::Other, |(_, place)| place)),
        "USER" => Privilege::User(who()?),
        "GROUP" => Privilege::Group(who()?),
        "LANDLOCK" if object == "absent" => Privilege::NoLandlock,
        "LANDLOCK" => bail!("write `LANDLOCK absent`"),
        _ => return Ok(None),
    }))
}

fn attempt(Args { programs, digests, data, pad_to, headers, address, method, url, .. }: &Args) -> Result<Attempt> {
    ensure!(!programs.is_empty(), "give --binary, with the real path of the program that connects");
    if let Some(program) = programs.iter().find(|program| !program.starts_with('/')) {
        bail!("--binary {program} is not absolute; give the program's real path in the container");
    }
    ensure!(method.parse::<Method>().is_ok(), "`{method}` is not a method; write one such as GET");
    let (host, port, target) = split_url(url)?;
    let digests = digests.iter().map(|digest| Ok(Some(hex::FromHex::from_hex(digest)?))).collect::<Result<Vec<_>>>();
    let digests = digests.context("--sha256 takes the 64 hex digits that sha256sum prints")?;
    let (headers, body) = (header_map(headers, data.is_some())?, body(data.as_deref().unwrap_or_default())?);
    let upgrades = url.get(..2).is_some_and(|scheme| scheme.eq_ignore_ascii_case("ws"));
    let method = method.to_ascii_uppercase();
    let (method, form) = match (&*method, upgrades) {
        (TEXT, true) => ("GET".into(), Form::Text),
        (BINARY, true) => ("GET".into(), Form::Binary),
        ("GET", true) => (method, Form::Upgrade),
        (_, true) => bail!("a WebSocket has the methods GET, {TEXT} and {BINARY}"),
        (TEXT | BINARY, false) => bail!("{method} needs a wss:// or ws:// URL"),
        (_, false) => (method, Form::Request),
    };
    let padded_to = pad_to.unwrap_or_default() as usize;
    let sent = target.map(|target| Sent { method, target, headers, form, body, padded_to });
    Ok(Attempt { programs: programs.clone(), digests, host, port, address: *address, time: None, sent })
}

fn header_map(lines: &[String], has_body: bool) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for line in lines {
        let parsed = line.split_once(':').and_then(|(name, value)| {
            Some((name.parse::<HeaderName>().ok()?, value.trim().parse::<HeaderValue>().ok()?))
        });
        let (name, value) = parsed.context("write each --header as 'NAME: VALUE'")?;
        headers.append(name, value);
    }
    if has_body {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
    }
    Ok(headers)
}

fn body(data: &str) -> Result<Vec<u8>> {
    let Some(path) = data.strip_prefix('@') else { return Ok(data.into()) };
    let mut body = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_READ_BYTES).read_to_end(&mut body));
    read.map(|_| body).with_context(|| format!("cannot read {path}"))
}

/// The host, the port and, unless the URL is `tcp://`, the path and query. Errors leave out the URL: it may hold a key.
pub fn split_url(url: &str) -> Result<(Host, u16, Option<String>)> {
    const FORM: &str = "write the URL as https://HOST[:PORT]/PATH, the same with http://, or tcp://HOST:PORT";
    let uri: Uri = url.parse().map_err(|error| anyhow!("{error}; {FORM}"))?;
    let authority = uri.authority().context(FORM)?;
    let default_port = match uri.scheme_str() {
        Some("https" | "wss") => Some(443),
        Some("http" | "ws") => Some(80),
        Some("tcp") => None,
        _ => bail!(FORM),
    };
    let port = if authority.as_str().ends_with(authority.host()) { default_port } else { authority.port_u16() };
    let port = port.filter(|port| *port != 0).context("the URL needs a port from 1 to 65535")?;
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Ok((authority.host().parse()?, port, default_port.map(|_| format!("{}{query}", uri.path()))))
}

//! `agent-box policy test`: tries a request against a policy.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use config::{Denial, Host, Policy, Request, Target, printable};
use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use http::{Method, Uri};
use keeper::load;

const DENIED: u8 = 1;
const TEXT: &str = "WEBSOCKET_TEXT";
/// More than any rule reads.
const MAX_READ_BYTES: u64 = 32 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The policy
    file: PathBuf,
    /// The program's real path in the container; repeat for each of its ancestors
    #[arg(long = "binary", value_name = "PATH", required = true)]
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
    /// An HTTP method, such as GET; WEBSOCKET_TEXT for a message to a wss:// URL; CONNECT for a tcp:// URL
    method: String,
    /// https://HOST[:PORT]/PATH, the same with http://, wss:// or ws://, or tcp://HOST:PORT
    url: String,
}

pub fn run(Args { file, programs, digests, data, headers, method, url }: &Args) -> Result<(ExitCode, String)> {
    let (_, policy) = load(file, Policy::parse)?;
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
    ensure!(upgrades || method != TEXT, "{TEXT} needs a wss:// or ws:// URL");
    ensure!(!upgrades || method == TEXT || method == "GET", "a WebSocket has the methods GET and {TEXT}");

    let explain = |denial: &Denial| format!("{denial}\nfix: {}", denial.fix());
    let denied = |denial| Ok((ExitCode::from(DENIED), format!("denied: {}", explain(&denial))));
    let allowed_by = |rule| match policy.rule_name(rule).filter(|name| *name != rule) {
        Some(name) => printable(&format!("allowed by rule {rule} ({name})")),
        None => printable(&format!("allowed by rule {rule}")),
    };
    let grant = match policy.connect_with_digests(programs, &digests, &host, port) {
        Ok(grant) => grant,
        Err(denial) => return denied(denial),
    };
    if let Host::Ip(address) = host
        && let Err(denial) = grant.check_address(address)
    {
        return denied(denial);
    }
    if !grant.inspects() {
        return Ok((ExitCode::SUCCESS, format!("{}, which has no request rules", allowed_by(grant.rule()))));
    }
    let target = target.with_context(|| format!("rule {} judges requests; give an https:// URL", grant.rule()))?;
    let verbatim = |denial| Target::opaque(&target).filter(|_| !grant.reads_paths()).ok_or(denial);
    let verdict = Target::parse(&target).or_else(verbatim).and_then(|target| {
        let request = Request { method: &method, target: &target, headers: &headers, upgrades };
        if method != TEXT {
            return grant.ruling(request, &body).verdict;
        }
        let opened = grant.ruling(Request { method: "GET", ..request }, &[]).verdict?;
        grant.message_ruling(&target, true, &body).map_or(Ok(opened), |ruling| ruling.verdict)
    });
    match verdict {
        Ok(allowed) => {
            let audit =
                allowed.audited().map(|denial| format!(", which only audits; if enforced, {}", explain(denial)));
            Ok((ExitCode::SUCCESS, format!("{}{}", allowed_by(allowed.rule()), audit.unwrap_or_default())))
        }
        Err(denial) => denied(denial),
    }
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

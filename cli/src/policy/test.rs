//! `agent-box policy test`: tries a request against a policy.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use config::{Denial, Host, Policy, Target, printable};
use http::{Method, Uri};
use keeper::load;

const DENIED: u8 = 1;

#[derive(clap::Args)]
pub struct Args {
    /// The policy
    file: PathBuf,
    /// The program's real path in the container; repeat for each of its ancestors
    #[arg(long = "binary", value_name = "PATH", required = true)]
    programs: Vec<String>,
    /// An HTTP method, such as GET; CONNECT for a tcp:// URL
    method: String,
    /// https://HOST[:PORT]/PATH, the same with http://, or tcp://HOST:PORT
    url: String,
}

pub fn run(Args { file, programs, method, url }: &Args) -> Result<(ExitCode, String)> {
    let (_, policy) = load(file, Policy::parse)?;
    if let Some(program) = programs.iter().find(|program| !program.starts_with('/')) {
        bail!("--binary {program} is not absolute; give the program's real path in the container");
    }
    ensure!(method.parse::<Method>().is_ok(), "`{method}` is not a method; write one such as GET");
    let (host, port, target) = split_url(url)?;

    let explain = |denial: &Denial| format!("{denial}\nfix: {}", denial.fix());
    let denied = |denial| Ok((ExitCode::from(DENIED), format!("denied: {}", explain(&denial))));
    let allowed_by = |rule| match policy.rule_name(rule).filter(|name| *name != rule) {
        Some(name) => printable(&format!("allowed by rule {rule} ({name})")),
        None => printable(&format!("allowed by rule {rule}")),
    };
    let grant = match policy.connect(programs, &host, port) {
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
    match Target::parse(&target).and_then(|target| grant.request(method, &target)) {
        Ok(allowed) => {
            let audit =
                allowed.audited().map(|denial| format!(", which only audits; if enforced, {}", explain(denial)));
            Ok((ExitCode::SUCCESS, format!("{}{}", allowed_by(allowed.rule()), audit.unwrap_or_default())))
        }
        Err(denial) => denied(denial),
    }
}

/// The host, the port and, unless the URL is `tcp://`, the path and query. Errors leave out the URL: it may hold a key.
pub fn split_url(url: &str) -> Result<(Host, u16, Option<String>)> {
    const FORM: &str = "write the URL as https://HOST[:PORT]/PATH, the same with http://, or tcp://HOST:PORT";
    let uri: Uri = url.parse().map_err(|error| anyhow!("{error}; {FORM}"))?;
    let authority = uri.authority().context(FORM)?;
    let default_port = match uri.scheme_str() {
        Some("https") => Some(443),
        Some("http") => Some(80),
        Some("tcp") => None,
        _ => bail!(FORM),
    };
    let port = if authority.as_str().ends_with(authority.host()) { default_port } else { authority.port_u16() };
    let port = port.filter(|port| *port != 0).context("the URL needs a port from 1 to 65535")?;
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Ok((authority.host().parse()?, port, default_port.map(|_| format!("{}{query}", uri.path()))))
}

//! `agent-box policy`: checks a file, and tries a request against a policy.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use config::{BoxConfig, Denial, Host, Policy, Target, printable};
use http::{Method, Uri};
use keeper::load;

const DENIED: u8 = 1;
const BAD_INPUT: u8 = 2;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a policy.yaml or a box.toml: exit 0, or 2 with the line and column of the fault
    Check {
        /// Read as a box.toml if its name ends in .toml, else as a policy
        file: PathBuf,
    },
    /// Say whether a policy allows a request: exit 0 allowed, 1 denied, 2 bad input
    Test {
        /// The policy
        file: PathBuf,
        /// The program's real path in the container; repeat for each of its ancestors
        #[arg(long = "binary", value_name = "PATH", required = true)]
        programs: Vec<String>,
        /// An HTTP method, such as GET; CONNECT for a tcp:// URL
        method: String,
        /// https://HOST[:PORT]/PATH, the same with http://, or tcp://HOST:PORT
        url: String,
    },
}

pub fn run(command: Command) -> ExitCode {
    let outcome = match command {
        Command::Check { file } => check(&file),
        Command::Test { file, programs, method, url } => test(&file, &programs, &method, &url),
    };
    match outcome {
        Ok((code, report)) => {
            // The exit code carries the verdict even when nobody reads the report.
            let _ = writeln!(io::stdout(), "{report}");
            code
        }
        Err(error) => {
            eprintln!("agent-box: {}", printable(&format!("{error:#}")));
            ExitCode::from(BAD_INPUT)
        }
    }
}

fn check(file: &Path) -> Result<(ExitCode, String)> {
    if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        load(file, BoxConfig::parse)?;
    } else {
        load(file, Policy::parse)?;
    }
    Ok((ExitCode::SUCCESS, format!("{}: ok", printable(&file.to_string_lossy()))))
}

fn test(file: &Path, programs: &[String], method: &str, url: &str) -> Result<(ExitCode, String)> {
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
fn split_url(url: &str) -> Result<(Host, u16, Option<String>)> {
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

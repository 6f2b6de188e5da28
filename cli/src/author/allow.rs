//! `agent-box allow`: adds the narrowest rule for a denial or a request to a box's policy.

use std::io::{self, Write};

use anyhow::{Context, Result, bail, ensure};
use config::amend::{self, Access, Outcome, Refusal, Wish};
use config::{BoxName, Policy, Target, printable};
use keeper::Ceiling;

use super::allow_denial::{self, shell_words};
use super::allow_file::PolicyFile;
use super::place::Place;
use crate::policy::split_url;

#[derive(clap::Args)]
#[command(override_usage = "agent-box allow BOX [RECORD]\n       agent-box allow BOX --binary PATH METHOD URL")]
pub struct Args {
    /// The box whose policy.yaml gets the rule
    #[arg(value_name = "BOX")]
    name: BoxName,
    /// A denial's id, as `logs` shows it; the latest denial by default. With --binary, a method such as GET
    #[arg(value_name = "RECORD|METHOD")]
    word: Option<String>,
    /// https://HOST[:PORT]/PATH, the same with http://, or tcp://HOST:PORT after the method CONNECT
    #[arg(requires = "program")]
    url: Option<String>,
    /// The program's real path in the container; for a script, its interpreter's
    #[arg(long = "binary", value_name = "PATH", requires = "url")]
    program: Option<String>,
    /// Print the rule, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    place: Place,
}

pub fn run(args: &Args) -> Result<()> {
    let name = &args.name;
    let paths = args.place.paths(&args.words())?;
    let mut out = io::stdout().lock();
    let wish = match (&args.program, &args.word, &args.url) {
        (Some(program), Some(method), Some(url)) => typed(program, method, url)?,
        _ => allow_denial::wish(&allow_denial::find(&paths, name, args.word.as_deref())?)?,
    };
    let file = PolicyFile::lock(&paths, name)?;
    let path = printable(&file.path.to_string_lossy());
    match amend::allow(&file.text, &wish) {
        Ok(Outcome::Unchanged(rule)) => {
            writeln!(out, "Nothing to add: rule {} in {path} already allows {}", printable(&rule), describe(&wish))?;
        }
        Ok(Outcome::Added(amendment)) => {
            let within = Ceiling::load(&paths)?.check(&Policy::parse(&amendment.text)?);
            within.with_context(|| format!("{path} is unchanged, as the box could not load it with this rule"))?;
            if !args.dry_run {
                file.replace(&amendment.text)?;
            }
            let done = if args.dry_run { "Would add" } else { "Added" };
            write!(out, "{done} to {path}:\n\n{}\n", amendment.rule)?;
            amendment.notes.iter().try_for_each(|note| writeln!(out, "{note}"))?;
        }
        Err(ref refusal @ Refusal::Unproven { ref rule }) => {
            write!(out, "{rule}")?;
            bail!("{refusal}, so {path} is unchanged: paste the lines above under its `network_policies`")
        }
        Err(Refusal::Invalid(error)) => bail!(error.in_file(&file.path)),
        Err(refusal) => bail!(refusal),
    }
    Ok(())
}

impl Args {
    /// The arguments again, for a shell.
    fn words(&self) -> String {
        let mut words = vec!["allow", self.name.as_str()];
        words.extend(self.program.iter().flat_map(|program| ["--binary", program]));
        words.extend(self.word.iter().chain(&self.url).map(String::as_str));
        words.extend(self.dry_run.then_some("--dry-run"));
        shell_words(&words)
    }
}

fn typed(program: &str, method: &str, url: &str) -> Result<Wish> {
    ensure!(program.starts_with('/'), "--binary {program} is not absolute; give its real path in the container");
    let (host, port, target) = split_url(url)?;
    let access = match target {
        Some(target) => Access::Request(method.into(), Target::parse(&target).context("bad URL")?.into_owned()),
        None if method.eq_ignore_ascii_case("CONNECT") => Access::Tunnel,
        None => bail!("a tcp:// URL opens a tunnel, which no method limits: write CONNECT, or give an https:// URL"),
    };
    Ok(Wish { program: program.into(), host, port, access, is_private: false, rule: None })
}

fn describe(Wish { program, host, port, access, .. }: &Wish) -> String {
    let what = match access {
        Access::Request(method, target) => format!("{method} {} on", target.path()),
        Access::Operation(_) => "this operation on".into(),
        Access::Reading | Access::Tunnel => "a connection to".into(),
    };
    printable(&format!("{what} {} by {program}", host.with_port(*port)))
}

//! `box.toml`: the operator's wiring.

mod activity;
mod carrier;
mod command;
mod credential;
mod destination;
mod habits;
mod kubernetes;
pub mod minted;
mod minted_schema;
mod placeholder;
mod records;
mod schema;
mod secrets;
mod source;
mod telemetry;
mod upstream;

use std::{collections::BTreeMap, path::PathBuf};

use toml::Spanned;

pub use activity::Activity;
pub use command::{Commands, SecretCommand};
pub use credential::Credential;
pub use destination::Destination;
pub use habits::Habits;
pub use kubernetes::Kubernetes;
pub use records::Records;
pub use source::SecretSource;
pub use telemetry::{Collector, Include, RECEIVER, Sink, Telemetry};
pub use upstream::{ClientCertificate, Proxy, Upstream};
pub use {credential::Position, placeholder::fill_in};

use crate::{Error, Grant, Host, host::parse_port, name, text, text::clip};
use schema::{Source, Text};

/// A checked `box.toml`. The default is that of an empty file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BoxConfig {
    /// Variables for the workload: `[agent.env]`, and those that announce the [`RECEIVER`].
    pub agent_env: BTreeMap<String, String>,
    /// `[agent.files]`: the text of read-only files, by their path in the container, which starts with `/` or `~/`.
    pub agent_files: BTreeMap<String, String>,
    /// `[credentials.NAME]`.
    pub credentials: BTreeMap<String, Credential>,
    /// `[habits]`.
    pub habits: Habits,
    /// `[commands]`.
    pub commands: Commands,
    /// `[upstream]`.
    pub upstream: Upstream,
    /// `[telemetry.LABEL]`.
    pub telemetry: BTreeMap<String, Telemetry>,
    /// `[records]`.
    pub records: Records,
    /// `[ingress]`.
    pub ingress: Ingress,
    /// `[activity]`.
    pub activity: Activity,
    /// `[kubernetes]`.
    pub kubernetes: Kubernetes,
    /// `[sockets]`.
    pub sockets: Sockets,
    /// `[git] protect = false`: the workload may change a mounted repository's hooks and config.
    pub leaves_git_open: bool,
    /// `[proposals] auto_approve`.
    pub approves_proposals: bool,
}

/// What may reach the workload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ingress {
    /// The workload's ports that the engine's network may reach; each once, and never 0.
    pub ports: Vec<u16>,
}

/// The host's Unix sockets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sockets {
    /// Absolute host paths of those that the workload may reach.
    pub allow: Vec<PathBuf>,
}

impl BoxConfig {
    /// Reads a TOML document.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let source = Source(text::body(text)?);
        let file = source.read().map_err(|error| error.noting_paste(source.0))?;
        let mut config = Self {
            habits: Habits::compile(source, &file.habits)?,
            commands: Commands::compile(source, &file.commands)?,
            upstream: Upstream::compile(source, &file.upstream)?,
            telemetry: telemetry::compile(source, &file.telemetry)?,
            agent_env: telemetry::variables(source, &file.agent.env, !file.telemetry.is_empty())?,
            records: Records::compile(source, &file.records)?,
            ingress: Ingress { ports: ports(source, &file.ingress.ports)? },
            sockets: Sockets {
                allow: file.sockets.allow.iter().map(|text| absolute_path(source, text)).collect::<Result<_, _>>()?,
            },
            activity: file.activity,
            kubernetes: Kubernetes::compile(source, &file.kubernetes)?,
            leaves_git_open: file.git.protect == Some(false),
            approves_proposals: file.proposals.auto_approve,
            ..Self::default()
        };
        for text in file.agent.env.values().chain(file.agent.files.values()) {
            placeholder::check_mentions(source, text, |name| file.credentials.contains_key(name))?;
        }
        for (name, value) in file.agent.env {
            let name = variable(source, &name)?;
            if value.get_ref().contains('\0') {
                return Err(source.error(&value, "a variable cannot hold a NUL character; remove it"));
            }
            config.agent_env.insert(name, value.into_inner());
        }
        for (path, text) in file.agent.files {
            config.agent_files.insert(file_path(source, &path)?, text.into_inner());
        }
        let mut owners = BTreeMap::new();
        for (name, raw) in &file.credentials {
            name::check("credential", name.get_ref()).map_err(|why| source.error(name, why))?;
            let credential = Credential::compile(source, raw)?;
            let uses = [(&raw.env, &config.agent_env, "env"), (&raw.file, &config.agent_files, "files")];
            for (text, table, key) in
                uses.into_iter().filter_map(|(text, table, key)| Some((text.as_ref()?, table, key)))
            {
                let used = text.get_ref();
                if table.contains_key(used) {
                    return Err(source.error(text, format!("`{used}` is also set in [agent.{key}]; remove it there")));
                }
                if let Some(other) = owners.insert(used, name.get_ref()) {
                    return Err(source.error(text, format!("credential `{other}` also uses `{used}`; rename one")));
                }
            }
            if credential.aws().is_some() && credential.env.as_deref() == Some("AWS_ACCESS_KEY_ID") {
                // An SDK wants both halves of a key.
                config.agent_env.entry("AWS_SECRET_ACCESS_KEY".into()).or_insert_with(|| "agentbox".into());
            }
            config.credentials.insert(name.get_ref().clone(), credential);
        }
        Ok(config)
    }

    /// Whether a secret is bound to this host and port. Using it takes terminating TLS.
    pub fn binds_secret(&self, host: &Host, port: u16) -> bool {
        self.credentials.values().any(|credential| credential.binds_host(host, port))
            || self.upstream.certificate_for(host, port).is_some()
    }

    /// What is wrong, and the fix, if `grant` leaves a connection untouched for which a secret is meant.
    pub fn conflict(&self, grant: &Grant, host: &Host, port: u16) -> Option<(String, String)> {
        if grant.forgoes_credentials() {
            return None;
        }
        let setting = if grant.skips_tls() { "tls: skip" } else { grant.is_raw_tcp().then_some("protocol: tcp")? };
        let table = match self.credentials.iter().find(|(_, credential)| credential.binds_host(host, port)) {
            Some((name, _)) => format!("[credentials.{name}]"),
            None => format!("[upstream.client_certificates.{}]", self.upstream.certificate_for(host, port)?),
        };
        let (place, rule) = (host.with_port(port), grant.rule());
        Some((
            format!("{table} cannot be used at {place}, because rule {rule} says `{setting}`"),
            format!("remove `{setting}` from that endpoint in policy.yaml, or the destination from box.toml"),
        ))
    }

    /// Every destination of a credential or a client certificate.
    pub fn destinations(&self) -> impl Iterator<Item = &Destination> {
        let of_certificates = self.upstream.client_certificates.values().flat_map(|own| &own.destinations);
        self.credentials.values().flat_map(|own| &own.destinations).chain(of_certificates)
    }
}

fn variable(source: Source, text: &Text) -> Result<String, Error> {
    let name = text.get_ref();
    if name.is_empty() || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b)) {
        return Err(source.error(text, "this is not a variable's name; use letters, digits and `_`"));
    }
    Ok(name.clone())
}

fn file_path(source: Source, text: &Text) -> Result<String, Error> {
    let path = text.get_ref();
    if !is_absolute(path.strip_prefix('~').unwrap_or(path))
        || path.split('/').skip(1).any(|part| matches!(part, "" | "." | ".."))
    {
        return Err(source
            .error(text, format!("`{}` is not a file's path; write it from `/` or `~/`, without `..`", clip(path))));
    }
    Ok(path.clone())
}

fn absolute_path(source: Source, text: &Text) -> Result<PathBuf, Error> {
    match text.get_ref() {
        path if is_absolute(path) => Ok(path.into()),
        path => Err(source.error(text, format!("`{}` is not an absolute path; write it from `/`", clip(path)))),
    }
}

fn is_absolute(path: &str) -> bool {
    path.starts_with('/') && !path.contains('\0')
}

fn ports(source: Source, numbers: &[Spanned<i64>]) -> Result<Vec<u16>, Error> {
    let mut ports = Vec::new();
    for number in numbers {
        let port = parse_port(&number.get_ref().to_string()).map_err(|why| source.error(number, why))?;
        if ports.contains(&port) {
            return Err(source.error(number, format!("port {port} is listed twice; remove one")));
        }
        ports.push(port);
    }
    Ok(ports)
}

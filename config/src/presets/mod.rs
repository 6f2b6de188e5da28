//! Ready-made parts of a box, from the files in `presets/`, and the two files that a choice of them adds up to.
//!
//! Parts are joined as text, so that their comments reach the operator.

mod site;

use serde::Deserialize;

pub use site::Site;

use crate::{Invalid, text::clip};

macro_rules! embed {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../presets/", $name, ".toml")))),*] };
}

const FILES: &[(&str, &str)] = embed!(
    "claude" "codex" "gemini" "opencode" "claude-login" "codex-login" "anthropic-key"
    "github-read" "github-write" "npm" "pypi" "cargo" "go" "apt" "slack" "grafana"
);

/// One file of `presets/`. In its texts, `{{url}}`, `{{host}}`, `{{port}}` and `{{path}}` stand for a [`Site`].
/// In `env`, `{{http_hosts}}` stands for the sites without TLS, and `{{sumdb}}` for Go's checksum database. A line is
/// left out if there is none.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    /// The file's name.
    #[serde(skip)]
    pub name: &'static str,
    /// What it allows, in one line. Empty for a part that only other presets include.
    pub about: String,
    /// What its URLs are, if it needs any.
    pub url: Option<String>,
    /// How its agent is started, if it is for one.
    pub command: Option<String>,
    includes: Vec<String>,
    root: bool,
    /// Entries of `network_policies`.
    policy: String,
    /// Follows `policy`, once for each site. The other texts get the first site.
    endpoint: String,
    env: String,
    files: String,
    credentials: String,
}

/// A preset, and the sites that it is for.
#[derive(Clone, Debug)]
pub struct Choice {
    /// The preset.
    pub preset: Preset,
    /// Empty unless the preset has a `url`.
    pub sites: Vec<Site>,
    /// Go's own `GOSUMDB`, if it was asked.
    pub sumdb: Option<String>,
}

/// The text of a box's two files.
#[derive(Clone, Debug)]
pub struct Files {
    /// `policy.yaml`.
    pub policy: String,
    /// `box.toml`.
    pub config: String,
}

fn embedded() -> impl Iterator<Item = Preset> {
    FILES.iter().map(|(name, text)| Preset { name, ..toml::from_str(text).expect("the tests load every preset") })
}

/// The presets that an operator may choose.
pub fn all() -> impl Iterator<Item = Preset> {
    embedded().filter(|preset| !preset.about.is_empty())
}

/// Reads words of the form `NAME` or `NAME=URL`. A name that repeats gathers its URLs.
pub fn choose(words: &[impl AsRef<str>]) -> Result<Vec<Choice>, Invalid> {
    let mut choices: Vec<Choice> = Vec::new();
    for word in words.iter().map(AsRef::as_ref) {
        let (name, url) = word.split_once('=').map_or((word, None), |(name, url)| (name, Some(url)));
        let preset = all().find(|preset| preset.name == name).ok_or_else(|| unknown(name))?;
        if url.is_some() && preset.url.is_none() {
            return Err(Invalid::new(format!("preset {name} takes no URL; write only `{name}`")));
        }
        let site = url.map(str::parse).transpose().map_err(|why| Invalid::new(format!("preset {name}: {why}")))?;
        match choices.iter_mut().find(|choice| choice.preset.name == name) {
            Some(choice) => choice.sites.extend(site),
            None => choices.push(Choice { preset, sites: site.into_iter().collect(), sumdb: None }),
        }
    }
    Ok(choices)
}

fn unknown(name: &str) -> Invalid {
    let names = all().map(|preset| preset.name).collect::<Vec<_>>().join(", ");
    let what = if name.contains('/') {
        "a URL goes after `NAME=`".into()
    } else {
        format!("`{}` is not a preset", clip(name))
    };
    Invalid::new(format!("{what}; the presets are {names}"))
}

impl Choice {
    fn check(&self) -> Result<(), Invalid> {
        let Preset { name, url, credentials, .. } = &self.preset;
        match (url, self.sites.first()) {
            (Some(what), None) => Err(Invalid::new(format!("preset {name} needs a URL; give {name}=URL for {what}"))),
            (_, Some(site)) if !site.is_tls() && !credentials.is_empty() => {
                Err(Invalid::new(format!("preset {name} sends a key, which goes only over TLS; give an https:// URL")))
            }
            (_, Some(site)) if !credentials.is_empty() && self.sites.iter().any(|other| other != site) => {
                Err(Invalid::new(format!("preset {name} has one key, so it takes one URL; make a box for each")))
            }
            _ => Ok(()),
        }
    }

    fn env(&self) -> String {
        let http_hosts = distinct(self.sites.iter().filter(|site| !site.is_tls()).map(Site::authority)).join(" ");
        let sumdb = self.sumdb.clone().or_else(|| self.sites.iter().skip(1).find_map(Site::as_sumdb));
        let values = [("\"{{http_hosts}}\"", http_hosts), ("\"{{sumdb}}\"", sumdb.unwrap_or_default())];
        let complete = |line: &str| match values.iter().find(|(mark, _)| line.contains(mark)) {
            Some((_, value)) if value.is_empty() => String::new(),
            Some((mark, value)) => line.replace(mark, &toml::Value::from(value.as_str()).to_string()),
            None => line.to_owned(),
        };
        self.fill(&self.preset.env).split_inclusive('\n').map(complete).collect()
    }

    fn fill(&self, template: &str) -> String {
        self.sites.first().map_or_else(|| template.to_owned(), |site| site.fill(template))
    }

    fn rules(&self) -> String {
        let endpoints = distinct(self.sites.iter().map(|site| site.fill(&self.preset.endpoint))).concat();
        indent(&(self.fill(&self.preset.policy) + &indent(&endpoints, 4)), 2)
    }
}

/// The box that these presets make. With none, it denies everything.
pub fn render(choices: &[Choice]) -> Result<Files, Invalid> {
    choices.iter().try_for_each(Choice::check)?;
    let with_included = |choice: &Choice| {
        let included = embedded().filter(|part| choice.preset.includes.iter().any(|name| name == part.name));
        included
            .map(|preset| Choice { preset, sites: Vec::new(), sumdb: None })
            .chain([choice.clone()])
            .collect::<Vec<_>>()
    };
    let parts: Vec<Choice> = choices.iter().flat_map(with_included).collect();
    let section = |head: &str, text: &dyn Fn(&Choice) -> String| {
        let texts = distinct(parts.iter().map(text).filter(|text| !text.is_empty()));
        if texts.is_empty() { String::new() } else { format!("\n{head}{}", texts.join("\n")) }
    };

    let mut policy =
        "# What the agent may do. All else is denied: `agent-box logs BOX --denied` says how to allow it.\n\
                      version: 1\n"
            .to_owned();
    if parts.iter().any(|part| part.preset.root) {
        policy += "\n# Installing system packages needs root in the container.\nprocess: { run_as_user: root }\n";
    }
    policy += &section("network_policies:\n", &Choice::rules);
    if parts.is_empty() {
        policy += "\n# network_policies:\n#   example:\n#     binaries: [{ path: /usr/bin/curl }]\n\
                   #     endpoints: [{ host: api.example.com, port: 443, access: read-only }]\n";
    }
    let config = [
        "# The box's wiring. A credential's variable holds a placeholder, which becomes the secret on the way out.\n"
            .into(),
        section("", &|part| part.fill(&part.preset.credentials)),
        section("[agent.env]\n", &Choice::env),
        section("[agent.files]\n", &|part| part.fill(&part.preset.files)),
    ];
    Ok(Files { policy, config: config.concat() })
}

fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    texts.fold(Vec::new(), |mut kept, text| {
        if !kept.contains(&text) {
            kept.push(text);
        }
        kept
    })
}

fn indent(text: &str, width: usize) -> String {
    text.lines().map(|line| format!("{:width$}{line}\n", "")).collect()
}

//! `[habits]`, and what a vendor's key looks like.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    absolute_path,
    schema::{self, Source},
    variable,
};
use crate::Error;

/// Every placeholder holds this word.
const PLACEHOLDER_MARK: &str = "agentbox";

/// How each key of a preset's vendor starts, the fewest characters that follow, and whether `-` and `_` are among them.
const SHAPES: [(&str, usize, bool); 16] = [
    ("sk-ant-", 40, true),
    ("sk-proj-", 40, true),
    ("sk-svcacct-", 40, true),
    ("sk-admin-", 40, true),
    ("sk-", 40, false),
    ("AIza", 35, true),
    ("ghp_", 36, false),
    ("gho_", 36, false),
    ("ghu_", 36, false),
    ("ghs_", 36, true),
    ("ghr_", 36, false),
    ("github_pat_", 60, true),
    ("xoxb-", 40, true),
    ("xoxp-", 40, true),
    ("xapp-", 40, true),
    ("glsa_", 32, false),
];

/// `[habits]`: what may carry a key into the workload after all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Habits {
    /// The names of variables.
    pub allow_env: Vec<String>,
    /// The command's arguments.
    pub allow_args: bool,
    /// Files and folders of the host's.
    pub allow_files: Vec<PathBuf>,
}

impl Habits {
    pub(super) fn compile(source: Source, raw: &schema::Habits) -> Result<Self, Error> {
        Ok(Self {
            allow_env: raw.allow_env.iter().map(|name| variable(source, name)).collect::<Result<_, _>>()?,
            allow_args: raw.allow_args,
            allow_files: raw.allow_files.iter().map(|path| absolute_path(source, path)).collect::<Result<_, _>>()?,
        })
    }

    /// The prefix of the first word in `text` that looks like a real key. An example such as `ghp_xxx…` does not.
    pub fn key_in(text: &str) -> Option<&'static str> {
        let is_joint = |character: char| matches!(character, '-' | '_');
        let words = text.split(|character: char| !character.is_ascii_alphanumeric() && !is_joint(character));
        words.filter(|word| !Self::holds_placeholder(word)).find_map(|word| {
            let fits = |&(prefix, least, has_joints): &(&str, usize, bool)| {
                let rest = word.strip_prefix(prefix).unwrap_or_default();
                let rest = if has_joints { rest } else { rest.split(is_joint).next().unwrap_or_default() };
                rest.len() >= least && rest.contains(char::is_uppercase) && rest.contains(char::is_lowercase)
            };
            SHAPES.into_iter().find(fits).map(|(prefix, ..)| prefix)
        })
    }

    /// Whether `text` holds a placeholder, of this run or another.
    pub fn holds_placeholder(text: &str) -> bool {
        let is_random = |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 32;
        text.split(PLACEHOLDER_MARK).skip(1).any(is_random)
    }
}

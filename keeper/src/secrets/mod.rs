//! The current value of any source, for any thread. No message repeats any of a value.

mod command;
mod deliver;
mod rotate;
mod value;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result};
use config::{BoxConfig, Commands, SecretCommand, SecretSource};
use wire::Secret;

pub(crate) use self::deliver::deliver;
pub(crate) use self::rotate::{REMOVED, Rotation};
pub use self::value::{read, read_lines};
use crate::Paths;

/// A command's last output, and when it came. Whoever runs the command holds the lock, so it runs once at a time.
type Cached = Arc<Mutex<Option<(Instant, Secret)>>>;

/// Clones share what was lifted and what commands printed.
#[derive(Clone)]
pub struct Secrets {
    paths: Paths,
    limits: Commands,
    /// Whether commands may write on this process's stderr.
    is_attended: bool,
    lifted: Arc<Mutex<BTreeMap<String, Secret>>>,
    outputs: Arc<Mutex<BTreeMap<SecretCommand, Cached>>>,
}

impl Secrets {
    pub fn new(paths: &Paths, config: &BoxConfig) -> Self {
        let (lifted, outputs) = Default::default();
        Self { paths: paths.clone(), limits: config.commands, is_attended: false, lifted, outputs }
    }

    /// For an operator at a terminal, who may see what commands say on stderr.
    pub fn attended(self) -> Self {
        Self { is_attended: true, ..self }
    }

    /// Gives `env://NAME` its value.
    pub fn lift(&self, name: &str, value: &[u8]) {
        lock(&self.lifted).insert(name.to_owned(), Secret::new(value.to_vec()));
    }

    /// A secret of one line. A command whose output is stale is run, and waited for.
    pub fn get(&self, source: &SecretSource) -> Result<Secret> {
        self.fetch(source).and_then(value::one_line).with_context(|| self.describe(source))
    }

    /// Like [`Self::get`], for a secret that may have several lines.
    pub fn get_lines(&self, source: &SecretSource) -> Result<Secret> {
        self.fetch(source).with_context(|| self.describe(source))
    }

    /// The file that holds the secret, if one does.
    pub fn file(&self, source: &SecretSource) -> Option<PathBuf> {
        match source {
            SecretSource::File(path) => Some(path.clone()),
            SecretSource::Stored(name) => Some(self.paths.secrets().join(name)),
            SecretSource::Env(_) | SecretSource::Command(_) => None,
        }
    }

    /// What decides which code a source runs on the host.
    pub(crate) fn code(&self, source: &SecretSource) -> Vec<PathBuf> {
        match source {
            SecretSource::Command(command) => command::dependencies(command, &self.paths),
            _ => Vec::new(),
        }
    }

    fn describe(&self, source: &SecretSource) -> String {
        self.file(source).map_or_else(|| source.to_string(), |file| file.display().to_string())
    }

    fn fetch(&self, source: &SecretSource) -> Result<Secret> {
        match source {
            SecretSource::File(path) => value::read_lines(path),
            SecretSource::Stored(name) => {
                let file = self.paths.secrets().join(name);
                let is_missing = file.try_exists().is_ok_and(|exists| !exists);
                anyhow::ensure!(!is_missing, "there is no such secret: run `agent-box secret set {name}`");
                value::read_lines(&file)
            }
            SecretSource::Env(name) => {
                let lifted = lock(&self.lifted);
                let given = lifted.get(name).with_context(|| {
                    format!("the container was not given it: export {name}, and run with `-e {name}`")
                })?;
                value::trimmed(given.expose())
            }
            SecretSource::Command(command) => self.output(command),
        }
    }

    fn output(&self, command: &SecretCommand) -> Result<Secret> {
        let cached = lock(&self.outputs).entry(command.clone()).or_default().clone();
        let mut cached = lock(&cached);
        if let Some((_, output)) = cached.as_ref().filter(|(since, _)| since.elapsed() < self.limits.refresh) {
            return Ok(output.clone());
        }
        let output = command::run(command, self)?;
        *cached = Some((Instant::now(), output.clone()));
        Ok(output)
    }
}

/// What these locks guard is whole at every moment.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

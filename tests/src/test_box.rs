//! Boxes and secrets under the lab's own `/etc/agent-box`, or in the home of one of its users.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use crate::paths::{CA, STATE};
use crate::{Engine, User};

/// Each has a runtime alias in the distribution's Docker.
pub(crate) fn names() -> impl Iterator<Item = String> {
    (0..640).map(|number| format!("t{number:03}"))
}

/// A box with a name that no other in this lab has had.
pub struct TestBox {
    name: String,
    owner: Option<User>,
}

impl TestBox {
    /// A box with this `policy.yaml`, and a `box.toml` that trusts the lab's CA.
    pub fn new(policy: &str) -> Self {
        Self::owned(None, policy)
    }

    /// The same, where the owner of `engine` keeps boxes.
    pub fn of(engine: Engine, policy: &str) -> Self {
        Self::owned(engine.user(), policy)
    }

    fn owned(owner: Option<User>, policy: &str) -> Self {
        let test_box = Self { owner, ..Self::unwritten() };
        test_box.write("policy.yaml", policy);
        test_box.write("box.toml", format!("[upstream]\nca_files = [{CA:?}]\n"));
        test_box
    }

    /// A name with no directory yet.
    pub fn unwritten() -> Self {
        crate::require_lab();
        let free = names().find(|name| File::create_new(format!("{STATE}/box-{name}")).is_ok());
        Self {
            name: free.expect("the lab has used up its box names: raise their number in `test_box::names`"),
            owner: None,
        }
    }

    /// Adds tables to `box.toml`.
    pub fn config(self, toml: &str) -> Self {
        let earlier = fs::read_to_string(self.dir().join("box.toml")).unwrap_or_default();
        self.write("box.toml", format!("{earlier}\n{toml}\n"));
        self
    }

    /// Binds the mock API's real key to `api.example.test`. The workload finds its placeholder in `API_KEY`.
    pub fn api_credential(self) -> Self {
        set_secret_of(self.owner, "api", crate::mock::API_KEY);
        self.config("[credentials.api]\nsecret = 'secret://api'\nenv = 'API_KEY'\ndestinations = ['api.example.test']")
    }

    /// Writes a file in the box's directory.
    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        let written = fs::create_dir_all(self.dir()).and_then(|()| fs::write(self.dir().join(file), contents));
        written.expect("/etc/agent-box is writable");
        self.owner.inspect(|owner| owner.give(&self.dir().join(file)));
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn dir(&self) -> PathBuf {
        config_dir(self.owner).join("boxes").join(&self.name)
    }

    /// Every line of every run's journal.
    pub fn journal(&self) -> Vec<String> {
        let state = self.owner.map_or("/var/lib".into(), |owner| format!("{}/.local/state", owner.home()));
        let runs = children(format!("{state}/agent-box/boxes/{}/runs", self.name).into());
        let is_journal = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with("records") && name.ends_with(".jsonl")
        };
        let files = runs.into_iter().flat_map(children).filter(is_journal);
        let texts = files.map(|path| fs::read_to_string(path).expect("the journal is text"));
        texts.flat_map(|text| text.lines().map(String::from).collect::<Vec<_>>()).collect()
    }
}

fn config_dir(owner: Option<User>) -> PathBuf {
    owner.map_or("/etc/agent-box".into(), |owner| format!("{}/.config/agent-box", owner.home()).into())
}

fn children(dir: PathBuf) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Stores `secret://NAME`, readable only by its owner. All boxes in a lab share these names.
pub fn set_secret(name: &str, value: &str) {
    set_secret_of(None, name, value);
}

fn set_secret_of(owner: Option<User>, name: &str, value: &str) {
    let secrets = config_dir(owner).join("secrets");
    crate::require_lab();
    DirBuilder::new().recursive(true).mode(0o700).create(&secrets).expect("/etc/agent-box is writable");
    let mut file = tempfile::NamedTempFile::new_in(&secrets).expect("/etc/agent-box is writable");
    file.write_all(value.as_bytes()).expect("/etc/agent-box has room");
    owner.inspect(|owner| owner.give(file.path()));
    file.persist(secrets.join(name)).expect("the secret's name is a file name");
}

//! Boxes and secrets under the lab's own `/etc/agent-box`.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use crate::paths::{CA, STATE};

/// Each has a runtime alias in the distribution's Docker.
pub(crate) fn names() -> impl Iterator<Item = String> {
    (0..512).map(|number| format!("t{number:03}"))
}

/// A box with a name that no other in this lab has had.
pub struct TestBox {
    name: String,
}

impl TestBox {
    /// A box with this `policy.yaml`, and a `box.toml` that trusts the lab's CA.
    pub fn new(policy: &str) -> Self {
        let test_box = Self::unwritten();
        test_box.write("policy.yaml", policy);
        test_box.write("box.toml", format!("[upstream]\nca_files = [{CA:?}]\n"));
        test_box
    }

    /// A name with no directory yet.
    pub fn unwritten() -> Self {
        crate::require_lab();
        let free = names().find(|name| File::create_new(format!("{STATE}/box-{name}")).is_ok());
        Self { name: free.expect("the lab has used up its box names: raise their number in `test_box::names`") }
    }

    /// Adds tables to `box.toml`.
    pub fn config(self, toml: &str) -> Self {
        let earlier = fs::read_to_string(self.dir().join("box.toml")).unwrap_or_default();
        self.write("box.toml", format!("{earlier}\n{toml}\n"));
        self
    }

    /// Binds the mock API's real key to `api.example.test`. The workload finds its placeholder in `API_KEY`.
    pub fn api_credential(self) -> Self {
        set_secret("api", crate::mock::API_KEY);
        self.config("[credentials.api]\nsecret = 'secret://api'\nenv = 'API_KEY'\ndestinations = ['api.example.test']")
    }

    /// Writes a file in the box's directory.
    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        let written = fs::create_dir_all(self.dir()).and_then(|()| fs::write(self.dir().join(file), contents));
        written.expect("/etc/agent-box is writable");
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn dir(&self) -> PathBuf {
        format!("/etc/agent-box/boxes/{}", self.name).into()
    }

    /// Every line of every run's journal.
    pub fn journal(&self) -> Vec<String> {
        let runs = children(format!("/var/lib/agent-box/boxes/{}/runs", self.name).into());
        let is_journal = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with("records") && name.ends_with(".jsonl")
        };
        let files = runs.into_iter().flat_map(children).filter(is_journal);
        let texts = files.map(|path| fs::read_to_string(path).expect("the journal is text"));
        texts.flat_map(|text| text.lines().map(String::from).collect::<Vec<_>>()).collect()
    }
}

fn children(dir: PathBuf) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Stores `secret://NAME`, readable only by its owner. All boxes in a lab share these names.
pub fn set_secret(name: &str, value: &str) {
    const SECRETS: &str = "/etc/agent-box/secrets";
    crate::require_lab();
    DirBuilder::new().recursive(true).mode(0o700).create(SECRETS).expect("/etc/agent-box is writable");
    let mut file = tempfile::NamedTempFile::new_in(SECRETS).expect("/etc/agent-box is writable");
    file.write_all(value.as_bytes()).expect("/etc/agent-box has room");
    file.persist(format!("{SECRETS}/{name}")).expect("the secret's name is a file name");
}

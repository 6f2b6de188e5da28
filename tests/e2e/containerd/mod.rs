//! The containerd shim, beside runc's, on containerd 1.6 and 2.

mod boxes;
pub mod ctr;
mod docker;
mod nerdctl;
pub mod recovery;
mod streams;
mod tasks;

const POLICY: &str = "version: 1
network_policies:
  api:
    endpoints:
      - { host: api.example.test, port: 443, protocol: rest, access: read-only }
    binaries:
      - { path: /usr/bin/curl }
";

/// Prints `authorized 403` in a box with [`POLICY`] and the API's credential.
const MAIN_JOB: &str = r#"echo $(curl -sS -H "Authorization: Bearer $API_KEY" https://api.example.test/auth) \
    $(curl -sS -o /dev/null -w '%{http_code}' https://other.example.test/)"#;

/// Writes a shell script, and gives its path.
fn script(body: &str) -> String {
    let path = format!("/tmp/{}", lab::unique("script"));
    lab::install_script(&path, body);
    path
}

/// Empty if the file is not there.
fn read(path: impl AsRef<std::path::Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

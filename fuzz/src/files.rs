//! The operator's two files.

use config::amend::{Access, Outcome, Wish, allow};
use config::{BoxConfig, Error, Policy, SecretSource, Target};

use crate::text;

pub const POLICIES: &[&[u8]] = &[
    b"version: 1\n",
    b"version: 1\nnetwork_policies: {}\n",
    b"# mine\nversion: 1\nnetwork_policies:\n  a: # first\n    binaries: &b [{path: /bin/a}]\n    endpoints:\n    \
      - host: '*.a.example'\n      port: 443\n      rules:\n        - allow: {method: GET, path: \"/v1/**\"}\n\n\
      process: {run_as_user: root}\n",
    b"{version: 1, network_policies: {a: {binaries: [{path: /b}], endpoints: [{host: b.example, port: 80}]}}}",
];

pub const BOXES: &[&[u8]] = &[
    include_bytes!("../../config/tests/fixtures/every-key.toml"),
    b"[credentials.a]\nsecret = 'env://A'\nenv = 'A'\ndestinations = ['a.example:8443/v1']\n[ingress]\nports = [80]\n",
];

pub const COMMANDS: &[&[u8]] = &[b"gh auth token", b"A=1 B=secret://b /bin/op read 'op://a b' \"c\\\"d\" e\\ f"];

/// A byte order mark changes nothing, and an error is at a line of the file.
fn loads<T>(input: &[u8], parse: fn(&str) -> Result<T, Error>) {
    let Ok(text) = config::decode(input.to_vec()) else { return };
    let text = text.trim_start_matches('\u{feff}');
    let error = parse(text).err();
    assert_eq!(parse(&format!("\u{feff}{text}")).err().map(|it| it.to_string()), error.as_ref().map(Error::to_string));
    if let Some(error) = error {
        assert!(
            !error.message.is_empty() && error.line as u64 <= text.split(['\n', '\r']).count() as u64 + 1,
            "{error}"
        );
    }
}

pub fn policy(input: &[u8]) {
    loads(input, Policy::parse);
}

pub fn box_toml(input: &[u8]) {
    loads(input, BoxConfig::parse);
}

/// A new rule allows the request and no neighbour of it, and adding it again changes nothing.
pub fn splice(input: &[u8]) {
    let (before, target) = (text(input), Target::parse("/a*b").unwrap());
    let (program, host) = ("/opt/new tool".to_owned(), "new.example".parse().unwrap());
    let access = Access::Request("PUT".into(), target.clone());
    let wish = Wish { program, host, port: 8443, access, is_private: false, rule: None };
    let Ok(Outcome::Added(added)) = allow(&before, &wish) else { return };
    let grant = Policy::parse(&added.text).unwrap().connect(std::slice::from_ref(&wish.program), &wish.host, 8443);
    let grant = grant.unwrap();
    assert!(grant.request("PUT", &target).is_ok() && grant.request("PUT", &Target::parse("/aXb").unwrap()).is_err());
    assert!(matches!(allow(&added.text, &wish), Ok(Outcome::Unchanged(_))));
}

/// The words of a command, quoted again, are the same command.
pub fn command(input: &[u8]) {
    let parse = |line: &str| {
        let secret = serde_json::to_string(&format!("cmd://{line}")).unwrap();
        let toml = format!("[credentials.a]\nsecret = {secret}\nenv = 'A'\ndestinations = ['a.example']");
        let source = BoxConfig::parse(&toml).ok()?.credentials.into_values().next()?.secret;
        if let SecretSource::Command(command) = source { Some(command) } else { None }
    };
    let line = text(input);
    let Some(command) = parse(&line) else { return };
    assert!(command.program.starts_with('/') || !command.program.contains('/'));
    let words = shlex::split(line.trim_end()).unwrap();
    assert_eq!(words.len(), command.variables.len() + command.secrets.len() + 1 + command.arguments.len());
    let quoted = Vec::from_iter(words.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))));
    assert_eq!(parse(&quoted.join(" ")), Some(command));
}

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const BOX: &str = r#"
    [credentials.api]
    secret = "secret://api"
    env = "KEY"
    destinations = ["api.example.com/v1"]
"#;

fn load(secret: &str) -> io::Result<Credentials> {
    load_as("STAND-IN", secret)
}

fn load_as(placeholder: &str, secret: &str) -> io::Result<Credentials> {
    let secrets = [("api".into(), Secret::new(secret.into()))];
    let placeholders = [("api".into(), placeholder.into())];
    Credentials::new(config::BoxConfig::parse(BOX).unwrap().credentials, &placeholders.into(), secrets.into())
}

/// What the server gets in `header`, or the cause of the refusal.
fn sent(method: &str, url: &str, header: &'static str, value: &str) -> String {
    sent_with(&load("real").unwrap(), method, url, header, value)
}

fn sent_with(credentials: &Credentials, method: &str, url: &str, header: &'static str, value: &str) -> String {
    let url: http::Uri = url.parse().unwrap();
    let request = Outgoing {
        is_tls: url.scheme_str() == Some("https"),
        method,
        host: &url.host().unwrap().parse().unwrap(),
        port: url.port_u16().unwrap_or(443),
        target: &Target::parse(url.path()).unwrap(),
        programs: &[],
    };
    let (mut head, ()) = http::Request::get(&url).header(header, value).body(()).unwrap().into_parts();
    let used = match credentials.inject(&request, &mut head, None) {
        Ok(used) => used,
        Err(refusal) => return refusal.cause.into(),
    };
    let (sent, is_swapped) = (&head.headers[header], head.headers[header] != value);
    assert_eq!((used.as_deref(), sent.is_sensitive()), (is_swapped.then_some("api"), is_swapped));
    sent.to_str().unwrap().to_owned()
}

fn authorization(value: &str) -> String {
    sent("GET", "https://api.example.com/v1/x", "authorization", value)
}

fn basic(pair: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}

#[test]
fn a_placeholder_is_swapped_bare_after_a_scheme_and_inside_basic() {
    assert_eq!(authorization("STAND-IN"), "real");
    assert_eq!(authorization("token  STAND-IN"), "token  real");
    assert_eq!(authorization(&basic("x-access-token:STAND-IN")), basic("x-access-token:real"));
    assert_eq!(authorization(&basic("STAND-IN:")), basic("real:"));
    for written in ["Token token=STAND-IN", "Token token=\"STAND-IN\"", "key=STAND-IN"] {
        assert_eq!(authorization(written), written.replace("STAND-IN", "real"));
    }
}

#[test]
fn a_secret_that_is_already_base64_follows_basic_whatever_its_placeholder_decodes_to() {
    let placeholder = format!("agentbox{}", "ab06".repeat(8));
    assert!(BASE64_STANDARD.decode(&placeholder).unwrap().contains(&b':'));
    let (credentials, value) = (load_as(&placeholder, "bWU6cmVhbA==").unwrap(), format!("Basic {placeholder}"));
    assert_eq!(sent_with(&credentials, "GET", "https://api.example.com/v1", "authorization", &value), basic("me:real"));
}

#[test]
fn a_placeholder_amid_other_text_is_another_credential() {
    for value in [
        "Bearer xSTAND-IN",
        "Bearer STAND-IN x",
        "a b STAND-IN",
        "Token token=theirs",
        "Basic !",
        &basic("u:STAND-IN2"),
    ] {
        assert_eq!(authorization(value), "credential_foreign");
    }
    assert_eq!(["", "Bearer"].map(authorization), ["", "Bearer"]);
}

#[test]
fn a_placeholder_is_swapped_only_in_its_header_at_its_destination_over_tls() {
    for (method, url, header, outcome) in [
        ("GET", "https://api.example.com/v1", "x-echo", "STAND-IN"),
        ("GET", "https://other.example.com/v1", "authorization", "credential_misplaced"),
        ("GET", "https://api.example.com:8443/v1", "authorization", "credential_misplaced"),
        ("GET", "https://api.example.com/v1/../v2", "authorization", "credential_misplaced"),
        ("GET", "http://api.example.com:443/v1", "authorization", "STAND-IN"),
        ("TRACE", "https://api.example.com/v1", "authorization", "STAND-IN"),
        ("trace", "https://api.example.com/v1", "authorization", "STAND-IN"),
    ] {
        assert_eq!(sent(method, url, header, "STAND-IN"), outcome, "{method} {url} {header}");
    }
}

#[test]
fn the_last_few_values_stay_scrubbed() {
    let credentials = load("secret-number-0").unwrap();
    let is_scrubbed = |number| credentials.scrubber().finds(format!("secret-number-{number}").as_bytes());
    for number in 1..=KEPT_VALUES {
        assert!(is_scrubbed(0) && !is_scrubbed(number));
        (0..2).for_each(|_| credentials.rotate("api", Secret::new(format!("secret-number-{number}").into())).unwrap());
    }
    assert!(!is_scrubbed(0) && (1..=KEPT_VALUES).all(is_scrubbed));
}

#[test]
fn a_secret_that_would_split_a_header_is_refused_without_being_shown() {
    let error = load("top\r\nsecret: x").err().unwrap().to_string();
    assert!(error.starts_with("credential api has a line break") && !error.contains("top"), "{error}");
}

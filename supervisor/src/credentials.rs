//! Swaps placeholders for secrets.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use config::{Credential, Host, Position, Target};
use http::header::{Entry, HeaderMap, HeaderName, HeaderValue};
use wire::Secret;
use zeroize::Zeroizing;

type Wiped = Zeroizing<Vec<u8>>;

pub struct Credentials(Vec<Loaded>);

pub struct Loaded {
    pub name: String,
    pub binding: Credential,
    header: HeaderName,
    pub placeholder: String,
    secret: RefCell<Rc<Secret>>,
}

/// A request as it will be forwarded.
pub struct Outgoing<'a> {
    pub is_tls: bool,
    pub method: &'a str,
    pub host: &'a Host,
    pub port: u16,
    pub target: &'a Target<'a>,
}

impl Credentials {
    pub fn new(
        bindings: BTreeMap<String, Credential>,
        placeholders: &BTreeMap<String, String>,
        mut secrets: BTreeMap<String, Secret>,
    ) -> io::Result<Self> {
        let load = |(name, binding): (String, Credential)| {
            let fault = |what| io::Error::other(format!("credential {name} {what}"));
            let placeholder = placeholders.get(&name).filter(|text| !text.is_empty());
            let placeholder = placeholder.ok_or_else(|| fault("has no placeholder"))?.clone();
            let secret = secrets.remove(&name).ok_or_else(|| fault("has no secret"))?;
            let secret = checked(&name, &binding, secret)?.into();
            let header = binding.header.parse().map_err(|_| fault("names an invalid header"))?;
            Ok(Loaded { name, binding, header, placeholder, secret })
        };
        bindings.into_iter().map(load).collect::<io::Result<_>>().map(Self)
    }

    /// Gives a credential a new value, under the same placeholder.
    pub fn rotate(&self, name: &str, secret: Secret) -> io::Result<()> {
        let credential = self.0.iter().find(|credential| credential.name == name);
        let credential = credential.ok_or_else(|| io::Error::other(format!("there is no credential {name}")))?;
        credential.secret.replace(checked(name, &credential.binding, secret)?);
        Ok(())
    }

    /// Those that this request may carry.
    pub fn bound(&self, request: &Outgoing) -> impl Iterator<Item = &Loaded> {
        // A server answers TRACE with the request's own headers.
        let is_safe = request.is_tls && !request.method.eq_ignore_ascii_case("TRACE");
        self.0.iter().filter(move |it| is_safe && it.binding.binds(request.host, request.port, request.target))
    }

    /// Whether the path decides if a request to this server may carry a secret.
    pub fn read_paths(&self, host: &Host, port: u16) -> bool {
        self.0.iter().flat_map(|credential| &credential.binding.destinations).any(|it| it.is_part_of(host, port))
    }

    /// Puts in the secrets that this request may carry and asks for. Returns their names, joined by commas.
    pub fn inject(&self, request: &Outgoing, headers: &mut HeaderMap) -> Option<Cow<'_, str>> {
        let used =
            self.bound(request).filter(|it| it.binding.positions.contains(&Position::Header) && it.swap_in(headers));
        used.map(|credential| Cow::from(&credential.name)).reduce(|names, name| names + "," + name)
    }
}

fn checked(name: &str, binding: &Credential, secret: Secret) -> io::Result<Rc<Secret>> {
    if !binding.positions.is_empty() && secret.expose().iter().any(u8::is_ascii_control) {
        let fault = "has a line break or control character in its secret, which no header can carry";
        return Err(io::Error::other(format!("credential {name} {fault}")));
    }
    Ok(secret.into())
}

impl Loaded {
    /// The value in force.
    pub fn secret(&self) -> Rc<Secret> {
        self.secret.borrow().clone()
    }

    fn swap_in(&self, headers: &mut HeaderMap) -> bool {
        let Ok(Entry::Occupied(mut values)) = headers.try_entry(&self.header) else { return false };
        let mut is_used = false;
        for value in values.iter_mut() {
            let swapped = self.swapped(value.as_bytes()).map(Bytes::from_owner);
            if let Some(Ok(swapped)) = swapped.map(HeaderValue::from_maybe_shared) {
                *value = swapped;
                value.set_sensitive(true);
                is_used = true;
            }
        }
        is_used
    }

    /// The placeholder must be the whole of the value, of what follows a scheme, or of a user or password in Basic.
    fn swapped(&self, value: &[u8]) -> Option<Wiped> {
        let secret = self.secret();
        let (placeholder, secret) = (self.placeholder.as_bytes(), secret.expose());
        let start = value.iter().position(|byte| *byte == b' ').unwrap_or(0);
        let token = value[start..].trim_ascii_start();
        let scheme = &value[..value.len() - token.len()];
        if token == placeholder {
            return Some(joined(&[scheme, secret]));
        }
        if !scheme.trim_ascii_end().eq_ignore_ascii_case(b"basic") {
            return None;
        }
        let pair = BASE64_STANDARD.decode(token).ok()?;
        let colon = pair.iter().position(|byte| *byte == b':')?;
        let pair = match (&pair[..colon], &pair[colon + 1..]) {
            (user, password) if password == placeholder => joined(&[user, b":", secret]),
            (user, password) if user == placeholder => joined(&[secret, b":", password]),
            _ => return None,
        };
        Some(joined(&[scheme, Zeroizing::new(BASE64_STANDARD.encode(&pair)).as_bytes()]))
    }
}

fn joined(parts: &[&[u8]]) -> Wiped {
    Zeroizing::new(parts.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOX: &str = r#"
        [credentials.api]
        secret = "secret://api"
        env = "KEY"
        destinations = ["api.example.com/v1"]
    "#;

    fn load(secret: &str) -> io::Result<Credentials> {
        let secrets = [("api".into(), Secret::new(secret.into()))];
        let placeholders = [("api".into(), "STAND-IN".into())];
        Credentials::new(config::BoxConfig::parse(BOX).unwrap().credentials, &placeholders.into(), secrets.into())
    }

    /// What the server gets in `header`.
    fn sent(method: &str, url: &str, header: &'static str, value: &str) -> String {
        let url: http::Uri = url.parse().unwrap();
        let request = Outgoing {
            is_tls: url.scheme_str() == Some("https"),
            method,
            host: &url.host().unwrap().parse().unwrap(),
            port: url.port_u16().unwrap_or(443),
            target: &Target::parse(url.path()).unwrap(),
        };
        let mut headers = HeaderMap::new();
        headers.insert(header, value.parse().unwrap());
        let credentials = load("real").unwrap();
        let used = credentials.inject(&request, &mut headers);
        let is_swapped = headers[header] != value;
        assert_eq!((used.as_deref(), headers[header].is_sensitive()), (is_swapped.then_some("api"), is_swapped));
        headers[header].to_str().unwrap().to_owned()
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
    }

    #[test]
    fn a_placeholder_amid_other_text_stays() {
        for value in ["Bearer xSTAND-IN", "Bearer STAND-IN x", "a b STAND-IN", "Basic !", "", &basic("u:STAND-IN2")] {
            assert_eq!(authorization(value), value);
        }
    }

    #[test]
    fn a_placeholder_stays_anywhere_but_in_its_header_at_its_destination_over_tls() {
        for (method, url, header) in [
            ("GET", "https://api.example.com/v1", "x-echo"),
            ("GET", "https://other.example.com/v1", "authorization"),
            ("GET", "https://api.example.com:8443/v1", "authorization"),
            ("GET", "https://api.example.com/v1/../v2", "authorization"),
            ("GET", "http://api.example.com:443/v1", "authorization"),
            ("TRACE", "https://api.example.com/v1", "authorization"),
            ("trace", "https://api.example.com/v1", "authorization"),
        ] {
            assert_eq!(sent(method, url, header, "STAND-IN"), "STAND-IN", "{method} {url} {header}");
        }
    }

    #[test]
    fn a_secret_that_would_split_a_header_is_refused_without_being_shown() {
        let error = load("top\r\nsecret: x").err().unwrap().to_string();
        assert!(error.starts_with("credential api has a line break") && !error.contains("top"), "{error}");
    }
}

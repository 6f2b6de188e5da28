//! `[upstream]`: how the supervisor reaches servers.

use std::{collections::BTreeMap, net::IpAddr, path::PathBuf};

use http::Uri;
use ipnet::IpNet;

use super::{
    Destination, SecretSource, absolute_path,
    credential::{destinations, secret},
    schema::{self, Source, Text},
};
use crate::{Error, Host, HostName, host::parse_port, name, text::clip};

/// How the supervisor reaches servers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Upstream {
    /// Absolute paths of PEM files to trust besides the host's roots.
    pub ca_files: Vec<PathBuf>,
    /// `proxy`, with `proxy_secret` and `no_proxy`.
    pub proxy: Option<Proxy>,
    /// `[upstream.client_certificates.NAME]`. No two share a destination.
    pub client_certificates: BTreeMap<String, ClientCertificate>,
}

/// An HTTP proxy through which servers are reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proxy {
    /// The proxy's own name or address.
    pub host: Host,
    /// The scheme's default unless written.
    pub port: u16,
    /// Whether the proxy itself is spoken to over TLS.
    pub is_tls: bool,
    /// Holds `USER:PASSWORD`.
    pub secret: Option<SecretSource>,
    exemptions: Vec<Exemption>,
}

/// An entry of `no_proxy`.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Exemption {
    Domain(HostName),
    Addresses(IpNet),
}

/// What the supervisor shows to servers that ask who it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientCertificate {
    /// The absolute path of the PEM chain, leaf first.
    pub certificate: PathBuf,
    /// Holds the PEM key.
    pub key: SecretSource,
    /// Never empty, and without paths.
    pub destinations: Vec<Destination>,
}

impl Upstream {
    /// The name of the client certificate for this host and port.
    pub fn certificate_for(&self, host: &Host, port: u16) -> Option<&str> {
        let is_bound = |own: &ClientCertificate| own.destinations.iter().any(|place| place.is_at(host, port));
        self.client_certificates.iter().find(|(_, own)| is_bound(own)).map(|(name, _)| name.as_str())
    }

    pub(super) fn compile(source: Source, raw: &schema::Upstream) -> Result<Self, Error> {
        if let (None, Some(stray)) = (&raw.proxy, raw.proxy_secret.as_ref().or(raw.no_proxy.first())) {
            return Err(source.error(stray, "this has no effect without `proxy`; add that, or remove this"));
        }
        let mut upstream = Self {
            ca_files: raw.ca_files.iter().map(|text| absolute_path(source, text)).collect::<Result<_, _>>()?,
            proxy: raw.proxy.as_ref().map(|url| Proxy::compile(source, url, raw)).transpose()?,
            client_certificates: BTreeMap::new(),
        };
        for (name, raw) in &raw.client_certificates {
            name::check("client certificate", name.get_ref()).map_err(|why| source.error(name, why))?;
            let destinations = destinations(source, &raw.destinations)?;
            for (place, text) in destinations.iter().zip(raw.destinations.get_ref()) {
                if text.get_ref().contains('/') {
                    return Err(
                        source.error(text, "a certificate is shown before any path is known; write `host[:port]`")
                    );
                }
                if let Some(other) = upstream.certificate_for(&place.host, place.port) {
                    return Err(source.error(text, format!("client certificate `{other}` also goes there; keep one")));
                }
            }
            let (certificate, key) = (absolute_path(source, &raw.certificate)?, secret(source, &raw.key)?);
            let compiled = ClientCertificate { certificate, key, destinations };
            upstream.client_certificates.insert(name.get_ref().clone(), compiled);
        }
        Ok(upstream)
    }
}

impl Proxy {
    /// Whether `no_proxy` covers this host.
    pub fn exempts(&self, host: &Host) -> bool {
        self.exemptions.iter().any(|exemption| match (exemption, host) {
            (Exemption::Domain(domain), Host::Name(name)) => {
                name.strip_suffix(domain.as_str()).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            }
            (Exemption::Addresses(range), Host::Ip(address)) => range.contains(address),
            _ => false,
        })
    }

    /// The URL may hold a password, so no message repeats it.
    fn compile(source: Source, url: &Text, raw: &schema::Upstream) -> Result<Self, Error> {
        if url.get_ref().contains('@') {
            let fix = "store `USER:PASSWORD` as a secret, and write `proxy_secret = \"secret://NAME\"`";
            return Err(source.error(url, format!("`proxy` must not hold a user or password; {fix}")));
        }
        let (host, port, is_tls) = split_url(url.get_ref())
            .ok_or_else(|| source.error(url, "write `proxy` as `http://HOST:PORT` or `https://HOST:PORT`"))?;
        let secret = raw.proxy_secret.as_ref().map(|text| secret(source, text)).transpose()?;
        let exemptions = raw.no_proxy.iter().map(|text| exemption(source, text)).collect::<Result<_, _>>()?;
        Ok(Self { host, port, is_tls, secret, exemptions })
    }
}

pub(super) fn split_url(url: &str) -> Option<(Host, u16, bool)> {
    let url = url.parse::<Uri>().ok().filter(|url| url.path() == "/" && url.query().is_none())?;
    let (is_tls, default_port) = match url.scheme_str()? {
        "http" => (false, 80),
        "https" => (true, 443),
        _ => return None,
    };
    let authority = url.authority()?;
    let port = authority.as_str().strip_prefix(authority.host())?.strip_prefix(':');
    Some((authority.host().parse().ok()?, port.map_or(Ok(default_port), parse_port).ok()?, is_tls))
}

fn exemption(source: Source, text: &Text) -> Result<Exemption, Error> {
    let entry = text.get_ref().trim();
    if let Ok(range) = entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)) {
        return Ok(Exemption::Addresses(range));
    }
    let domain = entry.strip_prefix("*.").or(entry.strip_prefix('.')).unwrap_or(entry);
    domain.parse().map(Exemption::Domain).map_err(|_| {
        let fix = "write one domain, address or range such as `10.0.0.0/8` in each string, without a port";
        source.error(text, format!("`{}` does not fit `no_proxy`; {fix}", clip(entry)))
    })
}

//! Failures of what was allowed, each traced to its cause.

use std::error::Error;
use std::fmt::Display;
use std::{io, iter};

use http::StatusCode;
use rustix::io::Errno;

use super::Refusal;
use crate::limits;

const TRUST_THE_RUN: &str = "if the client has roots of its own, point it at $SSL_CERT_FILE, or give the endpoint \
    `tls: skip` and no request rules";
const SHARE_A_CIPHER: &str = "if the server has no cipher of TLS 1.3, nor ECDHE with AES-GCM or ChaCha20, enable one \
    there, or give the endpoint `tls: skip` and no request rules";
const SHOW_A_CERTIFICATE: &str =
    "if the server wants a client certificate, give it one under [upstream.client_certificates] in box.toml";

/// The cause of a request that the server turned away without acting on it.
pub const DECLINED: &str = "upstream_declined";

/// The cause of a request whose reused connection the server closed. The client's is closed too, without a reply.
pub const CLOSED: &str = "upstream_closed";

impl Refusal {
    pub fn unreadable_tools(place: &str) -> Self {
        let mib = limits::TOOL_LIST_BYTES >> 20;
        let message =
            format!("{place} sent what may be a list of tools, encoded or with over {mib} MiB in one message");
        Self::failed("upstream_response", message, None)
    }

    pub fn unrecorded(error: &io::Error) -> Self {
        let message = format!("all egress is denied, because the journal cannot be written: {error}");
        let fix = "on the host, free space on the journal's disk, or repair it";
        Self { status: StatusCode::SERVICE_UNAVAILABLE, ..Self::denied("journal", message, fix) }
    }

    pub fn not_taken_over(error: &io::Error) -> Self {
        let fix = "close connections that are no longer used";
        Self::failed("limit", format!("the supervisor cannot take the connection: {error}"), Some(fix))
    }

    pub fn nobody_listens(port: u16, error: &io::Error) -> Self {
        let fix = "have the workload listen on that port, at 0.0.0.0, 127.0.0.1 or ::1";
        Self::failed("ingress_refused", format!("cannot connect to port {port} of the workload: {error}"), Some(fix))
    }

    pub fn client_handshake(place: &str, error: &io::Error) -> Self {
        use rustls::AlertDescription::{BadCertificate, CertificateUnknown, DecryptError, UnknownCA};
        match tls_error(error) {
            Some(rustls::Error::AlertReceived(UnknownCA | BadCertificate | CertificateUnknown | DecryptError)) => {
                let message = format!("the client distrusts the run's certificate for {place}");
                Self::failed("client_distrust", message, Some(TRUST_THE_RUN))
            }
            Some(rustls::Error::InvalidMessage(_) | rustls::Error::NoApplicationProtocol) => Self::not_http(place),
            _ => {
                let message =
                    format!("the client gave up on TLS for {place}, and may distrust the run's certificate: {error}");
                Self::failed("client_handshake", message, Some(TRUST_THE_RUN))
            }
        }
    }

    pub fn unresolved(host: &impl Display, error: &io::Error) -> Self {
        let fix = "check the name, and the container's DNS settings";
        Self::failed("upstream_unresolved", format!("{host} does not resolve: {error}"), Some(fix))
    }

    pub fn unreachable(place: &str, error: &io::Error) -> Self {
        let is_refused = error.kind() == io::ErrorKind::ConnectionRefused;
        let cause = if is_refused { "upstream_refused" } else { "upstream_unreachable" };
        let errno = Errno::from_io_error(error).unwrap_or(Errno::TIMEDOUT);
        Self { errno: Some(errno), ..Self::failed(cause, format!("cannot connect to {place}: {error}"), None) }
    }

    pub fn proxy_unreachable(proxy: &str, error: &io::Error) -> Self {
        let fix = "check `proxy` under [upstream] in box.toml, and `ca_files` if it speaks TLS";
        Self::failed("proxy_unreachable", format!("cannot use the proxy {proxy}: {error}"), Some(fix))
    }

    pub fn proxy_declines(proxy: &str, target: &str, status: StatusCode) -> Self {
        let message = format!("the proxy {proxy} answers {status} for {target}");
        if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            let fix = "point `proxy_secret` under [upstream] in box.toml at a secret with the right USER:PASSWORD";
            return Self::failed("proxy_authentication", message, Some(fix));
        }
        let fix = "check that the proxy allows and reaches it, or list it in `no_proxy` under [upstream] in box.toml";
        Self::failed("proxy_refused", message, Some(fix))
    }

    pub fn upstream_handshake(place: &str, error: &io::Error) -> Self {
        use rustls::AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
        use rustls::CertificateError::*;
        if let Some(rustls::Error::InvalidCertificate(why)) = tls_error(error) {
            let fix = match why {
                NotValidForName | NotValidForNameContext { .. } => "have its subjectAltName name this host",
                Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => {
                    "renew it, or correct the host's clock"
                }
                _ => {
                    "if it is self-signed or a private authority signs it, list the signer in `ca_files` under \
                      [upstream] in box.toml"
                }
            };
            return Self::failed("upstream_certificate", format!("{place} has a bad certificate: {why}"), Some(fix));
        }
        let fix = match tls_error(error) {
            // In TLS 1.2 this one alert stands for both.
            Some(rustls::Error::AlertReceived(HandshakeFailure)) => {
                Some(format!("{SHARE_A_CIPHER}; or, {SHOW_A_CERTIFICATE}"))
            }
            Some(
                rustls::Error::AlertReceived(InsufficientSecurity | ProtocolVersion)
                | rustls::Error::PeerIncompatible(_),
            ) => Some(SHARE_A_CIPHER.into()),
            other => other.is_some_and(wants_certificate).then(|| SHOW_A_CERTIFICATE.into()),
        };
        Self::failed("upstream_tls", format!("the TLS handshake with {place} failed: {error}"), fix.as_deref())
    }

    pub fn no_response(place: &str, error: &(dyn Error + 'static)) -> Self {
        // In TLS 1.3 a server objects to the client only after the handshake.
        if let Some(error) = source_of::<io::Error>(error).filter(|it| tls_error(it).is_some_and(wants_certificate)) {
            return Self::upstream_handshake(place, error);
        }
        if error.downcast_ref().is_some_and(hyper::Error::is_user) {
            return Self::request_cut(place, error);
        }
        let message = format!("{place} gave no response, and may have seen the request: {}", causes(error));
        Self::failed("upstream_response", message, None)
    }

    pub fn closed(place: &str, error: &hyper::Error) -> Self {
        Self { cause: CLOSED, ..Self::no_response(place, error) }
    }

    pub fn request_cut(place: &str, error: &(dyn Error + 'static)) -> Self {
        Self::failed("request_cut", format!("the request to {place} broke off: {}", causes(error)), None)
    }

    pub fn declined(place: &str) -> Self {
        Self::failed(DECLINED, format!("{place} turned the request away without acting on it"), Some("send it again"))
    }

    pub fn response_cut(place: &str, error: &hyper::Error) -> Self {
        Self::failed("response_cut", format!("the response from {place} broke off: {}", causes(error)), None)
    }

    pub(super) fn failed(cause: &'static str, message: String, fix: Option<&str>) -> Self {
        Self {
            status: StatusCode::BAD_GATEWAY,
            cause,
            rule: None,
            message,
            fix: fix.map(str::to_owned),
            rules: Box::default(),
            errno: None,
            retry_after: None,
        }
    }
}

pub fn tls_error(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

fn wants_certificate(error: &rustls::Error) -> bool {
    use rustls::AlertDescription::{
        BadCertificate, CertificateExpired, CertificateRequired, HandshakeFailure, UnknownCA,
    };
    matches!(
        error,
        rustls::Error::AlertReceived(
            BadCertificate | CertificateExpired | CertificateRequired | HandshakeFailure | UnknownCA
        )
    )
}

/// The first error of this type among an error and its causes.
pub fn source_of<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a E> {
    chain(error).find_map(<dyn Error>::downcast_ref)
}

fn causes(error: &(dyn Error + 'static)) -> String {
    chain(error).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

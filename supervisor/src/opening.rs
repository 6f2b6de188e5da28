//! Recognises TLS and HTTP in the first bytes of a tunnel, and finds the names that they ask for.

use rustls::server::Acceptor;

use crate::{HTTP1, HTTP2, limits};

/// The content types of TLS records. Servers put up with some of them before a hello.
const TLS_RECORDS: std::ops::RangeInclusive<u8> = 20..=23;
const TLS_MAJOR_VERSION: u8 = 3;
const LONGEST_METHOD: usize = 1024;
pub const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HTTP2_FIRST_LINE: &[u8] = b"PRI * HTTP/2.0\r\n";

#[derive(Debug, PartialEq, Eq)]
pub enum Opening {
    /// Too little to tell. No server acts on it as TLS or HTTP, but another protocol may be waiting for a reply.
    Undecided,
    /// A hello or a request has begun.
    Incomplete,
    /// It begins as a hello or a request, and cannot be read as one.
    Malformed,
    Tls {
        server_name: Option<String>,
        offers_http: bool,
    },
    /// Every `Host`, and the authority in the request line.
    Http {
        authorities: Vec<String>,
    },
    /// Without TLS. Its names are compressed, so only serving it shows them.
    Http2,
    Other,
}

impl Opening {
    pub fn of(bytes: &[u8]) -> Self {
        let opening = match bytes {
            [] => Self::Undecided,
            [kind] if TLS_RECORDS.contains(kind) => Self::Undecided,
            [kind, TLS_MAJOR_VERSION, ..] if TLS_RECORDS.contains(kind) => tls(bytes),
            _ if bytes.starts_with(HTTP2_FIRST_LINE) => Self::Http2,
            _ => http(bytes),
        };
        match opening {
            Self::Undecided | Self::Incomplete if bytes.len() >= limits::HEAD_BYTES => Self::Malformed,
            opening => opening,
        }
    }
}

/// Whether a server's first bytes are the frame with which HTTP/2 starts.
pub fn is_http2_settings(bytes: &[u8]) -> bool {
    matches!(bytes, [0, _, _, 4, 0, 0, 0, 0, 0, ..])
}

fn tls(mut bytes: &[u8]) -> Opening {
    let mut acceptor = Acceptor::default();
    while !bytes.is_empty() {
        let Ok(1..) = acceptor.read_tls(&mut bytes) else { return Opening::Malformed };
        match acceptor.accept() {
            Ok(None) => {}
            Ok(Some(accepted)) => {
                let hello = accepted.client_hello();
                let offers_http =
                    hello.alpn().is_some_and(|mut protocols| protocols.any(|name| [HTTP1, HTTP2].contains(&name)));
                return Opening::Tls { server_name: hello.server_name().map(str::to_owned), offers_http };
            }
            Err(_) => return Opening::Malformed,
        }
    }
    Opening::Incomplete
}

fn http(bytes: &[u8]) -> Opening {
    let mut headers = [httparse::EMPTY_HEADER; limits::HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(bytes) {
        Ok(httparse::Status::Complete(_)) => authorities(&request),
        Ok(httparse::Status::Partial) if request.version.is_some() => Opening::Incomplete,
        _ => unparsed(bytes.trim_ascii_start()),
    }
}

fn authorities(request: &httparse::Request) -> Opening {
    let hosts = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("host"));
    let mut authorities: Vec<String> = hosts.map(|header| String::from_utf8_lossy(header.value).into()).collect();
    if let Some(target) = request.path.filter(|target| !target.starts_with('/')) {
        let Ok(uri) = target.parse::<http::Uri>() else { return Opening::Malformed };
        authorities.extend(uri.authority().map(ToString::to_string));
    }
    Opening::Http { authorities }
}

/// Servers accept requests that httparse does not, so a method and then `HTTP/` on the first line is never `Other`.
fn unparsed(bytes: &[u8]) -> Opening {
    let line = bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let word = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
    if word.len() > LONGEST_METHOD || !(word.is_empty() || http::Method::from_bytes(word).is_ok()) {
        Opening::Other
    } else if line.len() == bytes.len() {
        Opening::Undecided
    } else if line.windows(5).any(|window| window.eq_ignore_ascii_case(b"HTTP/")) {
        Opening::Malformed
    } else {
        Opening::Other
    }
}

#[cfg(test)]
mod tests {
    use super::Opening;

    #[test]
    fn no_part_of_a_request_passes_for_another_protocol() {
        let request = b"\r\nM-2 http://a.example/ HTTP/1.1\r\nhOst: b.example\r\n\r\n";
        for length in 0..request.len() {
            assert!(matches!(Opening::of(&request[..length]), Opening::Undecided | Opening::Incomplete), "{length}");
        }
        assert_eq!(Opening::of(request), Opening::Http { authorities: vec!["b.example".into(), "a.example".into()] });
    }

    #[test]
    fn what_only_a_lenient_server_would_read_is_malformed() {
        let openings: [&[u8]; 5] = [
            b"GET  / HTTP/1.1\r\n",
            b"GET /\x7f HTTP/1.1\r\n",
            b"GET / HTTP/1.7\r\n",
            b"GET / HTTP/1.1\r\nHost : a\r\n\r\n",
            b"\x15\x03\x01\x00\x02\x01\x5a",
        ];
        for opening in openings {
            assert_eq!(Opening::of(opening), Opening::Malformed, "{}", opening.escape_ascii());
        }
    }

    #[test]
    fn other_protocols_are_left_alone() {
        let openings: [&[u8]; 5] = [
            b"SSH-2.0-OpenSSH_9.2 Debian\r\n",
            b"\0\0\0\x08\x04\xd2\x16\x2f",
            b"EHLO client\r\n",
            b"*1\r\n$4\r\nPING\r\n",
            &[b'a'; 2000],
        ];
        for opening in openings {
            assert_eq!(Opening::of(opening), Opening::Other, "{}", opening.escape_ascii());
        }
    }
}

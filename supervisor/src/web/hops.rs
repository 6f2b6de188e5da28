//! Headers that describe one hop, and end with it.

use http::header::{self, HeaderMap, HeaderName};

/// Removes the hop-by-hop headers, `Upgrade` among them. `Transfer-Encoding` stays, as hyper frames the next hop by it.
pub fn strip(headers: &mut HeaderMap) {
    if !headers.keys().any(|name| is_hop_by_hop(name) || name == header::TRANSFER_ENCODING) {
        return;
    }
    let options = headers.get_all(header::CONNECTION).iter().flat_map(|value| value.as_bytes().split(|b| *b == b','));
    let doomed: Vec<HeaderName> = options
        .filter_map(|option| str::from_utf8(option.trim_ascii()).ok())
        .filter(|option| headers.contains_key(*option))
        .filter_map(|option| option.parse().ok())
        .filter(|name| ![header::TRANSFER_ENCODING, header::CONTENT_LENGTH, header::HOST].contains(name))
        .chain(headers.keys().filter(|name| is_hop_by_hop(name)).cloned())
        .collect();
    for name in doomed {
        headers.remove(name);
    }
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "upgrade"
            | "http2-settings"
    )
}

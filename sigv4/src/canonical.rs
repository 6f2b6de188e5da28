//! The canonical request, as a server rebuilds it.

use std::collections::BTreeMap;

use http::header::HOST;
use http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');

/// Whether the service takes a path as an object's key, in which `//` and `..` mean nothing.
pub fn is_s3(service: &str) -> bool {
    matches!(service, "s3" | "s3express" | "s3-object-lambda" | "s3-outposts")
}

/// The decoded names and values of a query or a form.
pub fn parameters(query: &str) -> impl Iterator<Item = [Vec<u8>; 2]> {
    query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        [name, value].map(|text| percent_decode_str(&text.replace('+', " ")).collect())
    })
}

/// With the names of the headers that it covers.
pub fn request(head: &Parts, service: &str, payload: &str) -> (Vec<u8>, String) {
    let (path, query) = (path(head.uri.path(), service), query(head.uri.query().unwrap_or_default()));
    let mut text = format!("{}\n{path}\n{query}\n", head.method).into_bytes();
    let headers = headers(head);
    for (name, values) in &headers {
        text.extend([name.as_bytes(), b":", &values.join(&b','), b"\n"].concat());
    }
    let names = headers.into_keys().collect::<Vec<_>>().join(";");
    text.extend(format!("\n{names}\n{payload}").bytes());
    (text, names)
}

/// S3 encodes the key once. Other services tidy the path as it was sent, and encode that again.
fn path(sent: &str, service: &str) -> String {
    if is_s3(service) {
        return percent_encode(&percent_decode_str(sent).collect::<Vec<_>>(), RESERVED_IN_PATH).to_string();
    }
    let mut segments = Vec::new();
    for segment in sent.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    segments.extend(sent.ends_with('/').then_some(""));
    format!("/{}", percent_encode(segments.join("/").as_bytes(), RESERVED_IN_PATH))
}

fn query(sent: &str) -> String {
    let mut pairs: Vec<_> =
        parameters(sent).map(|pair| pair.map(|text| percent_encode(&text, RESERVED).to_string())).collect();
    pairs.sort();
    pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&")
}

/// Those that AWS wants signed. A hop may change the others, and load balancers add to the trace's.
fn headers(head: &Parts) -> BTreeMap<&str, Vec<Vec<u8>>> {
    let is_signed = |name: &str| {
        matches!(name, "content-type" | "content-md5") || (name.starts_with("x-amz") && name != "x-amzn-trace-id")
    };
    let authority = head.uri.authority().map(|authority| authority.as_str().as_bytes());
    let host = authority.or(head.headers.get(HOST).map(|host| host.as_bytes())).unwrap_or_default();
    let mut headers = BTreeMap::from([("host", vec![host.to_vec()])]);
    for (name, value) in head.headers.iter().filter(|(name, _)| is_signed(name.as_str())) {
        let words: Vec<_> = value.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
        headers.entry(name.as_str()).or_default().push(words.join(&b' '));
    }
    headers
}

//! Puts a request into the form that its next hop takes. Any form can be put into any other.

use http::header::{self, Entry, HeaderMap, HeaderValue};
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{Request, Uri, Version};
use hyper::body::Body;

use super::Upload;

/// A path alone, with the host in `Host`.
pub fn to_http1(request: &mut Request<Upload>) -> http::Result<()> {
    if let Some(authority) = request.uri().authority() {
        let host = HeaderValue::try_from(authority.as_str())?;
        request.headers_mut().entry(header::HOST).or_insert(host);
        *request.uri_mut() = path(request).into();
    }
    if std::mem::replace(request.version_mut(), Version::HTTP_11) != Version::HTTP_2 {
        return Ok(());
    }
    let has_unknown_length = request.body().size_hint().exact().is_none();
    let headers = request.headers_mut();
    join_cookies(headers)?;
    if has_unknown_length {
        // Unasked, hyper would drop the body of a GET.
        headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    Ok(())
}

pub fn to_http2(request: &mut Request<Upload>, scheme: Scheme) -> http::Result<()> {
    to_whole_url(request, scheme)?;
    let headers = request.headers_mut();
    headers.remove(header::HOST);
    // hyper would remove the headers that this names, `TE` among them.
    headers.remove(header::CONNECTION);
    *request.version_mut() = Version::HTTP_2;
    Ok(())
}

pub fn to_whole_url(request: &mut Request<Upload>, scheme: Scheme) -> http::Result<()> {
    if request.uri().authority().is_none() {
        let host = request.headers().get(header::HOST).map(HeaderValue::as_bytes).unwrap_or_default();
        let url = Uri::builder().scheme(scheme).authority(Authority::try_from(host)?).path_and_query(path(request));
        *request.uri_mut() = url.build()?;
    }
    Ok(())
}

fn path(request: &Request<Upload>) -> PathAndQuery {
    request.uri().path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"))
}

/// HTTP/2 may split `Cookie`, and HTTP/1 must not.
fn join_cookies(headers: &mut HeaderMap) -> http::Result<()> {
    if let Entry::Occupied(mut cookies) = headers.entry(header::COOKIE) {
        let crumbs: Vec<_> = cookies.iter().map(HeaderValue::as_bytes).collect();
        cookies.insert(HeaderValue::from_bytes(&crumbs.join(&b"; "[..]))?);
    }
    Ok(())
}

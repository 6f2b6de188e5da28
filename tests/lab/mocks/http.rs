//! The mock web host: HTTP/1.1, and HTTP/2 where TLS negotiates it. `docs/lab.md` lists the routes.

use std::time::Duration;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Channel, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use lab::mock::{API_KEY, Logged, Request};
use sha2::{Digest, Sha256};
use tokio::net::TcpStream;
use tokio_rustls::LazyConfigAcceptor;

use super::tls::Certificates;

type Body = BoxBody<Bytes, anyhow::Error>;

static FILLER: [u8; 65536] = [b'x'; 65536];

pub async fn serve_plain(stream: TcpStream, connection: u64) -> Result<()> {
    let service = service_fn(move |request| handle(request, connection, false, None));
    Ok(http1::Builder::new().half_close(true).serve_connection(TokioIo::new(stream), service).await?)
}

pub async fn serve_tls(stream: TcpStream, connection: u64, certificates: Certificates) -> Result<()> {
    let hello = LazyConfigAcceptor::new(Default::default(), stream).await?;
    let sni = hello.client_hello().server_name().map(String::from);
    let stream = hello.into_stream(certificates.for_name(sni.as_deref())).await?;
    let service = service_fn(move |request| handle(request, connection, true, sni.clone()));
    if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
        Ok(http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await?)
    } else {
        Ok(http1::Builder::new().half_close(true).serve_connection(TokioIo::new(stream), service).await?)
    }
}

async fn handle(
    request: hyper::Request<Incoming>,
    connection: u64,
    tls: bool,
    sni: Option<String>,
) -> Result<hyper::Response<Body>> {
    let (head, mut body) = request.into_parts();
    let (mut hash, mut body_length) = (Sha256::new(), 0);
    let body_complete = loop {
        match body.frame().await {
            Some(Ok(frame)) => {
                let data = frame.into_data().unwrap_or_default();
                body_length += data.len() as u64;
                hash.update(data);
            }
            end => break end.is_none(),
        }
    };
    let lossy = |value: &hyper::header::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let request = Request {
        connection,
        tls,
        sni,
        version: format!("{:?}", head.version),
        host: head.headers.get("host").map(lossy).or(head.uri.authority().map(ToString::to_string)).unwrap_or_default(),
        method: head.method.to_string(),
        target: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
        headers: head.headers.iter().map(|(name, value)| (name.to_string(), lossy(value))).collect(),
        body_length,
        body_sha256: hex::encode(hash.finalize()),
        body_complete,
    };
    request.log()?;
    route(&request, head.uri.path())
}

fn route(request: &Request, path: &str) -> Result<hyper::Response<Body>> {
    let mut segments = path.split('/').skip(1);
    let (name, number) =
        (segments.next().unwrap_or(""), segments.next().and_then(|number| number.parse::<usize>().ok()));
    let authorization = request.header("authorization").unwrap_or("");
    let reply = hyper::Response::builder().header("content-type", "text/plain");
    Ok(match (name, number) {
        ("auth", _) if authorization == format!("Bearer {API_KEY}") => reply.body(line("authorized")),
        ("auth", _) => reply.status(401).body(line("wrong key")),
        ("reflect", _) => reply.body(line(authorization)),
        ("upload", _) => reply.body(line(&format!("{} {}", request.body_length, request.body_sha256))),
        ("status", Some(code)) => reply.status(u16::try_from(code)?).body(line(&code.to_string())),
        ("bytes", Some(length)) => reply.header("content-length", length).body(stream(filler(length), Duration::ZERO)),
        ("slow", Some(count)) => {
            reply.body(stream((1..=count).map(|tick| Ok(format!("tick {tick}\n").into())), Duration::from_millis(100)))
        }
        ("cut", _) => {
            let chunks = [Ok("partial\n".into()), Err(anyhow!("cut on purpose"))];
            reply.body(stream(chunks.into_iter(), Duration::from_millis(100)))
        }
        _ => reply.body(line(&format!("hello from {}", request.host))),
    }?)
}

fn line(text: &str) -> Body {
    Full::from(format!("{text}\n")).map_err(Into::into).boxed()
}

fn filler(length: usize) -> impl Iterator<Item = Result<Bytes>> {
    (0..length)
        .step_by(FILLER.len())
        .map(move |sent| Ok(Bytes::from_static(&FILLER[..FILLER.len().min(length - sent)])))
}

fn stream(chunks: impl Iterator<Item = Result<Bytes>> + Send + 'static, pause: Duration) -> Body {
    let (mut sender, body) = Channel::new(1);
    tokio::spawn(async move {
        for chunk in chunks {
            match chunk {
                Ok(data) => sender.send_data(data).await.ok()?,
                Err(error) => {
                    sender.abort(error);
                    return None;
                }
            }
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
        }
        Some(())
    });
    body.boxed()
}

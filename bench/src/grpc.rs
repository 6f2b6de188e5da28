//! The origin's third port, which echoes each gRPC call's message. It ends with the row's process.

use std::convert::Infallible;
use std::net::TcpListener;
use std::sync::Arc;

use anyhow::{Result, ensure};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use lab::mock::API_KEY;
use tokio_rustls::TlsAcceptor;

use crate::sink;

pub const PORT: u16 = sink::PORT + 1;

pub fn start() -> Result<()> {
    let (mut config, listener) = (sink::tls()?, TcpListener::bind((lab::net::ORIGIN, PORT))?);
    config.alpn_protocols = vec![b"h2".into()];
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    std::thread::spawn(move || runtime.block_on(accept(listener, Arc::new(config).into())));
    Ok(())
}

async fn accept(listener: TcpListener, acceptor: TlsAcceptor) -> Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let socket = listener.accept().await?.0;
        socket.set_nodelay(true)?;
        let stream = TokioIo::new(acceptor.accept(socket).await?);
        let echo = |request: Request<Incoming>| async {
            ensure!(request.headers().get("authorization").is_some_and(|key| *key == format!("Bearer {API_KEY}")));
            let status = [(HeaderName::from_static("grpc-status"), HeaderValue::from(0))];
            let trailers = std::future::ready(Some(Ok::<_, Infallible>(HeaderMap::from_iter(status))));
            let body = Full::new(request.into_body().collect().await?.to_bytes()).with_trailers(trailers);
            Ok(Response::builder().header("content-type", "application/grpc").body(body)?)
        };
        tokio::spawn(http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service_fn(echo)));
    }
}

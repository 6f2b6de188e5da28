//! The load client, which runs in a container. It checks every reply, and prints its figures as JSON.
//!
//! It trusts `SSL_CERT_FILE` and sends `API_KEY`, as an agent would. It shares the cores with what it measures, so it
//! does as little as it can.

use std::env;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use clap::Parser;
use h2::client::SendRequest;
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

const WARM_UP: Duration = Duration::from_millis(100);
const PAUSE: Duration = Duration::from_millis(2);
const JSON: &str = "Content-Type: application/json\r\n";
const UPGRADE: &str = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
    Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";
static EXPECTED: [u8; 65536] = [b'x'; 65536];

#[derive(Parser)]
struct Args {
    /// With its port, if that is not 443. The sink listens on the next, and gRPC on the one after.
    host: String,
    /// The length of each reply, which is also its path; or of each upload or message.
    #[arg(long)]
    bytes: usize,
    #[arg(long, default_value_t = 1)]
    connections: usize,
    #[arg(long)]
    seconds: f64,
    /// Leave the machine idle for a moment before each request.
    #[arg(long)]
    pause: bool,
    /// Make a new connection for each request.
    #[arg(long)]
    reconnect: bool,
    /// Speak HTTP/2, with this many streams on each connection.
    #[arg(long, conflicts_with = "reconnect")]
    streams: Option<usize>,
    /// Send the bytes to the sink.
    #[arg(long, conflicts_with = "streams")]
    upload: bool,
    /// Have the sink echo WebSocket messages.
    #[arg(long, conflicts_with_all = ["streams", "upload"])]
    websocket: bool,
    /// Have a gRPC server echo messages.
    #[arg(long, requires = "streams")]
    grpc: bool,
    /// Post this.
    #[arg(long, conflicts_with_all = ["streams", "upload", "websocket"])]
    json: Option<String>,
}

struct Load {
    args: Args,
    name: ServerName<'static>,
    address: SocketAddr,
    /// What to ask of a proxy that `HTTPS_PROXY` names.
    tunnel: Option<String>,
    connector: TlsConnector,
    request: String,
    http2_request: http::Request<()>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let load = Arc::new(Load::new(Args::parse()).await?);
    let start = Instant::now() + WARM_UP;
    let mut workers = Vec::new();
    for _ in 0..load.args.connections {
        let shared = if load.args.streams.is_some() { Some(load.connect_http2().await?) } else { None };
        let work = |_| tokio::spawn(load.clone().work(start, shared.clone()));
        workers.extend((0..load.args.streams.unwrap_or(1)).map(work));
    }
    let mut samples = Vec::new();
    for worker in workers {
        samples.extend(worker.await??);
    }
    let requests = samples.len();
    samples.retain(|&(began, _)| began >= start);
    let first = samples.iter().map(|&(began, _)| began).min().context("no request began after the warm-up")?;
    let per_second = samples.len() as f64 / first.elapsed().as_secs_f64();
    samples.sort_by_key(|&(_, took)| took);
    let percentile = |percent: usize| samples[samples.len() * percent / 100].1.as_secs_f64() * 1e6;
    let figures = serde_json::json!({
        "requests": requests,
        "connections": if load.args.reconnect { requests } else { load.args.connections },
        "per_second": per_second,
        "megabytes_per_second": per_second * load.args.bytes as f64 / 1e6,
        "median_micros": percentile(50),
        "p99_micros": percentile(99),
    });
    println!("{figures}");
    Ok(())
}

impl Load {
    async fn new(args: Args) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        let bundle = env::var("SSL_CERT_FILE").context("SSL_CERT_FILE")?;
        roots.add_parsable_certificates(CertificateDer::pem_file_iter(bundle)?.flatten());
        // One key exchange, so that every leg does the same work whatever its library prefers.
        let provider = CryptoProvider { kx_groups: vec![aws_lc_rs::kx_group::X25519], ..aws_lc_rs::default_provider() };
        let mut config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.resumption = Resumption::disabled();
        config.alpn_protocols = vec![if args.streams.is_some() { "h2" } else { "http/1.1" }.into()];
        let (host, bytes, key) = (&args.host, args.bytes, env::var("API_KEY").context("API_KEY")?);
        let (name, port) = host.split_once(':').unwrap_or((host, "443"));
        let port = port.parse::<u16>()? + u16::from(args.upload || args.websocket) + 2 * u16::from(args.grpc);
        let (host, name) = (format!("{name}:{port}"), ServerName::try_from(name.to_owned())?);
        let proxy = env::var("HTTPS_PROXY").ok().map(|url| url.replace("http://", ""));
        let tunnel = proxy.as_ref().map(|_| format!("CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n\r\n"));
        let mut addresses = tokio::net::lookup_host(proxy.unwrap_or(host.clone())).await?;
        let address = addresses.find(SocketAddr::is_ipv4).context("no address")?;
        let (method, rest) = match &args.json {
            Some(json) => ("POST", format!("{JSON}Content-Length: {}\r\n\r\n{json}", json.len())),
            None if args.upload => ("PUT", format!("Content-Length: {bytes}\r\n\r\n")),
            None if args.websocket => ("GET", format!("{UPGRADE}\r\n")),
            None => ("GET", "\r\n".into()),
        };
        let request = format!("{method} /{bytes} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {key}\r\n{rest}");
        let http2_request = http::Request::get(format!("https://{host}/{bytes}"));
        let http2_request = if args.grpc {
            http2_request.method("POST").header("content-type", "application/grpc")
        } else {
            http2_request
        };
        let http2_request = http2_request.header("authorization", format!("Bearer {key}")).body(())?;
        Ok(Self { args, name, address, tunnel, connector: Arc::new(config).into(), request, http2_request })
    }

    /// When each request began, and how long it took.
    async fn work(
        self: Arc<Self>,
        start: Instant,
        mut shared: Option<SendRequest<Bytes>>,
    ) -> Result<Vec<(Instant, Duration)>> {
        let end = start + Duration::from_secs_f64(self.args.seconds);
        let (mut samples, mut kept, mut buffer) = (Vec::new(), None, vec![0; EXPECTED.len()]);
        loop {
            if self.args.pause {
                tokio::time::sleep(PAUSE).await;
            }
            let began = Instant::now();
            if let Some(sender) = &mut shared {
                self.fetch_http2(sender).await?;
            } else {
                let mut stream = match kept.take() {
                    Some(stream) => stream,
                    None => self.connect().await?,
                };
                match self.args.websocket {
                    true => self.echo(&mut stream, &mut buffer).await?,
                    false => self.fetch(&mut stream, &mut buffer).await?,
                }
                if self.args.reconnect {
                    stream.shutdown().await?;
                } else {
                    kept = Some(stream);
                }
            }
            samples.push((began, began.elapsed()));
            if began >= end {
                return Ok(samples);
            }
        }
    }

    async fn connect(&self) -> Result<TlsStream<TcpStream>> {
        let mut stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        if let Some(request) = &self.tunnel {
            switch(&mut stream, request, "200").await?;
        }
        let mut stream = self.connector.connect(self.name.clone(), stream).await?;
        if self.args.websocket {
            switch(&mut stream, &self.request, "101").await?;
        }
        Ok(stream)
    }

    async fn connect_http2(&self) -> Result<SendRequest<Bytes>> {
        let mut builder = h2::client::Builder::new();
        let (sender, driver) = builder.initial_connection_window_size(1 << 30).handshake(self.connect().await?).await?;
        tokio::spawn(driver);
        Ok(sender)
    }

    async fn fetch_http2(&self, sender: &mut SendRequest<Bytes>) -> Result<()> {
        std::future::poll_fn(|context| sender.poll_ready(context)).await?;
        let (reply, mut upload) = sender.send_request(self.http2_request.clone(), !self.args.grpc)?;
        let prefix = if self.args.grpc { [&[0][..], &(self.args.bytes as u32).to_be_bytes()].concat() } else { vec![] };
        if self.args.grpc {
            upload.send_data([&prefix, &EXPECTED[..self.args.bytes]].concat().into(), true)?;
        }
        let reply = reply.await?;
        ensure!(reply.status() == 200, "a reply is wrong: {reply:?}");
        let (mut body, mut length) = (reply.into_body(), 0);
        while let Some(part) = body.data().await.transpose()? {
            let (start, rest) = part.split_at(prefix.len().saturating_sub(length).min(part.len()));
            let is_right = prefix[length.min(prefix.len())..].starts_with(start) && EXPECTED.starts_with(rest);
            ensure!(is_right, "a reply's body is wrong");
            body.flow_control().release_capacity(part.len())?;
            length += part.len();
        }
        ensure!(length == prefix.len() + self.args.bytes, "a reply has {length} bytes");
        ensure!(!self.args.grpc || body.trailers().await?.is_some_and(|it| it["grpc-status"] == "0"), "a call failed");
        Ok(())
    }

    async fn fetch(&self, stream: &mut TlsStream<TcpStream>, buffer: &mut [u8]) -> Result<()> {
        stream.write_all(self.request.as_bytes()).await?;
        for start in (0..self.args.bytes).step_by(EXPECTED.len()).take_while(|_| self.args.upload) {
            stream.write_all(&EXPECTED[..EXPECTED.len().min(self.args.bytes - start)]).await?;
        }
        stream.flush().await?;
        let mut filled = 0;
        let mut body = loop {
            filled += read(stream, &mut buffer[filled..]).await?;
            if let Some(head) = self.check_head(&buffer[..filled])? {
                break head..filled;
            }
        };
        let mut left = self.reply_bytes();
        loop {
            ensure!(body.len() <= left && buffer[body.clone()] == EXPECTED[body.clone()], "a reply's body is wrong");
            left -= body.len();
            if left == 0 {
                return Ok(());
            }
            body = 0..read(stream, buffer).await?;
        }
    }

    fn reply_bytes(&self) -> usize {
        if self.args.upload { 0 } else { self.args.bytes }
    }

    /// One text message, of 126 bytes to 64 KiB, with a mask of zeros.
    async fn echo(&self, stream: &mut TlsStream<TcpStream>, buffer: &mut [u8]) -> Result<()> {
        let ([high, low], text) = (u16::try_from(self.args.bytes)?.to_be_bytes(), &EXPECTED[..self.args.bytes]);
        stream.write_all(&[&[0x81, 0xfe, high, low, 0, 0, 0, 0], text].concat()).await?;
        stream.flush().await?;
        let echo = &mut buffer[..4 + text.len()];
        stream.read_exact(echo).await?;
        ensure!(echo.split_at(4) == (&[0x81, 0x7e, high, low], text), "an echo is wrong");
        Ok(())
    }

    /// The length of the reply's head, once it is whole.
    fn check_head(&self, received: &[u8]) -> Result<Option<usize>> {
        let mut headers = [httparse::EMPTY_HEADER; 24];
        let mut reply = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head) = reply.parse(received)? else { return Ok(None) };
        let length = reply.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let length = length.and_then(|header| str::from_utf8(header.value).ok()?.parse().ok());
        let is_right = reply.code == Some(200) && length == Some(self.reply_bytes());
        ensure!(is_right, "a reply is wrong:\n{}", String::from_utf8_lossy(received));
        Ok(Some(head))
    }
}

/// Sends a request after whose reply the connection carries something else.
async fn switch(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), request: &str, status: &str) -> Result<()> {
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;
    let (mut head, mut filled) = ([0; 4096], 0);
    while !head[..filled].ends_with(b"\r\n\r\n") {
        filled += read(stream, &mut head[filled..]).await?;
    }
    let head = String::from_utf8_lossy(&head[..filled]);
    ensure!(head.split(' ').nth(1) == Some(status), "a reply is wrong:\n{head}");
    Ok(())
}

async fn read(stream: &mut (impl AsyncRead + Unpin), buffer: &mut [u8]) -> Result<usize> {
    let count = stream.read(buffer).await?;
    ensure!(count > 0, "a reply was cut short");
    Ok(count)
}

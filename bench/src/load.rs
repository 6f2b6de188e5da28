//! The load client, which runs in a container. It checks every reply, and prints its figures as JSON.
//!
//! It trusts `SSL_CERT_FILE` and sends `API_KEY`, as an agent would. It shares the cores with what it measures, so it
//! does as little as it can.

use std::env;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

const WARM_UP: Duration = Duration::from_millis(200);
static EXPECTED: [u8; 65536] = [b'x'; 65536];

#[derive(Parser)]
struct Args {
    host: String,
    /// The length of each reply, which is also its path.
    #[arg(long)]
    bytes: usize,
    #[arg(long)]
    connections: usize,
    #[arg(long)]
    seconds: f64,
    /// Make a new connection for each request.
    #[arg(long)]
    reconnect: bool,
}

struct Load {
    args: Args,
    address: SocketAddr,
    connector: TlsConnector,
    request: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let load = Arc::new(Load::new(Args::parse()).await?);
    let start = Instant::now() + WARM_UP;
    let workers: Vec<_> = (0..load.args.connections).map(|_| tokio::spawn(load.clone().work(start))).collect();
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
        config.alpn_protocols = vec![b"http/1.1".into()];
        let (host, bytes, key) = (&args.host, args.bytes, env::var("API_KEY").context("API_KEY")?);
        let address = tokio::net::lookup_host((&**host, 443)).await?.find(SocketAddr::is_ipv4).context("no address")?;
        let request = format!("GET /{bytes} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {key}\r\n\r\n");
        Ok(Self { args, address, connector: Arc::new(config).into(), request })
    }

    /// When each request began, and how long it took.
    async fn work(self: Arc<Self>, start: Instant) -> Result<Vec<(Instant, Duration)>> {
        let end = start + Duration::from_secs_f64(self.args.seconds);
        let (mut samples, mut kept, mut buffer) = (Vec::new(), None, vec![0; EXPECTED.len()]);
        loop {
            let began = Instant::now();
            let mut stream = match kept.take() {
                Some(stream) => stream,
                None => self.connect().await?,
            };
            self.fetch(&mut stream, &mut buffer).await?;
            if self.args.reconnect {
                stream.shutdown().await?;
            } else {
                kept = Some(stream);
            }
            samples.push((began, began.elapsed()));
            if began >= end {
                return Ok(samples);
            }
        }
    }

    async fn connect(&self) -> Result<TlsStream<TcpStream>> {
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        Ok(self.connector.connect(ServerName::try_from(self.args.host.clone())?, stream).await?)
    }

    async fn fetch(&self, stream: &mut TlsStream<TcpStream>, buffer: &mut [u8]) -> Result<()> {
        stream.write_all(self.request.as_bytes()).await?;
        stream.flush().await?;
        let mut filled = 0;
        let mut body = loop {
            filled += read(stream, &mut buffer[filled..]).await?;
            if let Some(head) = self.check_head(&buffer[..filled])? {
                break head..filled;
            }
        };
        let mut left = self.args.bytes;
        loop {
            ensure!(body.len() <= left && buffer[body.clone()] == EXPECTED[body.clone()], "a reply's body is wrong");
            left -= body.len();
            if left == 0 {
                return Ok(());
            }
            body = 0..read(stream, buffer).await?;
        }
    }

    /// The length of the reply's head, once it is whole.
    fn check_head(&self, received: &[u8]) -> Result<Option<usize>> {
        let mut headers = [httparse::EMPTY_HEADER; 24];
        let mut reply = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head) = reply.parse(received)? else { return Ok(None) };
        let length = reply.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let length = length.and_then(|header| str::from_utf8(header.value).ok()?.parse().ok());
        let is_right = reply.code == Some(200) && length == Some(self.args.bytes);
        ensure!(is_right, "a reply is wrong:\n{}", String::from_utf8_lossy(received));
        Ok(Some(head))
    }
}

async fn read(stream: &mut TlsStream<TcpStream>, buffer: &mut [u8]) -> Result<usize> {
    let count = stream.read(buffer).await?;
    ensure!(count > 0, "a reply was cut short");
    Ok(count)
}

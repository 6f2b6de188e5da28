//! The mock hosts, served by one thread of the lab's init.

mod dns;
mod http;
mod tls;

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use lab::mock::{API_KEY, Connection, Logged, Query, Request};
use lab::net;
use lab::paths::STATE;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream, UnixDatagram};

/// Returns once every mock is listening.
pub fn start() -> Result<()> {
    for log in [Connection::FILE, Query::FILE, Request::FILE] {
        fs::write(format!("{STATE}/{log}"), "")?;
    }
    fs::write(format!("{STATE}/api-key"), API_KEY)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        dns::start().await?;
        discard_syslog()?;
        let certificates = tls::Certificates::issue()?;
        for address in net::MOCKS {
            let certificates = certificates.clone();
            listen(address, 443, move |stream, id| http::serve_tls(stream, id, certificates.clone()))?;
            listen(address, 80, http::serve_plain)?;
            listen(address, net::ECHO_PORT, |stream, _| echo(stream, ""))?;
            listen(address, net::GREETING_PORT, |stream, _| echo(stream, net::GREETING))?;
        }
        anyhow::Ok(())
    })?;
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    Ok(())
}

/// Logs each connection and serves it. How one ends is for its client to judge, so errors are dropped.
fn listen<F>(address: Ipv4Addr, port: u16, serve: impl Fn(TcpStream, u64) -> F + Send + 'static) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    let to = SocketAddr::from((address, port));
    let socket = TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.bind(to)?;
    let listener = socket.listen(1024)?;
    tokio::spawn(async move {
        loop {
            let (stream, from) = listener.accept().await.expect("a mock accepts connections");
            let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
            Connection { id, from, to }.log().expect("the mocks' log is writable");
            tokio::spawn(serve(stream, id));
        }
    });
    Ok(())
}

async fn echo(mut stream: TcpStream, greeting: &str) -> Result<()> {
    stream.write_all(greeting.as_bytes()).await?;
    let (mut reader, mut writer) = stream.split();
    tokio::io::copy(&mut reader, &mut writer).await?;
    Ok(())
}

/// The resolver of Podman's custom networks does not start without a syslog socket.
fn discard_syslog() -> Result<()> {
    let socket = UnixDatagram::bind("/run/syslog")?;
    tokio::spawn(async move { while socket.recv(&mut [0; 1]).await.is_ok() {} });
    Ok(())
}

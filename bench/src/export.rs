//! Whether export keeps up with the proxy at full load.

use std::convert::Infallible;
use std::io::Read;
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use bytes::Bytes;
use flate2::read::GzDecoder;
use http::{Request, Response};
use http_body_util::{BodyExt, Empty};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use memchr::memmem;

use crate::nginx::{ORIGIN, SMALL};
use crate::proxy::{Client, load_box};
use crate::{Args, table};

/// As protobuf has them: the attribute that marks a request's record, and its span's name, kind and start.
const RECORD: &[u8] = b"agent_box.action\x12\x09\x0a\x07request";
const SPAN: &[u8] = b"\x2a\x03GET\x30\x03\x39";

/// A body, and when it arrived.
type Arrival = (SystemTime, Bytes);

pub fn report(args: &Args) -> Result<()> {
    let client = Client::load(&load_box)?;
    let (port, arrivals) = collect()?;
    let flags = format!("--bytes={SMALL} --connections=32 --seconds={}", 2.0 * args.seconds);
    let samples = table::alternate(&["", &target(port)], args.rounds, |target| {
        let test_box = load_box().config(target);
        let figures = client.run((&test_box).into(), &[], ORIGIN, &flags)?;
        let figure = |name| figures[name].as_f64().context("a figure is missing");
        let exported = if target.is_empty() { [0.0; 2] } else { tally(&arrivals)? };
        std::fs::remove_dir_all(format!("/var/lib/agent-box/boxes/{}", test_box.name()))?;
        Ok([figure("per_second")?, figure("requests")?, exported[0], exported[1]])
    })?;
    let column = |leg: usize, index: usize| samples[leg].iter().map(|sample| sample[index]).collect();
    table::header(&["no target".into(), "OTLP target".into()]);
    table::row("requests/s, 32 kept connections", 0, vec![column(0, 0), column(1, 0)]);
    table::header(&["proxied".into(), "exported".into()]);
    table::row("requests, by the run's removal", 0, vec![column(1, 1), column(1, 2)]);
    table::row("requests/s", 0, vec![column(1, 0), column(1, 3)]);
    Ok(())
}

pub fn target(port: u16) -> String {
    format!("[telemetry.bench]\nkind = 'otlp'\ndestination = 'http://127.0.0.1:{port}'")
}

/// How many requests have both their record and their span here, and how many a second since the first was decided.
pub fn tally(arrivals: &Receiver<Arrival>) -> Result<[f64; 2]> {
    let (mut count, mut first, mut last) = (0, u64::MAX, UNIX_EPOCH);
    for (time, gzip) in arrivals.try_iter() {
        let mut body = Vec::new();
        GzDecoder::new(&gzip[..]).read_to_end(&mut body)?;
        let requests = memmem::find_iter(&body, RECORD).chain(memmem::find_iter(&body, SPAN)).count();
        if requests > 0 {
            (count, last) = (count + requests, time);
            first = first.min(start_of_first_span(&body).unwrap_or(u64::MAX));
        }
    }
    let seconds = last.duration_since(UNIX_EPOCH + Duration::from_nanos(first)).context("no span arrived")?;
    Ok([count as f64 / 2.0, count as f64 / 2.0 / seconds.as_secs_f64()])
}

fn start_of_first_span(body: &[u8]) -> Option<u64> {
    let start = memmem::find(body, SPAN)? + SPAN.len();
    Some(u64::from_le_bytes(body.get(start..start + 8)?.try_into().ok()?))
}

/// A collector that only keeps what it gets, and so leaves the cores to the box.
pub fn collect() -> Result<(u16, Receiver<Arrival>)> {
    let (listener, (sender, arrivals)) = (TcpListener::bind("127.0.0.1:0")?, channel());
    let port = listener.local_addr()?.port();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let sender = sender.clone();
            std::thread::spawn(move || serve(socket, &sender));
        }
    });
    Ok((port, arrivals))
}

fn serve(socket: std::net::TcpStream, arrivals: &Sender<Arrival>) -> Result<()> {
    socket.set_nonblocking(true)?;
    let keep = |request: Request<Incoming>| async move {
        if let Ok(body) = request.into_body().collect().await {
            let _ = arrivals.send((SystemTime::now(), body.to_bytes()));
        }
        Ok::<_, Infallible>(Response::new(Empty::<Bytes>::new()))
    };
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let socket = TokioIo::new(tokio::net::TcpStream::from_std(socket)?);
        Ok(http1::Builder::new().serve_connection(socket, service_fn(keep)).await?)
    })
}

//! One blocking `GET`. HTTP/1.0 keeps the reply in one piece.

use std::io::{Read, Write};

use anyhow::{Context, Result, bail};

const MAX_REPLY_BYTES: u64 = 16 << 20;

/// The status and the body.
pub fn get(mut stream: impl Read + Write, host: &str, path: &str) -> Result<(u16, Vec<u8>)> {
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {host}\r\n\r\n").as_bytes())?;
    let mut bytes = Vec::new();
    stream.take(MAX_REPLY_BYTES).read_to_end(&mut bytes)?;
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut reply = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(head) = reply.parse(&bytes)? else { bail!("the reply was cut short") };
    Ok((reply.code.context("the reply has no status")?, bytes[head..].to_vec()))
}

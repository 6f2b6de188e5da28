//! Carries the server's direction of an inspected WebSocket.

use std::io::{self, ErrorKind};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Mutex;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use super::frames::{Head, MAX_CONTROL_BYTES, Sink, Source};
use crate::connection::Connection;
use crate::limits;
use crate::refusal::Refusal;
use crate::scrub::{Fit, Stream};

/// `client` is held for the length of each message.
pub async fn carry(
    connection: &Connection,
    mut source: Source<impl AsyncRead + Unpin>,
    client: &Mutex<Sink<impl AsyncWrite + Unpin>>,
) -> io::Result<()> {
    let (mut in_message, mut stream) = (None, Stream::new(Fit::Exact));
    loop {
        let head = source.head().await?;
        let goes_on = if let OpCode::Data(_) = head.0.opcode { !head.0.is_final } else { in_message.is_some() };
        let mut sink = match in_message.take() {
            Some(sink) => sink,
            None => client.lock().await,
        };
        match connection.is_scrubbed() {
            true => scrub(connection, &mut source, head, &mut stream, &mut sink).await?,
            false => source.copy(&head, &mut sink).await?,
        }
        in_message = goes_on.then_some(sink);
    }
}

/// Passes one frame on, as several if it is long.
async fn scrub(
    connection: &Connection,
    source: &mut Source<impl AsyncRead + Unpin>,
    (mut header, mut left): Head,
    stream: &mut Stream,
    sink: &mut Sink<impl AsyncWrite + Unpin>,
) -> io::Result<()> {
    let is_control = matches!(header.opcode, OpCode::Control(_));
    if header.rsv1 || header.rsv2 || header.rsv3 || (is_control && left > MAX_CONTROL_BYTES as u64) {
        let refusal =
            Refusal::unscrubbable(&connection.place(), "a WebSocket frame is malformed, or compressed unasked");
        connection.refuse(None, &refusal).written().await;
        return Err(ErrorKind::InvalidData.into());
    }
    match header.opcode {
        OpCode::Data(Data::Text) => *stream = Stream::new(Fit::Exact),
        OpCode::Data(Data::Binary) => *stream = Stream::new(Fit::SameLength),
        _ => {}
    }
    loop {
        let (length, mut payload) = (left.min(limits::WHOLE_REPLY_BYTES as u64), Vec::new());
        source.read(&(header.clone(), length), length as usize, &mut payload).await?;
        left -= length;
        let (is_final, scrubber) = (header.is_final && left == 0, connection.supervisor.credentials.scrubber());
        let payload = if is_control {
            let exact = scrubber.scrubbed(&payload, Fit::Exact).filter(|new| new.len() <= MAX_CONTROL_BYTES);
            exact.or_else(|| scrubber.scrubbed(&payload, Fit::SameLength)).unwrap_or(payload)
        } else {
            stream.feed(&scrubber, payload.into(), is_final);
            Vec::from(std::mem::take(&mut stream.ready)).concat()
        };
        sink.frame(FrameHeader { is_final, opcode: header.opcode, ..FrameHeader::default() }, payload).await?;
        if left == 0 {
            return Ok(());
        }
        header.opcode = OpCode::Data(Data::Continue);
    }
}

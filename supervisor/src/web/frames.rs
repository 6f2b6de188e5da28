//! Reads and writes WebSocket frames, without holding a payload that need not be held.

use std::io::{self, Cursor, ErrorKind};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::OpCode;

pub const MAX_CONTROL_BYTES: usize = 125;
const BUFFER_BYTES: usize = 16 * 1024;

/// A frame's header, and the length of its payload.
pub type Head = (FrameHeader, u64);

pub struct Source<R>(BufReader<R>);

pub struct Sink<W>(BufWriter<W>);

impl<R: AsyncRead + Unpin> Source<R> {
    pub fn new(reader: R) -> Self {
        Self(BufReader::with_capacity(BUFFER_BYTES, reader))
    }

    pub async fn head(&mut self) -> io::Result<Head> {
        let mut bytes = vec![self.0.read_u8().await?];
        loop {
            bytes.push(self.0.read_u8().await?);
            let parsed = FrameHeader::parse(&mut Cursor::new(&bytes));
            if let Some(head) = parsed.map_err(|error| io::Error::new(ErrorKind::InvalidData, error))? {
                return Ok(head);
            }
        }
    }

    /// Appends at most `most` bytes of the payload to `message`, unmasked, and skips the rest.
    pub async fn read(&mut self, (header, length): &Head, most: usize, message: &mut Vec<u8>) -> io::Result<()> {
        let (start, mut payload) = (message.len(), (&mut self.0).take(*length));
        (&mut payload).take(most as u64).read_to_end(message).await?;
        mask(header, &mut message[start..]);
        tokio::io::copy_buf(&mut payload, &mut tokio::io::sink()).await?;
        if payload.limit() == 0 { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    /// Passes the frame on as it arrives.
    pub async fn copy(&mut self, head: &Head, sink: &mut Sink<impl AsyncWrite + Unpin>) -> io::Result<()> {
        sink.head(head).await?;
        let mut payload = (&mut self.0).take(head.1);
        while payload.limit() > 0 {
            let part = payload.fill_buf().await?;
            let length = Some(part.len()).filter(|length| *length > 0).ok_or(ErrorKind::UnexpectedEof)?;
            sink.0.write_all(part).await?;
            sink.0.flush().await?;
            payload.consume(length);
        }
        sink.0.flush().await
    }
}

impl<W: AsyncWrite + Unpin> Sink<W> {
    pub fn new(writer: W) -> Self {
        Self(BufWriter::with_capacity(BUFFER_BYTES, writer))
    }

    /// Sends a whole message in one frame.
    pub async fn send(&mut self, opcode: OpCode, key: Option<[u8; 4]>, payload: Vec<u8>) -> io::Result<()> {
        self.frame(FrameHeader { opcode, mask: key, ..FrameHeader::default() }, payload).await
    }

    pub async fn frame(&mut self, header: FrameHeader, mut payload: Vec<u8>) -> io::Result<()> {
        let head = (header, payload.len() as u64);
        mask(&head.0, &mut payload);
        self.head(&head).await?;
        self.0.write_all(&payload).await?;
        self.0.flush().await
    }

    pub async fn shutdown(&mut self) {
        let _ = self.0.shutdown().await;
    }

    async fn head(&mut self, (header, length): &Head) -> io::Result<()> {
        let mut bytes = Vec::new();
        header.format(*length, &mut bytes).map_err(io::Error::other)?;
        self.0.write_all(&bytes).await
    }
}

fn mask(header: &FrameHeader, payload: &mut [u8]) {
    payload.iter_mut().zip(header.mask.iter().flatten().cycle()).for_each(|(byte, key)| *byte ^= key);
}

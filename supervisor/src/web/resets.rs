//! Finds the requests that the HTTP/2 library refuses by itself. It shows them only in the frames that it writes.

use h2::Reason;

const HEAD_BYTES: usize = 9;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const GOAWAY: u8 = 7;
/// A head of just `:status: 431`, as HPACK spells it the first time on a connection.
const TOO_LARGE: &[u8] = b"\x48\x83\x69\x90\xff";

/// Steps from frame to frame, through bytes that are known to be well formed.
#[derive(Default)]
pub struct Resets {
    /// The start of the current frame, up to its error code if it has one.
    start: Vec<u8>,
    skipped: usize,
}

impl Resets {
    /// Calls `found` for each frame that blames the client.
    pub fn feed(&mut self, mut bytes: &[u8], mut found: impl FnMut(Reason)) {
        while !bytes.is_empty() {
            let skipped = self.skipped.min(bytes.len());
            let (taken, rest) =
                bytes[skipped..].split_at((self.wanted() - self.start.len()).min(bytes.len() - skipped));
            (self.skipped, bytes) = (self.skipped - skipped, rest);
            self.start.extend_from_slice(taken);
            if self.start.len() == self.wanted()
                && let [a, b, c, kind, .., w, x, y, z] = self.start[..]
            {
                match (kind, Reason::from(u32::from_be_bytes([w, x, y, z]))) {
                    (RST_STREAM, reason @ Reason::PROTOCOL_ERROR) => found(reason),
                    (GOAWAY, reason) if reason != Reason::NO_ERROR => found(reason),
                    (HEADERS, _) if self.start[HEAD_BYTES..] == *TOO_LARGE => found(Reason::PROTOCOL_ERROR),
                    _ => {}
                }
                self.skipped =
                    (HEAD_BYTES + u32::from_be_bytes([0, a, b, c]) as usize).saturating_sub(self.start.len());
                self.start.clear();
            }
        }
    }

    fn wanted(&self) -> usize {
        match self.start[..] {
            [_, _, _, RST_STREAM, ..] => HEAD_BYTES + 4,
            [_, _, _, GOAWAY, ..] => HEAD_BYTES + 8,
            [0, 0, length, HEADERS, ..] if usize::from(length) == TOO_LARGE.len() => HEAD_BYTES + TOO_LARGE.len(),
            _ => HEAD_BYTES,
        }
    }
}

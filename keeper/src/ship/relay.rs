//! Takes the lines that the supervisor makes of the workload's signals into the journal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::thread::{self, JoinHandle};

use crate::Desk;

const MAX_LINE_BYTES: u64 = 1 << 20;

pub struct Relay(JoinHandle<()>);

impl Relay {
    /// Reads until the supervisor has ended.
    pub fn start(pipe: OwnedFd, desk: Desk) -> io::Result<Self> {
        let read = move || {
            let mut pipe = BufReader::new(File::from(pipe));
            loop {
                let (mut count, mut line) = ([0; 8], Vec::new());
                let read = pipe.read_exact(&mut count);
                let read = read.and_then(|()| (&mut pipe).take(MAX_LINE_BYTES).read_until(b'\n', &mut line));
                let (Ok(_), Some(line)) = (read, line.strip_suffix(b"\n")) else { return };
                desk.relay(line, u64::from_le_bytes(count));
            }
        };
        thread::Builder::new().name("relay".into()).spawn(read).map(Self)
    }

    /// The supervisor is gone.
    pub fn finish(self) {
        let _ = self.0.join();
    }
}

//! Reads one line from the terminal without showing it.

use std::io::{self, BufRead, Write};

use anyhow::{Result, ensure};
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};

/// The kernel drops what is typed past this.
const MAX_LINE_BYTES: usize = 4095;

pub fn hidden(prompt: &str) -> Result<Vec<u8>> {
    let stdin = io::stdin();
    let usual = tcgetattr(&stdin)?;
    let interrupt = usual.special_codes[SpecialCodeIndex::VINTR];
    let mut quiet = usual.clone();
    // Ctrl-C ends the line and not the process, so that the echo always comes back.
    quiet.local_modes.remove(LocalModes::ECHO | LocalModes::ISIG);
    quiet.special_codes[SpecialCodeIndex::VEOL] = interrupt;
    tcsetattr(&stdin, OptionalActions::Flush, &quiet)?;
    let read = || -> io::Result<(Vec<u8>, u64)> {
        write!(io::stderr(), "{prompt}")?;
        let line = stdin.lock().fill_buf()?.to_vec();
        writeln!(io::stderr())?;
        Ok((line, rustix::io::ioctl_fionread(&stdin)?))
    };
    let outcome = read();
    // Flushing keeps the rest of a paste from the shell.
    tcsetattr(&stdin, OptionalActions::Flush, &usual)?;
    let (line, waiting) = outcome?;
    ensure!(line.last() != Some(&interrupt), "it was cancelled");
    ensure!(line.len() <= MAX_LINE_BYTES, "it is too long for a terminal: pipe it in");
    ensure!(waiting <= 1, "it has several lines: paste only the secret");
    Ok(line)
}

//! Cuts a stream of bytes into lines that each fit a record.

use std::time::{Duration, Instant};

/// Leaves room for a placeholder's mask.
const MAX_LINE: usize = 4000;

#[derive(Default)]
pub struct Lines {
    unfinished: Vec<u8>,
    /// When that line began.
    begun: Option<Instant>,
}

impl Lines {
    pub fn push(&mut self, bytes: &[u8], mut take: impl FnMut(&str)) {
        self.unfinished.extend_from_slice(bytes);
        let mut rest = &self.unfinished[..];
        loop {
            let (line, used) = match rest.iter().take(MAX_LINE + 1).position(|byte| *byte == b'\n') {
                Some(end) => (rest[..end].strip_suffix(b"\r").unwrap_or(&rest[..end]), end + 1),
                None if rest.len() > MAX_LINE => {
                    let starts_character = |index: &usize| rest[*index] & 0xC0 != 0x80;
                    let end = (MAX_LINE - 3..=MAX_LINE).rfind(starts_character).unwrap_or(MAX_LINE);
                    (&rest[..end], end)
                }
                None => break,
            };
            take(&String::from_utf8_lossy(line));
            rest = &rest[used..];
        }
        let is_same_line = rest.len() == self.unfinished.len();
        self.begun = (!rest.is_empty()).then(|| self.begun.filter(|_| is_same_line).unwrap_or_else(Instant::now));
        self.unfinished = rest.to_vec();
    }

    pub fn is_empty(&self) -> bool {
        self.unfinished.is_empty()
    }

    /// Gives up waiting for the end of the last line, if that began at least `patience` ago.
    pub fn flush(&mut self, patience: Duration, take: impl FnMut(&str)) {
        if self.begun.is_some_and(|begun| begun.elapsed() >= patience) {
            self.push(b"\n", take);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_is_waited_for_from_its_own_beginning() {
        let (mut lines, mut seen, patience) = (Lines::default(), Vec::new(), Duration::from_secs(60));
        for (bytes, is_late) in [("one", false), ("\ntw", true), ("o\nthr", false), ("ee", true)] {
            lines.begun = lines.begun.map(|begun| if is_late { begun - patience } else { begun });
            lines.push(bytes.as_bytes(), |line| seen.push(line.to_owned()));
            lines.flush(patience, |line| seen.push(line.to_owned()));
        }
        assert_eq!(seen, ["one", "two", "three"]);
    }

    #[test]
    fn lines_are_the_same_however_the_bytes_arrive() {
        let text = format!("one\r\n\nx{}\nlast", "é".repeat(2500));
        for size in [1, 7, 10_000] {
            let (mut lines, mut seen) = (Lines::default(), Vec::new());
            text.as_bytes().chunks(size).for_each(|chunk| lines.push(chunk, |line| seen.push(line.to_owned())));
            lines.flush(Duration::ZERO, |line| seen.push(line.to_owned()));
            assert_eq!(seen, ["one", "", &format!("x{}", "é".repeat(1999)), &"é".repeat(501), "last"]);
        }
    }
}

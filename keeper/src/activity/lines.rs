//! Cuts a stream of bytes into lines that each fit a record.

/// Leaves room for a placeholder's mask.
const MAX_LINE: usize = 4000;

#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    pub fn push(&mut self, bytes: &[u8], mut take: impl FnMut(&str)) {
        self.0.extend_from_slice(bytes);
        let mut rest = &self.0[..];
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
        self.0 = rest.to_vec();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives up waiting for the end of the last line.
    pub fn flush(&mut self, take: impl FnMut(&str)) {
        if !self.is_empty() {
            self.push(b"\n", take);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_however_the_bytes_arrive() {
        let text = format!("one\r\n\nx{}\nlast", "é".repeat(2500));
        for size in [1, 7, 10_000] {
            let (mut lines, mut seen) = (Lines::default(), Vec::new());
            text.as_bytes().chunks(size).for_each(|chunk| lines.push(chunk, |line| seen.push(line.to_owned())));
            lines.flush(|line| seen.push(line.to_owned()));
            assert_eq!(seen, ["one", "", &format!("x{}", "é".repeat(1999)), &"é".repeat(501), "last"]);
        }
    }
}

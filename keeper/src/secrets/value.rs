//! What counts as a secret's value. No message repeats any of it.

use std::path::Path;

use anyhow::{Result, ensure};
use wire::Secret;
use zeroize::Zeroizing;

use crate::files::read_up_to;

/// A secret of one line.
pub fn read(path: &Path) -> Result<Secret> {
    one_line(read_lines(path)?)
}

pub fn one_line(secret: Secret) -> Result<Secret> {
    ensure!(
        !secret.expose().iter().any(u8::is_ascii_control),
        "it has several lines or a control character: keep only the secret in it"
    );
    Ok(secret)
}

pub fn read_lines(path: &Path) -> Result<Secret> {
    // Room for all of it at once, so that growing leaves no copy behind.
    let mut bytes = Zeroizing::new(Vec::with_capacity(2 * Secret::MAX_LEN));
    read_up_to(path, Secret::MAX_LEN + 1, &mut bytes)?;
    trimmed(&bytes)
}

pub fn trimmed(bytes: &[u8]) -> Result<Secret> {
    ensure!(bytes.len() <= Secret::MAX_LEN, "it is longer than {} bytes", Secret::MAX_LEN);
    // What editors put around a line is not part of it.
    let value = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    ensure!(!value.is_empty(), "it is empty");
    ensure!(!value.contains(&0), "it is not UTF-8 text: save it as UTF-8, not UTF-16");
    Ok(Secret::new(value.to_vec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_back(content: &[u8]) -> Result<Vec<u8>> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, content)?;
        Ok(read(file.path())?.expose().to_vec())
    }

    #[test]
    fn a_secret_is_the_same_however_an_editor_saved_it() {
        for content in ["sk-1", "sk-1\n", "sk-1\r\n", "\u{feff}sk-1\r\n\r\n", " sk-1 \n"] {
            assert_eq!(read_back(content.as_bytes()).unwrap(), b"sk-1", "{content:?}");
        }
    }

    #[test]
    fn what_cannot_be_a_secret_is_named_and_not_repeated() {
        let long = vec![b'k'; Secret::MAX_LEN + 1];
        let cases: [(&[u8], _); 4] =
            [(b"\n", "empty"), (b"sk-1\nsk-2", "several lines"), (b"\xff\xfes\0k\0", "UTF-16"), (&long, "longer")];
        for (content, cause) in cases {
            let message = read_back(content).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("sk-"), "{message}");
        }
    }
}

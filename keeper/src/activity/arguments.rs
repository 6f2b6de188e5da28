//! Keeps of a command line only what cannot be a secret: the command's name, and the names of flags.

use wire::ProgramStart;

const REDACTED: &str = "<redacted>";
const MAX_FLAG: usize = 48;

pub fn redact(start: &ProgramStart) -> Vec<String> {
    let mut takes_flags = true;
    let mut keep = |(index, argument): (usize, &Vec<u8>)| {
        let text = String::from_utf8_lossy(argument);
        if index == 0 {
            // It tells busybox's commands apart, but the caller may put anything there.
            return start.asked.ends_with(argument).then(|| text.into_owned());
        }
        let kept = flag(&text).filter(|_| takes_flags);
        takes_flags &= text != "--";
        kept
    };
    start.arguments.iter().enumerate().map(|argument| keep(argument).unwrap_or(REDACTED.into())).collect()
}

fn flag(text: &str) -> Option<String> {
    let kept = match text.strip_prefix('-')?.as_bytes() {
        [] | [b'-'] => text.len(),
        [b'-', rest @ ..] => {
            let name = rest.split(|byte| *byte == b'=').next()?;
            is_name(name).then_some(text.len().min(name.len() + "--=".len()))?
        }
        // Nothing tells `-la` from `-pSECRET`.
        [letter, ..] => letter.is_ascii_alphanumeric().then_some(2)?,
    };
    Some([&text[..kept], if kept < text.len() { REDACTED } else { "" }].concat())
}

/// A token may start with two dashes too. It mixes digits and capitals, as flags do not.
fn is_name(name: &[u8]) -> bool {
    name.len() <= MAX_FLAG
        && name.first().is_some_and(u8::is_ascii_alphabetic)
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
        && !(name.iter().any(u8::is_ascii_digit) && name.iter().any(u8::is_ascii_uppercase))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(line: &str) -> String {
        let arguments = line.split(' ').map(Vec::from).collect();
        redact(&ProgramStart { asked: "/bin/tool".into(), arguments, ..Default::default() })
            .join(" ")
            .replace(REDACTED, "*")
    }

    #[test]
    fn only_the_names_of_flags_are_kept() {
        assert_eq!(
            redacted("tool -v --token=x -pSECRET --key x - --http1.1 --noEmit"),
            "tool -v --token=* -p* --key * - --http1.1 --noEmit"
        );
        assert_eq!(redacted("secret -é --é -----BEGIN --aB3dE --=x --a:b --a="), "* * * * * * * --a=");
        assert_eq!(redacted("/bin/tool -- -v --secret"), "/bin/tool -- * *");
    }
}

//! Leaves the tools that may not be called out of an MCP server's lists, in a JSON body or an event stream.

use std::collections::BTreeMap;

use http::header::{self, HeaderMap};
use serde_json::value::{RawValue, to_raw_value};

use crate::limits;

type Members<'a> = BTreeMap<String, &'a RawValue>;
type Keep<'a> = &'a dyn Fn(&str) -> bool;

pub struct TooLarge;

/// Holds back one message at a time.
pub struct Sieve {
    is_stream: bool,
    held: Vec<u8>,
    /// Whether the next byte starts a line.
    at_line_start: bool,
    after_return: bool,
}

impl Sieve {
    /// `None` for a response that no client reads as messages.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let kind = headers.get(header::CONTENT_TYPE)?.to_str().ok()?.to_ascii_lowercase();
        let is_stream = kind.contains("text/event-stream");
        let sieve = Self { is_stream, held: Vec::new(), at_line_start: true, after_return: false };
        (is_stream || kind.contains("json")).then_some(sieve)
    }

    /// What may go on once `bytes` have come.
    pub fn feed(&mut self, bytes: &[u8], keep: Keep) -> Result<Vec<u8>, TooLarge> {
        let mut passed = Vec::new();
        for part in bytes.split_inclusive(|byte| self.is_stream && is_break(*byte)).collect::<Vec<_>>() {
            self.held.extend_from_slice(part);
            if self.held.len() > limits::TOOL_LIST_BYTES {
                return Err(TooLarge);
            }
            let last = part[part.len() - 1];
            let completes_break = self.after_return && part == b"\n";
            let ends_event = self.at_line_start && part.len() == 1 && is_break(last) && !completes_break;
            (self.at_line_start, self.after_return) = (is_break(last), last == b'\r');
            // Comments between events keep a connection alive.
            let is_between = self.at_line_start && (self.held[0] == b':' || is_break(self.held[0]));
            if self.is_stream && (ends_event || is_between) {
                passed.append(&mut self.finish(keep));
            }
        }
        Ok(passed)
    }

    /// The message that is held.
    pub fn finish(&mut self, keep: Keep) -> Vec<u8> {
        let held = std::mem::take(&mut self.held);
        let text = str::from_utf8(&held).ok().map(|text| text.trim_start_matches('\u{feff}'));
        let sifted = text.and_then(|text| if self.is_stream { sift_event(text, keep) } else { sift(text, keep) });
        sifted.map_or(held, String::into_bytes)
    }
}

fn is_break(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

fn sift_event(event: &str, keep: Keep) -> Option<String> {
    let lines = event.split(['\r', '\n']).filter(|line| !line.is_empty());
    let data: Vec<_> = lines.clone().filter_map(|line| line.strip_prefix("data:")).collect();
    let others: String = lines.filter(|line| !line.starts_with("data:")).flat_map(|line| [line, "\n"]).collect();
    // A line feed may yet follow the return that ended the event.
    let end = if event.ends_with('\r') { "\r\n\r" } else { "\n\n" };
    Some(format!("{others}data: {}{end}", sift(&data.join(" "), keep)?))
}

/// The message or batch without some tools, or `None` if it loses none. All else stays as the server wrote it.
fn sift(json: &str, keep: Keep) -> Option<String> {
    let Ok(batch) = serde_json::from_str::<Vec<&RawValue>>(json) else { return sift_message(json, keep) };
    let sifted: Vec<_> = batch.iter().map(|member| sift_message(member.get(), keep)).collect();
    let members = batch.iter().zip(&sifted).map(|(member, sifted)| sifted.as_deref().unwrap_or(member.get()));
    sifted.iter().any(Option::is_some).then(|| format!("[{}]", members.collect::<Vec<_>>().join(",")))
}

fn sift_message(json: &str, keep: Keep) -> Option<String> {
    let mut message: Members = serde_json::from_str(json).ok()?;
    let mut result: Members = serde_json::from_str(message.get("result")?.get()).ok()?;
    let tools: Vec<&RawValue> = serde_json::from_str(result.get("tools")?.get()).ok()?;
    let name = |tool: &RawValue| {
        serde_json::from_str::<String>(serde_json::from_str::<Members>(tool.get()).ok()?.get("name")?.get()).ok()
    };
    let kept: Vec<_> = tools.iter().filter(|tool| name(tool).is_some_and(|name| keep(&name))).collect();
    let kept = to_raw_value(&kept).ok().filter(|_| kept.len() < tools.len())?;
    result.insert("tools".into(), &kept);
    let result = to_raw_value(&result).ok()?;
    message.insert("result".into(), &result);
    serde_json::to_string(&message).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: &str = r#"{"id":1,"result":{"tools":[{"name":"no"},{"z":1.10,"name":"yes"}]}}"#;
    const KEPT: &str = r#"{"id":1,"result":{"tools":[{"z":1.10,"name":"yes"}]}}"#;

    /// What passes before the response ends, and then.
    fn sifted(kind: &str, body: &str, step: usize) -> [String; 2] {
        let mut sieve = Sieve::of(&HeaderMap::from_iter([(header::CONTENT_TYPE, kind.parse().unwrap())])).unwrap();
        let keep = |name: &str| name == "yes";
        let passed = body.as_bytes().chunks(step).flat_map(|chunk| sieve.feed(chunk, &keep).ok().unwrap()).collect();
        [passed, sieve.finish(&keep)].map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn a_body_and_a_batch_lose_only_the_denied_tools() {
        assert_eq!(sifted("application/json", ALL, 7), ["", KEPT]);
        assert_eq!(sifted("application/json", &format!("[{{}},{ALL}]"), 7)[1], format!("[{{}},{KEPT}]"));
    }

    #[test]
    fn a_message_past_the_limit_is_refused() {
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, "application/json".parse().unwrap())]);
        let mut sieve = Sieve { held: vec![b' '; limits::TOOL_LIST_BYTES - 1], ..Sieve::of(&headers).unwrap() };
        assert!(sieve.feed(b" ", &|_| true).is_ok() && sieve.feed(b" ", &|_| true).is_err());
    }

    #[test]
    fn each_event_passes_as_it_ends_however_the_stream_is_cut() {
        for (end, step) in ["\n", "\r\n", "\r"].into_iter().flat_map(|end| [(end, 1), (end, 5), (end, 999)]) {
            let stream = |data: &str| format!("data: 1\n\nid: 7\ndata: {data}\n\n: ping\n");
            let sent = stream(&ALL.replacen(',', ",\ndata:", 1)).replace('\n', end);
            let [passed, held] = sifted("text/event-stream", &sent, step);
            assert_eq!([passed.replace("\r\n", "\n").replace('\r', "\n"), held], [stream(KEPT), String::new()]);
        }
    }
}

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;

use super::{Fit, Scrubber, Stream};

const PLACEHOLDER: &str = "key-agentbox0123456789abcdef";
const SECRETS: [&str; 5] = [
    "sk-test-7f3a9c1e5b2d4086aa",
    "sk-test-7f3a9c1e5b2d4086aa0",
    "wJal~XUtnFEMI/K7MDENG+bPxRf~~~iCYzKEY0123456=",
    "p@ss \"wörd\"\\?>%41𝄞&1",
    "hunter2",
];

fn scrubber(secret: &str) -> Scrubber {
    Scrubber::new([(secret.as_bytes(), PLACEHOLDER)].into_iter())
}

/// The same comes out wherever the text is split, and if it comes a byte at a time.
fn scrubbed(secret: &str, text: &str, fit: Fit) -> String {
    let scrubber = scrubber(secret);
    let whole = scrubber.scrubbed(text.as_bytes(), fit).unwrap_or_else(|| panic!("nothing found in {text}"));
    let halves = (0..text.len()).map(|at| <[_; 2]>::from(text.as_bytes().split_at(at)).to_vec());
    for chunks in halves.chain([text.as_bytes().chunks(1).collect()]) {
        let mut stream = Stream::new(fit);
        chunks.iter().for_each(|chunk| stream.feed(&scrubber, Bytes::copy_from_slice(chunk), false));
        stream.feed(&scrubber, Bytes::new(), true);
        assert_eq!(Vec::from(stream.ready).concat(), whole, "{text} split at {}", chunks[0].len());
    }
    String::from_utf8(whole).unwrap()
}

#[test]
fn each_spelling_becomes_the_placeholder() {
    for secret in SECRETS {
        let json = serde_json::to_string(secret).unwrap();
        let url: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let unicode = |character: char| match character.is_ascii_alphanumeric() || "-_.".contains(character) {
            true => character.to_string(),
            false => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        };
        for spelling in [
            secret.to_owned(),
            json[1..json.len() - 1].replace('/', "\\/"),
            secret.chars().map(unicode).collect(),
            secret.bytes().map(|byte| format!("%{byte:02x}")).collect(),
            url.replace('+', "%20"),
            url,
        ] {
            let text = format!("a={spelling}{spelling}.");
            assert_eq!(scrubbed(secret, &text, Fit::Exact), format!("a={PLACEHOLDER}{PLACEHOLDER}."));
            assert_eq!(scrubbed(secret, &text, Fit::SameLength).len(), text.len());
        }
    }
}

#[test]
fn base64_still_decodes_at_each_alignment_in_either_alphabet() {
    for (secret, engine) in SECRETS.iter().flat_map(|it| [(it, BASE64_STANDARD), (it, BASE64_URL_SAFE_NO_PAD)]) {
        for (before, after) in ["", "o", "me:", "user:"].iter().flat_map(|it| [(it, ""), (it, "}"), (it, ": more")]) {
            let text = engine.encode(format!("{before}{secret}{after}"));
            let decoded = |fit| {
                let new = scrubbed(secret, &text, fit);
                let new = if text.ends_with('=') { &new } else { new.trim_end_matches('=') };
                let padded = format!("{new:=<0$}", new.len().next_multiple_of(4)).replace('-', "+").replace('_', "/");
                String::from_utf8(BASE64_STANDARD.decode(padded).unwrap()).unwrap()
            };
            let exact = decoded(Fit::Exact);
            let exact = if after.is_empty() { exact } else { exact.replace('*', "") };
            assert_eq!(exact, format!("{before}{PLACEHOLDER}{after}"));
            assert_eq!(decoded(Fit::SameLength), format!("{before}{PLACEHOLDER:*<0$.0$}{after}", secret.len()));
        }
    }
}

#[test]
fn a_secret_is_found_at_the_seam_of_long_chunks() {
    let text = format!("{0}{1}{0}", "x".repeat(700), SECRETS[0]);
    assert_eq!(scrubbed(SECRETS[0], &text, Fit::Exact), text.replace(SECRETS[0], PLACEHOLDER));
}

#[test]
fn what_is_held_back_is_the_same_for_a_right_and_a_wrong_guess() {
    let held = |text: &str| {
        let mut stream = Stream::new(Fit::Exact);
        stream.feed(&scrubber(SECRETS[0]), text.to_owned().into(), false);
        stream.held.len()
    };
    assert_eq!([held("key: sk-test-7f3a"), held("key: zz-none-0000")], [12, 12]);
    assert_eq!([held("data: sk-test\n\n"), held(r#"{"a":"sk-test"}"#)], [0, 0]);
}

#[test]
fn a_chunk_without_a_secret_is_not_copied() {
    let (mut stream, chunk) = (Stream::new(Fit::Exact), Bytes::from(vec![b'x'; 4096]));
    (0..2).for_each(|_| stream.feed(&scrubber(SECRETS[0]), chunk.clone(), false));
    assert_eq!([stream.ready[0].as_ptr(), stream.ready[2].as_ptr()], [chunk.as_ptr(); 2]);
}

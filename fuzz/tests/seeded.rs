//! Each property, on its seeds and on the same mutations of them every time.

use fastrand::Rng;

const ROUNDS: usize = 400;
/// Besides the pieces of other seeds.
const WORDS: &[&[u8]] = &[
    b"\0",
    b"\xff",
    b"\n",
    b"\r\n",
    b" ",
    b"/",
    b"..",
    b"%",
    b"%2F",
    b"%2e",
    b"\\",
    b"\"",
    b"'",
    b"*",
    b"**",
    b"[",
    b"{",
    b":",
    b"#",
    b"-",
    b";",
    b"0",
    b"\xef\xbb\xbf",
    b"\xc4\xb0",
    b"\xe2\x80\xa8",
    b"\x1b",
    b"99999999999999999999",
];

fn mutated(seeds: &[&[u8]], rng: &mut Rng) -> Vec<u8> {
    let mut input = rng.choice(seeds).unwrap().to_vec();
    for _ in 0..rng.usize(1..4) {
        let (at, other) = (rng.usize(..=input.len()), rng.choice(seeds).unwrap());
        let (end, from) = (input.len().min(at + rng.usize(..4)), rng.usize(..=other.len()));
        let new = match rng.u8(..5) {
            0 => vec![],
            1 => vec![rng.u8(..)],
            2 => other[from..other.len().min(from + rng.usize(..40))].to_vec(),
            _ => rng.choice(WORDS).unwrap().to_vec(),
        };
        input.splice(at..end, new);
    }
    input
}

fn holds(name: &str) {
    let (property, mut rng) = (fuzz::named(name), Rng::with_seed(1));
    let seeds = property.seeds.iter().map(|seed| seed.to_vec());
    for input in seeds.chain((0..ROUNDS).map(|_| mutated(property.seeds, &mut rng))) {
        let outcome = std::panic::catch_unwind(|| (property.check)(&input));
        assert!(outcome.is_ok(), "the input was b\"{}\"", input.escape_ascii());
    }
}

macro_rules! tests {
    ($($module:ident::$name:ident $seeds:ident,)*) => {
        $(#[test] fn $name() { holds(stringify!($name)) })*
    };
}

fuzz::properties!(tests);

//! One function for each parser, which panics on an input that breaks one of its properties.
//!
//! `tests/seeded.rs` feeds each a fixed series of mutations of its seeds, and `main.rs` hands it to libFuzzer.

mod files;
mod host;
mod journal;
mod replies;
mod requests;
mod streams;

pub struct Property {
    pub name: &'static str,
    pub check: fn(&[u8]),
    /// Inputs that get far into the parser, and those that once broke it.
    pub seeds: &'static [&'static [u8]],
}

/// Calls `$then!` with every `module::function SEEDS`.
#[macro_export]
macro_rules! properties {
    ($then:ident) => {
        $then! {
            files::policy POLICIES,
            files::splice POLICIES,
            files::box_toml BOXES,
            files::command COMMANDS,
            host::keystore KEYSTORES,
            host::certificates CERTIFICATES,
            host::mountinfo MOUNTS,
            host::audit RECORDS,
            host::lines RECORDS,
            journal::written TEXTS,
            journal::damaged LINES,
            journal::transcode REQUESTS,
            journal::traceparent PARENTS,
            replies::messages MESSAGES,
            replies::range RANGES,
            requests::glob GLOBS,
            requests::target TARGETS,
            requests::host HOSTS,
            requests::git PUSHES,
            requests::sniff BODIES,
            streams::opening OPENINGS,
            streams::frames FRAMES,
            streams::resets HTTP2,
            streams::scrub REPLIES,
            streams::coding REPLIES,
            streams::tools LISTS,
        }
    };
}

macro_rules! list {
    ($($module:ident::$name:ident $seeds:ident,)*) => {
        &[$(Property { name: stringify!($name), check: $module::$name, seeds: $module::$seeds }),*]
    };
}

pub const ALL: &[Property] = properties!(list);

pub fn named(name: &str) -> &'static Property {
    ALL.iter().find(|property| property.name == name).unwrap_or_else(|| panic!("no property is named {name}"))
}

fn text(input: &[u8]) -> String {
    String::from_utf8_lossy(input).into()
}

/// Ways to cut `bytes` into chunks: not at all, at every byte, and at a step that depends on them.
fn splits(bytes: &[u8]) -> [Vec<&[u8]>; 3] {
    let step = 2 + bytes.iter().map(|byte| usize::from(*byte)).sum::<usize>() % 61;
    [vec![bytes], bytes.chunks(1).collect(), bytes.chunks(step).collect()]
}

/// What `read` makes of `bytes`, which must be the same however they are cut.
fn however_split<T: PartialEq + std::fmt::Debug>(bytes: &[u8], read: impl Fn(&[&[u8]]) -> T) -> T {
    let [whole, bytewise, stepped] = splits(bytes).map(|chunks| read(&chunks));
    assert_eq!(whole, bytewise);
    assert_eq!(whole, stepped);
    whole
}

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

//! Git's smart HTTP protocol. Of a push, only the commands before the pack are read.

use gix_packetline::{
    PacketLineRef,
    decode::{Stream, streaming},
};

use super::{Fault, Reader, envelope};
use crate::{
    Cause, Request,
    action::{Action, Git, GitKind},
    decide::dialect::Form,
};

pub const MAX_COMMAND_BYTES: usize = 1 << 20;
const FETCH: &str = "git-upload-pack";
const PUSH: &str = "git-receive-pack";
const REFS: &str = "info/refs";

/// Whether some server could take a request on this path for a fetch or a push.
pub fn is_git(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let path = path.trim_end_matches('/');
    path.contains("/git-receive-pack") || path.ends_with("/git-upload-pack") || path.ends_with("/info/refs")
}

/// A fetch of each repository of which the path may name a file, as the dumb protocol asks for them.
pub fn dumb_fetches(path: &str) -> impl Iterator<Item = Action> {
    let path = path.trim_matches('/');
    path.match_indices('/').filter_map(move |(at, _)| {
        let (repository, file) = (&path[..at], path[at + 1..].to_ascii_lowercase());
        let is_in_git_directory = repository.to_ascii_lowercase().ends_with(".git") && !file.starts_with("info/lfs/");
        let is_file = ["head", "packed-refs", REFS].contains(&&*file) || file.starts_with("objects/");
        let repository = repository.strip_suffix(".git").unwrap_or(repository).into();
        (is_in_git_directory || is_file).then_some(Action::Git(Git {
            kind: GitKind::Fetch,
            repository,
            reference: None,
        }))
    })
}

pub fn sends_commands(request: Request) -> bool {
    request.method == "POST" && request.target.path().ends_with(PUSH)
}

/// Moves `scanned` past whole lines, and tells whether what follows them is no further command.
pub fn has_all_commands(read: &[u8], scanned: &mut usize) -> bool {
    loop {
        match streaming(read.get(*scanned..).unwrap_or_default()) {
            Ok(Stream::Complete { line: PacketLineRef::Data(_), bytes_consumed }) => *scanned += bytes_consumed,
            other => return !matches!(other, Ok(Stream::Incomplete { .. })),
        }
    }
}

impl Reader<'_> {
    pub(super) fn git(&mut self, request: Request, body: &[u8]) -> Result<Vec<Action>, Fault> {
        let (method, path, query) = (request.method, request.target.decoded_path(), request.target.query());
        let (kind, tail) = match (method, query.and_then(|query| query.strip_prefix("service=")), query) {
            ("GET", Some(FETCH), _) => (GitKind::Fetch, REFS),
            ("GET", Some(PUSH), _) => (GitKind::Push, REFS),
            ("POST", _, None) if path.ends_with(FETCH) => (GitKind::Fetch, FETCH),
            ("POST", _, None) => (GitKind::Push, PUSH),
            // A dumb client's.
            ("GET", _, None) => (GitKind::Fetch, REFS),
            _ => return Err(Fault::malformed("it is neither a fetch nor a push as git sends them")),
        };
        let repository = path.strip_suffix(tail).and_then(|path| path.strip_prefix('/')?.strip_suffix('/'));
        let repository = repository
            .filter(|name| {
                request.target.resplit_path().is_none() && !name.contains('%') && !is_git(&format!("/{name}"))
            })
            .ok_or_else(|| Fault::malformed("its path does not name one repository and one service"))?;
        let repository = repository.strip_suffix(".git").unwrap_or(repository);
        let action = |kind, reference| Action::Git(Git { kind, repository: repository.into(), reference });
        if tail != PUSH {
            return Ok(vec![action(kind, None)]);
        }
        envelope::check_unencoded(request.headers)?;
        let (commands, capabilities) = commands(body)?;
        // Git tries its credentials with an empty push before a large one.
        if commands.is_empty() {
            return Ok(vec![action(kind, None)]);
        }
        let asks = |names: [&str; 2]| capabilities.split(' ').any(|capability| names.contains(&capability));
        if asks(["report-status", "report-status-v2"]) {
            let refs = commands.iter().map(|(_, name)| (*name).to_owned()).collect();
            self.dialect.0 = Form::Push { refs, has_sideband: asks(["side-band", "side-band-64k"]) };
        }
        Ok(commands.into_iter().map(|(kind, name)| action(kind, Some(name.into()))).collect())
    }
}

type Command<'a> = (GitKind, &'a str);

/// The commands, and the client's capabilities.
fn commands(body: &[u8]) -> Result<(Vec<Command<'_>>, &str), Fault> {
    let malformed = || Fault::malformed("its commands are not as git sends them");
    let (mut commands, mut capabilities) = (Vec::new(), "");
    let mut rest = &body[..body.len().min(MAX_COMMAND_BYTES)];
    loop {
        let line = match streaming(rest) {
            Ok(Stream::Complete { line: PacketLineRef::Flush, .. }) => return Ok((commands, capabilities)),
            Ok(Stream::Complete { line: PacketLineRef::Data(line), bytes_consumed }) => {
                rest = &rest[bytes_consumed..];
                str::from_utf8(line).map_err(|_| malformed())?
            }
            Ok(Stream::Incomplete { .. }) if body.len() > MAX_COMMAND_BYTES => {
                let why = format!("its list of refs is over {} MiB", MAX_COMMAND_BYTES >> 20);
                return Err(Fault { cause: Cause::BodyTooLarge, why, fix: "push fewer refs at a time".into() });
            }
            _ => return Err(malformed()),
        };
        let mut line = line.strip_suffix('\n').unwrap_or(line);
        if let Some(parts) = line.split_once('\0').filter(|_| commands.is_empty()) {
            (line, capabilities) = parts;
        }
        match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["shallow", id] if is_id(id) && commands.is_empty() => {}
            [old, new, name] if is_id(old) && is_id(new) && old.len() == new.len() && is_ref(name) => {
                commands
                    .push((if new.bytes().all(|digit| digit == b'0') { GitKind::Delete } else { GitKind::Push }, name));
            }
            ["push-cert"] => {
                return Err(Fault::ambiguous("the refs of a signed push are not judged", "push with `--no-signed`"));
            }
            _ => return Err(malformed()),
        }
    }
}

fn is_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// As `git check-ref-format` has it.
fn is_ref(name: &str) -> bool {
    name.starts_with("refs/")
        && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        && !["..", "@{"].iter().any(|part| name.contains(part))
        && !name.ends_with('.')
        && name.split('/').all(|part| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock"))
}

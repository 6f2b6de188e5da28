//! Rebuilds from a record what the rules match, and tells which of them turn on something that it lacks.

use http::HeaderMap;
use serde_json::Value;
use smallvec::{SmallVec, smallvec};

use super::Asked;
use crate::{
    Cause, Denial, Grant, Request, Target,
    action::{Action, CALL_TOOL, Call, Git, GitKind, Operation, OperationKind, WEBSOCKET_TEXT},
    decide::{judge::judge, request::readings},
    policy::{
        group::Ruled,
        matcher::{Effect, Head, Kind, Matcher, covers},
        protocol::Protocol,
    },
};

pub const BODY: &str = "the request's body";
pub const MESSAGES: &str = "the WebSocket's messages";
/// Stands in a path for a credential's placeholder, which changes with each run.
pub const PLACEHOLDER: &str = "agent-box-placeholder";

/// Whether a clause matches.
#[derive(Clone, Copy)]
pub enum Fit {
    Sure,
    /// It depends on this.
    Unknown(&'static str),
}

type Actions = SmallVec<[Action; 1]>;

pub struct Reading<'a> {
    grant: &'a Grant,
    asked: Asked<'a>,
    pub target: Option<Target<'a>>,
    pub protocol: Protocol,
    /// Without the actions: a denial that comes before any rule, or `None` if the record does not name them all.
    actions: Result<Actions, Option<Denial>>,
}

impl<'a> Asked<'a> {
    /// The path as a target, with [`PLACEHOLDER`] where the record masks one.
    pub fn target(&self) -> Result<Target<'a>, Denial> {
        let mut parts = self.path.split("<credential ");
        let first = parts.next().unwrap_or_default();
        if first.len() == self.path.len() {
            return Target::parse(self.path);
        }
        let rest = parts.flat_map(|part| [PLACEHOLDER, part.split_once('>').map_or("", |(_, after)| after)]);
        Target::parse(&std::iter::once(first).chain(rest).collect::<String>()).map(Target::into_owned)
    }
}

impl<'a> Reading<'a> {
    pub fn of(grant: &'a Grant, asked: Asked<'a>) -> Self {
        let mut reading = Self { grant, asked, target: None, protocol: Protocol::Rest, actions: Err(None) };
        let verbatim = |denial| Target::opaque(asked.path).filter(|_| !grant.reads_paths()).ok_or(denial);
        match asked.target().or_else(verbatim) {
            Ok(target) => {
                reading.actions = reading.read(&target);
                reading.target = Some(target);
            }
            Err(denial) => reading.actions = Err(Some(denial)),
        }
        reading
    }

    fn read(&mut self, target: &Target) -> Result<Actions, Option<Denial>> {
        let (grant, Asked { method, operation, upgrades, .. }) = (self.grant, self.asked);
        let request = Request { method, target, headers: &HeaderMap::new(), upgrades: self.is_socket() };
        self.protocol =
            grant.protocol_of(request).map_err(|fault| grant.case(method, target, upgrades).unreadable(fault))?;
        let is_message = method == WEBSOCKET_TEXT;
        let named = |read: &dyn Fn(&str) -> Option<Action>| {
            let whole = operation.filter(|names| !names.ends_with(" and more") && !names.contains("..."));
            whole.and_then(|names| names.split(", ").map(read).collect()).ok_or(None)
        };
        match self.protocol {
            _ if self.asked.is_cut && grant.reads_paths() => Err(None),
            Protocol::Websocket if is_message && grant.message_appetite(target).is_some() => named(&graphql),
            Protocol::Rest | Protocol::Websocket => Ok(smallvec![Action::Http]),
            Protocol::Graphql => named(&graphql),
            Protocol::Git => named(&|name| git(name, target.decoded_path())),
            Protocol::Mcp if method == "GET" => Ok(smallvec![Action::McpStream]),
            _ if ["GET", "HEAD", "OPTIONS", "DELETE"].contains(&method) => Ok(smallvec![Action::Http]),
            protocol => named(&|name| call(name, protocol)),
        }
    }

    fn is_socket(&self) -> bool {
        self.asked.upgrades || self.asked.method == WEBSOCKET_TEXT
    }

    /// The enforcer's verdict on the request without its query and arguments, with the denial that is only audited.
    pub fn verdict(&self) -> Result<Option<Denial>, Option<Denial>> {
        let (actions, target) = (self.actions.as_ref().map_err(Clone::clone)?, self.target.as_ref().ok_or(None)?);
        if self.asked.method == WEBSOCKET_TEXT && self.protocol != Protocol::Websocket {
            return Ok(None);
        }
        let is_socket = self.is_socket() && matches!(self.protocol, Protocol::Rest | Protocol::Websocket);
        Ok(judge(self.grant.case(self.asked.method, target, is_socket), actions)?.audited().cloned())
    }

    /// Whether a deny rule matches, whatever the record lacks.
    pub fn is_barred(&self) -> bool {
        matches!(self.verdict(), Err(Some(denial)) if denial.cause() == Cause::DenyRule)
    }

    /// Visits each clause that matches, or may. `None` stands for an endpoint's preset.
    pub fn clauses(&self, mut visit: impl FnMut(Ruled, Option<&Matcher>, Fit)) {
        let Some(target) = &self.target else { return };
        for path in readings(target) {
            let head = Head { method: self.asked.method, path, query: "" };
            for (ruled, matcher) in self.grant.groups.iter().flat_map(|group| group.clauses(path)) {
                match &self.actions {
                    Ok(actions) => {
                        let fits = actions.iter().filter_map(|action| self.fit(ruled, matcher, head, action));
                        fits.for_each(|fit| visit(ruled, matcher, fit));
                    }
                    Err(None) if self.asked.is_cut => visit(ruled, matcher, Fit::Unknown("the rest of its path")),
                    Err(None) => visit(ruled, matcher, Fit::Unknown(BODY)),
                    Err(Some(_)) => {}
                }
            }
        }
    }

    fn fit(&self, ruled: Ruled, matcher: Option<&Matcher>, head: Head, action: &Action) -> Option<Fit> {
        let Some(matcher) = matcher else { return ruled.rest.blanket_allows(head.method, action).then_some(Fit::Sure) };
        match (&matcher.kind, action) {
            (Kind::Http(http), _) if self.asked.has_query && !http.query.is_empty() => {
                let is_method = http.method.as_deref().is_none_or(|listed| covers(listed, head.method));
                (is_method && http.path.matches(head.path)).then_some(Fit::Unknown("the request's query"))
            }
            (Kind::Call(rule), Action::Call(Call { method, tool, .. })) if !rule.arguments.is_empty() => {
                let any = Call { method: method.clone(), tool: tool.clone(), arguments: None };
                rule.matches(Effect::Allow, &any).then_some(Fit::Unknown("the tool's arguments"))
            }
            _ => matcher.matches(head, action).then_some(Fit::Sure),
        }
    }
}

/// `KIND [NAME] [{FIELD...}]`.
fn graphql(text: &str) -> Option<Action> {
    let (head, fields) = text.split_once(" {").map_or((text, ""), |(head, rest)| (head, rest.trim_end_matches('}')));
    let (kind, name) = first_word(head);
    let kind = OperationKind::ALL.into_iter().find(|known| known.as_str() == kind)?;
    Some(Action::Graphql(Operation { kind, name, fields: fields.split_whitespace().map(String::from).collect() }))
}

/// `METHOD`, or `tools/call TOOL`.
fn call(text: &str, protocol: Protocol) -> Option<Action> {
    let (method, tool) = Some(first_word(text)).filter(|(method, _)| *method == CALL_TOOL).unwrap_or((text, None));
    let tool = if protocol == Protocol::Mcp && method == CALL_TOOL { Some(tool?) } else { None };
    Some(Action::Call(Call { method: method.into(), tool, arguments: Some(Value::Null) }))
}

/// `KIND [REF]`.
fn git(text: &str, path: &str) -> Option<Action> {
    let (kind, reference) = first_word(text);
    let kind = GitKind::ALL.into_iter().find(|known| known.as_str() == kind)?;
    let name = ["/info/refs", "/git-upload-pack", "/git-receive-pack"].iter().find_map(|it| path.strip_suffix(it))?;
    let repository = name.strip_suffix(".git").unwrap_or(name).strip_prefix('/')?.into();
    Some(Action::Git(Git { kind, repository, reference }))
}

fn first_word(text: &str) -> (&str, Option<String>) {
    text.split_once(' ').map_or((text, None), |(first, rest)| (first, Some(rest.into())))
}

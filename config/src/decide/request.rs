//! Chooses the protocol in which a request or a WebSocket's message is read, and has what it does judged.

use http::HeaderMap;

use super::{
    Allowed, Appetite, Denial, Dialect, Grant,
    denial::list,
    judge::{Case, judge},
    read::{Fault, Reader, envelope, git},
};
use crate::{
    Target,
    action::{Action, CALL_TOOL, Call, LIST_TOOLS},
    policy::{matcher::Head, protocol::Protocol, rest::Rest},
};

/// A request's head.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// As it came.
    pub method: &'a str,
    /// The path and query.
    pub target: &'a Target<'a>,
    /// As they came.
    pub headers: &'a HeaderMap,
    /// Whether it is a `GET` without a body that asks for a WebSocket.
    pub upgrades: bool,
}

/// The decision on a request, and what is needed to carry it out.
#[derive(Debug)]
pub struct Ruling {
    /// Whether to forward it.
    pub verdict: Result<Allowed, Denial>,
    /// The operations, methods, tools or refs that it names. Never a value.
    pub operation: Option<String>,
    /// How its client is told of a refusal.
    pub dialect: Dialect,
    /// Whether rules on methods and paths alone decide it. No other request may open a WebSocket.
    pub is_plain: bool,
    /// Whether the response may list MCP tools, of which it must keep only those that [`Grant::lists_tool`].
    pub may_list_tools: bool,
}

impl Ruling {
    pub(super) fn plain(verdict: Result<Allowed, Denial>) -> Self {
        Self { verdict, operation: None, dialect: Dialect::default(), is_plain: true, may_list_tools: false }
    }

    pub(super) fn names(actions: &[Action]) -> Option<String> {
        Some(list(actions.iter().filter(|action| action.is_named()))).filter(|names| !names.is_empty())
    }

    fn of(case: Case, actions: Result<Vec<Action>, Fault>, dialect: Dialect) -> Self {
        let all = actions.as_deref().unwrap_or_default();
        let lists = |action: &Action| match action {
            Action::Call(call) => call.method == LIST_TOOLS,
            // An event stream also replays the responses that a client has missed.
            other => matches!(other, Action::McpStream),
        };
        let may_list_tools = all.iter().any(lists);
        let operation = Self::names(all);
        let verdict = actions.map_err(|fault| case.unreadable(fault)).and_then(|actions| judge(case, &actions));
        Self { verdict, operation, dialect, is_plain: false, may_list_tools }
    }
}

impl Grant {
    /// How much of the body [`ruling`](Self::ruling) needs, if any.
    pub fn appetite(&self, request: Request) -> Option<Appetite> {
        let chosen = self.protocol_of(request).ok()?;
        if chosen == Protocol::Git {
            return git::sends_commands(request).then(Appetite::commands);
        }
        let own = chosen.is_json().then(|| self.reader(request.target, chosen));
        let readers = self.outranked(request.target, chosen).map(|(reader, _)| reader).chain(own);
        readers.filter(|reader| reader.protocol.is_json()).map(|reader| reader.limit()).max().map(Appetite::whole)
    }

    /// Decides a request, of whose body as much has been read as its [`appetite`](Self::appetite) asks for.
    /// A grant that does not inspect allows them all.
    pub fn ruling(&self, request: Request, body: &[u8]) -> Ruling {
        if !self.inspects() {
            return Ruling::plain(Ok(Allowed::by(&self.groups[0].rule)));
        }
        let case = self.case(request.method, request.target, request.upgrades);
        let chosen = match self.protocol_of(request) {
            Ok(chosen) => chosen,
            Err(fault) => return Ruling::plain(Err(case.unreadable(fault))),
        };
        let mut ruling = match chosen {
            Protocol::Rest | Protocol::Websocket => Ruling::plain(judge(case, &[Action::Http])),
            protocol => {
                let mut reader = self.reader(request.target, protocol);
                let actions = reader.request(request, body);
                let mut ruling = Ruling::of(Case { is_socket: false, ..case }, actions, reader.dialect);
                if let Ok(allowed) = &mut ruling.verdict {
                    allowed.requests = reader.members;
                }
                Ruling { may_list_tools: ruling.may_list_tools && protocol == Protocol::Mcp, ..ruling }
            }
        };
        self.overrule(&mut ruling, case, chosen, request, body);
        if let (Ok(allowed), Err(fault)) = (&mut ruling.verdict, envelope::check_overrides(request)) {
            // Another method or path may be one that any endpoint here denies.
            match self.groups.iter().all(|group| group.only_audits) {
                true => allowed.audit(&self.groups[0].rule, case.unreadable(fault)),
                false => ruling.verdict = Err(case.unreadable(fault)),
            }
        }
        ruling
    }

    /// Whether a call of this MCP tool at `target` would be forwarded, with the right arguments.
    pub fn lists_tool(&self, target: &Target, tool: &str) -> bool {
        let call = Call { method: CALL_TOOL.into(), tool: Some(tool.into()), arguments: None };
        self.reader(target, Protocol::Mcp).check_tool_name(tool).is_ok()
            && judge(self.case("POST", target, false), &[Action::Call(call)]).is_ok()
    }

    pub(super) fn case<'a>(&'a self, method: &'a str, target: &'a Target, is_socket: bool) -> Case<'a> {
        let head = Head { method, path: target.decoded_path(), query: target.query().unwrap_or_default() };
        Case { grant: self, target, head, is_socket, action: &Action::Http }
    }

    pub(super) fn reader<'a>(&'a self, target: &'a Target, protocol: Protocol) -> Reader<'a> {
        let holding = readings(target).flat_map(|path| self.holding(path));
        Reader::new(protocol, holding.map(|ruled| ruled.rest).filter(|rest| rest.protocol == protocol).collect())
    }

    pub(super) fn protocol_of(&self, request: Request) -> Result<Protocol, Fault> {
        if !self.is_mixed {
            return Ok(Protocol::Rest);
        }
        let path = request.target.decoded_path();
        // A server may ignore the wish for a WebSocket, and run what the URL says.
        let is_socket = request.upgrades && !envelope::has_operation_in_url(request.target);
        let at = |path: &str| match git::is_git(path) && self.holding(path).any(|it| it.rest.protocol == Protocol::Git)
        {
            true => Some(Protocol::Git),
            false => self.protocol_at(path, is_socket).map(|found| match found {
                Protocol::Rest if request.upgrades => self.protocol_at(path, true).unwrap_or(found),
                _ => found,
            }),
        };
        let protocol = at(path).ok_or_else(|| {
            let fix = "in policy.yaml, give each of these endpoints a `path` of its own";
            Fault::ambiguous("endpoints of different protocols have an equal claim to its path", fix)
        })?;
        let escapes = request.upgrades && !is_socket && protocol != Protocol::Graphql;
        if escapes && self.message_appetite(request.target).is_some() {
            let why = "a server may run the GraphQL in its query in place of opening a WebSocket";
            return Err(Fault::ambiguous(why, "have the client send operations as messages"));
        }
        // Many servers route without regard to case or a final slash.
        let is_claimed = |path: &str| at(path).is_none_or(|other| other != protocol && other != Protocol::Rest);
        let is_misspelt = |path: &str| {
            let (trimmed, lowered) = (path.trim_end_matches('/'), path.to_lowercase());
            let spellings = [path, trimmed, &lowered, lowered.trim_end_matches('/')];
            spellings[..if protocol == Protocol::Rest { 4 } else { 1 }].iter().any(|path| is_claimed(path))
        };
        // The capitals or the final slash may also be the policy's.
        let would_claim = |rest: &Rest| match rest.protocol {
            Protocol::Git => readings(request.target).any(git::is_git),
            other => {
                let is_outranked =
                    self.holding(path).any(|it| it.rest.protocol == Protocol::Rest && it.rest.rank() > rest.rank());
                (other.is_json() || is_socket) && !is_outranked
            }
        };
        let claimants = || self.groups.iter().flat_map(|group| group.claimants());
        let is_near =
            || claimants().any(|it| !it.rest.holds(path) && it.is_near(request.target) && would_claim(it.rest));
        if readings(request.target).any(is_misspelt) || (protocol == Protocol::Rest && is_near()) {
            let why = "a server may take its path for that of an endpoint with another protocol";
            return Err(Fault::ambiguous(why, "have the client spell the path as that endpoint's `path` does"));
        }
        Ok(protocol)
    }

    /// The protocol of the most literal endpoints on a path, git aside. `None` if they disagree on how to read a body.
    pub(super) fn protocol_at(&self, path: &str, is_socket: bool) -> Option<Protocol> {
        let rivals = || self.holding(path).map(|ruled| ruled.rest).filter(|rest| rest.protocol != Protocol::Git);
        let rank = rivals().map(|rest| rest.rank()).max();
        let protocols = || rivals().filter(|rest| Some(rest.rank()) == rank).map(|rest| rest.protocol);
        if is_socket && protocols().any(|protocol| protocol == Protocol::Websocket) {
            return Some(Protocol::Websocket);
        }
        let mut json = protocols().filter(|protocol| protocol.is_json());
        json.next().map_or(Some(Protocol::Rest), |first| json.all(|other| other == first).then_some(first))
    }
}

pub(super) fn readings<'a>(target: &'a Target) -> impl Iterator<Item = &'a str> {
    std::iter::once(target.decoded_path()).chain(target.resplit_path())
}

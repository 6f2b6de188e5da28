//! The operations, calls and pushes to try, for the protocols that are near a path.

use config::model::{
    Action, CALL_TOOL, Call, CallMatcher, Git, GitKind, GraphqlMatcher, Kind, LIST_TOOLS, Names, Operation,
    OperationKind, Protocol, is_git,
};
use percent_encoding::utf8_percent_encode;
use serde_json::{Value, json};

use super::{
    paths::{ENCODED, GIT_SERVICES},
    requests::Start,
    site::Clause,
    trial::{Probe, Trial},
    values::{self, Choices, Field},
};
use crate::{
    Form,
    automaton::{
        View,
        grammar::{self, Grammar},
        pattern::{Pattern, exactly},
    },
    work::Flow,
};

impl<'a> Trial<'_, 'a> {
    pub fn payloads(&mut self, start: &Start, live: &[usize]) -> Flow {
        let has_rpc = self.protocols.iter().any(|it| matches!(it, Protocol::JsonRpc | Protocol::Mcp));
        let has_graphql = self.protocols.contains(&Protocol::Graphql);
        match (start.form, &*start.method) {
            (Form::Text, _) if self.reads_graphql => {
                let control =
                    Probe::plain(start, "control").with_json(&json!({ "type": "ping" }), vec![Action::GraphqlControl]);
                self.probe(&control, live)?;
                self.graphql(start, live)
            }
            (Form::Request | Form::Upgrade, "GET") => {
                if has_rpc {
                    let mut stream = Probe { actions: vec![Action::McpStream], ..Probe::plain(start, "stream") };
                    stream.headers.push(("accept", "text/event-stream".into()));
                    self.probe(&stream, live)?;
                }
                if has_graphql { self.graphql(start, live) } else { Ok(()) }
            }
            (Form::Request, "POST") => {
                if has_rpc {
                    self.calls(start, live)?;
                }
                if has_graphql { self.graphql(start, live) } else { Ok(()) }
            }
            _ => Ok(()),
        }
    }

    /// Leaves out the clauses on bodies that `keeps` does not keep.
    fn only(&self, live: &[usize], keeps: impl Fn(&Kind) -> bool) -> Vec<usize> {
        let stays = |kind: &Kind| matches!(kind, Kind::Http(_) | Kind::Git(_)) || keeps(kind);
        let may_match = |Clause { matcher, rest, .. }: &Clause| match matcher {
            Some(matcher) => stays(&matcher.kind),
            // Otherwise MCP's own allow is only for answers and the event stream.
            None => rest.protocol != Protocol::Mcp || rest.audits || rest.options.allows_all_methods,
        };
        live.iter().copied().filter(|at| may_match(&self.site.clauses[*at])).collect()
    }

    fn names(
        &self,
        live: &[usize],
        name: &str,
        grammar: fn() -> Grammar,
        features: fn() -> Vec<Pattern>,
        of: fn(&Kind) -> Option<&Names>,
    ) -> Flow<Choices> {
        let asked = |clause: &Clause| of(&clause.matcher?.kind).map(values::names);
        values::split(
            self.site,
            live,
            Field { name: name.into(), grammar, asked: &asked, features, repeats: name == "fields" },
        )
    }

    fn graphql(&mut self, start: &Start, live: &[usize]) -> Flow {
        let site = self.site;
        for kind in OperationKind::ALL {
            let live = self.only(live, |it| {
                matches!(it, Kind::Graphql(GraphqlMatcher { kind: listed, name: _, fields: _ }) if listed.is_none_or(|it| it == kind))
            });
            let names = self.names(
                &live,
                "name",
                || grammar::graphql_name(true),
                Vec::new,
                |it| match it {
                    Kind::Graphql(it) => it.name.as_ref(),
                    _ => None,
                },
            )?;
            for (name, live) in names.open(site) {
                let fields = self.names(
                    &live,
                    "fields",
                    || grammar::graphql_name(false),
                    Vec::new,
                    |it| match it {
                        Kind::Graphql(it) => it.fields.as_ref(),
                        _ => None,
                    },
                )?;
                for (fields, live) in fields.open(site) {
                    let (name, fields) =
                        (Some(name.values.concat()).filter(|it| !it.is_empty()), fields.values.clone());
                    let head = [kind.as_str()].into_iter().chain(name.as_deref()).collect::<Vec<_>>().join(" ");
                    let document = match fields.is_empty() {
                        true => format!("{head} {{ ...F }} fragment F on Q {{ ...F }}"),
                        false => format!("{head} {{ {} }}", fields.join(" ")),
                    };
                    let actions = vec![Action::Graphql(Operation { kind, name, fields })];
                    self.probe(&operation(start, "operation", json!({ "query": document }), actions), &live)?;
                }
            }
        }
        let mut stored = std::collections::BTreeMap::<&str, Vec<&Operation>>::new();
        for (id, operation) in self.rests.iter().flat_map(|rest| &rest.options.registry) {
            stored.entry(id).or_default().push(operation);
        }
        for (id, operations) in stored {
            let listed: Vec<&str> = operations.iter().filter_map(|it| it.name.as_deref()).collect();
            let other = listed.concat() + "x";
            for name in listed.iter().copied().chain([&*other]).map(Some).chain([None]).rev() {
                for key in ["id", "documentId"] {
                    let mut request = json!({ key: id });
                    name.into_iter().for_each(|name| request["operationName"] = name.into());
                    let actions = operations.iter().map(|it| Action::Graphql((*it).clone())).collect();
                    self.probe(&operation(start, &request.to_string(), request.clone(), actions), live)?;
                }
            }
        }
        Ok(())
    }

    fn calls(&mut self, start: &Start, live: &[usize]) -> Flow {
        let site = self.site;
        let answer = json!({ "jsonrpc": "2.0", "id": 1, "result": {} });
        self.probe(&Probe::plain(start, "answer").with_json(&answer, vec![Action::McpAnswer]), live)?;
        let known = || {
            let spellings = |method| [exactly(method), exactly(method).seen(View::LOWER)];
            [CALL_TOOL, LIST_TOOLS].into_iter().flat_map(spellings).chain([exactly("initialize")]).collect()
        };
        let live = self.only(live, |it| matches!(it, Kind::Call(_)));
        let methods = self.names(&live, "method", grammar::call_name, known, |it| match it {
            Kind::Call(CallMatcher { method, tool: _, arguments: _ }) => method.as_ref(),
            _ => None,
        })?;
        for (choice, live) in methods.open(site) {
            let method = choice.values.concat();
            if method != CALL_TOOL {
                let live = self.only(&live, |it| matches!(it, Kind::Call(it) if it.tool.is_none()));
                self.probe(&call(start, choice.features, &method, None), &live)?;
                continue;
            }
            let tools = self.names(
                &live,
                "tool",
                grammar::call_name,
                || vec![grammar::unusual_tool()],
                |it| match it {
                    Kind::Call(it) => it.tool.as_ref(),
                    _ => None,
                },
            )?;
            for (tool, live) in tools.open(site) {
                self.arguments(start, tool, &Default::default(), None, &live)?;
            }
        }
        Ok(())
    }

    /// Git's requests have a query of their own, or none.
    pub fn git(&mut self, start: &Start, live: &[usize]) -> Flow {
        let (site, path) = (self.site, self.written);
        let named =
            GIT_SERVICES.iter().enumerate().find_map(|(at, it)| Some((at, path.strip_suffix(it)?.strip_prefix('/')?)));
        let Some((service, name)) = named.filter(|_| self.protocols.contains(&Protocol::Git)) else { return Ok(()) };
        if is_git(&format!("/{name}")) && !name.contains(['%', ';', '\\']) {
            site.work.doubt(|| format!("a rule names {path}, whose repository looks like one of git's own paths"));
        }
        let repository = name.strip_suffix(".git").unwrap_or(name).to_owned();
        let probe = |query: &str, kind, reference: Option<&str>, body: String| {
            let git = Git { kind, repository: repository.clone(), reference: reference.map(String::from) };
            let tag = format!("{query} {} {}", kind.as_str(), reference.is_some());
            Probe { actions: vec![Action::Git(git)], body, ..Probe::plain(&start.with_query(query), &tag) }
        };
        let live = &self.only(live, |_| false);
        match (service, &*start.method) {
            (0, "GET") => {
                self.probe(&probe("service=git-upload-pack", GitKind::Fetch, None, String::new()), live)?;
                self.probe(&probe("service=git-receive-pack", GitKind::Push, None, String::new()), live)?;
                self.probe(&probe("", GitKind::Fetch, None, String::new()), live)
            }
            (1, "POST") => self.probe(&probe("", GitKind::Fetch, None, "0000".into()), live),
            (2, "POST") => {
                let refs = self.names(live, "ref", grammar::reference, Vec::new, |it| match it {
                    Kind::Git(it) => it.refs.as_ref(),
                    _ => None,
                })?;
                for (choice, live) in refs.open(site) {
                    for (kind, new) in [(GitKind::Push, "2"), (GitKind::Delete, "0")] {
                        let name = choice.values.concat();
                        let line = format!("{} {} {name}", "1".repeat(40), new.repeat(40));
                        self.probe(&probe("", kind, Some(&name), format!("{:04x}{line}0000", line.len() + 4)), &live)?;
                    }
                }
                self.probe(&probe("", GitKind::Push, None, "0000".into()), live)
            }
            _ => Ok(()),
        }
    }
}

/// A GraphQL request, in the way that `start` can carry it.
fn operation(start: &Start, tag: &str, request: Value, actions: Vec<Action>) -> Probe {
    if start.form == Form::Text {
        return Probe::plain(start, tag)
            .with_json(&json!({ "type": "subscribe", "id": "1", "payload": request }), actions);
    }
    if start.method == "POST" {
        return Probe::plain(start, tag).with_json(&request, actions);
    }
    let pairs = request.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key, value.as_str()?)));
    let start = pairs.fold(start.clone(), |start, (key, it)| {
        start.with_query(&format!("{key}={}", utf8_percent_encode(it, ENCODED)))
    });
    Probe { actions, ..Probe::plain(&start, tag) }
}

/// `features` are those of the tool's name, or else the method's.
pub fn call(start: &Start, features: u32, method: &str, tool: Option<(&str, Value)>) -> Probe {
    let mut body = json!({ "jsonrpc": "2.0", "id": 1, "method": method });
    let action = |tool: Option<&str>, given| {
        Action::Call(Call { method: method.into(), tool: tool.map(String::from), arguments: Some(given) })
    };
    // JSON-RPC sees no tool.
    let mut actions = vec![action(None, Value::Null)];
    let tag = format!("call {features} {}", tool.is_some());
    if let Some((name, arguments)) = tool {
        body["params"] = json!({ "name": name, "arguments": arguments });
        actions.push(action(Some(name), arguments));
    }
    Probe::plain(start, &tag).with_json(&body, actions)
}

//! GraphQL, over HTTP and over WebSocket.

use std::collections::{BTreeSet, HashMap};

use apollo_parser::{Parser, cst};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    Fault, Reader, envelope,
    json::{self, Object},
};
use crate::{
    Request, Target,
    action::{Action, Operation, OperationKind},
    decide::dialect::Form,
};

/// The keys that choose what is run. The last four name a stored query.
pub const KEYS: [&str; 7] = ["query", "operationName", "extensions", "id", "documentId", "queryId", "doc_id"];
const MAX_DEPTH: usize = 128;
const MAX_TOKENS: usize = 20_000;

impl Reader<'_> {
    pub(super) fn graphql(&mut self, request: Request, body: &[u8]) -> Result<Vec<Action>, Fault> {
        self.dialect.0 = Form::Graphql { batch: None };
        let body = match request.method {
            "GET" if body.is_empty() => from_query(request.target)?,
            "POST" => {
                envelope::check_json(request.headers, body)?;
                envelope::check_query_lacks(request.target, &KEYS)?;
                self.parse(body)?
            }
            _ => return Err(Fault::malformed("GraphQL is sent by POST, or by GET without a body")),
        };
        let members = json::members(&body)?;
        self.dialect.0 = Form::Graphql { batch: body.is_array().then_some(members.len()) };
        self.members = members.len();
        members.into_iter().try_fold(Vec::new(), |actions, member| {
            let actions = self.operations(member, actions)?;
            json::check_defined(member, |key| key == "variables" || KEYS.contains(&key)).map(|()| actions)
        })
    }

    /// Reads a message of `graphql-transport-ws`, or of the older `graphql-ws`.
    pub fn message(&mut self, is_text: bool, message: &[u8]) -> Result<Vec<Action>, Fault> {
        if !is_text {
            return Err(Fault::malformed("its message is binary, and GraphQL is sent as text"));
        }
        let message = self.parse(message)?;
        let message = message.as_object().ok_or_else(|| Fault::malformed("its message is not a JSON object"))?;
        match json::string(message, "type")? {
            Some("connection_init" | "connection_terminate" | "ping" | "pong" | "complete" | "stop") => {
                Ok(vec![Action::GraphqlControl])
            }
            Some(kind @ ("subscribe" | "start")) => {
                let parts = json::string(message, "id")?.zip(json::object(message, "payload")?);
                let (id, payload) = parts.ok_or_else(|| Fault::malformed("its message lacks `id` or `payload`"))?;
                self.dialect.0 = Form::GraphqlSocket { id: id.into(), is_legacy: kind == "start" };
                self.operations(payload, Vec::new())
            }
            _ => Err(Fault::malformed("its message has no `type` that a GraphQL client sends")),
        }
    }

    /// Adds the document's operation, and each stored one that a server could run in its place.
    fn operations(&self, request: &Object, mut actions: Vec<Action>) -> Result<Vec<Action>, Fault> {
        let query = json::string(request, "query")?.filter(|query| !query.is_empty());
        let name = json::string(request, "operationName")?.filter(|name| !name.is_empty());
        let mut ids = Vec::new();
        for key in &KEYS[3..] {
            ids.extend(json::member(request, key)?.map(|id| id.as_str().map_or_else(|| id.to_string(), String::from)));
        }
        if let Some(extensions) = json::object(request, "extensions")?
            && let Some(persisted) = json::object(extensions, "persistedQuery")?
        {
            let hash = json::string(persisted, "sha256Hash")?.unwrap_or_default();
            let is_of_query = query.is_some_and(|query| hex::encode(Sha256::digest(query)).eq_ignore_ascii_case(hash));
            ids.extend((!is_of_query).then(|| hash.to_owned()));
        }
        if query.is_none() && ids.is_empty() {
            return Err(Fault::malformed("it has neither a GraphQL `query` nor a persisted one"));
        }
        actions.extend(query.map(|query| operation(query, name)).transpose()?.map(Action::Graphql));
        for id in ids {
            let known = self.endpoints.iter().filter_map(|rest| rest.options.registry.get(&id));
            let known: Vec<_> =
                known.filter(|it| it.name.is_none() || name.is_none() || it.name.as_deref() == name).collect();
            if known.is_empty() {
                let fix = "list it in `graphql_persisted_queries`, and set `persisted_queries: allow_registered`";
                return Err(Fault::unlisted("it names a persisted query that is not registered", fix));
            }
            actions.extend(known.into_iter().cloned().map(Action::Graphql));
        }
        Ok(actions)
    }
}

/// The body that a `GET` stands for.
fn from_query(target: &Target) -> Result<Value, Fault> {
    let mut request = Object::new();
    for name in KEYS {
        let pair = form_urlencoded::parse(target.query().unwrap_or_default().as_bytes()).find(|(key, _)| key == name);
        if envelope::count_in_query(target, name) != pair.iter().count() {
            let why = format!("a server could find `{name}` in its query twice, or under another spelling");
            return Err(Fault::ambiguous(why, "have the client send each key once"));
        }
        match pair.map(|(_, value)| value).filter(|value| !value.is_empty()) {
            Some(value) if name == "extensions" => request.insert(name.into(), json::parse(value.as_bytes())?),
            Some(value) => request.insert(name.into(), value.into()),
            None => None,
        };
    }
    if target.query().is_some_and(|query| query.contains(';')) {
        return Err(Fault::ambiguous("some servers would split its query at `;`", "have the client send `%3B`"));
    }
    Ok(request.into())
}

/// The operation that a server runs of this document.
fn operation(document: &str, wanted: Option<&str>) -> Result<Operation, Fault> {
    let invalid = |what| Fault::malformed(format!("its GraphQL document {what}"));
    let tree = Parser::new(document).recursion_limit(MAX_DEPTH).token_limit(MAX_TOKENS).parse();
    if let Some(error) = tree.errors().next() {
        let limits = format!("is over {MAX_TOKENS} tokens or {MAX_DEPTH} deep");
        return Err(invalid(if error.is_limit() { limits } else { format!("is invalid at byte {}", error.index()) }));
    }
    // A comment ends at a carriage return or a line separator for some servers, and not for others.
    if document.replace("\r\n", "\n").lines().any(|line| {
        line.split_once('#').is_some_and(|(_, comment)| comment.contains(['\r', '\u{85}', '\u{2028}', '\u{2029}']))
    }) {
        let why = "servers differ on where a comment in its GraphQL document ends";
        return Err(Fault::ambiguous(why, "have the client end lines with a line feed"));
    }
    let text = |name: Option<cst::Name>| name.map(|name| name.text().to_string());
    let (mut operations, mut fragments) = (HashMap::new(), HashMap::new());
    for definition in tree.document().definitions() {
        let is_repeated = match definition {
            cst::Definition::OperationDefinition(it) => operations.insert(text(it.name()), it).is_some(),
            cst::Definition::FragmentDefinition(it) => {
                fragments.insert(text(it.fragment_name().and_then(|it| it.name())), it.selection_set()).is_some()
            }
            _ => return Err(invalid("defines more than operations and fragments".into())),
        };
        if is_repeated {
            let why = "its GraphQL document defines a name twice, and servers differ on which one counts";
            return Err(Fault::ambiguous(why, "have the client name each operation and fragment once"));
        }
    }
    let chosen = match wanted {
        Some(name) => operations.get(&Some(name.into())),
        None => operations.values().next().filter(|_| operations.len() == 1),
    };
    let chosen = chosen.ok_or_else(|| invalid("has no one operation that `operationName` chooses".into()))?;

    let (mut fields, mut pending) = (BTreeSet::new(), Vec::from_iter(chosen.selection_set()));
    while let Some(set) = pending.pop() {
        for selection in set.selections() {
            match selection {
                cst::Selection::Field(field) => fields.extend(text(field.name())),
                cst::Selection::InlineFragment(fragment) => pending.extend(fragment.selection_set()),
                cst::Selection::FragmentSpread(spread) => {
                    let fragment = fragments.get_mut(&text(spread.fragment_name().and_then(|it| it.name())));
                    pending.extend(fragment.ok_or_else(|| invalid("spreads a fragment that it lacks".into()))?.take());
                }
            }
        }
    }
    let kind = match chosen.operation_type() {
        Some(kind) if kind.mutation_token().is_some() => OperationKind::Mutation,
        Some(kind) if kind.subscription_token().is_some() => OperationKind::Subscription,
        _ => OperationKind::Query,
    };
    Ok(Operation { kind, name: text(chosen.name()), fields: fields.into_iter().collect() })
}

//! Decides the messages of a WebSocket, and decides again the GraphQL operations that they began.

use super::{
    Allowed, Appetite, Denial, Grant, Ruling,
    judge::judge,
    outranked::apply_denies,
    read::{Fault, Reader},
    request::readings,
};
use crate::{
    Target,
    action::{Action, Operation, WEBSOCKET_TEXT},
    policy::protocol::Protocol,
};

/// The most names of operations and fields that are kept for one socket, and the longest.
const MAX_NAMES: usize = 512;
const MAX_NAME_BYTES: usize = 256;

/// The distinct GraphQL operations that were allowed on one socket. Any of them may still be running.
#[derive(Default)]
pub struct Begun {
    operations: Vec<Operation>,
    /// Whether there may be others.
    is_partial: bool,
}

impl Begun {
    /// Notes what a message that is forwarded begins.
    pub fn add(&mut self, allowed: &Allowed) {
        for operation in &allowed.operations {
            if self.operations.contains(operation) {
                continue;
            }
            let names: usize = self.operations.iter().chain([operation]).map(|it| 1 + it.fields.len()).sum();
            if names > MAX_NAMES || operation.name.iter().chain(&operation.fields).any(|it| it.len() > MAX_NAME_BYTES) {
                self.is_partial = true;
            } else {
                self.operations.push(operation.clone());
            }
        }
    }

    /// Notes a text message that is forwarded unread.
    pub fn add_unread(&mut self) {
        self.is_partial = true;
    }
}

impl Grant {
    /// How much of a message on a WebSocket at `target` the rules need, if any.
    pub fn message_appetite(&self, target: &Target) -> Option<Appetite> {
        let reader = self.socket_reader(target)?;
        reader.reads_graphql().then(|| Appetite::whole(reader.limit()))
    }

    /// Decides a client's message on a WebSocket at `target`, unless no rule speaks of messages there.
    /// `WEBSOCKET_TEXT` stands for binary ones too, as many servers act on either.
    pub fn message_ruling(&self, target: &Target, is_text: bool, message: &[u8]) -> Option<Ruling> {
        let mut reader = self.socket_reader(target)?;
        if !reader.reads_graphql() {
            return Some(Ruling::plain(self.judge_message(target, &[Action::Http])));
        }
        let actions = match self.rules_socket(target) || reader.could_read_message(message) {
            true => reader.message(is_text, message),
            false => Ok(vec![Action::Http]),
        };
        let operation = actions.as_deref().ok().and_then(Ruling::names);
        let actions = actions.map_err(|fault| self.case(WEBSOCKET_TEXT, target, true).unreadable(fault));
        let verdict = actions.and_then(|actions| {
            let mut allowed = self.judge_message(target, &actions)?;
            for action in actions {
                if let Action::Graphql(operation) = action {
                    allowed.operations.push(operation);
                }
            }
            Ok(allowed)
        });
        Some(Ruling { verdict, operation, dialect: reader.dialect, is_plain: false, may_list_tools: false })
    }

    /// Decides again what was begun on a WebSocket at `target` under another policy.
    pub fn check_begun(&self, target: &Target, begun: &Begun) -> Result<(), Denial> {
        if begun.operations.is_empty() && !begun.is_partial {
            return Ok(());
        }
        let Some(reader) = self.socket_reader(target) else { return Ok(()) };
        if begun.is_partial && reader.reads_graphql() {
            let fault = Fault::ambiguous("not all of its operations are known", "have the client connect again");
            return Err(self.case(WEBSOCKET_TEXT, target, true).unreadable(fault));
        }
        begun.operations.iter().try_for_each(|operation| {
            let action = if reader.reads_graphql() { Action::Graphql(operation.clone()) } else { Action::Http };
            self.judge_message(target, &[action]).map(drop)
        })
    }

    /// Where another endpoint outranks the `websocket` ones, only their deny rules hold.
    fn judge_message(&self, target: &Target, actions: &[Action]) -> Result<Allowed, Denial> {
        let case = self.case(WEBSOCKET_TEXT, target, true);
        let mut allowed = match self.rules_socket(target) {
            true => judge(case, actions)?,
            false => Allowed::by(case.selected().map_or(&self.groups[0].rule, |it| &it.endpoint.rule)),
        };
        apply_denies(case, &self.denying(target, Protocol::Websocket), actions, &mut allowed)?;
        Ok(allowed)
    }

    fn rules_socket(&self, target: &Target) -> bool {
        readings(target).any(|path| self.protocol_at(path, true) == Some(Protocol::Websocket))
    }

    fn socket_reader<'a>(&'a self, target: &'a Target) -> Option<Reader<'a>> {
        if self.rules_socket(target) {
            return Some(self.reader(target, Protocol::Websocket));
        }
        let denying = self.denying(target, Protocol::Websocket);
        (!denying.is_empty()).then(|| Reader::new(Protocol::Websocket, denying.iter().map(|it| it.rest).collect()))
    }
}

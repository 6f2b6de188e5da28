//! The deny rules of endpoints that did not choose how a request is read. Any deny that matches wins.

use smallvec::SmallVec;

use super::{
    Allowed, Denial, Grant, Request, Ruling,
    judge::Case,
    read::{Reader, git},
    request::readings,
};
use crate::{
    Target,
    action::Action,
    policy::{group::Ruled, protocol::Protocol},
};

type Endpoints<'a> = SmallVec<[Ruled<'a>; 2]>;

impl Ruled<'_> {
    pub(super) fn is_near(self, target: &Target) -> bool {
        readings(target).any(|path| self.rest.holds_loosely(path))
    }
}

impl Grant {
    /// The endpoints other than `rest` whose `path` some server would take to hold the target.
    pub(super) fn near<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = Ruled<'a>> {
        self.groups.iter().flat_map(|group| group.beyond_rest()).filter(|ruled| ruled.is_near(target))
    }

    pub(super) fn denying<'a>(&'a self, target: &'a Target, protocol: Protocol) -> Endpoints<'a> {
        let all = self.groups.iter().flat_map(|group| group.deniers());
        all.filter(|it| it.rest.protocol == protocol && it.is_near(target)).collect()
    }

    /// By protocol, the endpoints with deny rules that reading the request as `chosen` leaves out.
    pub(super) fn outranked<'a>(
        &'a self,
        target: &'a Target,
        chosen: Protocol,
    ) -> impl Iterator<Item = (Reader<'a>, Endpoints<'a>)> {
        let protocols: &[Protocol] = match chosen {
            _ if !self.is_mixed => &[],
            Protocol::Git => &[Protocol::Git],
            _ => &[Protocol::Graphql, Protocol::JsonRpc, Protocol::Mcp, Protocol::Git],
        };
        protocols.iter().filter_map(move |&protocol| {
            let mut endpoints = self.denying(target, protocol);
            endpoints.retain(|it| protocol != chosen || !it.rest.holds(target.decoded_path()));
            let all = self.near(target).map(|it| it.rest).filter(|rest| rest.protocol == protocol);
            (!endpoints.is_empty()).then(|| (Reader::new(protocol, all.collect()), endpoints))
        })
    }

    /// Holds an allowed request to those deny rules.
    pub(super) fn overrule(&self, ruling: &mut Ruling, case: Case, chosen: Protocol, request: Request, body: &[u8]) {
        for (mut reader, endpoints) in self.outranked(request.target, chosen) {
            let Ok(allowed) = &mut ruling.verdict else { return };
            let actions = if reader.protocol == Protocol::Git && chosen != Protocol::Git {
                Ok(readings(request.target).flat_map(git::dumb_fetches).collect())
            } else if reader.protocol == chosen || reader.could_read(request, body) {
                ruling.is_plain = false;
                reader.request(request, body)
            } else {
                ruling.is_plain &= body.is_empty() && ["GET", "HEAD"].contains(&request.method);
                continue;
            };
            allowed.requests = allowed.requests.max(reader.members);
            ruling.operation = ruling.operation.take().or_else(|| Ruling::names(actions.as_deref().ok()?));
            let actions = actions.map_err(|fault| case.unreadable(fault));
            if let Err(denial) = actions.and_then(|actions| apply_denies(case, &endpoints, &actions, allowed)) {
                (ruling.verdict, ruling.dialect) = (Err(denial), reader.dialect);
            }
        }
    }
}

pub(super) fn apply_denies(
    case: Case,
    endpoints: &[Ruled],
    actions: &[Action],
    allowed: &mut Allowed,
) -> Result<(), Denial> {
    for (action, Ruled { endpoint, rest }) in actions.iter().flat_map(|it| endpoints.iter().map(move |at| (it, at))) {
        let Some(deny) = rest.denies.iter().find(|deny| deny.matches(case.head, action)) else { continue };
        let denial = Case { action, ..case }.denied_by(&endpoint.rule, deny);
        if !rest.audits {
            return Err(denial);
        }
        allowed.audit(&endpoint.rule, denial);
    }
    Ok(())
}

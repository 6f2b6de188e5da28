//! The methods and queries to try on one path.

use config::model::{Action, Effect, GRAPHQL_KEYS, Head, Kind, Protocol, WEBSOCKET_TEXT, covers};
use percent_encoding::utf8_percent_encode;

use super::{
    paths::ENCODED,
    site::Clause,
    trial::{Probe, Trial},
    values::{self, Field},
};
use crate::{
    Form,
    automaton::{BARE_SEMICOLON, Reading, View, grammar, pattern::glob},
    work::Flow,
};

/// Those that presets and protocols tell apart.
const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];

/// A request without its body.
#[derive(Clone)]
pub struct Start {
    pub method: String,
    pub form: Form,
    pub query: String,
}

fn query<'a>(clause: &Clause<'a>) -> &'a [(String, Vec<config::model::Glob>)] {
    match clause.matcher.map(|matcher| &matcher.kind) {
        Some(Kind::Http(http)) => &http.query,
        _ => &[],
    }
}

impl Trial<'_, '_> {
    /// `live` is the clauses that may match on this path.
    pub fn requests(&mut self, live: &[usize]) -> Flow {
        let site = self.site;
        let listed = |at: &usize| match &site.clauses[*at].matcher?.kind {
            Kind::Http(http) => http.method.as_deref(),
            _ => None,
        };
        let mut methods = Vec::from(METHODS);
        for method in live.iter().filter_map(listed) {
            methods.extend((!methods.contains(&method) && method != WEBSOCKET_TEXT).then_some(method));
        }
        let mut other = "OTHER".to_owned();
        while methods.contains(&&*other) {
            other.push('X');
        }
        let has_protocols = !self.protocols.is_empty();
        let requests = methods.iter().copied().chain([&*other]).map(|method| (method, Form::Request));
        let forms = [Form::Upgrade, Form::Text, Form::Binary].into_iter().filter(|_| has_protocols);
        for (method, form) in requests.chain(forms.map(|form| ("GET", form))) {
            let applies = |listed| covers(listed, method) || (listed == WEBSOCKET_TEXT && form.is_message());
            let live: Vec<usize> = live.iter().copied().filter(|at| listed(at).is_none_or(applies)).collect();
            site.work.spend(live.len())?;
            if live.iter().any(|at| site.opens(*at)) {
                let start = Start { method: method.into(), form, query: String::new() };
                self.git(&start, &live)?;
                self.queries(&start, None, &live)?;
            }
        }
        Ok(())
    }

    /// Chooses the values of each key after `last`.
    fn queries(&mut self, start: &Start, last: Option<&str>, live: &[usize]) -> Flow {
        let site = self.site;
        let head = Head { method: &start.method, path: self.written, query: &start.query };
        let denies =
            |it: &Clause| it.rest.holds(head.path) && it.matcher.is_some_and(|it| it.matches(head, &Action::Http));
        if values::is_shut(site, live, denies) {
            return Ok(());
        }
        let keys = live.iter().flat_map(|at| query(&site.clauses[*at])).map(|(key, _)| key.as_str());
        let Some(key) = keys.filter(|key| Some(*key) > last).min() else {
            self.probe(&Probe::plain(start, ""), live)?;
            return self.payloads(start, live);
        };
        let word = key.split(['[', ']', ' ']).find(|part| !part.is_empty()).unwrap_or_default();
        let is_read =
            GRAPHQL_KEYS.iter().chain(&["method", "params", "jsonrpc"]).any(|it| it.eq_ignore_ascii_case(word));
        if is_read && (self.reads_graphql || self.protocols.iter().copied().any(Protocol::is_json)) {
            site.work.doubt(|| {
                let place = site.host.with_port(site.port);
                format!("a rule on the query key `{key}` at {place} shares a path with a protocol that reads that key; give them separate paths")
            });
        }
        let asked = |clause: &Clause| {
            let globs = &query(clause).iter().find(|(listed, _)| listed == key)?.1;
            let cut =
                globs.iter().filter(|_| clause.effect == Effect::Deny).map(|it| glob(it).seen(View::of(Reading::Cut)));
            Some(globs.iter().map(glob).chain(cut).collect())
        };
        let field = Field {
            name: format!("?{key}"),
            grammar: grammar::query_value,
            asked: &asked,
            features: Vec::new,
            repeats: true,
        };
        let choices = values::split(site, live, field)?;
        let mut open: Vec<_> = choices.open(site).collect();
        open.sort_by_key(|(choice, _)| choice.values.len());
        for (choice, live) in open {
            let pairs = choice.values.iter().map(|value| {
                let parts = value.split(BARE_SEMICOLON).map(|part| utf8_percent_encode(part, ENCODED).to_string());
                format!("{}={}", utf8_percent_encode(key, ENCODED), parts.collect::<Vec<_>>().join(";"))
            });
            self.queries(&pairs.fold(start.clone(), |start, pair| start.with_query(&pair)), Some(key), &live)?;
        }
        Ok(())
    }
}

impl Start {
    pub fn with_query(&self, pair: &str) -> Self {
        let separator = if self.query.is_empty() || pair.is_empty() { "" } else { "&" };
        Self { query: format!("{}{separator}{pair}", self.query), ..self.clone() }
    }
}

//! The arguments to try for an MCP tool. A deny also sees what a server may make of a value, and an allow does not.

use config::model::{Action, Argument, BOOLEANS, CALL_TOOL, Effect, Head, Kind};
use serde_json::{Map, Value, json};

use super::{
    BOUNDARY,
    payloads::call,
    requests::Start,
    site::Clause,
    trial::Trial,
    values::{self, Choice, Choices, Field},
};
use crate::{
    automaton::{
        Reading, View, grammar,
        pattern::{Pattern, among, exactly, like},
    },
    work::Flow,
};

type Given = Map<String, Value>;

/// The first of [`features`].
const MAY_BE_JSON: u32 = 1;

fn features() -> Vec<Pattern> {
    let (one, many) = (|chars| like("").one(among(chars, false)), |chars| like("").many(among(chars, false)));
    let (spaces, digits) = (" \t\r\n", "0123456789");
    let json = [
        one("\"[{").like("*").then(&one("\"]} \t\r\n")),
        one(spaces).like("*").then(&one("\"]}0123456789eEsSnNoOyYtTfFl \t\r\n")),
        one("-0123456789").then(&many(digits)).then(&one(".eE \t\r\n")).then(&many("0123456789.eE+- \t\r\n")),
        one("tfynoTFYNO").then(&many("ruealsnfoRUEALSNFO")).then(&one(spaces)).then(&many(spaces)),
    ];
    let booleans =
        BOOLEANS.map(|all| like("").either(&Vec::from_iter(all.iter().map(|it| exactly(it)))).seen(View::LOWER));
    [like("").either(&json), climbs(), one("[{").like("*NaN*")].into_iter().chain(booleans).collect()
}

/// No allow matches a value with a `..` segment.
fn climbs() -> Pattern {
    let separator = || like("").either(&[like("/"), like("\\")]);
    like("").either(&[like(""), like("*").then(&separator())]).text("..").either(&[like(""), separator().like("*")])
}

fn arguments<'a>(clause: &Clause<'a>) -> &'a [Argument] {
    match clause.matcher.map(|matcher| &matcher.kind) {
        Some(Kind::Call(call)) => &call.arguments,
        _ => &[],
    }
}

impl Trial<'_, '_> {
    /// Chooses the values of each argument after `last`.
    pub fn arguments(
        &mut self,
        start: &Start,
        tool: &Choice,
        given: &Given,
        last: Option<&str>,
        live: &[usize],
    ) -> Flow {
        let site = self.site;
        let probe = call(start, tool.features, CALL_TOOL, Some((&tool.values.concat(), given.clone().into())));
        let head = Head { method: &start.method, path: self.written, query: &start.query };
        let is_denied = |it: &Clause, action: &Action| {
            it.rest.holds(head.path) && it.matcher.is_some_and(|it| it.matches(head, action))
        };
        if values::is_shut(site, live, |it| {
            !arguments(it).is_empty() && probe.actions.iter().any(|action| is_denied(it, action))
        }) {
            return Ok(());
        }
        let names = || live.iter().flat_map(|at| arguments(&site.clauses[*at])).map(|it| it.name.as_str());
        let Some(name) = names().filter(|name| Some(*name) > last).min() else { return self.probe(&probe, live) };
        let holds = |outer: &str, inner: &str| (inner.to_lowercase() + ".").starts_with(&(outer.to_lowercase() + "."));
        if let Some(other) = names().find(|other| *other != name && (holds(name, other) || holds(other, name))) {
            site.work
                .doubt(|| format!("the arguments `{name}` and `{other}` of one tool overlap; name each in one way"));
        }
        let asked = |clause: &Clause| {
            let Argument { name: _, values } = arguments(clause).iter().find(|it| it.name == name)?;
            let mut patterns = values::names(values);
            if clause.effect == Effect::Deny {
                let resolved = View::of(Reading::Resolved);
                let views =
                    values.globs.iter().map(|_| resolved).chain(values.lowered.iter().map(|_| resolved.lowered()));
                patterns.extend(values::names(values).into_iter().zip(views).map(|(it, view)| it.seen(view)));
            }
            Some(patterns)
        };
        let is_denying = |it: &Clause| it.effect == Effect::Deny && arguments(it).iter().any(|it| it.name == name);
        let has_denies = live.iter().any(|at| is_denying(&site.clauses[*at]));
        let features = if has_denies { features } else { || vec![climbs()] };
        let field =
            Field { name: format!(".{name}"), grammar: grammar::argument, asked: &asked, features, repeats: true };
        let choices = values::split(site, live, field)?;
        let mut open: Vec<(Given, Vec<usize>)> = Vec::new();
        for (choice, live) in choices.open(site) {
            let value = match &choice.values[..] {
                [] => None,
                [one] => Some(json!(one)),
                several => Some(json!(several)),
            };
            open.push((value.map(|value| (name.to_owned(), value)).into_iter().collect(), live));
        }
        open.sort_by_key(|(more, _)| more.len());
        if has_denies {
            open.extend(self.disguised(name, &choices).into_iter().map(|more| (more, live.to_vec())));
        }
        let denies = live.iter().copied().filter(|at| site.clauses[*at].effect == Effect::Deny);
        for (more, mut live) in open {
            live.retain(|at| site.clauses[*at].effect == Effect::Allow);
            live.extend(denies.clone());
            self.arguments(start, tool, &given.clone().into_iter().chain(more).collect(), Some(name), &live)?;
        }
        Ok(())
    }

    /// Values that the boundary denies, as JSON within a string that an allow of the candidate takes for other text.
    fn disguised(&self, name: &str, choices: &Choices) -> Vec<Given> {
        let site = self.site;
        let singles = || choices.all.iter().filter(|choice| choice.values.len() == 1);
        let is_deny = |at: &usize| site.clauses[*at].effect == Effect::Deny;
        let mut doors = std::collections::BTreeMap::new();
        for choice in singles().filter(|it| it.features & MAY_BE_JSON != 0 || name.contains('.')) {
            for allow in choice.matching.iter().filter(|at| site.opens(**at)) {
                doors.entry(*allow).or_insert_with(Vec::new).push(choice);
            }
        }
        let mut found = Vec::new();
        for denied in
            singles().filter(|it| it.matching.iter().any(|at| is_deny(at) && site.clauses[*at].side == BOUNDARY))
        {
            for (allow, fitting) in doors.iter().filter(|(allow, _)| !denied.matching.contains(allow)) {
                let clause = &site.clauses[*allow];
                let is_own =
                    |at: &usize| site.clauses[*at].end == clause.end && arguments(&site.clauses[*at]).len() == 1;
                if !clause.rest.audits && denied.matching.iter().any(|at| is_deny(at) && is_own(at)) {
                    continue;
                }
                let value = denied.values.concat();
                if let Some((outer, inner)) = name.split_once('.') {
                    let hidden = json!(json!({ inner: value }).to_string());
                    found.extend(fitting.iter().map(|it| {
                        Given::from_iter([(name.into(), json!(it.values.concat())), (outer.into(), hidden.clone())])
                    }));
                    continue;
                }
                let escaped: String = value.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
                let given = Given::from_iter([(name.into(), json!(format!("\"{escaped}\"")))]);
                if !arguments(clause)
                    .iter()
                    .any(|it| it.name == name && it.matches(Effect::Allow, &given.clone().into()))
                {
                    site.work.doubt(|| {
                        format!("an allow of the argument `{name}` admits JSON text, which may encode a value that the boundary denies; copy that deny beside it")
                    });
                }
                found.push(given);
            }
        }
        found
    }
}

//! Splits a site's paths into classes, under every reading that the enforcer gives a path.

use config::{
    BoxConfig,
    model::{Effect, GitKind, GitMatcher, Glob, HttpMatcher, Kind, Protocol, Rest, Set, Step},
};
use foldhash::HashMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{CANDIDATE, site::Site};
use crate::{
    automaton::{
        ENCODED_PERCENT, ENCODED_SLASH, Question, Reading, Splitter, View, grammar,
        pattern::{ANY, Op, Pattern, among, exactly, glob, like},
    },
    work::Flow,
};

pub const GIT_SERVICES: [&str; 3] = ["/info/refs", "/git-upload-pack", "/git-receive-pack"];
pub const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Path {
    /// As it is sent.
    pub text: String,
    /// The endpoints with a `path` that holds or nearly holds it, each with how.
    pub near: Vec<(usize, u32)>,
    /// Of the clauses that speak of paths, those that may match.
    pub clauses: Vec<usize>,
}

enum Meaning {
    Near(usize, u32),
    Clause(usize),
}

struct Paths<'s, 'a> {
    site: &'s Site<'a, 's>,
    splitter: Splitter,
    meanings: HashMap<Question, Vec<Meaning>>,
    readings: &'static [Reading],
    /// The candidate's `git` endpoints allow only a few shapes of path, which are found apart from all others.
    is_for_git: bool,
}

pub fn classes(site: &Site, config: Option<&BoxConfig>) -> Flow<Vec<Path>> {
    let mut paths = Vec::new();
    for is_for_git in [false, true] {
        let is_own = |at: &usize| site.opens(*at) && (site.clauses[*at].rest.protocol == Protocol::Git) == is_for_git;
        let openers: Vec<usize> = (0..site.clauses.len()).filter(is_own).collect();
        if openers.is_empty() {
            continue;
        }
        let has_escapes = !is_for_git && escapes_matter(site);
        let readings: &[_] = if has_escapes { &[Reading::Written, Reading::Resplit] } else { &[Reading::Written] };
        let splitter = Splitter::new(grammar::path(has_escapes));
        let mut own = Paths { site, splitter, meanings: HashMap::default(), readings, is_for_git };
        own.ask_of_endpoints();
        own.ask_of_clauses();
        openers.into_iter().for_each(|opener| own.want(opener));
        for place in config.iter().flat_map(|it| it.destinations()).filter(|it| it.is_part_of(site.host, site.port)) {
            own.splitter.ask([exactly(place.base()).either(&[like(""), like("/*")])]);
        }
        own.split(&mut paths)?;
    }
    Ok(paths)
}

/// A path with an encoded separator must be allowed under both of its readings, and as a rule each of those is judged
/// as some path without one is. These are the exceptions.
fn escapes_matter(site: &Site) -> bool {
    let tells = |glob: &Glob| {
        let has_class = |step: &Step| match step {
            Step::One(Set::Char(c)) => "%;\\".contains(*c),
            other => matches!(other, Step::One(Set::Class { .. })),
        };
        glob.prefix().contains(['%', ';', '\\']) || glob.steps().iter().any(has_class)
    };
    site.clauses.iter().any(|clause| {
        let Rest { protocol, allows_encoded_slash, path, .. } = clause.rest;
        *protocol != Protocol::Rest
            || (*allows_encoded_slash && clause.side == CANDIDATE)
            || path.as_ref().is_some_and(|scope| tells(&scope.glob))
            || clause.matcher.is_some_and(|it| matches!(&it.kind, Kind::Http(http) if tells(&http.path)))
    })
}

fn git_service() -> Pattern {
    like("").either(&GIT_SERVICES.map(exactly))
}

/// The path of a fetch or a push of a repository that the glob matches.
fn repository(name: &Glob) -> Pattern {
    let pattern = like("/").glob(name).either(&[like("").op(Op::NotAfterGit), like(".git")]).then(&git_service());
    pattern.seen(View { looks_back: true, ..View::WRITTEN })
}

impl Paths<'_, '_> {
    fn ask(&mut self, patterns: impl IntoIterator<Item = Pattern>, meanings: impl IntoIterator<Item = Meaning>) {
        let question = self.splitter.ask(patterns);
        self.meanings.entry(question).or_default().extend(meanings);
    }

    fn ask_of_endpoints(&mut self) {
        let rests =
            || self.site.ends.iter().enumerate().filter_map(|(at, end)| Some((at, end.endpoint.rest.as_ref()?)));
        let beyond_rest: Vec<&Rest> =
            rests().map(|(_, rest)| rest).filter(|it| it.protocol != Protocol::Rest).collect();
        let mut rivals: Vec<_> = beyond_rest
            .iter()
            .filter(|it| it.protocol != Protocol::Git || it.path.is_some())
            .map(|it| it.path.as_ref().map(|scope| &scope.lowered))
            .collect();
        rivals.dedup();
        for (end, rest) in rests().collect::<Vec<_>>() {
            let Some(scope) = &rest.path else { continue };
            let is_contested = rivals.iter().any(|rival| rival.is_none_or(|rival| !rival.excludes(&scope.lowered)));
            let mut patterns = Vec::new();
            for view in self.readings.iter().map(|reading| View::of(*reading)) {
                // Many servers route without regard to case or a final slash.
                let spellings = |it: &Glob, view| [glob(it).seen(view), glob(it).text("/").seen(view)];
                patterns.extend(spellings(&scope.glob, view).into_iter().take(if is_contested { 2 } else { 1 }));
                if is_contested {
                    patterns.extend(spellings(&scope.glob, view.lowered()));
                    patterns.extend(spellings(&scope.lowered, view.lowered()));
                    patterns.push(glob(&scope.lowered).seen(View { ends_in_slash: true, ..view.lowered() }));
                }
            }
            for (bit, pattern) in patterns.into_iter().enumerate() {
                self.ask([pattern], [Meaning::Near(end, 1 << (bit + 16 * usize::from(is_contested)))]);
            }
        }
        let has_git = beyond_rest.iter().any(|rest| rest.protocol == Protocol::Git);
        if self.readings.len() > 1 {
            self.splitter.ask(["*%2F*", "*;*", "*\\*"].map(like));
        }
        for view in self.readings.iter().map(|reading| View::of(*reading)).filter(|_| !rivals.is_empty()) {
            self.splitter.ask([like("*/").seen(view)]);
        }
        for view in self.readings.iter().map(|reading| View::of(*reading)).filter(|_| has_git && !self.is_for_git) {
            let ends = like("*").then(&git_service()).either(&[like(""), like("/")]);
            self.splitter.ask([ends, like("*/git-receive-pack*")].map(|it| it.seen(view.lowered())));
            self.splitter.ask([like("*%*")]);
        }
        for service in GIT_SERVICES.iter().filter(|_| has_git) {
            self.splitter.ask([like("/*").text(service)]);
        }
    }

    fn ask_of_clauses(&mut self) {
        // Among an endpoint's clauses that differ only in their path, it does not matter which one matches.
        let mut alike = std::collections::BTreeMap::<_, Vec<(usize, &Glob)>>::new();
        for (at, clause) in self.site.clauses.iter().enumerate() {
            match clause.matcher.map(|matcher| &matcher.kind) {
                Some(Kind::Http(HttpMatcher { method, path, query })) => {
                    let apart = (!query.is_empty() || self.site.opens(at)).then_some(at);
                    alike
                        .entry((clause.end, clause.effect == Effect::Deny, method, apart))
                        .or_default()
                        .push((at, path));
                }
                Some(Kind::Git(git)) => self.ask_of_repository(at, git, clause.effect),
                Some(Kind::Graphql(_) | Kind::Call(_)) | None => {}
            }
        }
        for clauses in alike.values() {
            for reading in self.readings {
                let patterns = clauses.iter().map(|(_, path)| glob(path).seen(View::of(*reading)));
                self.ask(patterns, clauses.iter().map(|(at, _)| Meaning::Clause(*at)));
            }
        }
    }

    fn ask_of_repository(&mut self, at: usize, git: &GitMatcher, effect: Effect) {
        let GitMatcher { kind, repository: names, refs, path_prefix: _ } = git;
        self.ask(names.globs.iter().map(repository), [Meaning::Clause(at)]);
        if effect == Effect::Allow {
            return;
        }
        let whole = |name: &Glob| like("/").glob(name);
        let bare = |name: &Glob| {
            whole(name).op(Op::NotAfterGit).op(Op::NotAfterSlash).repeat(&like("").either(&[like(".git"), like("/")]))
        };
        let spelt = |start: &dyn Fn(&Glob) -> Pattern, rest: &Pattern, reading| {
            let view = View { looks_back: true, ..View::of(reading).lowered() };
            Vec::from_iter(names.globs.iter().chain(&names.lowered).map(|name| start(name).then(rest).seen(view)))
        };
        self.ask(spelt(&bare, &git_service(), Reading::Written), [Meaning::Clause(at)]);
        for rest in [git_service(), like(".git").then(&git_service())] {
            self.ask(spelt(&whole, &rest, Reading::Written), [Meaning::Clause(at)]);
        }
        if kind.is_some_and(|kind| kind != GitKind::Fetch) || refs.is_some() || self.is_for_git {
            return;
        }
        // The files of the dumb protocol.
        let name = || like("").one(among("/", true));
        let files = [like("head"), like("packed-refs"), like("info/refs"), like("objects/").then(&name()).like("*")];
        for reading in self.readings {
            let view = View { looks_back: true, ..View::of(*reading).lowered() };
            for rest in [like("/").either(&files).either(&[like(""), like("/")]), like(".git/").then(&name()).like("*")]
            {
                self.ask(spelt(&bare, &rest, *reading), [Meaning::Clause(at)]);
            }
            self.splitter.ask([like("*.git/info/lfs/").one(ANY).like("*").seen(view)]);
            self.splitter.ask([like("*.git/*.git/").one(ANY).like("*").seen(view)]);
        }
    }

    /// Only the paths on which the clause may allow something are of use.
    fn want(&mut self, opener: usize) {
        let clause = self.site.clauses[opener];
        let patterns = match (clause.matcher.map(|matcher| &matcher.kind), &clause.rest.path) {
            (Some(Kind::Git(git)), _) => git.repository.globs.iter().map(repository).collect(),
            (_, Some(scope)) => vec![glob(&scope.glob)],
            (Some(Kind::Http(http)), None) => vec![glob(&http.path)],
            _ if self.is_for_git => vec![like("/*").then(&git_service())],
            _ => vec![like("*")],
        };
        let question = self.splitter.ask(patterns);
        self.splitter.want(question);
    }

    fn split(self, paths: &mut Vec<Path>) -> Flow {
        for class in self.splitter.split(self.site.work)? {
            let (mut near, mut clauses) = (std::collections::BTreeMap::<usize, u32>::new(), Vec::new());
            for meaning in class.hits.iter().filter_map(|hit| self.meanings.get(hit)).flatten() {
                match meaning {
                    Meaning::Near(end, bit) => *near.entry(*end).or_default() |= bit,
                    Meaning::Clause(at) => clauses.push(*at),
                }
            }
            self.site.work.spend(near.len() + clauses.len())?;
            clauses.sort_unstable();
            clauses.dedup();
            let spell = |c: char| match c {
                ENCODED_SLASH => "%2F".into(),
                ENCODED_PERCENT => "%25".into(),
                '/' | '@' | ':' | '=' | ',' | '+' => c.to_string(),
                _ => utf8_percent_encode(&c.to_string(), ENCODED).to_string(),
            };
            paths.push(Path {
                text: class.text.chars().map(spell).collect(),
                near: near.into_iter().collect(),
                clauses,
            });
        }
        Ok(())
    }
}

//! Splits all programs into classes that the same entries of `binaries` admit.

use std::rc::Rc;

use config::{
    Digest,
    model::{Binary, Caller, Glob, Rule},
};
use foldhash::{HashMap, HashSet};

use crate::{
    automaton::{Class, Question, Splitter, grammar, pattern},
    work::{Flow, Work},
};

#[derive(Clone)]
pub struct Program {
    pub path: String,
    pub digest: Option<Digest>,
}

/// The classes of paths, and each glob's question.
type Split = Rc<(Vec<Class>, Vec<Question>)>;

/// Most hosts of a policy are for the same few programs.
#[derive(Default)]
pub struct Cache<'a>(HashMap<Vec<&'a Glob>, Split>);

/// One program for each distinct set of these rules that can admit one, and for each rule, the programs that it admits.
pub fn classes<'a>(rules: &[&'a Rule], cache: &mut Cache<'a>, work: &Work) -> Flow<(Vec<Program>, Vec<Vec<usize>>)> {
    let (mut globs, mut users) = (Vec::new(), HashMap::<&Glob, Vec<(usize, &Binary)>>::default());
    for (index, rule) in rules.iter().enumerate() {
        for binary in &rule.binaries {
            for glob in binary.globs() {
                globs.extend((!users.contains_key(glob)).then_some(glob));
                users.entry(glob).or_default().push((index, binary));
            }
        }
    }
    let split = match cache.0.get(&globs) {
        Some(split) => split.clone(),
        None => {
            let mut splitter = Splitter::new(grammar::program());
            let questions = globs.iter().map(|glob| splitter.ask([pattern::glob(glob)])).collect();
            let split = Rc::new((splitter.split(work)?, questions));
            cache.0.entry(globs.clone()).or_insert(split).clone()
        }
    };
    let (mut programs, mut admitted, mut seen) = (Vec::new(), vec![Vec::new(); rules.len()], HashSet::default());
    for class in &split.0 {
        let matching = globs.iter().zip(&split.1).filter(|(_, question)| class.has(**question));
        let naming: Vec<_> = matching.flat_map(|(glob, _)| &users[glob]).collect();
        let mut digests: Vec<_> = naming.iter().map(|(_, binary)| binary.pin).collect();
        digests.sort_unstable();
        digests.dedup();
        work.spend(globs.len() + digests.len() * naming.len())?;
        for digest in digests {
            let caller = Caller { programs: std::slice::from_ref(&class.text), digests: &[digest] };
            let mut admitting: Vec<usize> = naming.iter().filter(|it| it.1.admits(caller)).map(|it| it.0).collect();
            admitting.sort_unstable();
            admitting.dedup();
            if seen.insert(admitting.clone()) {
                admitting.into_iter().for_each(|rule| admitted[rule].push(programs.len()));
                programs.push(Program { path: class.text.clone(), digest });
            }
        }
    }
    Ok((programs, admitted))
}

//! For random pairs of policies: under "within" no request over a small alphabet is allowed by the candidate alone,
//! and under "exceeds" the witness replays. `SEEDS=N` tries more pairs.

mod policies;
mod requests;

use std::{collections::HashMap, time::Duration};

use agent_box_prover::{Attempt, Form, Load, Proof, Sent, Witness, diff, prove};
use config::{Policy, Target};
use policies::{EXPIRIES, Maker, PIN, Theme};

/// Every caller, with every host, port and address that the theme tells apart.
fn connections(theme: Theme) -> Vec<Attempt> {
    let callers: [(&[&str], bool); 6] = [
        (&["/bin/a"], false),
        (&["/bin/a"], true),
        (&["/bin/b"], false),
        (&["/bin/a", "/bin/b"], false),
        (&["/bin/a", "/bin/b"], true),
        (&["/c"], false),
    ];
    let mut places = vec![("a.example.com", 443, "9.9.9.9")];
    if theme == Theme::Connections {
        for host in [
            "a.example.com",
            "b.example.com",
            "ab.example.com",
            "c.example.com",
            "a.b.example.com",
            "10.1.0.1",
            "10.2.0.1",
            "8.8.8.8",
        ] {
            let addresses = ["9.9.9.9", "8.8.8.8", "10.1.0.1", "10.2.0.1", "192.168.0.1", "fd00::1"];
            places.extend(addresses.into_iter().flat_map(|address| [(host, 80, address), (host, 443, address)]));
        }
    }
    let attempt = |(programs, is_pinned): (&[&str], bool), (host, port, address): (&str, u16, &str)| Attempt {
        programs: programs.iter().map(|it| it.to_string()).collect(),
        digests: vec![is_pinned.then_some(PIN)],
        host: host.parse().unwrap(),
        port,
        address: address.parse().ok(),
        time: None,
        sent: None,
    };
    callers.iter().flat_map(|caller| places.iter().map(|place| attempt(*caller, *place))).collect()
}

/// An attempt that only the candidate allows, by brute force.
fn counterexample(texts: [&str; 2], theme: Theme, requests: &[Sent]) -> Option<Attempt> {
    let expiries = EXPIRIES.into_iter().filter(|time| texts.iter().any(|text| text.contains(time)));
    for time in expiries.chain(["2050-01-01T00:00:00Z"]) {
        let [candidate, boundary] =
            texts.map(|text| Policy::parse_at(text, humantime::parse_rfc3339(time).unwrap()).unwrap());
        for mut attempt in connections(theme) {
            if candidate.connect_with_digests(&attempt.programs, &attempt.digests, &attempt.host, attempt.port).is_err()
            {
                continue;
            }
            for sent in requests.iter().cloned().map(Some).chain([None]) {
                attempt.sent = sent;
                if attempt.judge(&candidate).is_ok() && attempt.judge(&boundary).is_err() {
                    return Some(attempt);
                }
            }
        }
    }
    None
}

/// Sends as much as the candidate's budgets allow within a minute, in some order, and finds a budget of the boundary
/// that this passes.
fn overspends(candidate: &Policy, boundary: &Policy, requests: &[Sent], rng: &mut fastrand::Rng) -> bool {
    let minute = Load::Requests(0, Duration::from_secs(60));
    let all = connections(Theme::Budgets)
        .into_iter()
        .flat_map(|it| requests.iter().map(move |sent| Attempt { sent: Some(sent.clone()), ..it.clone() }));
    let mut charges = Vec::from_iter(
        all.filter_map(|it| Some([it.judge(candidate).ok()?.budgets, it.judge(boundary).ok()?.budgets])),
    );
    rng.shuffle(&mut charges);
    let mut spent = HashMap::<_, u64>::new();
    charges.iter().cycle().take(charges.len() * 5).any(|charged| {
        let is_full = |side: usize| {
            charged[side].iter().any(|it| spent.get(&(side, it.rule.clone())).copied() >= minute.most_under(it))
        };
        let (is_refused, is_over) = (is_full(0), is_full(1));
        for side in (0..2).filter(|_| !is_refused) {
            charged[side].iter().for_each(|it| *spent.entry((side, it.rule.clone())).or_default() += 1);
        }
        !is_refused && is_over
    })
}

fn replays(witness: &Witness, candidate: &Policy, boundary: &Policy) -> bool {
    match witness {
        Witness::Network { attempt, .. } => attempt.judge(candidate).is_ok() && attempt.judge(boundary).is_err(),
        Witness::Sandbox(privilege) => privilege.is_within(candidate) && !privilege.is_within(boundary),
        Witness::Budget { rule, limit, sends, .. } => {
            let mut spent = HashMap::<_, u64>::new();
            let mut fits = |(attempt, load): &(Attempt, Load)| {
                let has_room = attempt.judge(candidate).unwrap().budgets.iter().all(|budget| {
                    let total = spent.entry(budget.rule.clone()).or_default();
                    *total += load.amount();
                    load.most_under(budget).is_none_or(|most| *total <= most)
                });
                has_room && attempt.judge(boundary).unwrap().budgets.iter().any(|budget| *budget.rule == **rule)
            };
            sends.iter().all(&mut fits) && sends.iter().map(|(_, load)| load.amount()).sum::<u64>() > limit.amount()
        }
    }
}

fn check(theme: Theme) {
    let seeds: u64 = std::env::var("SEEDS").map_or(8, |seeds| seeds.parse().unwrap());
    let mut requests = requests::of(theme);
    // A target without a canonical form is no permission of its own.
    requests.retain(|sent| Target::parse(&sent.target).is_ok() && (sent.form != Form::Upgrade || sent.padded_to == 0));
    let [mut within, mut exceeds, mut undecided] = [0; 3];
    for seed in 0..seeds {
        let mut maker = Maker(fastrand::Rng::with_seed(seed), theme);
        // Some settings exclude each other.
        let loads = |pair: &[String; 2]| pair.iter().all(|text| Policy::parse(text).is_ok());
        let [one, other] = std::iter::repeat_with(|| maker.pair()).take(100).find(loads).expect("some pair loads");
        for texts in [[&*one, &*other], [&*other, &*one]] {
            let [candidate, boundary] = &texts.map(|text| Policy::parse(text).unwrap());
            let case = format!("{theme:?}, seed {seed}\ncandidate:\n{}boundary:\n{}", texts[0], texts[1]);
            let proof = prove(candidate, boundary);
            // A diff searches to the end, in both directions.
            if seed % 8 == 0 && texts[0] == one {
                let added = diff(boundary, candidate, None).added;
                assert_eq!(matches!(proof, Proof::Exceeds(_)), !added.is_empty(), "{case}");
                assert!(added.iter().all(|change| replays(&change.witness, candidate, boundary)), "{case}");
            }
            match proof {
                Proof::Within => {
                    within += 1;
                    if let Some(attempt) = counterexample(texts, theme, &requests) {
                        panic!(
                            "within, but the candidate alone lets {attempt}: {:?}\n{case}",
                            attempt.judge(boundary).err()
                        );
                    }
                    assert!(
                        theme != Theme::Budgets || !overspends(candidate, boundary, &requests, &mut maker.0),
                        "{case}"
                    );
                }
                Proof::Exceeds(witness) => {
                    exceeds += 1;
                    assert!(replays(&witness, candidate, boundary), "{witness}\n{case}");
                }
                Proof::Undecided(why) => {
                    undecided += 1;
                    println!("undecided: {why}\n{case}");
                }
            }
        }
    }
    println!("{theme:?}: {within} within, {exceeds} exceed, {undecided} undecided");
    assert!(within * 4 >= seeds && exceeds * 4 >= seeds && undecided * 20 <= seeds);
}

macro_rules! themes {
    ($($name:ident: $theme:ident),*) => {
        $(#[test]
        fn $name() {
            check(Theme::$theme);
        })*
    };
}

themes!(connections_are_sound: Connections, paths_are_sound: Paths, queries_are_sound: Queries, sockets_are_sound: Sockets, graphql_is_sound: Graphql, calls_are_sound: Calls, git_is_sound: Git, mixed_protocols_are_sound: Mixed, budgets_are_sound: Budgets);

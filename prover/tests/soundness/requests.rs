//! Every request over a small alphabet. Nothing here comes from the prover's own choice of examples.

use agent_box_prover::{Form, Sent};
use serde_json::{Value, json};

use crate::policies::Theme;

fn sent(method: &str, target: &str, form: Form, body: &str) -> Sent {
    let sent = Sent { method: method.into(), target: target.into(), form, body: body.into(), ..Sent::default() };
    with_header(&sent, "content-type", "application/json")
}

fn with_header(sent: &Sent, name: &'static str, value: &str) -> Sent {
    let mut sent = sent.clone();
    sent.headers.insert(name, value.parse().unwrap());
    sent
}

/// All sequences of up to `most` of the parts, joined.
fn words(parts: &[&str], most: usize, between: &str) -> Vec<String> {
    let mut all = Vec::from_iter(parts.iter().map(|part| part.to_string()));
    let shorter = if most > 1 { words(parts, most - 1, between) } else { Vec::new() };
    all.extend(shorter.iter().flat_map(|word| parts.iter().map(move |part| format!("{word}{between}{part}"))));
    all
}

fn plain(targets: impl IntoIterator<Item = String>, methods: &[&str]) -> Vec<Sent> {
    targets
        .into_iter()
        .flat_map(|target| methods.iter().map(move |method| sent(method, &target, Form::Request, "")))
        .collect()
}

fn operations() -> Vec<Value> {
    let heads = ["query", "query a", "query ab", "mutation", "mutation a", "subscription"];
    let mut fields = words(&["a", "b", "A", "ab", "c"], 2, " ");
    fields.push("...F } fragment F on Q { ...F".into());
    let mut all = Vec::from_iter(
        heads.iter().flat_map(|head| fields.iter().map(move |it| json!({ "query": format!("{head} {{ {it} }}") }))),
    );
    all.extend([
        json!({ "id": "p" }),
        json!({ "queryId": "p", "operationName": "b" }),
        json!({ "id": "p", "query": "{ b }" }),
    ]);
    all.push(json!([{ "query": "{ a }" }, { "query": "mutation { b }" }]));
    all
}

fn calls() -> Vec<Value> {
    let call = |method: &str, params| json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let mut all = Vec::from(
        ["a", "A", "b", "c", "initialize", "tools/list", "tools/c", "Tools/call"].map(|it| call(it, json!({}))),
    );
    all.extend([json!({ "jsonrpc": "2.0", "id": 1, "result": 1 }), json!({ "method": "a" })]);
    let texts = [
        "a",
        "b",
        "A",
        "ab",
        "/a/b",
        "/a/c",
        "/a//b",
        "/a/./b/",
        "/A/b",
        "/a/c/../b",
        "true",
        "yes",
        "\"a\"",
        "[\"b\"]",
        "[NaNb",
        "a/",
    ];
    let values = texts.map(Value::from).into_iter().chain([
        json!(["a", "b"]),
        json!(["/a/b", "a"]),
        json!({ "c": "a" }),
        json!(1),
    ]);
    let mut arguments = vec![json!({}), json!({ "l.m": "b", "l": "{\"m\":\"a\"}" }), json!({ "k": "a", "K": "b" })];
    arguments.extend(
        values.flat_map(|it| [json!({ "k": it }), json!({ "l": { "m": it } }), json!({ "k": it, "l.m": "a" })]),
    );
    for tool in ["a", "b", "A", "ab", "c", "a!"] {
        all.extend(arguments.iter().map(|it| call("tools/call", json!({ "name": tool, "arguments": it }))));
    }
    all
}

fn posts(bodies: &[Value], paths: &[&str]) -> Vec<Sent> {
    paths
        .iter()
        .flat_map(|path| bodies.iter().map(|body| sent("POST", path, Form::Request, &body.to_string())))
        .collect()
}

fn sockets(operations: &[Value]) -> Vec<Sent> {
    let mut messages = vec!["a".to_owned(), "{".into(), r#"{"type":"ping"}"#.into()];
    messages.extend(operations.iter().map(|it| json!({ "type": "start", "id": "1", "payload": it }).to_string()));
    let on = |path| {
        let texts = messages.iter().map(move |it| sent("GET", path, Form::Text, it));
        texts.chain([Form::Request, Form::Upgrade, Form::Binary].map(|form| sent("GET", path, form, "")))
    };
    ["/a", "/a/b", "/b", "/A", "/a/", "/a%2Fb", "/a?id=p"].into_iter().flat_map(on).collect()
}

fn git() -> Vec<Sent> {
    let mut all = Vec::new();
    for name in ["a", "a.git", "A", "ab", "a/b", "a/b.git", "a/.git", "a.git.git", "a.GIT", "b", "b/a", "a%2Fb"] {
        let files = [
            "info/refs",
            "info/refs?service=git-upload-pack",
            "info/refs?service=git-receive-pack",
            "HEAD",
            "objects/b",
            "b",
            "info/lfs/b",
            "info/refs/",
        ];
        all.extend(plain(files.map(|file| format!("/{name}/{file}")), &["GET"]));
        all.extend(
            ["upload", "receive"].map(|it| sent("POST", &format!("/{name}/git-{it}-pack"), Form::Request, "0000")),
        );
        for (reference, new) in
            ["heads/a", "heads/A", "heads/b", "heads/a/b", "tags/a"].iter().flat_map(|it| [(it, "0"), (it, "3")])
        {
            let line = format!("{} {} refs/{reference}\n", "4".repeat(40), new.repeat(40));
            all.push(sent(
                "POST",
                &format!("/{name}/git-receive-pack"),
                Form::Request,
                &format!("{:04x}{line}0000", line.len() + 4),
            ));
        }
    }
    all
}

/// Some of them again, dressed otherwise.
fn dressed(mut all: Vec<Sent>) -> Vec<Sent> {
    let dress = |it: &Sent| {
        let headers = [
            ("x-method-override", "PUT"),
            ("mcp-protocol-version", "2025-11-25"),
            ("mcp-name", "c"),
            ("accept", "text/event-stream"),
            ("content-encoding", "gzip"),
        ];
        let others =
            [Sent { padded_to: 400, ..it.clone() }, Sent { target: format!("{}?params=a", it.target), ..it.clone() }];
        headers.map(|(name, value)| with_header(it, name, value)).into_iter().chain(others)
    };
    all.extend(Vec::from_iter(all.iter().step_by(7).flat_map(dress)));
    all
}

pub fn of(theme: Theme) -> Vec<Sent> {
    let rooted = |parts, most| words(parts, most, "").into_iter().map(|it| format!("/{it}")).chain(["/".into()]);
    let few = |all: Vec<Value>| Vec::from_iter(all.into_iter().step_by(5));
    dressed(match theme {
        Theme::Connections | Theme::Budgets => {
            plain(["/", "/a", "/b", "/a/b", "/a/a"].map(String::from), &["GET", "POST", "DELETE"])
        }
        Theme::Paths => plain(
            rooted(&["a", "b", "/", "%2F", "%3B"], 3).chain(rooted(&["a/", "b", "A"], 3)),
            &["GET", "HEAD", "POST", "PUT"],
        ),
        Theme::Queries => {
            let pairs = ["k=a", "k=b", "k=ab", "k=a.b", "k=a;b", "k=a%3Bb", "k=", "l=a", "l=b", "l=c;k=a", "m=a"];
            plain(
                words(&pairs, 2, "&").iter().flat_map(|it| [format!("/a?{it}"), format!("/a?m=a&{it}")]),
                &["GET", "POST"],
            )
        }
        Theme::Sockets => sockets(&few(operations())),
        Theme::Graphql => {
            let gets = ["/a?query=%7Ba%7D", "/a?query=mutation%7Bb%7D", "/a/b?id=p"].map(String::from);
            [posts(&operations(), &["/a", "/a/b", "/b"]), plain(gets, &["GET"])].concat()
        }
        Theme::Calls => [posts(&calls(), &["/a", "/a/b"]), plain(["/a".into()], &["GET", "DELETE"])].concat(),
        Theme::Git => git(),
        Theme::Mixed => {
            let bodies = [few(operations()), calls()[..10].into(), few(few(calls())), vec![json!(1)]].concat();
            let targets = rooted(&["a", "A", "/b", "/", "%2F"], 2).flat_map(|it| [format!("{it}?query=%7Ba%7D"), it]);
            let git = git().into_iter().step_by(3).collect();
            [
                posts(&bodies, &["/a", "/a/b", "/A", "/a/", "/b"]),
                plain(targets, &["GET", "POST"]),
                sockets(&few(few(operations()))),
                git,
            ]
            .concat()
        }
    })
}

//! `kind = "otlp"`, against collectors that fail in every way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use lab::{Container, Engine, TestBox, agent_box, set_secret, unique, wait_for, wait_until};
use serde_json::Value;
use tempfile::TempDir;

use super::{POLICY, Record, WORK, first_segment, ids, in_journal, lines, python, records, ship};
use crate::protocols::Server;

/// `scripts/collector.py`.
struct Collector {
    _server: Server,
    folder: TempDir,
    url: String,
    protocol: &'static str,
}

impl Collector {
    fn start(protocol: &'static str, answers: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut server = python("collector.py", &[protocol, folder.path().to_str().unwrap()]);
        let url = format!("https://origin.example.test:{}", server.line());
        let collector = Self { _server: server, folder, url, protocol };
        collector.answer(answers);
        collector
    }

    fn answer(&self, answers: &str) {
        fs::write(self.folder.path().join("next"), answers).unwrap();
        fs::rename(self.folder.path().join("next"), self.folder.path().join("answers")).unwrap();
    }

    fn target(&self, keys: &str) -> TestBox {
        let protocol = self.protocol.replace("http", "http/protobuf");
        let table = format!("[telemetry.siem]\nkind = 'otlp'\nprotocol = '{protocol}'\ndestination = '{}'", self.url);
        TestBox::new(POLICY).config(&format!("{table}\n{keys}"))
    }

    fn requests(&self) -> Vec<Value> {
        lines(self.folder.path().join("requests"))
    }

    /// What came in the requests that got this answer.
    fn got(&self, answer: &str) -> Vec<Record> {
        self.requests().iter().filter(|it| it["answer"] == answer).flat_map(|it| records(&it["body"])).collect()
    }

    #[track_caller]
    fn wait_for(&self, answer: &str, action: &str) -> Record {
        wait_for(&format!("{action} to get {answer}"), || self.got(answer).into_iter().find(|it| it.is(action)))
    }

    #[track_caller]
    fn assert_has_all(&self, test_box: &TestBox) {
        let got = self.got("ok");
        assert_eq!(in_journal(test_box).iter().find(|record| !got.contains(record)), None);
    }
}

fn both(test: fn(&'static str)) {
    std::thread::scope(|scope| {
        scope.spawn(|| test("http"));
        test("grpc");
    });
}

fn idle(test_box: &TestBox) -> Container {
    Engine::Docker.detach(test_box, &[], &["sleep", "infinity"])
}

#[test]
fn records_arrive_with_the_secret_after_each_answer_that_asks_for_a_retry() {
    both(|protocol| {
        let (collector, name) = (Collector::start(protocol, "down throttle stranger ok"), unique("collector"));
        set_secret(&name, "hunter2-old");
        let test_box = collector.target(&format!("secret = 'secret://{name}'\nheaders = {{ X-Scope-OrgID = 'a' }}"));
        let container = idle(&test_box);
        let first = collector.wait_for("stranger", "run_start");
        set_secret(&name, "Basic hunter2-new");
        container.exec(&["sh", "-c", WORK]).ok();
        collector.wait_for("ok", "request");
        let ending = std::time::Instant::now();
        drop(container);
        // The collector is answering, so the end of the run sends the rest, unless that takes the 2 s that it has.
        if ending.elapsed().as_secs() < 2 {
            collector.wait_for("ok", "run_end");
        }
        ship(&test_box);
        collector.assert_has_all(&test_box);

        let logs: Vec<_> = collector.requests().into_iter().filter(|it| it["signal"] == "logs").collect();
        assert!(logs[..4].iter().all(|request| records(&request["body"]).contains(&first)));
        assert!(logs[2]["time"].as_f64().unwrap() - logs[1]["time"].as_f64().unwrap() >= 2.0);
        let header = |index: usize, name: &str| logs[index]["headers"][name].as_str().unwrap_or_default();
        assert_eq!(
            [header(2, "authorization"), header(3, "authorization")],
            ["Bearer hunter2-old", "Basic hunter2-new"]
        );
        assert_eq!(header(0, "x-scope-orgid"), "a");
        assert!(protocol == "grpc" || header(0, "content-encoding") == "gzip");
        let journal = test_box.journal().concat();
        assert!(journal.contains("down, Bearer <secret>") && !journal.contains("hunter2"), "{journal}");
        assert!(!in_journal(&test_box).iter().any(|record| record.is("gap")));
    });
}

#[test]
fn what_is_rejected_in_whole_or_part_is_not_sent_again_and_becomes_a_gap() {
    both(|protocol| {
        for (answer, reason) in [("bad", "bad, None"), ("partial", "one is too old")] {
            let collector = Collector::start(protocol, &format!("{answer} ok"));
            let test_box = collector.target("compression = 'none'");
            let _container = idle(&test_box);
            let gap = collector.wait_for("ok", "gap");
            let (refused, taken) = (collector.got(answer), collector.got("ok"));
            assert!(ids(&refused).is_disjoint(&ids(&taken)));
            let count = if answer == "bad" { refused.len() } else { 1 };
            let fields = ["agent_box.cause", "agent_box.count", "agent_box.target"].map(|name| gap.get(name));
            assert_eq!(fields, ["unshipped", &count.to_string(), "siem"]);
            assert!(gap.get("agent_box.reason").ends_with(reason) && in_journal(&test_box).contains(&gap), "{gap:?}");
        }
    });
}

#[test]
fn what_a_run_leaves_goes_with_ship_or_the_next_run_in_pieces_that_fit() {
    both(|protocol| {
        let collector = Collector::start(protocol, "hang");
        let test_box = collector.target("");
        let script = "curl -sS 'https://api.example.test/[1-100]'";
        Engine::Docker.sh(&test_box, script).ok();
        assert!(
            in_journal(&test_box).iter().any(|record| record.is("run_end")) && ids(&collector.got("ok")).is_empty()
        );

        collector.answer("down");
        agent_box(&["ship", test_box.name()]).fails_with("cannot ship to [telemetry.siem]: the collector answered");
        collector.answer("limit=40000");
        assert!(agent_box(&["ship", test_box.name()]).ok().ends_with("the rest of 1 run to [telemetry.siem]"));
        assert!(!collector.got("large").is_empty());
        collector.assert_has_all(&test_box);
        let requests = collector.requests().len();
        assert!(agent_box(&["ship", test_box.name()]).ok().contains("nothing was left"));
        assert_eq!(collector.requests().len(), requests);

        collector.answer("down");
        Engine::Docker.sh(&test_box, WORK).ok();
        let left = in_journal(&test_box);
        collector.answer("ok");
        let _container = idle(&test_box);
        wait_until("the next run to ship the rest", || ids(&left).is_subset(&ids(&collector.got("ok"))));
    });
}

#[test]
fn a_killed_keepers_records_are_shipped_and_a_run_that_is_gone_becomes_a_gap() {
    let collector = Collector::start("http", "down");
    let test_box = collector.target("");
    let container = idle(&test_box);
    container.exec(&["sh", "-c", WORK]).ok();
    let status: Vec<Value> = serde_json::from_str(agent_box(&["status", "--json"]).ok()).unwrap();
    let run = status.iter().find(|run| run["box"] == test_box.name()).unwrap();
    lab::Run::run(&mut lab::command("kill", &["-KILL", &run["pids"]["keeper"].to_string()])).ok();
    container.wait();
    drop(container);
    collector.answer("ok");
    wait_until("the crashed run to be shipped", || agent_box(&["ship", test_box.name()]).ok().contains("1 run"));
    collector.assert_has_all(&test_box);

    collector.answer("down");
    Engine::Docker.sh(&test_box, "true").ok();
    let gone = in_journal(&test_box).into_iter().find(|record| record.is("run_end")).unwrap();
    let gone = &gone.resource["agent_box.run"];
    fs::remove_dir_all(format!("/var/lib/agent-box/boxes/{}/runs/{gone}", test_box.name())).unwrap();
    collector.answer("ok");
    let _container = idle(&test_box);
    let is_its_gap = |it: &Record| it.get("agent_box.cause") == "unshipped" && it.get("agent_box.of_run") == gone;
    wait_until("the gap", || collector.got("ok").iter().any(is_its_gap));
}

#[test]
fn what_retention_takes_before_it_is_shipped_is_counted_in_a_gap() {
    let collector = Collector::start("http", "down");
    let test_box = collector.target("[records]\nmax_size = '1MiB'\nmin_age = '1s'");
    let container = idle(&test_box);
    let first = first_segment(&test_box);
    wait_until("retention to remove decisions", || {
        container.exec(&["curl", "-sS", "https://api.example.test/[1-50]"]);
        !fs::exists(&first).unwrap()
    });
    drop(container);
    collector.answer("ok");
    agent_box(&["ship", test_box.name()]).fails_with("will not arrive: retention took them first");

    let got = collector.got("ok");
    let number = |record: &Record, name| record.get(name).parse::<usize>().unwrap();
    let is_gap = |it: &&Record| it.get("agent_box.reason").starts_with("logs for [telemetry.siem] did not arrive");
    let lost: usize = got.iter().filter(is_gap).map(|gap| number(gap, "agent_box.count")).sum();
    // Each stream numbers its records from 1.
    let mut streams = BTreeMap::<_, BTreeSet<_>>::new();
    for record in got.iter().filter(|record| record.list == "logRecords") {
        streams.entry(&record.scope).or_default().insert(number(record, "agent_box.sequence"));
    }
    let missing: usize = streams.values().map(|numbers| numbers.last().unwrap() - numbers.len()).sum();
    assert!(lost > 0 && lost == missing, "{lost} counted, and {missing} missing");
}

#[test]
fn each_signal_goes_to_its_own_url_and_a_dead_or_untrusted_one_holds_up_no_other() {
    let collector = Collector::start("http", "ok");
    let test_box = TestBox::new(POLICY).config(&format!(
        "[telemetry.siem]\nkind = 'otlp'\nlogs_destination = '{}/own/logs'\ntraces_destination = 'http://origin.example.test:9'
        [telemetry.forged]\nkind = 'otlp'\ndestination = 'https://{}'",
        collector.url,
        lab::net::BAD_CERTIFICATE_HOST
    ));
    let container = idle(&test_box);
    container.exec(&["sh", "-c", WORK]).ok();
    collector.wait_for("ok", "request");
    assert!(collector.requests().iter().all(|request| request["headers"]["path"] == "/own/logs"));
    for words in [["traces for [telemetry.siem]", "refused"], ["logs for [telemetry.forged]", "certificate"]] {
        let says = |record: &Record| words.iter().all(|word| record.get("agent_box.reason").contains(word));
        wait_until(words[0], || collector.got("ok").iter().any(says));
    }
    drop(container);
    test_box.write("box.toml", "");
    agent_box(&["ship", test_box.name()]).fails_with("[telemetry.forged], which box.toml no longer has");
}

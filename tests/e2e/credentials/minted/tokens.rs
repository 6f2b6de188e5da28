//! OAuth 2, Google and GitHub.

use std::fs;

use lab::paths::AGENT_BOX;
use lab::{Container, Engine, Run, TestBox, agent_box, command, unique, wait_until};

use super::{Issuer, assert_journal_holds_no_secret, policy};
use crate::protocols::logs;

const CLIENT_SECRET: &str = "lab-real +:/secret";

impl Issuer {
    fn test_box(&self, engine: Engine) -> TestBox {
        TestBox::of(engine, &policy(&[self.server.port.to_string()]))
    }

    /// The workload finds its placeholder in the variable `name`.
    fn credential(&self, name: &str, secret: &str, table: &str) -> String {
        let place = self.place();
        let table = table.replace("URL", &format!("https://{place}"));
        format!("[credentials.{name}]\nsecret = '{secret}'\nenv = '{name}'\ndestinations = ['{place}']\n{table}")
    }

    fn client(&self, name: &str, secret: &str, more: &str) -> String {
        let keys = "client_id = 'lab client', scopes = ['read', 'write'], parameters.audience = 'lab'";
        self.credential(name, secret, &format!("client_credentials = {{ token_url = 'URL/client', {keys}{more} }}"))
    }

    fn login(&self, engine: Engine, secret: &str) -> TestBox {
        let table = "refresh_token = { token_url = 'URL/login', client_id = 'lab' }";
        self.test_box(engine).config(&self.credential("TOKEN", secret, table))
    }

    /// A script that prints the kind and number of the token that reached the API.
    fn call(&self, variable: &str) -> String {
        format!("curl -sS -H \"Authorization: Bearer ${variable}\" https://{}/api;", self.place())
    }

    fn number_in(&self, container: &Container) -> usize {
        let said = container.exec(&["sh", "-c", &self.call("TOKEN")]);
        said.ok().rsplit('-').next().unwrap().parse().unwrap_or_else(|_| panic!("{said}"))
    }

    fn issued(&self) -> usize {
        self.log().matches("issued").count()
    }
}

fn idle(engine: Engine, test_box: &TestBox) -> Container {
    engine.detach(test_box, &[], &["sleep", "600"])
}

#[test]
fn each_kind_of_token_is_minted_from_a_key_that_stays_outside() {
    let issuer = Issuer::start();
    let store = |file: &str| {
        let (name, text) = (unique("key"), fs::read_to_string(issuer.path(file)).unwrap());
        command(AGENT_BOX, &["secret", "set", &name]).run_with_stdin(&text.replace('\n', "\r\n")).ok();
        format!("secret://{name}")
    };
    let secret = issuer.write("client", CLIENT_SECRET);
    let app = "github_app = { api_url = 'URL', app_id = 7, installation_id = 42, repositories = ['app'], \
               permissions = { contents = 'read' } }";
    let google = "google = { scopes = ['one', 'two'], subject = 'user@example.test' }";
    let test_box = issuer
        .test_box(Engine::Docker)
        .config(&issuer.client("A", &secret, ""))
        .config(&issuer.client("B", &secret, ", client_auth = 'body', encoding = 'json'"))
        .config(&issuer.credential("C", &store("google.json"), google))
        .config(&issuer.credential("D", &store("app.pem"), app));
    let script = ["A", "B", "C", "D"].map(|name| issuer.call(name)).concat() + "! env | grep lab-real";
    assert_eq!(Engine::Docker.sh(&test_box, &script).ok(), "basic-1\nbody-2\ngoogle-3\ngithub-4", "{}", issuer.log());
    assert_journal_holds_no_secret(&test_box);
}

#[test]
fn a_failed_first_mint_stops_the_start_by_name_and_repeats_no_secret() {
    let issuer = Issuer::start();
    let wrong = issuer.write("client", "lab-real-but-wrong");
    for (credential, cause) in [
        (issuer.client("API", &wrong, ", client_auth = 'body'"), "answered 400, `invalid_client`: check `client_id`"),
        (
            issuer
                .client("API", &wrong, "")
                .replace(&format!("https://{}", issuer.place()), "https://badcert.example.test"),
            "certificate",
        ),
        (issuer.credential("API", &wrong, "google.scopes = ['one']"), "not a service account's key"),
    ] {
        let output = Engine::Docker.sh(&issuer.test_box(Engine::Docker).config(&credential), "true");
        output.fails_with("cannot mint a token for [credentials.API]");
        output.fails_with(cause);
        assert!(!output.to_string().contains("lab-real"), "{output}");
    }
}

#[test]
fn a_token_is_renewed_and_a_failed_renewal_is_recorded_and_retried() {
    let issuer = Issuer::start();
    issuer.write("lifetime", "2");
    let credential = issuer.client("TOKEN", &issuer.write("client", CLIENT_SECRET), ", client_auth = 'body'");
    let test_box = issuer.test_box(Engine::Docker).config(&credential);
    let container = idle(Engine::Docker, &test_box);
    wait_until("a renewal", || issuer.number_in(&container) > 1);

    issuer.write("broken", "");
    wait_until("a longer pause", || logs(&test_box).contains("next try in 2 s"));
    assert!(logs(&test_box).contains("cannot renew the token of [credentials.TOKEN]"));
    let last = issuer.number_in(&container);
    issuer.write("lifetime", "3600");
    fs::remove_file(issuer.path("broken")).unwrap();
    wait_until("the retry", || issuer.number_in(&container) > last);

    // A new key is taken up long before the token is due.
    issuer.write("client", "lab-real-but-wrong");
    wait_until("the new key to be tried", || logs(&test_box).contains("invalid_client"));
    assert_journal_holds_no_secret(&test_box);
}

#[test]
fn a_token_is_withdrawn_while_its_secret_is_removed() {
    let issuer = Issuer::start();
    let credential = issuer.client("TOKEN", &issuer.write("client", CLIENT_SECRET), "");
    let test_box = issuer.test_box(Engine::Docker).config(&credential);
    let container = idle(Engine::Docker, &test_box);
    let token = || container.exec(&["sh", "-c", &issuer.call("TOKEN")]).stdout.trim().to_owned();
    assert_eq!(token(), "basic-1");
    fs::remove_file(issuer.path("client")).unwrap();
    wait_until("the record", || logs(&test_box).contains("[credentials.TOKEN] is no longer sent"));
    wait_until("the token to go", || token() != "basic-1");
    issuer.write("client", CLIENT_SECRET);
    wait_until("a new token", || token() == "basic-2");
}

#[test]
fn boxes_that_share_a_single_use_refresh_token_spend_it_once() {
    let issuer = Issuer::start();
    let name = unique("login");
    lab::set_secret(&name, &issuer.refresh_token);
    let boxes =
        [Engine::Docker, Engine::Podman].map(|engine| (engine, issuer.login(engine, &format!("secret://{name}"))));
    issuer.write("lifetime", "2");
    let containers = std::thread::scope(|scope| {
        boxes.each_ref().map(|(engine, test_box)| scope.spawn(|| idle(*engine, test_box))).map(|it| it.join().unwrap())
    });
    let first = issuer.issued();
    wait_until("two rotations", || containers.iter().all(|container| issuer.number_in(container) >= first + 2));

    issuer.write("lifetime", "3600");
    wait_until("a lasting token", || issuer.log().contains("issued login 3600"));
    wait_until("it in both", || containers.iter().all(|container| issuer.number_in(container) == issuer.issued()));
    drop(containers);
    assert!(!issuer.log().contains("refused"), "{}", issuer.log());

    // A later run shares that token too, although the source still holds the first.
    let issued = issuer.issued();
    assert_eq!(Engine::Docker.sh(&boxes[0].1, &issuer.call("TOKEN")).ok(), format!("login-{issued}"));
    boxes.iter().for_each(|(_, test_box)| assert_journal_holds_no_secret(test_box));

    agent_box(&["secret", "rm", &name]).ok();
    lab::set_secret(&name, &issuer.refresh_token);
    Engine::Docker.sh(&boxes[0].1, "true").fails_with("`refresh_token_reused`");
}

#[test]
fn a_refresh_in_flight_outlasts_a_container_that_fails_to_start_or_is_removed() {
    let issuer = Issuer::start();
    let test_box = issuer.login(Engine::Docker, &issuer.write("login", &issuer.refresh_token));
    let in_flight = || wait_until("a token to be spent", || issuer.log().ends_with("held\n"));
    let release = || {
        // That an end waits cannot be seen from here, so it gets as long as another container's whole life.
        Engine::Docker.sh(&issuer.test_box(Engine::Docker), "true").ok();
        fs::remove_file(issuer.path("held")).unwrap();
    };
    issuer.write("lifetime", "1");
    issuer.write("held", "");
    std::thread::scope(|scope| {
        scope.spawn(|| Engine::Docker.run(&test_box, &[], &["no-such-program"]).fails_with("no-such-program"));
        in_flight();
        release();
    });

    let container = idle(Engine::Docker, &test_box);
    wait_until("the stored token to be used", || issuer.issued() > 1);
    issuer.write("held", "");
    in_flight();
    std::thread::scope(|scope| {
        scope.spawn(|| drop(container));
        release();
    });
    assert!(Engine::Docker.sh(&test_box, &issuer.call("TOKEN")).ok().starts_with("login-"));
    assert!(!issuer.log().contains("refused"), "{}", issuer.log());
}

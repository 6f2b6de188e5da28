//! Random policies over a small vocabulary, in pairs that differ little.

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Theme {
    Connections,
    Paths,
    Queries,
    Sockets,
    Graphql,
    Calls,
    Git,
    Mixed,
    Budgets,
}

pub const PIN: [u8; 32] = [0x11; 32];
pub const EXPIRIES: [&str; 2] = ["2100-01-01T00:00:00Z", "2101-01-01T00:00:00Z"];

/// Each part is YAML, so that one can be swapped for another.
#[derive(Clone)]
struct Rule {
    binaries: String,
    extra: String,
    endpoints: Vec<Endpoint>,
}

#[derive(Clone)]
struct Endpoint {
    place: String,
    protocol: &'static str,
    options: String,
    access: Option<&'static str>,
    allows: Vec<String>,
    denies: Vec<String>,
}

pub struct Maker(pub Rng, pub Theme);

impl Maker {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.0.usize(..choices.len())]
    }

    /// One of the choices once in so many times, and else nothing.
    fn rarely(&mut self, times: u8, choices: &[&'static str]) -> &'static str {
        if self.0.u8(..times) == 0 { self.pick(choices) } else { "" }
    }

    fn matcher(&mut self, protocol: &str) -> String {
        let names = ["a", "b", "A", "'*'", "'a*'", "'*b'"];
        match protocol {
            "graphql" => {
                let fields = self.rarely(
                    2,
                    &["fields: [a]", "fields: [b]", "fields: [a, b]", "fields: ['a*']", "fields: ['*b', A]"],
                );
                let name = self.rarely(4, &["operation_name: a, ", "operation_name: 'a*', "]);
                format!("operation_type: {}, {name}{fields}", self.pick(&["query", "mutation", "'*'"]))
            }
            "json-rpc" => format!("method: {}", self.pick(&["a", "b", "A", "'*'", "tools/call"])),
            "mcp" if self.0.u8(..4) == 0 => {
                format!("method: {}", self.pick(&["a", "initialize", "'tools/*'", "tools/call"]))
            }
            "mcp" => {
                let values = ["'/a/**'", "'/a/b'", "'*'", "a", "b", "{any: [a, b]}", "'true'", "'**'", "'*b'"];
                let arguments = match self.pick(&["", "", "k", "k", "k", "l.m"]) {
                    "" => String::new(),
                    name => format!(", arguments: {{{name}: {}}}", self.pick(&values)),
                };
                format!("method: tools/call, tool: {}{arguments}", self.pick(&names))
            }
            "git" => {
                let operation = self.pick(&["fetch", "push", "delete", "'*'"]);
                let refs =
                    self.rarely(2, &["ref: refs/heads/a", "ref: 'refs/heads/*'", "ref: '**'", "ref: 'refs/*/a'"]);
                let repository = self.pick(&["a", "a/b", "'a/*'", "'**'", "'*'", "A", "'a?'"]);
                format!(
                    "operation: {operation}, repository: {repository}, {}",
                    if operation == "fetch" { "" } else { refs }
                )
            }
            "websocket" if self.0.u8(..3) == 0 => self.matcher("graphql"),
            _ => {
                let methods: &[_] = if protocol == "rest" {
                    &["GET", "GET", "POST", "HEAD", "'*'"]
                } else {
                    &["GET", "WEBSOCKET_TEXT", "'*'"]
                };
                let paths = [
                    "/a", "/a/b", "/a/*", "/a/**", "/**", "/**", "/*", "/*/b", "/**/b", "/a*", "/?", "/[!a]*", "/a%2Fb",
                ];
                let values = ["a", "b", "'*'", "'**'", "'a*'", "'*b'", "{any: [a, b]}"];
                let (path, query) = match self.1 {
                    Theme::Queries => (
                        "/a",
                        format!(
                            ", query: {{{}: {}{}}}",
                            self.pick(&["k", "k", "l"]),
                            self.pick(&values),
                            self.rarely(5, &[", m: a"])
                        ),
                    ),
                    _ => (self.pick(&paths), String::new()),
                };
                format!("method: {}, path: '{path}'{query}", self.pick(methods))
            }
        }
    }

    fn place(&mut self) -> String {
        if self.1 != Theme::Connections {
            return "host: a.example.com, port: 443".into();
        }
        let ranges = [
            "allowed_ips: [10.0.0.0/8], ",
            "allowed_ips: [10.1.0.0/16, 8.8.8.0/24], ",
            "allowed_ips: [0.0.0.0/0, '::/0'], ",
        ];
        let hosts = [
            "a.example.com",
            "a.example.com",
            "b.example.com",
            "*.example.com",
            "**.example.com",
            "a*.example.com",
            "10.1.0.1",
            "",
        ];
        let ports = self.pick(&["port: 443", "port: 443", "port: 443", "ports: [80, 443]"]);
        match self.pick(&hosts) {
            "" => format!("{}{ports}", self.pick(&ranges)),
            host => format!("host: '{host}', {}{ports}", self.rarely(3, &ranges)),
        }
    }

    fn options(&mut self, protocol: &str) -> String {
        let own = match protocol {
            "" => return self.rarely(3, &["tls: skip, ", "protocol: tcp, "]).into(),
            "graphql" | "websocket" => self.rarely(4, &[
                "graphql_max_body_bytes: 300, ",
                "persisted_queries: allow_registered, graphql_persisted_queries: {p: {operation_type: query, fields: [a]}}, ",
                "persisted_queries: allow_registered, graphql_persisted_queries: {p: {operation_type: mutation, operation_name: a}}, ",
            ]),
            "json-rpc" => self.rarely(5, &["json_rpc: {max_body_bytes: 300}, "]),
            "mcp" => self.rarely(3, &["mcp: {allow_all_known_mcp_methods: true}, ", "mcp: {versions: ['2025-11-25']}, ", "mcp: {strict_tool_names: false}, "]),
            _ => self.rarely(8, &["allow_encoded_slash: true, "]),
        };
        let often = if matches!(self.1, Theme::Paths | Theme::Mixed | Theme::Sockets) { 2 } else { 6 };
        let scope = self.rarely(
            often,
            &["path: /a, ", "path: '/a/**', ", "path: '/a/*', ", "path: /a/b, ", "path: '/**', ", "path: /A/, "],
        );
        format!("protocol: {protocol}, {own}{scope}{}", self.rarely(8, &["enforcement: audit, "]))
    }

    fn endpoint(&mut self) -> Endpoint {
        let protocol = self.pick(match self.1 {
            Theme::Connections => &["", "rest"],
            Theme::Paths | Theme::Queries | Theme::Budgets => &["rest"],
            Theme::Sockets => &["websocket", "websocket", "rest"],
            Theme::Graphql => &["graphql"],
            Theme::Calls => &["mcp", "mcp", "mcp", "json-rpc"],
            Theme::Git => &["git", "git", "rest"],
            Theme::Mixed => &["rest", "rest", "rest", "websocket", "graphql", "json-rpc", "mcp", "git"],
        });
        let has_presets = !["", "json-rpc", "mcp"].contains(&protocol);
        let access =
            Some(self.rarely(3, &["read-only", "read-write", "full"])).filter(|it| has_presets && !it.is_empty());
        let counts =
            if protocol.is_empty() { [0, 0] } else { [self.0.usize(1..3), self.0.usize(..3).saturating_sub(1)] };
        let [allows, denies] = counts.map(|count| (0..count).map(|_| self.matcher(protocol)).collect());
        Endpoint { place: self.place(), protocol, options: self.options(protocol), access, allows, denies }
    }

    fn binaries(&mut self) -> String {
        match self.pick(&["/bin/a", "/bin/a", "/bin/a", "/bin/b", "/bin/*", "/**", "pinned"]) {
            "pinned" => format!("{{path: /bin/a, sha256: '{}'}}", hex::encode(PIN)),
            path => format!("{{path: '{path}'}}"),
        }
    }

    fn extra(&mut self) -> String {
        if self.1 == Theme::Budgets {
            let budgets = [
                "budget: {requests: 2, per: 1m}, ",
                "budget: {requests: 4, per: 1m}, ",
                "budget: {requests: 1, per: 20s}, ",
                "",
            ];
            return self.pick(&budgets).into();
        }
        let times = [EXPIRIES[0], EXPIRIES[1], "2000-01-01T00:00:00Z"];
        Some(self.rarely(8, &times))
            .filter(|it| !it.is_empty())
            .map(|it| format!("expires: {it}, "))
            .unwrap_or_default()
    }

    fn rule(&mut self) -> Rule {
        let endpoints = (0..1 + usize::from(self.0.u8(..3) == 0)).map(|_| self.endpoint()).collect();
        Rule { binaries: self.binaries(), extra: self.extra(), endpoints }
    }

    fn change(&mut self, rules: &mut Vec<Rule>) {
        let at = self.0.usize(..rules.len());
        let rule = &mut rules[at];
        let which = self.0.usize(..rule.endpoints.len());
        let endpoint = &mut rule.endpoints[which];
        match self.0.u8(..9) {
            0 => rule.binaries = self.binaries(),
            1 => rule.extra = self.extra(),
            2 => (endpoint.place, endpoint.options) = (self.place(), self.options(endpoint.protocol)),
            3 if !endpoint.protocol.is_empty() => endpoint.allows.push(self.matcher(endpoint.protocol)),
            4 if !endpoint.protocol.is_empty() => endpoint.allows[0] = self.matcher(endpoint.protocol),
            5 if !endpoint.protocol.is_empty() => endpoint.denies = vec![self.matcher(endpoint.protocol)],
            6 => *endpoint = self.endpoint(),
            _ => rules.push(self.rule()),
        }
    }

    pub fn pair(&mut self) -> [String; 2] {
        let one: Vec<Rule> = (0..self.0.usize(1..4)).map(|_| self.rule()).collect();
        let mut other = one.clone();
        (0..self.0.u8(1..3)).for_each(|_| self.change(&mut other));
        [text(&one), text(&other)]
    }
}

fn text(rules: &[Rule]) -> String {
    let endpoint = |Endpoint { place, options, access, allows, denies, .. }: &Endpoint| {
        let list = |key, items: Vec<String>| {
            if items.is_empty() { String::new() } else { format!("{key}: [{}], ", items.join(", ")) }
        };
        let rules = list("rules", allows.iter().map(|it| format!("{{allow: {{{it}}}}}")).collect());
        let denies = list("deny_rules", denies.iter().map(|it| format!("{{{it}}}")).collect());
        format!("{{{options}{}{denies}{place}}}", access.map_or(rules, |it| format!("access: {it}, ")))
    };
    let rule = |(at, Rule { binaries, extra, endpoints }): (usize, &Rule)| {
        let endpoints: Vec<String> = endpoints.iter().map(endpoint).collect();
        format!("  r{at}: {{{extra}binaries: [{binaries}], endpoints: [{}]}}\n", endpoints.join(", "))
    };
    format!("version: 1\nnetwork_policies:\n{}", rules.iter().enumerate().map(rule).collect::<String>())
}

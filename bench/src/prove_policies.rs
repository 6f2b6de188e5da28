//! Large policies, each within a boundary that has as many rules and spells none of them alike.

/// A rule's endpoint in the candidate, and in the boundary.
type Shape = fn(usize) -> [String; 2];

pub const SHAPES: [(&str, Shape); 5] = [
    ("many hosts", hosts),
    ("one REST host", paths),
    ("one MCP server", tools),
    ("one git host", repositories),
    ("one mixed host", mixed),
];

const PROGRAMS: [&str; 5] =
    ["/usr/bin/curl", "/usr/bin/git", "/usr/bin/gh", "/usr/local/bin/node", "/opt/venv/bin/python3*"];

fn hosts(n: usize) -> [String; 2] {
    let (host, wildcard) = (format!("host: api.service-{n}.example.com"), format!("host: '*.service-{n}.example.com'"));
    let deny = "deny_rules: [{method: '*', path: '/admin/**'}]";
    match n % 4 {
        0 => [format!("{host}, access: full"), host],
        1 => [format!("{host}, access: read-only, {deny}"), format!("{host}, access: read-write, {deny}")],
        2 => [
            format!("{wildcard}, access: read-only"),
            format!("host: '**.service-{n}.example.com', access: read-write"),
        ],
        _ => [
            format!("{host}, rules: [{{allow: {{method: GET, path: '/v1/*/items/**'}}}}]"),
            format!("{host}, access: read-only"),
        ],
    }
}

fn paths(n: usize) -> [String; 2] {
    let repository = format!("/repos/org-{}/app-{n}", n % 20);
    let allow = |method, rest: &str| format!("{{allow: {{method: {method}, path: '{repository}{rest}}}}}");
    let deny = format!("deny_rules: [{{method: '*', path: '{repository}/keys/**'}}]");
    let rules = match n % 3 {
        0 => [
            format!("rules: [{}, {}]", allow("GET", "/issues/*'"), allow("POST", "/issues/*/comments'")),
            format!("rules: [{}]", allow("'*'", "/issues/**'")),
        ],
        1 => [
            format!("path: '{repository}/**', access: read-only, {deny}"),
            format!("path: '{repository}/**', access: read-write, {deny}"),
        ],
        _ => [
            format!("rules: [{}]", allow("GET", "/pulls', query: {state: open}")),
            format!("rules: [{}]", allow("GET", "/*', query: {state: '*'}")),
        ],
    };
    rules.map(|rules| format!("host: api.example.com, {rules}"))
}

fn tools(n: usize) -> [String; 2] {
    [(format!("tool_{n}_read"), format!("/work/app-{n}/**")), (format!("tool_{n}_*"), "/work/**".into())].map(
        |(tool, path)| {
            let allow = format!("method: tools/call, tool: '{tool}', arguments: {{path: '{path}'}}");
            format!("host: api.example.com, path: /mcp, protocol: mcp, rules: [{{allow: {{{allow}}}}}]")
        },
    )
}

fn repositories(n: usize) -> [String; 2] {
    [format!("push, repository: org-{n}/app, ref: 'refs/heads/agent/*'"), format!("'*', repository: 'org-{n}/*'")]
        .map(|allow| format!("host: api.example.com, protocol: git, rules: [{{allow: {{operation: {allow}}}}}]"))
}

fn mixed(n: usize) -> [String; 2] {
    match n % 10 {
        0 => tools(n),
        1 | 2 => [format!("update{n}Issue"), format!("'update{n}[A-Z]*'")].map(|field| {
            let allow = format!("operation_type: mutation, fields: [{field}]");
            format!("host: api.example.com, path: /graphql, protocol: graphql, rules: [{{allow: {{{allow}}}}}]")
        }),
        _ => paths(n),
    }
}

pub fn pair(shape: Shape, size: usize) -> [String; 2] {
    [0, 1].map(|side| {
        let rule = |n: usize| {
            let own = PROGRAMS[n / 10 % PROGRAMS.len()];
            let programs = if side == 0 {
                format!("{{path: '{own}'}}")
            } else {
                format!("{{path: '{own}'}}, {{path: /usr/bin/wget}}")
            };
            format!("  r{n}: {{endpoints: [{{{}, port: 443}}], binaries: [{programs}]}}\n", shape(n)[side])
        };
        format!("version: 1\nnetwork_policies:\n{}", (0..size).map(rule).collect::<String>())
    })
}

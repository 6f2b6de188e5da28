//! The names of the flat attributes: OpenTelemetry's where it has one.

// Of the resource.
pub const SERVICE: &str = "service.name";
/// `agent` on what the workload sent, and absent from the box's own records.
pub const ORIGIN: &str = "agent_box.origin";
pub const BOX: &str = "agent_box.box";
pub const RUN: &str = "agent_box.run";
pub const CONTAINER: &str = "container.id";
pub const POD: [&str; 3] = ["k8s.namespace.name", "k8s.pod.name", "k8s.node.name"];
pub const IMAGE: &str = "container.image.name";

// Of a log record.
pub const ID: &str = "log.record.uid";
pub const SEQUENCE: &str = "agent_box.sequence";
pub const ACTION: &str = "agent_box.action";
pub const VERDICT: &str = "agent_box.verdict";
pub const CAUSE: &str = "agent_box.cause";
pub const REASON: &str = "agent_box.reason";
pub const FIX: &str = "agent_box.fix";
pub const RULE: &str = "agent_box.rule";
pub const POLICY: &str = "agent_box.policy";
pub const CREDENTIAL: &str = "agent_box.credential";
pub const OPERATION: &str = "agent_box.operation";
pub const TRUNCATED: &str = "agent_box.truncated";
pub const METHOD: &str = "http.request.method";
pub const SCHEME: &str = "url.scheme";
pub const PATH: &str = "url.path";
pub const HOST: &str = "server.address";
pub const PORT: &str = "server.port";
pub const PROGRAM: &str = "process.executable.path";
pub const PID: &str = "process.pid";
pub const ANCESTORS: &str = "agent_box.ancestors";
pub const RULES: &str = "agent_box.rules";
pub const HAS_QUERY: &str = "agent_box.has_query";
pub const UPGRADE: &str = "agent_box.upgrade";

// Of a span.
pub const STATUS: &str = "http.response.status_code";
pub const SENT: &str = "agent_box.bytes_sent";
pub const RECEIVED: &str = "agent_box.bytes_received";

// Of other events.
pub const OUTCOME: &str = "agent_box.outcome";
pub const LINKS: &str = "agent_box.links";
pub const NUMBER: &str = "agent_box.run_number";
pub const KEY: &str = "agent_box.public_key";
pub const INTERVAL: &str = "agent_box.interval";
pub const CHECKPOINT: &str = "agent_box.checkpoint";
pub const SIGNATURE: &str = "agent_box.signature";
pub const COUNT: &str = "agent_box.count";
pub const COUNTED: &str = "agent_box.counted";
pub const SINCE: &str = "agent_box.since";
pub const UNTIL: &str = "agent_box.until";
pub const OF_RUN: &str = "agent_box.of_run";
/// The label of a `[telemetry]` table.
pub const TARGET: &str = "agent_box.target";
pub const PART: &str = "agent_box.part";
pub const IOSTREAM: &str = "log.iostream";
pub const ARGUMENTS: &str = "process.command_args";
pub const ARGUMENTS_CUT: &str = "agent_box.arguments_cut";
pub const PARENT_PID: &str = "process.parent_pid";
pub const PARENT: &str = "agent_box.parent";
pub const FILE: &str = "file.path";

// Of proposals and their answers.
pub const PROPOSAL: &str = "agent_box.proposal";
/// The JSON that the workload posted.
pub const PROPOSED: &str = "agent_box.proposed";
/// `run` or `file`.
pub const SCOPE: &str = "agent_box.scope";
pub const BY: &str = "agent_box.by";
pub const NEW_POLICY: &str = "agent_box.new_policy";

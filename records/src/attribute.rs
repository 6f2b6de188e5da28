//! The names of the flat attributes: OpenTelemetry's where it has one.

// Of the resource.
pub const SERVICE: &str = "service.name";
/// `agent` on what the workload sent, and absent from the box's own records.
pub const ORIGIN: &str = "agent_box.origin";
pub const BOX: &str = "agent_box.box";
pub const RUN: &str = "agent_box.run";
pub const CONTAINER: &str = "container.id";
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

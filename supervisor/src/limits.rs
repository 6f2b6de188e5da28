//! Every bound on what a workload can make the supervisor hold. `docs/limits.md` lists those that a workload can meet.

use std::time::Duration;

/// Open connections of the workload.
pub const CONNECTIONS: usize = 16_384;
/// Open connections from the engine's network. Further ones wait.
pub const INGRESS_CONNECTIONS: usize = 2_048;
/// Open connections to the box's resolver.
pub const DNS_CONNECTIONS: usize = 256;
/// Stand-in addresses for names that some rule could match.
pub const NAMES: u32 = 65_536;
/// Stand-in addresses for all other names.
pub const UNLISTED_NAMES: u32 = 8_192;
/// Cached certificates. One that was evicted is issued again.
pub const CERTIFICATES: usize = 1_024;
/// Cached digests of pinned programs. One that was evicted is computed again.
pub const DIGESTS: usize = 1_024;
/// A larger program matches no pin.
pub const PINNED_BYTES: u64 = 2 << 30;
/// Upstream connections that wait in the pool.
pub const IDLE_UPSTREAMS: usize = 1_024;

/// With this much on the heap, requests are refused. The box's parts have 1 GiB between them.
pub const BUSY_BYTES: usize = 384 << 20;
/// With this much, connections are ended.
pub const FULL_BYTES: usize = 576 << 20;

/// The head of a request or a response, or a TLS hello.
pub const HEAD_BYTES: usize = 128 * 1024;
pub const HEADERS: usize = 256;
/// One message in a response that may list MCP tools.
pub const TOOL_LIST_BYTES: usize = 16 << 20;
/// A form or a WebSocket message in which a placeholder is swapped.
pub const SWAPPED_BYTES: usize = 1 << 20;
/// A reply of a stated length, or a WebSocket frame, that is scrubbed in one piece.
pub const WHOLE_REPLY_BYTES: usize = 256 * 1024;
/// What such a reply may decode to and stay compressed.
pub const WHOLE_DECODED_BYTES: usize = 4 << 20;
/// One compressed gRPC message in a scrubbed reply, before and after it is decoded.
pub const COMPRESSED_MESSAGE_BYTES: usize = 16 << 20;

/// Streams at once on an HTTP/2 connection, on either side.
pub const STREAMS: u32 = 1_000;
/// What a peer may send ahead on one stream.
pub const STREAM_WINDOW: u32 = 1 << 20;
/// Room for every stream's window, so that those which are not read never hold up the others.
pub const CONNECTION_WINDOW: u32 = STREAMS * STREAM_WINDOW;
/// What waits to be sent on one stream.
pub const STREAM_BUFFER: usize = 128 * 1024;

/// A TLS handshake on either side, from its first byte.
pub const HANDSHAKE: Duration = Duration::from_secs(30);
/// Connecting to an upstream, over all of its addresses.
pub const CONNECT: Duration = Duration::from_secs(30);
/// One address, before the next is tried beside it.
pub const HEAD_START: Duration = Duration::from_millis(250);
/// An unused upstream connection is closed after one to two of these.
pub const POOL_SWEEP: Duration = Duration::from_secs(15);
/// A connection's first request takes no upstream connection that has been idle for this long.
pub const FRESH: Duration = Duration::from_secs(1);
/// How long an upload that expects `100 Continue` waits for the server's.
pub const CONTINUE: Duration = Duration::from_secs(1);
/// The wait after `accept` fails, as it does at the descriptor limit.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// A silent connection to the box's resolver.
pub const DNS_IDLE: Duration = Duration::from_secs(10);
/// How long the client of a failed tunnel has to show that it speaks HTTP, on ports other than 80 and 443.
pub const FIRST_WORD: Duration = Duration::from_millis(250);
/// How often an HTTP client that has closed its sending side is checked for having left.
pub const HALF_CLOSED: Duration = Duration::from_secs(1);
/// A client that drops its connection this soon after the TLS handshake has probably rejected the certificate.
pub const SECOND_THOUGHTS: Duration = Duration::from_secs(2);
/// Looking up a name that the proxy will resolve anyway.
pub const LOOKUP_BESIDE_PROXY: Duration = Duration::from_secs(1);
/// Discarding an upload that was answered early, so that the client gets to read the answer.
pub const LINGER: Duration = Duration::from_secs(10);
/// Delivering what the workload sent before it ended.
pub const DRAIN: Duration = Duration::from_millis(500);

//! Converts between OTLP's two encodings, by one table of its messages and without building them.
//!
//! Generated message types would be far slower than the proxy, would let a small request of the workload's take a
//! hundred times its size in memory, and lose NaN and the infinities in JSON.

mod json;
mod protobuf;
mod relay;
mod reply;
mod schema;

pub use protobuf::to_protobuf;
pub use relay::{Relay, Relayed};
pub use reply::{Detail, PartialSuccess, Response, Status};

/// One of the three kinds of data that OTLP carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Logs,
    Traces,
    Metrics,
}

impl Signal {
    pub const ALL: [Self; 3] = [Self::Logs, Self::Traces, Self::Metrics];

    pub fn name(self) -> &'static str {
        &self.path()["/v1/".len()..]
    }

    /// Where OTLP over HTTP posts it.
    pub fn path(self) -> &'static str {
        ["/v1/logs", "/v1/traces", "/v1/metrics"][self as usize]
    }

    /// How many log records, spans or metrics a request in protobuf holds.
    pub fn count(self, request: &[u8]) -> Result<u64, Fault> {
        let ([resources, scopes, records], mut count) = (self.levels(), 0);
        json::each(request, resources, |group| {
            json::each(group, scopes, |scoped| {
                json::each(scoped, records, |_| {
                    count += 1;
                    Ok(())
                })
            })
        })?;
        Ok(count)
    }

    /// What a line of the journal holds.
    pub fn of_line(line: &[u8]) -> Option<Self> {
        let key = line.strip_prefix(b"{\"")?;
        Self::ALL.into_iter().find(|signal| key.starts_with(signal.levels()[0].name.as_bytes()))
    }
}

/// Why a request cannot be converted.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("this is not OTLP in JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("this is not OTLP in protobuf: {0}")]
    Protobuf(String),
    #[error("{0}")]
    TooLarge(String),
}

impl From<prost::DecodeError> for Fault {
    fn from(error: prost::DecodeError) -> Self {
        Self::Protobuf(error.to_string())
    }
}

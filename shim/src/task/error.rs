//! Errors, by the kinds that containerd and its clients act on.

use containerd_shim::protos::ttrpc::{self, Code};

use super::machine::Phase;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} does not exist")]
    Missing(String),
    /// Clients take "not found" for a kill that came too late.
    #[error("process already finished: not found")]
    Finished,
    #[error("{0} already exists")]
    Exists(String),
    #[error("cannot {0}: it is {1}")]
    Phase(&'static str, Phase),
    #[error("{0:#}")]
    Invalid(anyhow::Error),
    #[error("a box cannot be checkpointed or restored: its connections, CA and placeholders last only for one run")]
    Checkpoint,
    #[error("{0:#}")]
    Failed(#[from] anyhow::Error),
}

impl From<Error> for ttrpc::Error {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Missing(_) | Error::Finished => Code::NOT_FOUND,
            Error::Exists(_) => Code::ALREADY_EXISTS,
            Error::Phase(..) => Code::FAILED_PRECONDITION,
            Error::Invalid(_) => Code::INVALID_ARGUMENT,
            Error::Checkpoint => Code::UNIMPLEMENTED,
            Error::Failed(_) => Code::UNKNOWN,
        };
        Self::RpcStatus(ttrpc::get_status(code, format!("agent-box: {}", config::printable(&error.to_string()))))
    }
}

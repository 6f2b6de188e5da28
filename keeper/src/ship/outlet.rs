//! What takes a courier's batches.

use std::time::Duration;

use anyhow::Result;

pub trait Outlet: Send {
    /// Adds a line of the journal to `payload`, or nothing.
    fn add(&self, line: &[u8], payload: &mut Vec<u8>) -> Result<()>;

    /// Does what a request needs first, and that is not the target's time.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// After an error the same records are sent again.
    fn send(&mut self, payload: &[u8]) -> Result<Outcome>;
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// Taken, but for so many records, which were rejected for this reason.
    Taken(u64, String),
    /// None of it will ever be taken.
    Rejected(String),
    TooLarge(String),
    /// Nothing is to be sent for this long.
    Throttled(Duration, String),
}

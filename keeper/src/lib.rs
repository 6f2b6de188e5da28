//! Reads secrets and delivers policy to the supervisor.

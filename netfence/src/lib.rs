//! The fence around a workload: the lockdown that each of its processes passes through, the broker that holds their
//! `connect()` calls, and the confinement of the box's own parts. All of the project's `unsafe` is in [`sys`].

pub mod broker;
pub mod confine;
pub mod files;
pub mod filter;
pub mod lockdown;
pub mod namespace;
#[allow(unsafe_code)]
pub mod sys;

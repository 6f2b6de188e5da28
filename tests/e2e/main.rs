//! The end-to-end tests, a module for each topic. They run inside the lab: `make test`, or `make e2e T=filter`.

mod activity;
mod agents;
mod authoring;
mod clients;
mod containerd;
mod credentials;
mod demo;
mod export;
mod fence;
mod guards;
mod hosts;
mod install;
mod lab;
mod proposals;
mod protocols;
mod prover;
mod records;
mod reload;
mod report;
mod rules;
mod runtime;

//! The end-to-end tests, a module for each topic. They run inside the lab: `make test`, or `make e2e T=filter`.

mod demo;
mod lab;

//! Benchmarks against nginx and runc.

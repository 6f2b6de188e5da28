//! Reads box.toml and policy.yaml, and decides requests.

//! Protocols, failures and corporate networks.

//! Real clients, and what they trust.

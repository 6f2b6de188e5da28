//! Decides, resolves, terminates TLS, injects credentials and relays.

//! The lockdown, the connect broker and the watchdog.

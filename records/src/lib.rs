//! OCSF events, the journal and queries over it.

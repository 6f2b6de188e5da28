//! The ceiling. It binds every box of a machine, so the test has a lab of its own.

#[test]
fn no_policy_beyond_the_ceiling_starts_or_reloads() {
    crate::install::in_own_lab(include_str!("ceiling.sh"));
}

//! Podman 4 and 5, as root and rootless, and user namespaces. `tests/vm.sh` covers systemd and security modules.

mod annotation;
mod job;
mod rootless;

use lab::{Engine, Runtime, TestBox};

const POLICY: &str = include_str!("../../vm/policy.yaml");

/// Whether boxes run under `engine` in this lab. Where they do not, asserts that the refusal says why.
pub fn runs_boxes(engine: Engine) -> bool {
    if engine.user().is_none() || lab::is_cgroup_v2() {
        return true;
    }
    engine.run(&TestBox::of(engine, POLICY), &[], &["true"]).fails_with("rootless containers need cgroup v2");
    engine.run(Runtime::Runc, &[], &["true"]).ok();
    false
}

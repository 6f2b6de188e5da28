//! What a rule allows, and its budget has no room for.

use std::time::Duration;

use http::StatusCode;

use super::Refusal;

/// Time gives no bytes back, but the operator may raise the budget.
const RETRY_UPLOAD_AFTER: Duration = Duration::from_secs(60);

impl Refusal {
    pub fn too_many_requests(rule: &str, most: usize, period: Duration, wait: Duration) -> Self {
        let why = format!("allows {most} requests in {}", humantime::format_duration(period));
        Self::over_budget(rule, &why, "requests", wait)
    }

    pub fn too_many_bytes(rule: &str, most: u64, left: u64) -> Self {
        let why = format!("allows {most} bytes of uploads in a run, and {left} are left");
        Self::over_budget(rule, &why, "upload_bytes", RETRY_UPLOAD_AFTER)
    }

    fn over_budget(rule: &str, why: &str, key: &str, wait: Duration) -> Self {
        let message = format!("the request is over budget: rule {rule} {why}");
        let fix = format!("in policy.yaml, raise network_policies.{rule}.budget.{key}");
        let (rule, retry_after) = (Some(rule.into()), Some(wait.as_secs_f64().ceil() as u32));
        Self { status: StatusCode::TOO_MANY_REQUESTS, rule, retry_after, ..Self::denied("over_budget", message, fix) }
    }
}

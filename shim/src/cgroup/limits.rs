//! Restates an engine's limits so that libcgroups reads them as runc does.

use oci_spec::runtime::{LinuxDeviceCgroup, LinuxDeviceType, LinuxResources};

pub fn normalize(limits: &mut LinuxResources) {
    // Docker writes zero for what it does not set.
    if let Some(memory) = limits.memory_mut() {
        memory.set_limit(given(memory.limit()));
        memory.set_reservation(given(memory.reservation()));
        memory.set_swap(given(memory.swap()));
    }
    if let Some(cpu) = limits.cpu_mut() {
        cpu.set_shares(given(cpu.shares()));
        cpu.set_quota(given(cpu.quota()));
        cpu.set_period(given(cpu.period()));
    }
    if let Some(io) = limits.block_io_mut() {
        io.set_weight(given(io.weight()));
    }
    if let Some(rules) = limits.devices_mut() {
        // Docker writes -1 for "any".
        for rule in rules.iter_mut() {
            let (major, minor) =
                (rule.major().filter(|number| *number >= 0), rule.minor().filter(|number| *number >= 0));
            rule.set_major(major).set_minor(minor);
        }
        drop_idle_denials(rules);
    }
}

fn given<T: Default + PartialEq>(value: Option<T>) -> Option<T> {
    value.filter(|value| *value != T::default())
}

/// libcgroups lifts the CPU quota whenever a change does not repeat it. `current` is the text of `cpu.max`.
pub fn keep_quota(limits: &mut LinuxResources, current: &str) {
    if let (Some(cpu), Some((quota, period))) = (limits.cpu_mut(), current.trim().split_once(' ')) {
        cpu.set_quota(cpu.quota().or(quota.parse().ok()));
        cpu.set_period(cpu.period().or(period.parse().ok()));
    }
}

/// Given one denial, libcgroups tells systemd to allow no device at all, which takes effect when systemd next reloads.
/// Docker denies `/dev/fuse`, which nothing has allowed.
fn drop_idle_denials(rules: &mut Vec<LinuxDeviceCgroup>) {
    let is_for_all = |rule: &LinuxDeviceCgroup| rule.typ().unwrap_or_default() == LinuxDeviceType::A;
    let meet = |a: Option<i64>, b: Option<i64>| a.zip(b).is_none_or(|(a, b)| a == b || a < 0 || b < 0);
    let overlap = |a: &LinuxDeviceCgroup, b: &LinuxDeviceCgroup| {
        is_for_all(a) || a.typ() == b.typ() && meet(a.major(), b.major()) && meet(a.minor(), b.minor())
    };
    let mut allowed = Vec::new();
    rules.retain(|rule| {
        if rule.allow() {
            allowed.push(rule.clone());
        }
        rule.allow() || is_for_all(rule) || allowed.iter().any(|earlier| overlap(earlier, rule))
    });
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_a_denial_that_takes_nothing_away_is_dropped() {
        let rule = |allow, minor: Option<i64>| json!({"allow": allow, "type": "c", "major": 10, "minor": minor});
        let (none, all, fuse) = (json!({"allow": false}), json!({"allow": true}), rule(false, Some(229)));
        for (earlier, stays) in
            [(rule(true, Some(200)), false), (rule(true, Some(229)), true), (rule(true, None), true), (all, true)]
        {
            let mut rules = from_value(json!([none, earlier, fuse])).unwrap();
            drop_idle_denials(&mut rules);
            assert_eq!(rules.len(), if stays { 3 } else { 2 }, "{earlier}");
        }
    }

    #[test]
    fn an_update_of_memory_alone_keeps_the_quota() {
        let asked = json!({"memory": {"limit": 5, "reservation": 0}, "cpu": {"shares": 0, "quota": 0, "period": 0}});
        let mut limits = from_value(asked).unwrap();
        normalize(&mut limits);
        keep_quota(&mut limits, "25000 50000\n");
        assert_eq!(
            limits,
            from_value(json!({"memory": {"limit": 5}, "cpu": {"quota": 25000, "period": 50000}})).unwrap()
        );
    }
}

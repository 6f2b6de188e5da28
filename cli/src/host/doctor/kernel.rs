//! What this kernel can enforce.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use libcgroups::common::{CgroupSetup, get_cgroup_setup};
use netfence::files::{AUDIT_ABI, MINIMUM_ABI, UNIX_SOCKET_ABI};

use super::Report;
use crate::host::engine::Version;
use crate::host::machine::Machine;

const OLDEST: Version = Version(5, 19);

pub fn check(report: &mut Report, machine: &Machine) {
    report.check("kernel", version(&release()));
    report.check("Landlock", landlock(netfence::sys::landlock_abi()));
    report.check("file denials", Ok(file_denials(netfence::sys::landlock_abi(), machine.paths.rootless)));
    report.check("seccomp", seccomp());
    report.check("cgroups", cgroups(machine.paths.rootless));
}

pub fn release() -> String {
    fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default().trim().into()
}

fn version(release: &str) -> Result<String> {
    let version = Version::find_in(release).context("cannot read the kernel's version: mount /proc")?;
    ensure!(version >= OLDEST, "Linux {release} is too old: boot {OLDEST} or later");
    Ok(format!("Linux {release}"))
}

fn landlock(abi: i32) -> Result<String> {
    ensure!(abi > 0, "it is off or not built in: add `landlock` to the kernel's lsm= parameter, and reboot");
    ensure!(abi >= MINIMUM_ABI, "version {abi} forbids renames between folders: boot Linux {OLDEST} or later");
    let rights =
        [(MINIMUM_ABI, "reads and writes"), (3, "truncation"), (5, "device ioctls"), (UNIX_SOCKET_ABI, "Unix sockets")];
    let named = |enforced: bool| {
        let rights = rights.iter().filter(|(since, _)| (abi >= *since) == enforced);
        rights.map(|(_, name)| *name).collect::<Vec<_>>().join(", ")
    };
    let mut text = format!("version {abi} governs {}", named(true));
    if abi < UNIX_SOCKET_ABI {
        text += &format!("; not {}, though the netfence guards those sockets", named(false));
    }
    Ok(text)
}

/// A box is as safe without these records, so their absence is no fault.
fn file_denials(abi: i32, rootless: bool) -> String {
    let why = match keeper::activity::Audit::listen().and_then(keeper::activity::Audit::ask) {
        _ if abi < AUDIT_ABI => "that takes Linux 6.15 or later",
        _ if rootless => "only root may read the kernel's audit records",
        Ok(true) => return "recorded, from the kernel's audit records".into(),
        Ok(false) => "audit is off, or out of this namespace's reach; start auditd, or boot with audit=1",
        Err(_) => "the kernel has no audit, or CAP_AUDIT_READ is missing",
    };
    format!("enforced, but not recorded: {why}")
}

fn seccomp() -> Result<String> {
    let actions = fs::read_to_string("/proc/sys/kernel/seccomp/actions_avail").unwrap_or_default();
    ensure!(actions.contains("user_notif"), "it has no user notification: boot a kernel with CONFIG_SECCOMP_FILTER");
    Ok("user notification is available".into())
}

fn cgroups(rootless: bool) -> Result<String> {
    match get_cgroup_setup().context("mount them on /sys/fs/cgroup")? {
        CgroupSetup::Unified => Ok("version 2".into()),
        _ if rootless => {
            bail!("rootless boxes need version 2: boot with systemd.unified_cgroup_hierarchy=1, or use root")
        }
        _ => Ok("version 1".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_kernels_are_faults() {
        assert!(version("5.15.0-91-generic").is_err() && version("5.19.0").is_ok() && version("6.1.0-9").is_ok());
        assert!(landlock(0).unwrap_err().to_string().contains("lsm=") && landlock(1).is_err());
    }

    #[test]
    fn landlock_is_credited_only_with_what_it_enforces() {
        assert!(landlock(2).unwrap().starts_with("version 2 governs reads and writes; not truncation,"));
        assert!(!landlock(UNIX_SOCKET_ABI).unwrap().contains("not"));
    }
}

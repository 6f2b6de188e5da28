//! Compiles seccomp profiles, the engine's and ours, and caches the result by content.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result};
use libc::{BPF_ABS, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
use libseccomp::{ScmpAction, ScmpArch, ScmpArgCompare, ScmpCompareOp, ScmpFilterContext, ScmpSyscall, ScmpVersion};
use oci_spec::runtime::{Arch, LinuxSeccomp, LinuxSeccompAction, LinuxSeccompArg, LinuxSeccompOperator};
use rustix::fs::{MemfdFlags, memfd_create};
use sha2::{Digest, Sha256};

/// A BPF program, ready to load.
pub type Filter = Vec<u8>;

/// This machine's 32-bit entry point, and the kernel's name for its 64-bit one. A call by any other kills the thread.
#[cfg(target_arch = "x86_64")]
const ENTRY_POINTS: (Arch, u32) = (Arch::ScmpArchX86, 0xC000_003E);
#[cfg(target_arch = "aarch64")]
const ENTRY_POINTS: (Arch, u32) = (Arch::ScmpArchArm, 0xC000_00B7);

/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;

/// Our own profiles, in the OCI format.
#[derive(Clone, Copy)]
pub enum Profile {
    Workload,
    /// `Workload`, and the start of each program is held too.
    WatchedWorkload,
    /// Added to `Workload` where the netfence, not Landlock, guards the host's Unix sockets.
    UnixDatagrams,
    Netfence,
    Supervisor,
}

pub struct Compiler {
    pub cache: PathBuf,
}

impl Compiler {
    pub fn own(&self, profile: Profile) -> Result<Filter> {
        const WORKLOAD: &str = include_str!("../profiles/workload.json");
        let (held, allowed) = (Some(libc::SECCOMP_RET_USER_NOTIF), Some(libc::SECCOMP_RET_ALLOW));
        // Only the workload's profiles have a 32-bit entry point, and so an action for `socketcall`.
        let (text, more, action) = match profile {
            Profile::Workload => (WORKLOAD, None, held),
            Profile::WatchedWorkload => (WORKLOAD, Some(include_str!("../profiles/programs.json")), held),
            Profile::UnixDatagrams => (include_str!("../profiles/unix-datagrams.json"), None, allowed),
            Profile::Netfence => (include_str!("../profiles/netfence.json"), None, None),
            Profile::Supervisor => (include_str!("../profiles/supervisor.json"), None, None),
        };
        let rest = self.cached([text, more.unwrap_or_default()].concat().as_bytes(), || {
            let mut profile: LinuxSeccomp = serde_json::from_str(text)?;
            let mut rules = profile.syscalls().clone().unwrap_or_default();
            rules.extend(more.map(serde_json::from_str).transpose()?);
            compile(profile.set_syscalls(Some(rules)).set_architectures(action.map(|_| vec![ENTRY_POINTS.0])))
        })?;
        Ok([action.map(socketcall).unwrap_or_default(), rest].concat())
    }

    pub fn engine(&self, profile: &LinuxSeccomp) -> Result<Filter> {
        self.cached(&serde_json::to_vec(profile)?, || compile(profile)).context("cannot compile the seccomp profile")
    }

    fn cached(&self, source: &[u8], build: impl FnOnce() -> Result<Filter>) -> Result<Filter> {
        let compiler = format!("{} {} {}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH, ScmpVersion::current()?);
        let path = self.cache.join(hex::encode(Sha256::new().chain_update(compiler).chain_update(source).finalize()));
        if let Ok(filter) = fs::read(&path) {
            return Ok(filter);
        }
        let filter = build()?;
        let store = || -> Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.cache)?;
            file.write_all(&filter)?;
            // A crash must not leave a short filter under this name.
            file.as_file().sync_data()?;
            file.persist(&path)?;
            Ok(())
        };
        store().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(filter)
    }
}

fn compile(profile: &LinuxSeccomp) -> Result<Filter> {
    let default = action(profile.default_action(), profile.default_errno_ret())?;
    let mut context = ScmpFilterContext::new(default)?;
    const BINARY_TREE: u32 = 2;
    context.set_ctl_optimize(BINARY_TREE)?;
    for architecture in profile.architectures().iter().flatten() {
        context.add_arch(ScmpArch::from_str(&architecture.to_string())?)?;
    }
    let mut newest = 0;
    for rule in profile.syscalls().iter().flatten() {
        let action = action(rule.action(), rule.errno_ret())?;
        let conditions = rule.args().as_deref().unwrap_or_default();
        let comparisons: Vec<ScmpArgCompare> = conditions.iter().map(comparison).collect();
        // As in runc, conditions that repeat an argument are alternatives.
        let repeats = (1..conditions.len()).any(|n| conditions[..n].iter().any(|c| c.index() == conditions[n].index()));
        // A call that this libseccomp does not know keeps the default action.
        for call in rule.names().iter().filter_map(|name| ScmpSyscall::from_name(name).ok()) {
            newest = newest.max(i32::from(call));
            if action == default {
                continue;
            }
            if repeats {
                for comparison in &comparisons {
                    context.add_rule_conditional(action, call, &[*comparison])?;
                }
            } else {
                context.add_rule_conditional(action, call, &comparisons)?;
            }
        }
    }
    let mut exported = File::from(memfd_create("filter", MemfdFlags::CLOEXEC)?);
    context.export_bpf(&exported)?;
    exported.rewind()?;
    let mut filter = if matches!(default, ScmpAction::Errno(_)) { unknown_calls(newest as u32) } else { Vec::new() };
    exported.read_to_end(&mut filter)?;
    Ok(filter)
}

/// Answers calls that are newer than an allow list with ENOSYS, as runc does. A C library falls back from those, and
/// gives up on EPERM.
fn unknown_calls(newest: u32) -> Filter {
    assemble(&[
        (BPF_LD | BPF_W | BPF_ABS, 0, ARCHITECTURE),
        (BPF_JMP | BPF_JEQ, 3, ENTRY_POINTS.1),
        (BPF_LD | BPF_W | BPF_ABS, 0, NUMBER),
        (BPF_JMP | BPF_JGT, 1, newest),
        (BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ])
}

/// 32-bit x86 programs reach every socket call through this one, whose arguments are in memory. The three that our
/// profiles judge get `action`, and the others are allowed. libseccomp would apply conditions to the pointer instead.
fn socketcall(action: u32) -> Filter {
    use crate::broker::socketcall::{CONNECT, SOCKET, SOCKETPAIR};
    const I386: u32 = 0x4000_0003;
    const SOCKETCALL: u32 = 102;
    assemble(&[
        (BPF_LD | BPF_W | BPF_ABS, 0, ARCHITECTURE),
        (BPF_JMP | BPF_JEQ, 10, I386),
        (BPF_LD | BPF_W | BPF_ABS, 0, NUMBER),
        (BPF_JMP | BPF_JEQ, 8, SOCKETCALL),
        (BPF_LD | BPF_W | BPF_ABS, 0, FIRST_ARGUMENT),
        (BPF_JMP | BPF_JEQ, 1, SOCKET),
        (BPF_RET, 0, action),
        (BPF_JMP | BPF_JEQ, 1, CONNECT),
        (BPF_RET, 0, action),
        (BPF_JMP | BPF_JEQ, 1, SOCKETPAIR),
        (BPF_RET, 0, action),
        (BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ])
}

/// Each row: operation, instructions to skip if false, operand.
fn assemble(program: &[(u32, u8, u32)]) -> Filter {
    let encode = |&(code, skip, operand): &(u32, u8, u32)| {
        [&(code as u16).to_ne_bytes()[..], &[0, skip], &operand.to_ne_bytes()].concat()
    };
    program.iter().flat_map(encode).collect()
}

fn action(action: LinuxSeccompAction, errno: Option<u32>) -> Result<ScmpAction> {
    Ok(ScmpAction::from_str(&action.to_string(), Some(errno.map_or(libc::EPERM, |errno| errno as i32)))?)
}

fn comparison(condition: &LinuxSeccompArg) -> ScmpArgCompare {
    let value = condition.value();
    let (operator, value) = match condition.op() {
        LinuxSeccompOperator::ScmpCmpNe => (ScmpCompareOp::NotEqual, value),
        LinuxSeccompOperator::ScmpCmpLt => (ScmpCompareOp::Less, value),
        LinuxSeccompOperator::ScmpCmpLe => (ScmpCompareOp::LessOrEqual, value),
        LinuxSeccompOperator::ScmpCmpEq => (ScmpCompareOp::Equal, value),
        LinuxSeccompOperator::ScmpCmpGe => (ScmpCompareOp::GreaterEqual, value),
        LinuxSeccompOperator::ScmpCmpGt => (ScmpCompareOp::Greater, value),
        LinuxSeccompOperator::ScmpCmpMaskedEq => {
            (ScmpCompareOp::MaskedEqual(value), condition.value_two().unwrap_or(0))
        }
    };
    ScmpArgCompare::new(condition.index() as u32, operator, value)
}

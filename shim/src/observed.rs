//! Joins the parts to the keeper's record of activity. The keeper does this before it makes them.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};

use keeper::activity::{Audit, Diagnostics, Sources};
use netfence::confine::{self, Identity};
use netfence::files::AUDIT_ABI;
use netfence::sys;
use nix::sched::CloneFlags;
use wire::{Activity, Channel};

use crate::tap::{self, Streams};

pub struct Observed {
    /// The keeper's ends.
    pub sources: Sources,
    /// For the netfence.
    pub activity: Channel<Activity, ()>,
    pub netfence_stderr: PipeWriter,
    pub supervisor_stderr: PipeWriter,
}

impl Observed {
    /// Given a channel from the first process, this also starts the tap, as `identity`.
    pub fn new(
        first: Option<Channel<(), Streams>>,
        identity: Option<Identity>,
        placeholders: &BTreeMap<String, String>,
    ) -> io::Result<Self> {
        let (activity, heard) = Channel::pair()?;
        let (netfence, netfence_stderr) = Diagnostics::of("netfence")?;
        let (supervisor, supervisor_stderr) = Diagnostics::of("supervisor")?;
        let mut diagnostics = vec![netfence, supervisor];
        if let Some(first) = first {
            let ((of_tap, stderr), keeper) = (Diagnostics::of("tap")?, activity.as_fd().try_clone_to_owned()?);
            diagnostics.push(of_tap);
            sys::fork(CloneFlags::empty(), move || {
                let detached = detach(c"box-tap", &[first.as_raw_fd(), keeper.as_raw_fd()], stderr);
                let result = detached.map_err(Into::into).and_then(|()| tap::run(first, keeper.into(), identity));
                result.inspect_err(complain).is_err().into()
            })?;
        }
        // `doctor` tells where the kernel's records are out of reach.
        let audit = (sys::landlock_abi() >= AUDIT_ABI).then(Audit::listen).and_then(Result::ok);
        let sources = Sources { activity: heard, diagnostics, audit, placeholders: placeholders.clone() };
        Ok(Self { sources, activity, netfence_stderr, supervisor_stderr })
    }
}

/// Like [`confine::detach`], with a stderr that the keeper reads.
pub fn detach(name: &CStr, keep: &[RawFd], stderr: PipeWriter) -> io::Result<()> {
    confine::detach(name, &[keep, &[stderr.as_raw_fd()]].concat())?;
    Ok(rustix::stdio::dup2_stderr(stderr)?)
}

/// Says why a part ends, unless that is only because another did.
pub fn complain(error: &anyhow::Error) {
    if !error.downcast_ref().is_some_and(wire::is_hang_up) {
        let _ = writeln!(io::stderr(), "{error:#}");
    }
}

//! The containers inside the fence: one, or those of a pod. Each has a gate of its own, at which its processes enter.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{SocketFlags, accept_with};
use wire::{Channel, Ward};

use crate::lockdown::{Admitted, Entering};

struct Container {
    ward: Ward,
    gate: OwnedFd,
    /// That of its first process.
    ruleset: Option<OwnedFd>,
    entering: Vec<Channel<Admitted, Entering>>,
}

pub struct Containers {
    namespace: OwnedFd,
    /// The run is that of the first.
    all: Vec<Container>,
}

impl Container {
    fn new(ward: Ward, gate: OwnedFd) -> Self {
        Self { ward, gate, ruleset: None, entering: Vec::new() }
    }

    fn admit(&self, namespace: &OwnedFd) -> io::Result<Channel<Admitted, Entering>> {
        let mut channel = Channel::from(accept_with(&self.gate, SocketFlags::CLOEXEC)?);
        let descriptors = [namespace].into_iter().chain(&self.ruleset).map(OwnedFd::try_clone);
        channel.send(&Admitted, descriptors.collect::<io::Result<_>>()?)?;
        Ok(channel)
    }
}

impl Containers {
    pub fn new(namespace: OwnedFd, first: Ward, gate: OwnedFd) -> Self {
        Self { namespace, all: vec![Container::new(first, gate)] }
    }

    /// What [`Self::turn`] waits for. The first is readable once the run is over.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.all.iter().flat_map(|it| {
            [it.ward.process.as_fd(), it.gate.as_fd()].into_iter().chain(it.entering.iter().map(AsFd::as_fd))
        })
    }

    /// `ready` says which of the descriptors are readable. Returns the seccomp listeners of processes that have entered.
    pub fn turn(&mut self, mut ready: impl Iterator<Item = bool>) -> Vec<OwnedFd> {
        let (mut listeners, mut joined) = (Vec::new(), Vec::new());
        let mut is_ready = || ready.next().unwrap_or(false);
        self.all.retain_mut(|container| {
            let (has_ended, has_caller) = (is_ready(), is_ready());
            for mut channel in container.entering.extract_if(.., |_| is_ready()) {
                match channel.try_receive() {
                    Ok((Entering::Locked, descriptors)) => {
                        let mut descriptors = descriptors.into_iter();
                        listeners.extend(descriptors.next());
                        container.ruleset = container.ruleset.take().or(descriptors.next());
                    }
                    Ok((Entering::Container, descriptors)) => {
                        joined.extend(Ward::split(descriptors).map(|([gate], ward)| Container::new(ward, gate)));
                    }
                    Err(_) => {}
                }
            }
            // A process that cannot be admitted sees its gate close, and does not run.
            if has_caller && let Ok(channel) = container.admit(&self.namespace) {
                container.entering.push(channel);
            }
            !has_ended
        });
        self.all.extend(joined);
        listeners
    }

    pub fn end(&self, cause: Option<&str>) {
        for Container { ward, .. } in self.all.iter().rev() {
            cause.inspect(|cause| ward.explain(cause));
            ward.kill();
        }
    }
}

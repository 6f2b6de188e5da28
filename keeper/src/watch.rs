//! The keeper's loop, and how it ends the workload and the other parts.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Signal, WaitId, WaitIdOptions, pidfd_send_signal, waitid};
use wire::{Channel, FromKeeper, ToKeeper, is_readable};

use crate::follow::Follower;
use crate::services::Services;
use crate::{Desk, Workload, farewell};

/// How long a part may take to finish once the workload is gone.
const GRACE: Duration = Duration::from_secs(3);
/// From a dying part's hang-up to its exit.
const LAST_BREATH: Duration = Duration::from_millis(50);

/// What to do whenever the container's mounts change. If it fails, the run ends.
pub struct MountWatch<'a> {
    pub table: BorrowedFd<'a>,
    pub repair: Box<dyn Fn() -> io::Result<()> + 'a>,
}

/// A child of the keeper's.
pub struct Part {
    pub name: &'static str,
    pub pidfd: OwnedFd,
}

pub struct Watch<'a> {
    pub channel: Channel<FromKeeper, ToKeeper>,
    pub netfence: Part,
    pub supervisor: Part,
    pub workload: Workload<'a>,
    pub desk: Desk,
    pub services: Services,
    /// Why the run ended, unless the workload ended it.
    pub failure: Option<String>,
}

impl Watch<'_> {
    /// Returns when the workload or a part has ended.
    pub fn serve(&mut self, mut follower: Follower, mounts: Option<MountWatch>) -> io::Result<()> {
        let mut next_look = Instant::now() + follower.pause();
        loop {
            let room = if self.channel.is_backed_up() { PollFlags::OUT } else { PollFlags::empty() };
            let processes = [&self.workload.first().process, &self.netfence.pidfd, &self.supervisor.pidfd];
            let mut polled = Vec::from(processes.map(|process| PollFd::new(process, PollFlags::IN)));
            let readable = |descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN);
            polled.extend([PollFd::new(&self.channel, PollFlags::IN | room), readable(self.desk.posted())]);
            polled.extend(mounts.iter().map(|mounts| PollFd::new(&mounts.table, PollFlags::PRI)));
            let pods = polled.len();
            polled.extend(self.workload.comings_and_goings().map(readable));
            let pause = Timespec::try_from(next_look.saturating_duration_since(Instant::now())).ok();
            retry_on_intr(|| poll(&mut polled, pause.as_ref()))?;
            let is_ready = |polled: &PollFd| !(polled.revents() - PollFlags::OUT).is_empty();
            let [workload, netfence, supervisor, has_spoken, has_post, has_mounted] =
                std::array::from_fn(|index| polled[..pods].get(index).is_some_and(is_ready));
            let has_pod_changed = polled[pods..].iter().any(is_ready);
            if workload || netfence || supervisor {
                return Ok(());
            }
            if let Some(mounts) = mounts.as_ref().filter(|_| has_mounted) {
                (mounts.repair)()?;
            }
            if has_spoken {
                self.hear()?;
            }
            let link = |root: &OwnedFd| follower.link(&self.desk, root);
            let joined = has_pod_changed.then(|| self.workload.muster(&self.desk, link)).flatten();
            if has_post || joined.is_some() {
                for (message, descriptors, event) in self.desk.take_posted() {
                    self.channel.post(&message, descriptors)?;
                    event.into_iter().for_each(|event| self.desk.record(event));
                }
            }
            self.channel.flush()?;
            let _ = joined.map(|(mut runtime, answer)| runtime.post(&answer, vec![]));
            if Instant::now() >= next_look {
                follower.look(&self.desk, &self.workload.roots());
                self.workload.look(&self.desk)?;
                next_look = Instant::now() + follower.pause();
            }
        }
    }

    /// Ends the workload at once, and the parts in their own time. Returns whether the supervisor finished its work.
    pub fn end(&mut self) -> io::Result<bool> {
        if !self.workload.first().ends_within(Duration::ZERO) && self.failure.is_none() {
            // A supervisor that ends cleanly has heard a dying netfence hang up.
            let supervisor = self.supervisor.fault(LAST_BREATH)?;
            let patience = if supervisor.is_none() { LAST_BREATH } else { Duration::ZERO };
            let killed = self.netfence.fault(patience)?.or(supervisor);
            self.hear_out(Duration::ZERO);
            self.failure = self.failure.take().or(killed);
        }
        let is_explained = self.failure.as_ref().inspect(|cause| self.workload.explain(cause)).is_some();
        self.workload.kill();

        // The supervisor's last words come before it has finished, and an engine does not wait long for them.
        let grace = if self.workload.is_frozen() { Duration::ZERO } else { GRACE };
        self.hear_out(grace);
        let endings = [self.netfence.reap(GRACE)?, self.supervisor.reap(grace)?];
        // If it was slow, it has only now said how far it wrote, which the seal must match.
        self.hear_out(Duration::ZERO);
        let has_finished = endings[1].is_none();
        if !is_explained {
            self.failure = self.failure.take().or(endings.into_iter().flatten().next());
            self.failure.iter().for_each(|cause| self.workload.explain(cause));
        }
        Ok(has_finished)
    }

    /// Listens until the supervisor hangs up, or is silent for as long as `patience`.
    fn hear_out(&mut self, patience: Duration) {
        // One that left a message unread shows as a reset first, and only then as what it had said.
        while is_readable(&self.channel, patience) && (self.hear().is_ok() || self.hear().is_ok()) {}
    }

    fn hear(&mut self) -> io::Result<()> {
        match self.channel.try_receive()? {
            (ToKeeper::Pong, _) => self.workload.answered(&self.desk)?,
            (ToKeeper::Denials(denials), _) => {
                farewell::denials(self.workload.first(), &self.desk.run().box_name, &denials);
            }
            (ToKeeper::Failed(reason), _) => {
                self.failure.get_or_insert(format!("the supervisor failed: {reason}"));
            }
            (message, descriptors) => self.services.hear(message, descriptors)?,
        }
        Ok(())
    }
}

impl Part {
    /// What was wrong with its end, if that comes within `limit`.
    fn fault(&self, limit: Duration) -> io::Result<Option<String>> {
        is_readable(&self.pidfd, limit);
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let (name, status) = (self.name, waitid(WaitId::PidFd(self.pidfd.as_fd()), peek)?);
        Ok(match status.map(|status| (status.exit_status(), status.terminating_signal())) {
            Some((_, Some(signal))) => Some(format!("the {name} was killed by signal {signal}")),
            Some((Some(code), _)) if code != 0 => Some(format!("the {name} failed with status {code}")),
            _ => None,
        })
    }

    /// Kills it unless it ends within `limit`, and says what was wrong with its end, if anything.
    fn reap(&self, limit: Duration) -> io::Result<Option<String>> {
        let fault = if is_readable(&self.pidfd, limit) {
            self.fault(Duration::ZERO)?
        } else {
            pidfd_send_signal(&self.pidfd, Signal::KILL)?;
            Some(format!("the {} did not finish, and was killed", self.name))
        };
        waitid(WaitId::PidFd(self.pidfd.as_fd()), WaitIdOptions::EXITED)?;
        Ok(fault)
    }
}

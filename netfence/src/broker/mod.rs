//! The netfence process: admits the workload's processes, answers their held calls, and watches the other parts.

mod caller;
mod calls;
mod containers;
mod dial;
mod memory;
mod programs;
pub(crate) mod socketcall;
mod status;
mod unix;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Signal, chdir, chroot, pidfd_send_signal};
use rustix::thread::CapabilitySet;
use wire::{Activity, Channel, FromNetfence, ToNetfence, Ward};

use self::calls::Calls;
use self::containers::Containers;
use self::dial::Relay;
pub use self::unix::UnixGuard;
use crate::confine::{self, Identity};
use crate::filter::Filter;
use crate::namespace::Fence;
use crate::sys::{self, Answer, Call, Listener};

/// The keeper knows why a supervisor ended, and has this long to say so and end the workload itself.
const KEEPERS_TURN: Duration = Duration::from_millis(300);

pub struct Setup {
    pub fence: Fence,
    /// Listens for the workload's processes on their way in.
    pub gate: OwnedFd,
    pub supervisor: Channel<FromNetfence, ToNetfence>,
    pub workload: Ward,
    /// A pidfd.
    pub keeper: OwnedFd,
    pub unix_guard: Option<UnixGuard>,
    /// To the keeper.
    pub activity: Channel<Activity, ()>,
}

pub struct Broker {
    containers: Containers,
    keeper: OwnedFd,
    /// Each with the root directory of its processes, once that has been needed.
    listeners: Vec<(Rc<Listener>, Option<OwnedFd>)>,
    calls: Calls,
    activity: Channel<Activity, ()>,
    /// The `execve()` calls whose reports wait for room in `activity`.
    unreported: Vec<(Rc<Listener>, u64)>,
}

impl Broker {
    /// Confines this process, which is inside the fenced namespace. It takes the workload's `identity`, so that a Unix
    /// socket which it connects has the permissions and the peer credentials that the workload expects.
    pub fn confine(setup: Setup, identity: Identity, filter: &Filter) -> Result<Self> {
        let Setup { fence, gate, mut supervisor, workload, keeper, unix_guard, activity } = setup;
        supervisor.send(&FromNetfence::Resolver, fence.resolver).context("the supervisor is gone")?;
        chroot("/proc")?;
        chdir("/")?;
        confine::drop_to(Some(identity), CapabilitySet::SYS_PTRACE | CapabilitySet::KILL)?;
        sys::load_filter(filter)?;
        let calls = Calls::new(supervisor, Relay::new(fence.relay), unix_guard);
        let containers = Containers::new(fence.namespace, workload, gate);
        Ok(Self { containers, keeper, listeners: vec![], calls, activity, unreported: vec![] })
    }

    /// Serves until the workload or another part ends. The workload never outlives this.
    pub fn run(mut self) -> io::Result<()> {
        let result = self.serve();
        // A dying keeper's channels close a moment before it is seen to have ended.
        let is_hang_up = result.as_ref().is_err_and(wire::is_hang_up);
        let turn = Timespec::try_from(if is_hang_up { KEEPERS_TURN } else { Duration::ZERO }).ok();
        let ends = [self.keeper.as_fd()].into_iter().chain(self.containers.descriptors().take(1));
        let mut polled = ends.map(|end| PollFd::from_borrowed_fd(end, PollFlags::IN)).collect::<Vec<_>>();
        let _ = retry_on_intr(|| poll(&mut polled, turn.as_ref()));
        self.containers.end((!polled[0].revents().is_empty()).then_some("the keeper has died"));
        // A keeper that someone has stopped holds the workload's stderr, whose end an engine waits for.
        let _ = pidfd_send_signal(&self.keeper, Signal::CONT);
        match result {
            // The keeper reports why the supervisor ended.
            Err(error) if wire::is_hang_up(&error) => Ok(()),
            result => result,
        }
    }

    fn serve(&mut self) -> io::Result<()> {
        loop {
            let events = self.wait()?;
            let Some((&[keeper, supervisor, relay, activity], rest)) = events.split_first_chunk() else {
                unreachable!("`wait` polls these four first")
            };
            let (listeners, containers) = rest.split_at(self.listeners.len());
            if !(containers[0] | keeper).is_empty() {
                return Ok(());
            }
            if !supervisor.is_empty() {
                self.calls.supervisor.flush()?;
                self.calls.settle()?;
            }
            if !activity.is_empty() {
                self.release()?;
            }
            self.calls.retry()?;
            if (!relay.is_empty() || self.calls.relay.has_unclaimed()) && !self.calls.is_dialling() {
                self.calls.relay.turn_away_strangers();
            }
            for (index, event) in listeners.iter().enumerate().rev() {
                if event.contains(PollFlags::IN) {
                    self.take(index)?;
                } else if event.contains(PollFlags::HUP) {
                    self.listeners.swap_remove(index);
                }
            }
            let entered = self.containers.turn(containers.iter().map(|event| !event.is_empty()));
            self.listeners.extend(entered.into_iter().map(|listener| (Rc::new(Listener::new(listener)), None)));
        }
    }

    /// Takes one call from a readable listener.
    fn take(&mut self, index: usize) -> io::Result<()> {
        let listener = &self.listeners[index].0.clone();
        let Ok(call) = listener.receive() else { return Ok(()) };
        let answer = match call.call {
            Call::Connect => return self.calls.begin(listener, &call),
            Call::Socketcall if call.arguments[0] == u64::from(socketcall::CONNECT) => {
                match socketcall::unpack(&call) {
                    Ok(call) => return self.calls.begin(listener, &call),
                    Err(error) => Err(error),
                }
            }
            Call::Socketcall => socketcall::create(listener, &call, self.calls.guards_unix()),
            Call::Execve | Call::Execveat => match programs::examine(&call, &mut self.listeners[index].1) {
                // The pid may by now be another process's.
                Ok(_) if !listener.is_waiting(call.id) => return Ok(()),
                Ok(start) => {
                    self.activity.post(&Activity::Program(start), vec![])?;
                    self.unreported.push((listener.clone(), call.id));
                    return self.release();
                }
                Err(error) => Err(error),
            },
        };
        listener.answer(call.id, answer.unwrap_or_else(Answer::from));
        Ok(())
    }

    /// Lets programs start once their reports are with the keeper. One that has fallen behind delays nothing else.
    fn release(&mut self) -> io::Result<()> {
        self.activity.flush()?;
        let sent = self.unreported.len() - self.activity.backlog();
        self.unreported.drain(..sent).for_each(|(listener, id)| listener.answer(id, Answer::Continue));
        Ok(())
    }

    fn wait(&self) -> io::Result<Vec<PollFlags>> {
        let writable = |is_backed_up| if is_backed_up { PollFlags::OUT } else { PollFlags::empty() };
        let mut polled = vec![
            PollFd::new(&self.keeper, PollFlags::IN),
            PollFd::new(&self.calls.supervisor, PollFlags::IN | writable(self.calls.supervisor.is_backed_up())),
            PollFd::new(&self.calls.relay, PollFlags::IN),
            PollFd::new(&self.activity, writable(self.activity.is_backed_up())),
        ];
        let others = self.listeners.iter().map(|(listener, _)| listener.as_fd()).chain(self.containers.descriptors());
        polled.extend(others.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        let pause = self.calls.pause().and_then(|pause| Timespec::try_from(pause).ok());
        retry_on_intr(|| poll(&mut polled, pause.as_ref()))?;
        Ok(polled.iter().map(PollFd::revents).collect())
    }
}

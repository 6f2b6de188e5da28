//! The netfence process: admits the workload's processes, answers their held calls, and watches the other parts.

mod caller;
mod calls;
mod dial;
mod memory;
mod programs;
pub(crate) mod socketcall;
mod status;
mod unix;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::{SocketFlags, accept_with};
use rustix::process::{Signal, chdir, chroot, pidfd_send_signal};
use rustix::thread::CapabilitySet;
use wire::{Activity, Channel, FromNetfence, ToNetfence};

use self::calls::Calls;
use self::dial::Relay;
pub use self::unix::UnixGuard;
use crate::confine::{self, Identity};
use crate::filter::Filter;
use crate::lockdown::{Admitted, Locked};
use crate::namespace::Fence;
use crate::sys::{self, Answer, Call, Listener};

pub struct Setup {
    pub fence: Fence,
    /// Listens for the workload's processes on their way in.
    pub gate: OwnedFd,
    pub supervisor: Channel<FromNetfence, ToNetfence>,
    /// Pidfds.
    pub workload: OwnedFd,
    pub keeper: OwnedFd,
    pub unix_guard: Option<UnixGuard>,
    /// To the keeper.
    pub activity: Channel<Activity, ()>,
}

pub struct Broker {
    namespace: OwnedFd,
    ruleset: Option<OwnedFd>,
    root: Option<OwnedFd>,
    gate: OwnedFd,
    workload: OwnedFd,
    keeper: OwnedFd,
    entering: Vec<Channel<Admitted, Locked>>,
    listeners: Vec<Rc<Listener>>,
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
        let namespace = fence.namespace;
        Ok(Self {
            namespace,
            ruleset: None,
            root: None,
            gate,
            workload,
            keeper,
            entering: vec![],
            listeners: vec![],
            calls,
            activity,
            unreported: vec![],
        })
    }

    /// Serves until the workload or another part ends. The workload never outlives this.
    pub fn run(mut self) -> io::Result<()> {
        let result = self.serve();
        let _ = pidfd_send_signal(&self.workload, Signal::KILL);
        match result {
            // The keeper reports why the supervisor ended.
            Err(error) if wire::is_hang_up(&error) => Ok(()),
            result => result,
        }
    }

    fn serve(&mut self) -> io::Result<()> {
        loop {
            let events = self.wait()?;
            let Some((&[workload, keeper, supervisor, relay, gate, activity], rest)) = events.split_first_chunk()
            else {
                unreachable!("`wait` polls these six first")
            };
            let (listeners, entering) = rest.split_at(self.listeners.len());
            if !(workload | keeper).is_empty() {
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
            if !relay.is_empty() && !self.calls.is_dialling() {
                self.calls.relay.turn_away_strangers();
            }
            for (index, event) in listeners.iter().enumerate().rev() {
                if event.contains(PollFlags::IN) {
                    self.take(&self.listeners[index].clone())?;
                } else if event.contains(PollFlags::HUP) {
                    self.listeners.swap_remove(index);
                }
            }
            for (index, _) in entering.iter().enumerate().rev().filter(|(_, event)| !event.is_empty()) {
                self.adopt(index);
            }
            // A process that cannot be admitted sees its gate close, and does not run.
            if !gate.is_empty()
                && let Ok(channel) = self.admit()
            {
                self.entering.push(channel);
            }
        }
    }

    /// Takes one call from a readable listener.
    fn take(&mut self, listener: &Rc<Listener>) -> io::Result<()> {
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
            Call::Execve | Call::Execveat => match programs::examine(&call, &mut self.root) {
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
            PollFd::new(&self.workload, PollFlags::IN),
            PollFd::new(&self.keeper, PollFlags::IN),
            PollFd::new(&self.calls.supervisor, PollFlags::IN | writable(self.calls.supervisor.is_backed_up())),
            PollFd::new(&self.calls.relay, PollFlags::IN),
            PollFd::new(&self.gate, PollFlags::IN),
            PollFd::new(&self.activity, writable(self.activity.is_backed_up())),
        ];
        let others =
            self.listeners.iter().map(|listener| listener.as_fd()).chain(self.entering.iter().map(AsFd::as_fd));
        polled.extend(others.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        let pause = self.calls.pause().and_then(|pause| Timespec::try_from(pause).ok());
        retry_on_intr(|| poll(&mut polled, pause.as_ref()))?;
        Ok(polled.iter().map(PollFd::revents).collect())
    }

    fn admit(&self) -> io::Result<Channel<Admitted, Locked>> {
        let mut channel = Channel::from(accept_with(&self.gate, SocketFlags::CLOEXEC)?);
        let descriptors = [&self.namespace].into_iter().chain(&self.ruleset).map(OwnedFd::try_clone);
        channel.send(&Admitted, descriptors.collect::<io::Result<_>>()?)?;
        Ok(channel)
    }

    fn adopt(&mut self, index: usize) {
        if let Ok((Locked, descriptors)) = self.entering.swap_remove(index).try_receive() {
            let mut descriptors = descriptors.into_iter();
            self.listeners.extend(descriptors.next().map(|listener| Rc::new(Listener::new(listener))));
            self.ruleset = self.ruleset.take().or(descriptors.next());
        }
    }
}

//! The policy in force, which changes when the keeper sends another and when a rule expires.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::{Rc, Weak};
use std::time::{Duration, SystemTime};

use config::Policy;
use records::{Action, Event};
use tokio::time::sleep;
use wire::PolicySource;

use crate::Supervisor;
use crate::connection::Connection;

/// Timers do not follow the wall clock across a suspend or a correction, so it is read this often.
const CLOCK_CHECK: Duration = Duration::from_secs(1);

pub struct InForce {
    policy: RefCell<Rc<Policy>>,
    source: RefCell<PolicySource>,
    open: RefCell<BTreeMap<u64, Weak<Connection>>>,
    count: Cell<u64>,
}

impl InForce {
    pub fn new(policy: Policy, source: PolicySource) -> Self {
        Self { policy: link(policy, &source).into(), source: source.into(), open: RefCell::default(), count: 0.into() }
    }

    pub fn get(&self) -> Rc<Policy> {
        self.policy.borrow().clone()
    }

    pub fn text(&self) -> Ref<'_, str> {
        Ref::map(self.source.borrow(), |source| source.text.as_str())
    }

    /// Has a connection judged again at each change, until [`Self::forget`] is given the returned key.
    pub fn watch(&self, connection: Weak<Connection>) -> u64 {
        self.count.update(|count| count + 1);
        self.open.borrow_mut().insert(self.count.get(), connection);
        self.count.get()
    }

    pub fn forget(&self, key: u64) {
        self.open.borrow_mut().remove(&key);
    }

    /// Those that are open, oldest first.
    pub fn connections(&self) -> Vec<Rc<Connection>> {
        self.open.borrow().values().filter_map(Weak::upgrade).collect()
    }

    /// Returns once a rule has expired.
    pub async fn expiry(&self) {
        let Some(time) = self.get().next_expiry() else { return std::future::pending().await };
        while let Ok(left) = time.duration_since(SystemTime::now()) {
            sleep(left.min(CLOCK_CHECK)).await;
        }
    }
}

impl Supervisor {
    /// `source` is a new policy, or none to read the present one by the present time.
    pub fn install(&self, source: Option<PolicySource>, note: Option<&str>) -> io::Result<()> {
        if let Some(source) = source {
            self.policy.source.replace(source);
        }
        let policy = compile(&self.policy.source.borrow())?;
        self.policy.policy.replace(policy.clone());
        // A policy takes effect even if this cannot be written, since it may be narrower; decisions carry its hash.
        let loaded = self.policy.source.borrow().recorded_as(Action::Reload, policy.hash());
        self.recorder.event(note.into_iter().fold(loaded, Event::message));
        self.policy.connections().iter().for_each(|connection| connection.judge_again(&policy));
        Ok(())
    }

    pub fn decline(&self, reason: &str) {
        self.recorder.event(Event::new(Action::ReloadRefused).refused(reason));
    }
}

fn compile(source: &PolicySource) -> io::Result<Rc<Policy>> {
    let policy = Policy::parse(&source.text).map_err(|error| io::Error::other(format!("policy.yaml: {error}")))?;
    Ok(link(policy, source))
}

fn link(mut policy: Policy, source: &PolicySource) -> Rc<Policy> {
    policy.add_links(&source.links);
    policy.into()
}

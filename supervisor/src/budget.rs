//! Counts what each rule's budget has been spent on. The count is kept by the rule's key, so it outlives a reload.
//!
//! Checking and spending are one step on one thread, so concurrent requests cannot overshoot.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use config::Budget;
use tokio::time::Instant;

use crate::refusal::Refusal;

#[derive(Default)]
pub struct Ledger(RefCell<HashMap<Arc<str>, Account>>);

#[derive(Default)]
struct Account {
    /// Those of the last period, oldest first.
    requests: VecDeque<Instant>,
    uploaded: u64,
}

impl Ledger {
    /// Spends `requests` and `bytes` of every budget, or nothing.
    pub fn admit(&self, budgets: &[Arc<Budget>], requests: usize, bytes: u64) -> Result<(), Refusal> {
        self.spend(budgets, Some((requests, Instant::now())), bytes)
    }

    /// Spends `bytes` of every budget, or nothing.
    pub fn charge(&self, budgets: &[Arc<Budget>], bytes: u64) -> Result<(), Refusal> {
        self.spend(budgets, None, bytes)
    }

    fn spend(&self, budgets: &[Arc<Budget>], request: Option<(usize, Instant)>, bytes: u64) -> Result<(), Refusal> {
        let mut accounts = self.0.borrow_mut();
        let checks = budgets.iter().map(|it| accounts.entry(it.rule.clone()).or_default().check(it, request, bytes));
        if let Some(refusal) = checks.filter_map(Result::err).max_by_key(|refusal| refusal.retry_after) {
            return Err(refusal);
        }
        for budget in budgets {
            let account = accounts.entry(budget.rule.clone()).or_default();
            if let Some((count, now)) = budget.requests.and(request) {
                account.requests.extend(std::iter::repeat_n(now, count));
            }
            account.uploaded = account.uploaded.saturating_add(budget.upload_bytes.map_or(0, |_| bytes));
        }
        Ok(())
    }
}

impl Account {
    fn check(&mut self, budget: &Budget, request: Option<(usize, Instant)>, bytes: u64) -> Result<(), Refusal> {
        if let Some(((most, period), (count, now))) = budget.requests.zip(request) {
            self.requests.drain(..self.requests.partition_point(|then| now - *then >= period));
            let room = most
                .checked_sub(count)
                .ok_or_else(|| Refusal::too_many_requests(&budget.rule, most, period, period))?;
            if let Some(oldest) = self.requests.iter().nth_back(room) {
                return Err(Refusal::too_many_requests(&budget.rule, most, period, period - (now - *oldest)));
            }
        }
        match budget.upload_bytes.map(|most| (most, most.saturating_sub(self.uploaded))) {
            Some((most, left)) if bytes > left => Err(Refusal::too_many_bytes(&budget.rule, most, left)),
            _ => Ok(()),
        }
    }
}

/// Charges one request's body as it leaves. What was paid for and never left is given back.
pub struct Meter {
    ledger: Rc<Ledger>,
    budgets: Vec<Arc<Budget>>,
    prepaid: Cell<u64>,
    /// Why the body was cut.
    pub refusal: OnceCell<Refusal>,
}

impl Meter {
    /// Admits a request, or a batch of them, whose body has at least `bytes`. Without a budget, there is nothing to meter.
    pub fn open(
        ledger: &Rc<Ledger>,
        budgets: &[Arc<Budget>],
        requests: usize,
        bytes: u64,
    ) -> Result<Option<Rc<Self>>, Refusal> {
        if budgets.is_empty() {
            return Ok(None);
        }
        ledger.admit(budgets, requests, bytes)?;
        let (ledger, budgets) = (ledger.clone(), budgets.to_vec());
        Ok(Some(Rc::new(Self { ledger, budgets, prepaid: bytes.into(), refusal: OnceCell::new() })))
    }

    /// Whether these bytes may leave.
    pub fn passes(&self, bytes: u64) -> bool {
        let covered = self.prepaid.get().min(bytes);
        let charged = self.ledger.charge(&self.budgets, bytes - covered);
        charged.map(|()| self.prepaid.update(|prepaid| prepaid - covered)).map_err(|it| self.refusal.set(it)).is_ok()
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let mut accounts = self.ledger.0.borrow_mut();
        for budget in self.budgets.iter().filter(|budget| budget.upload_bytes.is_some()) {
            let account = accounts.entry(budget.rule.clone()).or_default();
            account.uploaded = account.uploaded.saturating_sub(self.prepaid.get());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::advance;

    use super::*;

    fn budget(rule: &str, requests: Option<usize>, upload_bytes: Option<u64>) -> Arc<Budget> {
        let requests = requests.map(|most| (most, Duration::from_secs(60)));
        Arc::new(Budget { rule: rule.into(), requests, upload_bytes })
    }

    #[tokio::test(start_paused = true)]
    async fn no_period_holds_more_requests_than_the_budget() {
        let (ledger, budgets) = (Ledger::default(), [budget("a", Some(2), None)]);
        for (seconds, wait) in [(0, None), (50, None), (5, Some(5)), (5, None), (1, Some(49))] {
            advance(Duration::from_secs(seconds)).await;
            assert_eq!(ledger.admit(&budgets, 1, 0).err().and_then(|refusal| refusal.retry_after), wait);
        }
    }

    #[test]
    fn a_batch_fits_whole_or_spends_nothing() {
        let (ledger, budgets) = (Ledger::default(), [budget("a", Some(5), None)]);
        assert_eq!(
            [6, 3, 3, 2, 1].map(|count| ledger.admit(&budgets, count, 0).is_ok()),
            [false, true, false, true, false]
        );
    }

    #[test]
    fn what_is_refused_or_never_sent_costs_nothing() {
        let (ledger, both) = (Rc::default(), [budget("a", Some(2), Some(100)), budget("b", None, Some(10))]);
        assert!(Meter::open(&ledger, &both, 1, 11).is_err());
        let meter = Meter::open(&ledger, &both, 1, 10).unwrap().unwrap();
        assert!(ledger.charge(&both, 1).is_err() && meter.passes(4));
        drop(meter);
        let meter = Meter::open(&ledger, &both, 1, 0).unwrap().unwrap();
        assert!(meter.passes(6) && !meter.passes(1) && meter.refusal.get().is_some());
    }
}

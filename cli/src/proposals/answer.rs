//! `agent-box approve` and `agent-box reject`.

use std::env;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use config::printable;
use keeper::proposals::{Case, Filed, Order, Verdict};
use keeper::{Definition, Paths};
use nix::unistd::{User, geteuid};
use records::{Key, MAX_VALUE_BYTES};

use super::{PATIENCE, Run, review_for_file};
use crate::author::allow_file::PolicyFile;

pub fn approve(paths: &Paths, ticket: &str, to_file: bool) -> Result<()> {
    let (open, ticket) = (Open::find(paths, ticket)?, ticket.trim());
    let Open { run, case, .. } = &open;
    if !to_file {
        open.order(paths, Verdict::Approve(ticket.into()), || Ok(()))?;
        return Ok(writeln!(io::stdout(), "Approved {} for run {} of box {}.", case.id, run.id, run.name)?);
    }
    let file = PolicyFile::lock(paths, &run.name)?;
    let (review, text) = review_for_file(paths, &Definition::load(paths, run.name.clone())?, &file.text, case)?;
    review.check_ticket(&case.id, ticket)?;
    open.order(paths, Verdict::File, || {
        file.replace(&text)?;
        Ok(write!(io::stdout(), "Added to {}:\n\n{}", printable(&file.path.to_string_lossy()), review.rules)?)
    })
}

pub fn reject(paths: &Paths, id: &str, reason: String) -> Result<()> {
    ensure!(!reason.trim().is_empty(), "the reason is empty: tell the agent why, or what to ask for instead");
    ensure!(reason.len() <= MAX_VALUE_BYTES, "the reason is over {MAX_VALUE_BYTES} bytes: shorten it");
    let open = Open::find(paths, id)?;
    open.order(paths, Verdict::Reject(reason), || Ok(()))?;
    Ok(writeln!(io::stdout(), "Rejected {}.", open.case.id)?)
}

/// A case, while no other command can answer one of its run.
struct Open {
    run: Run,
    case: Case,
    _lock: File,
}

impl Open {
    /// Takes a proposal's id, or a ticket, which starts with it.
    fn find(paths: &Paths, ticket: &str) -> Result<Self> {
        let id = ticket.trim().split('-').next().unwrap_or_default();
        let case_in = |run: &Run| run.docket().map(|docket| docket.open.into_iter().find(|case| case.id == id));
        for run in Run::all(paths)? {
            if case_in(&run)?.is_some() {
                let lock = File::create(run.folder.join("order.lock")).and_then(|file| file.lock().map(|()| file));
                let _lock = lock.with_context(|| format!("cannot lock {}", run.folder.display()))?;
                let Some(case) = case_in(&run)? else { break };
                return Ok(Self { run, case, _lock });
            }
        }
        bail!("no proposal {} is open: see `agent-box proposals`", printable(id))
    }

    /// Has the keeper carry a verdict out, once it can see what `prepare` does. An ended run gets only the record.
    fn order(&self, paths: &Paths, verdict: Verdict, prepare: impl FnOnce() -> Result<()>) -> Result<()> {
        let Self { run, case, .. } = self;
        let order = Order { id: case.id.clone(), verdict, by: operator() };
        order.write(&run.folder)?;
        let is_done = || Ok(Order::read(&run.folder)?.is_none());
        let waited = prepare().and_then(|()| Ok((run.wait(is_done)?, is_done()?)));
        Order::remove(&run.folder);
        let (in_time, is_done) = waited?;
        ensure!(in_time, "run {} has not answered in {PATIENCE:?}: see `agent-box logs {}`", run.id, run.name);
        let mut docket = run.docket()?;
        if is_done {
            return docket.trouble.map_or(Ok(()), |why| bail!("run {} stays as it is: {why}", run.id));
        }
        ensure!(
            !matches!(order.verdict, Verdict::Approve(_)),
            "run {} has ended: add --file to write the rules to policy.yaml",
            run.id
        );
        records::amend(&run.folder, &Arc::new(Key::read(&paths.data)?), &order.event(case))?;
        docket.open.retain(|other| other.id != case.id);
        docket.write(&run.folder)
    }
}

fn operator() -> String {
    let own = || User::from_uid(geteuid()).ok().flatten().map_or_else(|| geteuid().to_string(), |user| user.name);
    env::var("SUDO_USER").ok().filter(|_| geteuid().is_root()).unwrap_or_else(own)
}

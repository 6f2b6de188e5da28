//! Hashes the programs that the policy pins, each file once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use aws_lc_rs::digest::{Context, SHA256};
use config::Digest;
use tokio::sync::OnceCell;
use tokio::task::yield_now;
use wire::CallId;

use crate::{Supervisor, limits};

/// Hashed between two turns of the event loop.
const CHUNK_BYTES: usize = 256 * 1024;

/// A program, with the digests that are known of it and its ancestors.
pub struct Caller {
    pub pid: u32,
    pub programs: Vec<String>,
    pub digests: Vec<Option<Digest>>,
}

/// Device, inode, length and the time of the last change, which only the kernel sets.
type Stamp = (u64, u64, u64, i64, i64);

#[derive(Default)]
pub struct Digests(RefCell<HashMap<Stamp, Rc<OnceCell<Option<Digest>>>>>);

impl Caller {
    pub fn unhashed(wire::Caller { pid, programs }: wire::Caller) -> Self {
        Self { pid, programs, digests: Vec::new() }
    }

    pub fn is_pinned(&self, supervisor: &Supervisor) -> bool {
        let policy = supervisor.policy.get();
        self.programs.iter().any(|program| policy.pins(program))
    }

    /// A program that cannot be read gets no digest, and so matches no pin.
    pub async fn hash(&mut self, supervisor: &Supervisor, call: CallId) {
        for (index, program) in self.programs.iter().enumerate() {
            let is_pinned = supervisor.policy.get().pins(program);
            let file = if is_pinned { supervisor.netfence.executable(call, index).await } else { None };
            self.digests.push(match file {
                Some(file) => supervisor.digests.of(file.into()).await,
                None => None,
            });
        }
    }
}

impl Digests {
    async fn of(&self, file: File) -> Option<Digest> {
        let before = stamp(&file).filter(|stamp| stamp.2 <= limits::PINNED_BYTES)?;
        let known = {
            let mut all = self.0.borrow_mut();
            if all.len() >= limits::DIGESTS {
                all.clear();
            }
            all.entry(before).or_default().clone()
        };
        *known.get_or_init(async || hash(&file).await.filter(|_| stamp(&file) == Some(before))).await
    }
}

fn stamp(file: &File) -> Option<Stamp> {
    file.metadata().ok().map(|file| (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

async fn hash(mut file: &File) -> Option<Digest> {
    let (mut context, mut chunk) = (Context::new(&SHA256), vec![0; CHUNK_BYTES]);
    loop {
        match file.read(&mut chunk).ok()? {
            0 => return context.finish().as_ref().try_into().ok(),
            length => context.update(&chunk[..length]),
        }
        yield_now().await;
    }
}

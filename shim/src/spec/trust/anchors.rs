//! The files from which a distribution's tools rebuild its stores, one root in each. They also tell the next run
//! what this one added to the container's layer.

use std::path::{Path, PathBuf};

use anyhow::Result;
use keeper::trust::{MAX_BUNDLE_BYTES, Root};

use super::Stores;
use crate::spec::view::View;

/// Red Hat's and SUSE's. There, GnuTLS and NSS read the anchors themselves, through p11-kit.
const P11_KIT: [&str; 4] = [
    "/etc/pki/ca-trust/source/anchors",
    "/usr/share/pki/ca-trust-source/anchors",
    "/etc/pki/trust/anchors",
    "/usr/share/pki/trust/anchors",
];
/// Debian's and Alpine's.
const LOCAL: &str = "/usr/local/share/ca-certificates";
/// Theirs too, for when the first is a volume. An anchor here counts only if [`LIST`] names it.
const LISTED: &str = "/usr/share/ca-certificates";
const LIST: &str = "/etc/ca-certificates.conf";
/// Where their tool links each anchor. It renews the hashed names only if it finds a link missing.
const LINKS: &str = "/etc/ssl/certs";

const PREFIX: &str = "agent-box-";
const MAX_ANCHORS: usize = 1024;
const MAX_ANCHOR_BYTES: usize = MAX_BUNDLE_BYTES / 128;

/// The anchors that an earlier run left.
pub struct Earlier {
    folder: &'static str,
    files: Vec<PathBuf>,
}

impl Earlier {
    pub fn find(view: &View) -> Self {
        let is_usable = |folder: &&str| view.metadata(folder).is_some() && view.is_in_layer(folder.as_ref());
        let debians = || if view.is_in_layer(LOCAL.as_ref()) { LOCAL } else { LISTED };
        let folder = P11_KIT.into_iter().find(is_usable).unwrap_or_else(debians);
        let is_in_layer =
            |real: &PathBuf| view.mount_of(real).is_none() && view.metadata(real).is_some_and(|found| found.is_file());
        let files = (0..MAX_ANCHORS).map_while(|index| view.resolve(anchor(folder, index)).filter(is_in_layer));
        Self { folder, files: files.collect() }
    }

    pub fn roots(&self, view: &View) -> Vec<Root> {
        self.files.iter().filter_map(|real| Root::all(&view.read(real, MAX_ANCHOR_BYTES)?).pop()).collect()
    }

    /// Puts the run's CA and `added` in their place.
    pub fn replace(self, stores: &mut Stores, added: Vec<Root>) -> Result<()> {
        let is_read = stores.in_layer || P11_KIT.contains(&self.folder);
        let roots = [None].into_iter().chain(added.into_iter().map(Some)).take(if is_read { MAX_ANCHORS } else { 0 });
        let mut count = 0;
        for root in roots {
            let Some(real) = stores.create_in_layer(&anchor(self.folder, count)) else { break };
            stores.replace(&real, move |authority| Ok(root.as_ref().unwrap_or(authority).pem.clone().into()))?;
            count += 1;
        }
        // Links with hashed names may still lead to the rest.
        for real in self.files.iter().skip(count) {
            if stores.in_layer.then(|| stores.view.remove(real)).flatten().is_none() {
                stores.generated.add(&[real], b"")?;
            }
        }
        if !stores.in_layer {
            return Ok(());
        }
        if let Some(links) = stores.view.resolve(LINKS) {
            for index in 0..self.files.len() {
                stores.view.remove(&links.join(format!("{PREFIX}{index}.pem")));
            }
        }
        if self.folder == LISTED { list(stores, count) } else { Ok(()) }
    }
}

fn list(stores: &mut Stores, count: usize) -> Result<()> {
    let Some(real) = stores.create_in_layer(LIST.as_ref()) else { return Ok(()) };
    let Some(own) = stores.view.read(&real, MAX_BUNDLE_BYTES) else { return Ok(()) };
    let own = String::from_utf8_lossy(&own);
    let own = own.lines().filter(|line| !line.trim_start_matches('!').starts_with(PREFIX)).map(String::from);
    let lines: String = own.chain((0..count).map(name)).map(|line| line + "\n").collect();
    stores.replace(&real, |_| Ok(lines.into()))
}

fn name(index: usize) -> String {
    format!("{PREFIX}{index}.crt")
}

fn anchor(folder: &str, index: usize) -> PathBuf {
    Path::new(folder).join(name(index))
}

//! Who the workload runs as, with a name and a home.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use config::{Policy, RunAs};
use netfence::confine::Identity;
use oci_spec::runtime::{LinuxIdMapping, Spec};

use super::mounts::{Generated, host_source};
use super::view::View;
use super::{home, variable};

const DEFAULT_ID: u32 = 1000;
const NAME: &str = "agent";
const MAX_TABLE_BYTES: usize = 16 << 20;

pub struct Account {
    pub inside: Identity,
    pub on_host: Identity,
    pub groups: Vec<u32>,
    pub home: PathBuf,
    /// The engine asked for root, and gets another user.
    pub replaces_root: bool,
    /// For a user whom the image gives none.
    new_home: Option<&'static str>,
    passwd: Table,
    group: Table,
}

impl Account {
    pub fn choose(spec: &Spec, view: &View, policy: &Policy, rootless: bool) -> Result<Self> {
        let process = spec.process().as_ref().context("the spec has no process")?;
        let linux = spec.linux().as_ref().context("the spec has no linux section")?;
        let (uids, gids) = (IdMap::of(linux.uid_mappings()), IdMap::of(linux.gid_mappings()));
        let (passwd, group) = (Table::read(view, "/etc/passwd"), Table::read(view, "/etc/group"));
        let asked = Identity { uid: process.user().uid(), gid: process.user().gid() };

        let ordinary = || {
            if asked.uid != 0 || rootless {
                return asked;
            }
            let mount = view.mount_of(process.cwd()).and_then(host_source).and_then(|source| source.metadata().ok());
            let owner = mount.and_then(|mount| Some((uids.inside(mount.uid())?, gids.inside(mount.gid()))));
            let (uid, gid) = owner.filter(|(uid, _)| *uid != 0).unwrap_or((DEFAULT_ID, None));
            let gid = gid.or_else(|| passwd.by_id(uid)?.number(3)).filter(|gid| *gid != 0).unwrap_or(uid);
            Identity { uid, gid: if asked.gid == 0 { gid } else { asked.gid } }
        };
        let own_group = |uid| Identity { uid, gid: passwd.by_id(uid).and_then(|row| row.number(3)).unwrap_or(uid) };
        // The image says who `sandbox` is, so it cannot make that root.
        let sandbox = |table: &Table| table.by_name("sandbox")?.number(2).filter(|id| *id != 0);
        let mut inside = match policy.run_as_user() {
            None | Some(RunAs::Root) if asked.uid != 0 => asked,
            Some(RunAs::Root) => asked,
            Some(RunAs::Id(uid)) => own_group(uid),
            Some(RunAs::Sandbox) => sandbox(&passwd).map_or_else(ordinary, own_group),
            None => ordinary(),
        };
        inside.gid = match policy.run_as_group() {
            Some(RunAs::Root) => 0,
            Some(RunAs::Id(gid)) => gid,
            Some(RunAs::Sandbox) => sandbox(&group).unwrap_or(inside.gid),
            None => inside.gid,
        };
        let unmapped = || {
            format!(
                "user {}:{} is outside the container's user namespace: choose another with --user",
                inside.uid, inside.gid
            )
        };
        let on_host = uids.outside(inside.uid).zip(gids.outside(inside.gid)).with_context(unmapped)?;
        let keeps_root = rootless || policy.run_as_user() == Some(RunAs::Root);
        ensure!(on_host.0 != 0 || keeps_root, "user {} is root on the host: choose another with --user", inside.uid);

        let replaces_root = asked.uid == 0 && inside.uid != 0;
        let mut groups = process.user().additional_gids().clone().unwrap_or_default();
        if replaces_root {
            let has_root = |row: Row| row.field(3).is_some_and(|members| members.split(',').any(|name| name == "root"));
            // The engine lists root's own groups once each. What it lists again is from --group-add.
            let roots = group.0.lines().map(Row).filter(|row| has_root(*row)).filter_map(|row| row.number(2));
            for gid in roots.chain([0]) {
                groups.iter().position(|listed| *listed == gid).map(|index| groups.remove(index));
            }
        }

        // Podman gives a user whom the image lacks the working directory for a home, which is often `/`.
        let is_home = |home: &&str| home.starts_with('/') && *home != "/";
        let listed = passwd.by_id(inside.uid).and_then(|row| row.field(5)).filter(is_home);
        let is_own = |home: &&str| view.metadata(home).is_some_and(|found| found.is_dir() && found.uid() == on_host.0);
        let listed = listed.filter(|home| inside == asked || is_own(home)).or((inside.uid == 0).then_some("/root"));
        let chosen = variable(spec, "HOME").filter(|home| is_home(home) && !(replaces_root && *home == "/root"));
        let new_home = listed.is_none().then(|| home::choose(view));
        let home = chosen.or(listed).or(new_home).unwrap_or_default().into();
        let on_host = Identity { uid: on_host.0, gid: on_host.1 };
        Ok(Self { inside, on_host, groups, home, replaces_root, new_home, passwd, group })
    }

    /// Adds what the image lacks for this user.
    pub fn provide(
        &self,
        spec: &mut Spec,
        view: &View,
        generated: &mut Generated,
        env: &mut BTreeMap<String, String>,
    ) -> Result<()> {
        let Identity { uid, gid } = self.inside;
        env.insert("HOME".into(), self.home.to_string_lossy().into_owned());
        // Root may add users, which a mounted passwd would prevent.
        if uid == 0 {
            return Ok(());
        }
        if let Some(home) = self.new_home {
            let name = self.passwd.name_for(uid);
            generated.add(
                &["/etc/passwd"],
                self.passwd.with(uid, &format!("{name}:x:{uid}:{gid}::{home}:/bin/sh")).as_bytes(),
            )?;
            home::make(spec, view, Path::new(home), self.inside, self.on_host)?;
        }
        if self.group.by_id(gid).is_none() {
            generated.add(
                &["/etc/group"],
                self.group.with(gid, &format!("{}:x:{gid}:", self.group.name_for(gid))).as_bytes(),
            )?;
        }
        Ok(())
    }
}

/// `/etc/passwd` or `/etc/group`.
struct Table(String);

#[derive(Clone, Copy)]
struct Row<'a>(&'a str);

impl<'a> Row<'a> {
    fn field(self, index: usize) -> Option<&'a str> {
        self.0.split(':').nth(index)
    }

    fn number(self, index: usize) -> Option<u32> {
        self.field(index)?.parse().ok()
    }
}

impl Table {
    fn read(view: &View, path: &str) -> Self {
        Self(String::from_utf8_lossy(&view.read(path, MAX_TABLE_BYTES).unwrap_or_default()).into_owned())
    }

    fn by_id(&self, id: u32) -> Option<Row<'_>> {
        self.0.lines().map(Row).find(|row| row.number(2) == Some(id))
    }

    fn by_name(&self, name: &str) -> Option<Row<'_>> {
        self.0.lines().map(Row).find(|row| row.field(0) == Some(name))
    }

    fn name_for(&self, id: u32) -> String {
        match self.by_id(id).and_then(|row| row.field(0)) {
            Some(name) => name.to_owned(),
            None if self.by_name(NAME).is_none() => NAME.to_owned(),
            None => format!("{NAME}{id}"),
        }
    }

    /// The table with `row` as the only one for `id`.
    fn with(&self, id: u32, row: &str) -> String {
        let others = self.0.lines().filter(|line| Row(line).number(2) != Some(id));
        others.chain([row]).flat_map(|line| [line, "\n"]).collect()
    }
}

/// A user namespace's numbering. With no ranges, it is the runtime's own.
struct IdMap<'a>(&'a [LinuxIdMapping]);

impl<'a> IdMap<'a> {
    fn of(ranges: &'a Option<Vec<LinuxIdMapping>>) -> Self {
        Self(ranges.as_deref().unwrap_or_default())
    }

    fn outside(&self, id: u32) -> Option<u32> {
        self.translate(id, LinuxIdMapping::container_id, LinuxIdMapping::host_id)
    }

    fn inside(&self, id: u32) -> Option<u32> {
        self.translate(id, LinuxIdMapping::host_id, LinuxIdMapping::container_id)
    }

    fn translate(&self, id: u32, from: fn(&LinuxIdMapping) -> u32, to: fn(&LinuxIdMapping) -> u32) -> Option<u32> {
        let within = |range| {
            id.checked_sub(from(range)).filter(|offset| *offset < LinuxIdMapping::size(range))?.checked_add(to(range))
        };
        if self.0.is_empty() { Some(id) } else { self.0.iter().find_map(within) }
    }
}

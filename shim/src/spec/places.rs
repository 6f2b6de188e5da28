//! Where a path really is, whatever links, bind mounts and overlays lead to it.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// As many links as the kernel follows.
const MAX_LINKS: usize = 40;

/// A file system, and a path from its own root.
#[derive(Clone, PartialEq)]
pub struct Place {
    device: Vec<u8>,
    path: PathBuf,
}

impl Place {
    pub fn holds(&self, other: &Self) -> bool {
        self.device == other.device && other.path.starts_with(&self.path)
    }
}

pub struct HostMount {
    point: PathBuf,
    pub place: Place,
    pub kind: Vec<u8>,
    pub is_writable: bool,
    options: OsString,
}

/// The host's mounts, parents first.
pub struct Mounts(Vec<HostMount>);

impl Mounts {
    pub fn read() -> Result<Self> {
        Ok(Self::parse(&fs::read("/proc/self/mountinfo").context("cannot read /proc/self/mountinfo")?))
    }

    pub fn parse(table: &[u8]) -> Self {
        let parse = |line: &[u8]| {
            let fields: Vec<&[u8]> = line.split(|byte| *byte == b' ').collect();
            let (&[_, _, device, root, point, flags, ..], &[.., kind, _, options]) = (&fields[..], &fields[..]) else {
                return None;
            };
            let place = Place { device: device.to_vec(), path: unescape(root).into() };
            let is_writable = flags.starts_with(b"rw");
            Some(HostMount {
                point: unescape(point).into(),
                place,
                kind: kind.to_vec(),
                is_writable,
                options: unescape(options),
            })
        };
        Self(table.split(|byte| *byte == b'\n').filter_map(parse).collect())
    }

    pub fn points(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|mount| mount.point.as_path())
    }

    /// `path` has no link in it.
    fn holder(&self, path: &Path) -> Option<&HostMount> {
        self.0.iter().filter(|mount| path.starts_with(&mount.point)).max_by_key(|mount| mount.point.as_os_str().len())
    }

    pub fn holder_of(&self, path: &Path) -> Option<&HostMount> {
        self.holder(&real(path))
    }

    fn place_of_real(&self, path: &Path) -> Option<Place> {
        let mount = self.holder(path)?;
        Some(Place {
            device: mount.place.device.clone(),
            path: mount.place.path.join(path.strip_prefix(&mount.point).ok()?),
        })
    }

    /// Where `path` leads; if that is in an overlay, also the same path in each of its layers.
    pub fn places(&self, path: &Path) -> Vec<Place> {
        let real = real(path);
        let Some((mount, place)) = self.holder(&real).zip(self.place_of_real(&real)) else { return Vec::new() };
        let options = if mount.kind == b"overlay" { mount.options.to_string_lossy() } else { "".into() };
        let within = place.path.strip_prefix("/").unwrap_or(&place.path);
        let in_layers =
            layers(options.split(',')).filter_map(|layer| self.place_of_real(&self::real(layer).join(within)));
        in_layers.chain([place.clone()]).collect()
    }

    /// The mounts strictly beneath `path`, which a recursive bind of it takes along.
    pub fn beneath(&self, path: &Path) -> impl Iterator<Item = &HostMount> {
        let real = real(path);
        self.0.iter().filter(move |mount| mount.point.starts_with(&real) && mount.point != real)
    }

    /// Where `path` leads, and where each link on the way to it lies.
    pub fn route(&self, path: &Path) -> Vec<Place> {
        let mut found = self.places(path);
        let mut pending = vec![path.to_owned()];
        for _ in 0..=MAX_LINKS {
            let Some(path) = pending.pop() else { break };
            for step in path.ancestors() {
                if let (Ok(target), Some(parent), Some(name)) = (fs::read_link(step), step.parent(), step.file_name()) {
                    found.extend(self.place_of_real(&real(parent).join(name)));
                    pending.push(parent.join(target));
                }
            }
        }
        found
    }
}

/// The directories that an overlay's options name.
pub fn layers<'a>(options: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a Path> {
    let lists = options
        .filter_map(|option| option.split_once('='))
        .filter(|(key, _)| matches!(*key, "lowerdir" | "lowerdir+" | "upperdir"));
    lists.flat_map(|(_, list)| list.split(':')).map(Path::new).filter(|layer| layer.is_absolute())
}

/// Without links. For a missing file, from the nearest directory that exists.
fn real(path: &Path) -> PathBuf {
    let resolve = |known: &Path| Some(fs::canonicalize(known).ok()?.join(path.strip_prefix(known).ok()?));
    path.ancestors().find_map(resolve).unwrap_or_default()
}

/// The table writes spaces and the like as a backslash and three octal digits.
fn unescape(field: &[u8]) -> OsString {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at(part.len().min(3));
        bytes.push(digits.iter().fold(0u8, |value, digit| value << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes)
}

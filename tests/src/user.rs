//! The owners of the rootless engines. They exist only in the lab's own `/etc`.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct User {
    pub name: &'static str,
    /// Also that of the user's group.
    pub id: u32,
}

impl User {
    pub const ALL: [Self; 2] = [Self { name: "podman4", id: 24_004 }, Self { name: "podman5", id: 24_005 }];

    pub fn home(self) -> String {
        format!("/var/lib/home/{}", self.name)
    }

    /// A command that runs as this user, with the variables of a login.
    pub fn command(self, program: &str, args: &[&str]) -> Command {
        let mut command = crate::command(program, args);
        command.uid(self.id).gid(self.id).current_dir(self.home());
        command.env("HOME", self.home()).env("USER", self.name).env("XDG_RUNTIME_DIR", self.runtime_dir());
        command
    }

    /// Gives the user `path`, and the directories between their home and it.
    pub fn give(self, path: &Path) {
        for path in path.ancestors().take_while(|path| path.starts_with(self.home())) {
            chown(path, Some(self.id), Some(self.id)).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        }
    }

    /// For the lab's init.
    pub fn create(self) -> io::Result<()> {
        let (Self { name, id }, home) = (self, self.home());
        let range = format!("{name}:{}:65536", id * 65_536);
        let (user, group) = (format!("{name}:x:{id}:{id}::{home}:/bin/sh"), format!("{name}:x:{id}:"));
        for (table, row) in [("passwd", &user), ("group", &group), ("subuid", &range), ("subgid", &range)] {
            let path = format!("/etc/{table}");
            let mut file = File::options().create(true).append(true).open(&path)?;
            // A lab inside a lab has the row already, and a range that is listed twice cannot be mapped.
            if !fs::read_to_string(path)?.lines().any(|line| line == row) {
                writeln!(file, "{row}")?;
            }
        }
        for dir in [home, self.runtime_dir()] {
            Path::new(&dir).parent().map_or(Ok(()), fs::create_dir_all)?;
            DirBuilder::new().mode(0o700).create(&dir)?;
            chown(dir, Some(id), Some(id))?;
        }
        Ok(())
    }

    fn runtime_dir(self) -> String {
        format!("/run/user/{}", self.id)
    }
}

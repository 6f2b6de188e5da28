//! Finds and runs a process's command. Engines choose exit codes 126 and 127 by the words of these errors.

use std::convert::Infallible;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use nix::errno::Errno;
use nix::unistd::{AccessFlags, access, execve, getuid};
use oci_spec::runtime::Process;

use crate::spec::process_variable;

pub struct Command {
    path: CString,
    args: Vec<CString>,
    env: Vec<CString>,
}

impl Command {
    pub fn find(process: &Process, replaces_root: bool) -> Result<Self> {
        let args = process.args().as_deref().unwrap_or_default();
        let name = args.first().filter(|name| !name.is_empty()).context("the process has no command")?;
        let candidates: Vec<PathBuf> = if name.contains('/') {
            vec![name.into()]
        } else {
            let folders = process_variable(process, "PATH").unwrap_or_default().split(':');
            folders.filter(|folder| folder.starts_with('/')).map(|folder| Path::new(folder).join(name)).collect()
        };
        let Some(path) = candidates.iter().find(|path| check(path).is_ok()) else {
            let barred = candidates.iter().find(|path| check(path) == Err(Errno::EACCES));
            let hint = barred.filter(|_| replaces_root).map_or_else(String::new, |path| {
                format!(
                    "; the workload runs as user {}, who cannot reach {path:?}: install the command outside /root, or \
                     set process.run_as_user to root in the policy",
                    getuid()
                )
            });
            match candidates.first().filter(|_| name.contains('/')).map(|path| check(path)) {
                Some(Err(errno)) => bail!("exec: {name:?}: {}{hint}", describe(errno)),
                _ => bail!("exec: {name:?}: executable file not found in $PATH{hint}"),
            }
        };
        let convert = |strings: &[String]| {
            strings.iter().map(|string| CString::new(string.as_str())).collect::<Result<Vec<_>, _>>()
        };
        let env = convert(process.env().as_deref().unwrap_or_default()).context("a variable holds a NUL")?;
        Ok(Self {
            path: CString::new(path.as_os_str().as_bytes())?,
            args: convert(args).context("an argument holds a NUL")?,
            env,
        })
    }

    pub fn execute(&self) -> Result<Infallible> {
        execve(&self.path, &self.args, &self.env).map_err(|errno| {
            let hint = if errno == Errno::EACCES {
                "; is it under a path that the policy's filesystem_policy lists?"
            } else {
                ""
            };
            anyhow!("exec: {:?}: {}{hint}", self.path, describe(errno))
        })
    }
}

fn check(path: &Path) -> Result<(), Errno> {
    access(path, AccessFlags::X_OK)?;
    if path.is_dir() { Err(Errno::EISDIR) } else { Ok(()) }
}

fn describe(errno: Errno) -> String {
    match errno {
        Errno::EISDIR => "is a directory: permission denied".into(),
        _ => errno.desc().to_lowercase(),
    }
}

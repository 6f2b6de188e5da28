//! The fence, tried from inside. Each try is aimed at a mock, or at a socket or file that the test made.

mod calls;
mod files;
mod packets;

use lab::{Engine, Output, Runtime};

const OLD_LANDLOCK: &str = "--runtime-flag=landlock-abi=2";

/// Runs `script` after `prelude.py`, with `arguments` in `sys.argv`.
#[track_caller]
fn probe<'a>(runtime: impl Into<Runtime<'a>>, flags: &[&str], script: &str, arguments: &[&str]) -> Output {
    let script = [include_str!("prelude.py"), script].concat();
    // Only Podman passes flags on to the runtime. It also mounts a directory of the host's in every container.
    let engine = if flags.contains(&OLD_LANDLOCK) { Engine::Podman } else { Engine::Docker28 };
    engine.run(runtime, flags, &[&["python3", "-c", &script], arguments].concat())
}

/// Makes the netfence guard Unix sockets and connect every socket itself, whatever this kernel's Landlock can do.
fn guarded(folder: &str) -> [String; 2] {
    [OLD_LANDLOCK.into(), format!("--volume={folder}:/shared")]
}

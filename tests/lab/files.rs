//! The lab's view of the file system. Whatever engines and agent-box write is in memory, and goes with the lab.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
use lab::paths::{CACHE, ROOTFS, STATE};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, SFlag, makedev, mknod};

pub const HOME: &str = "/run/lab/home";
const NONE: Option<&str> = None;

/// Rebuilds the mounts of a new mount namespace, but for the cgroups.
pub fn isolate() -> Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    let exe = std::env::current_exe()?;
    let built = exe.parent().context("the lab's binary has no directory")?;
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("the lab's source has no directory")?;
    let kept = [checkout, built].map(|dir| (dir, File::open(dir)));

    mount_new("proc", "/proc", "")?;
    umount2("/sys", MntFlags::MNT_DETACH)?;
    mount_new("sysfs", "/sys", "")?;
    for dir in ["/tmp", "/var/tmp", "/dev/shm"] {
        tmpfs(dir, "mode=1777")?;
    }
    for dir in ["/run", "/var/lib"] {
        tmpfs(dir, "mode=755")?;
    }
    // The checkout may be under one of those.
    for (dir, handle) in kept {
        if let (false, Ok(handle)) = (dir.exists(), handle) {
            fs::create_dir_all(dir)?;
            mount(Some(&*format!("/proc/self/fd/{}", handle.as_raw_fd())), dir, NONE, MsFlags::MS_BIND, NONE)?;
        }
    }
    for dir in [HOME, "/run/lock", "/var/lib/agent-box"] {
        fs::create_dir_all(dir)?;
    }
    private_etc()?;
    lab::User::ALL.into_iter().try_for_each(lab::User::create).context("cannot add the lab's users")?;
    // slirp4netns opens this as a user, whom the machine's own node may not admit.
    tmpfs("/dev/net", "mode=755")?;
    mknod("/dev/net/tun", SFlag::S_IFCHR, Mode::empty(), makedev(10, 200))?;
    fs::set_permissions("/dev/net/tun", Permissions::from_mode(0o666))?;
    // Engines have the stock image's tree for a layer, and all labs share it.
    if Path::new(ROOTFS).exists() {
        mount(Some(ROOTFS), ROOTFS, NONE, MsFlags::MS_BIND, NONE)?;
        mount(NONE, ROOTFS, NONE, MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY, NONE)?;
    }
    install_programs(built)
}

fn private_etc() -> Result<()> {
    overlay("/etc", &[])?;
    for dir in ["agent-box", "docker", "containerd", "containers", "cni", "cdi"] {
        tmpfs(&format!("/etc/{dir}"), "mode=755")?;
    }
    fs::write("/etc/containers/policy.json", r#"{ "default": [{ "type": "insecureAcceptAnything" }] }"#)?;
    let resolver = format!("nameserver {}\n", lab::net::DNS);
    for (file, contents) in
        [("/etc/resolv.conf", &*resolver), ("/etc/hosts", "127.0.0.1 localhost lab\n::1 localhost\n")]
    {
        remove(file)?;
        fs::write(file, contents)?;
    }
    Ok(())
}

/// Lays the distribution's engines over `/usr`, as if they were installed, and adds the binaries under test.
fn install_programs(built: &Path) -> Result<()> {
    let unpacked = ["docker", "podman", "rootless", "nginx"].map(|part| format!("{CACHE}/{part}/usr"));
    overlay("/usr", &unpacked.into_iter().filter(|dir| Path::new(dir).exists()).collect::<Vec<_>>())?;
    // Copies, so that a build can go on while a lab runs.
    for name in ["lab", "agent-box", "containerd-shim-agent-box-v1"] {
        let installed = format!("/usr/local/bin/{name}");
        remove(&installed)?;
        if built.join(name).exists() {
            fs::copy(built.join(name), installed)?;
        }
    }
    fs::create_dir(format!("{STATE}/bin"))?;
    symlink(lab::paths::AGENT_BOX, format!("{STATE}/bin/agent-box"))?;
    for name in lab::Engine::value_variants().iter().map(|engine| engine.name()) {
        let script = format!("{STATE}/bin/{name}");
        fs::write(&script, format!("#!/bin/sh\nexec /usr/local/bin/lab --engine {name} -- \"$@\"\n"))?;
        fs::set_permissions(script, Permissions::from_mode(0o755))?;
    }
    Ok(())
}

fn remove(file: &str) -> Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot replace {file}"))
        }
        _ => Ok(()),
    }
}

/// Makes `dir` writable in the lab only, with `above` laid over it.
fn overlay(dir: &str, above: &[String]) -> Result<()> {
    let [upper, work] = ["upper", "work"].map(|part| format!("{STATE}/overlay{dir}/{part}"));
    fs::create_dir_all(&upper)?;
    fs::create_dir_all(&work)?;
    let lower = [above, &[dir.into()]].concat().join(":");
    mount_new("overlay", dir, &format!("lowerdir={lower},upperdir={upper},workdir={work}"))
}

pub fn tmpfs(dir: &str, options: &str) -> Result<()> {
    mount_new("tmpfs", dir, options)
}

pub fn mount_new(kind: &str, dir: impl AsRef<Path>, options: &str) -> Result<()> {
    let dir = dir.as_ref();
    fs::create_dir_all(dir)?;
    mount(Some(kind), dir, Some(kind), MsFlags::empty(), Some(options))
        .with_context(|| format!("cannot mount {kind} on {}", dir.display()))
}

//! Stdin, terminals and the kinds of log.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use lab::{Run, unique, wait_until};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::ctr::{Ctr, Owned, RUNC};
use super::{read, script};

/// `ctr` passes the end of its input on only once the process is there, so this waits for a first line.
fn pipe_through(mut command: Command, input: &str) -> String {
    let path = format!("/tmp/{}", unique("output"));
    let mut client = Owned(command.stdin(Stdio::piped()).stdout(File::create(&path).unwrap()).spawn().unwrap());
    wait_until("the first line", || !read(&path).is_empty());
    client.0.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    assert_eq!(client.code(), Some(0));
    read(&path)
}

#[test]
fn stdin_is_copied_whole_and_then_closed() {
    let input = "0123456789\n".repeat(50_000);
    for ctr in Ctr::all() {
        let task = ctr.task();
        assert!(ctr.has_kept(&pipe_through(task.run(&[], &["sh", "-c", "echo; cat"]), &input), &format!("\n{input}")));
        let task = ctr.detach(&[], "exec sleep infinity");
        let count = pipe_through(task.exec(&[], "echo; wc -c"), &input);
        assert!(ctr.has_kept(&count, "\n550000\n"), "{count:?}");
    }
}

#[test]
fn terminals_are_resized_and_interrupted() {
    const SCRIPT: &str = "trap 'exit 9' INT; while :; do echo size $(stty size); sleep 0.1; done";
    for ctr in Ctr::all() {
        let (task, running) = (ctr.task(), ctr.detach(&[], "exec sleep infinity"));
        for mut command in [task.run(&["--tty"], &["sh", "-c", SCRIPT]), running.exec(&["--tty"], SCRIPT)] {
            let pty = nix::pty::openpty(None, None).unwrap();
            fcntl(&pty.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
            let (mut master, slave) = (File::from(pty.master), || pty.slave.try_clone().unwrap());
            let mut client = Owned(command.stdin(slave()).stdout(slave()).stderr(slave()).spawn().unwrap());
            let mut screen = Vec::new();
            for (rows, columns) in [("30", "100"), ("41", "123")] {
                let stty = lab::command("stty", &["rows", rows, "cols", columns]).stdin(slave()).status();
                assert!(stty.unwrap().success());
                wait_until("the new size", || {
                    kill(Pid::from_raw(client.0.id() as i32), Signal::SIGWINCH).unwrap();
                    let _ = master.read_to_end(&mut screen);
                    assert_eq!(client.0.try_wait().unwrap(), None, "{}", String::from_utf8_lossy(&screen));
                    String::from_utf8_lossy(&screen).contains(&format!("size {rows} {columns}\r"))
                });
            }
            master.write_all(b"\x03").unwrap();
            assert_eq!(client.code(), Some(9));
        }
    }
}

#[test]
fn a_file_gets_both_streams() {
    for ctr in Ctr::all() {
        let path = format!("/tmp/{}/new folder/log", unique("file"));
        // runc's shim can lose the last output of a process that ends at once. Ours must not.
        let rest = if ctr.runtime == RUNC { "exec sleep infinity" } else { "" };
        let task = ctr.detach(&[&format!("--log-uri=file://{path}")], &format!("echo out; echo err >&2; {rest}"));
        if ctr.runtime == RUNC {
            wait_until("both lines", || read(&path).lines().count() == 2);
            task.call(&["kill", "--signal=KILL"]).ok();
        }
        task.wait_for("STOPPED");
        task.call(&["delete"]).ok();
        assert!(matches!(&*read(&path), "out\nerr\n" | "err\nout\n"), "{:?}", read(&path));
    }
}

#[test]
fn a_logger_gets_its_arguments_and_each_stream() {
    let logger = script(
        r#"trap '' TERM; echo $CONTAINER_NAMESPACE $CONTAINER_ID $1 >$2; exec 5>&-; cat <&3 >>$2; cat <&4 >>$2"#,
    );
    for ctr in Ctr::all() {
        let path = format!("/tmp/{}", unique("logged"));
        let task = ctr.detach(&[&format!("--log-uri=binary://{logger}?to={path}")], "echo err >&2; echo out");
        task.wait_for("STOPPED");
        task.call(&["delete"]).ok();
        assert_eq!(read(&path), format!("shims {} to\nout\nerr\n", task.id));
    }
}

#[test]
fn a_reader_that_stalls_blocks_neither_exec_nor_kill() {
    for ctr in Ctr::all() {
        // A detached `ctr` leaves its FIFOs unread.
        let task = ctr.detach(&[], "exec yes");
        let pid = task.wait_for("RUNNING");
        wait_until("the pipe to fill", || read(format!("/proc/{pid}/stat")).contains("(yes) S"));
        assert!(ctr.has_kept(task.exec(&[], "echo free").run().ok(), "free"));
        task.call(&["kill", "--signal=KILL"]).ok();
        task.wait_for("STOPPED");
        // Whoever attaches gets what was waiting.
        let attached = task.call(&["attach"]);
        let first = attached.stdout.get(..4).unwrap_or_default();
        assert!(attached.code == 137 && ctr.has_kept(first, "y\ny\n"), "{}", attached.stderr);
    }
}

#[test]
fn the_output_of_short_processes_is_not_lost_on_a_busy_machine() {
    let run = || {
        for ctr in Ctr::ours().iter().cycle().take(6) {
            let output = ctr.sh(&[], "echo a; echo b >&2");
            assert_eq!((&*output.stdout, &*output.stderr), ("a\n", "b\n"), "{output}");
        }
    };
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(run))));
}

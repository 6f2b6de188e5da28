//! The program that containerd runs for the runtime `io.containerd.agent-box.v1`.
#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    shim::task::main()
}

//! The `trpid` command.

fn main() -> std::process::ExitCode {
    trtools_trpid::main()
}

//! The `trord` command.

fn main() -> std::process::ExitCode {
    trtools_trord::main()
}

//! The `trview` command.

fn main() -> std::process::ExitCode {
    trtools_trview::main()
}

//! The `truss` command.

fn main() -> std::process::ExitCode {
    trtools_truss::main()
}

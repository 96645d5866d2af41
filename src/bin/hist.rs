//! The `hist` command.

fn main() -> std::process::ExitCode {
    trtools_hist::main()
}

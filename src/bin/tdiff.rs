//! The `tdiff` command.

fn main() -> std::process::ExitCode {
    trtools_tdiff::main()
}

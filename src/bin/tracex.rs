//! The `tracex` command.

fn main() -> std::process::ExitCode {
    trtools_tracex::main()
}

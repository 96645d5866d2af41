//! The `trascii` command.

fn main() -> std::process::ExitCode {
    trtools_trascii::main()
}

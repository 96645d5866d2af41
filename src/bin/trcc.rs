//! The `trcc` command.

fn main() -> std::process::ExitCode {
    trtools_trinsert::trcc::main()
}

//! The `trinsert` command.

fn main() -> std::process::ExitCode {
    trtools_trinsert::main()
}

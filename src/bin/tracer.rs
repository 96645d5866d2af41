//! The `tracer` command.

fn main() -> std::process::ExitCode {
    trtools_tracer::main()
}

//! The `tracer` command.

fn main() -> std::process::ExitCode {
    #[cfg(target_arch = "x86_64")]
    return trtools_tracer::main();
    #[cfg(not(target_arch = "x86_64"))]
    trtools_cli::refuse_host("tracer")
}

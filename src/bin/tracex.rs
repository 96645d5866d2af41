//! The `tracex` command.

fn main() -> std::process::ExitCode {
    if cfg!(target_arch = "x86_64") {
        return trtools_tracex::main();
    }
    match trtools_tracex::command().try_get_matches() {
        Err(help) if !help.use_stderr() => help.exit(),
        _ => trtools_cli::refuse_host("tracex"),
    }
}

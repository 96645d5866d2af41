//! `trview TRACE`: serves the page and its data to the user's own browser.

mod api;
mod http;
mod jobs;
mod query;
mod session;

use crate::args::Args;
use anyhow::{Context, Result};
use api::Api;
use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};

/// Serves until it is interrupted, or the trace turns out to be unreadable.
pub fn serve(args: Arc<Args>) -> Result<()> {
    args.filter()?;
    let port = args.port.unwrap_or(0);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
        let trouble = match error.kind() {
            ErrorKind::AddrInUse => format!("port {port} is taken"),
            _ => format!("cannot listen on 127.0.0.1:{port}: {error}"),
        };
        anyhow::anyhow!("{trouble}; give another --port, or none for any free one")
    })?;
    let mut random = [0; 16];
    getrandom::fill(&mut random)
        .map_err(|error| anyhow::anyhow!("cannot make a token: {error}"))?;
    let token = format!("{:032x}", u128::from_le_bytes(random));
    let address = format!("http://{}/{token}/", listener.local_addr()?);

    let (fail, failure) = mpsc::channel();
    let api = Api::new(args.clone(), fail.clone())?;
    writeln!(std::io::stdout(), "{address}").context("cannot write the address")?;
    trtools_cli::note("serving the trace at that address; Ctrl-C stops");
    std::thread::spawn(move || _ = fail.send(http::serve(listener, token, api)));
    if !args.no_open {
        std::thread::spawn(move || open_browser(&address));
    }
    failure.recv().context("the server has stopped")?
}

fn open_browser(address: &str) {
    let program = std::env::var_os("BROWSER").filter(|it| !it.is_empty());
    let program = program.unwrap_or_else(|| "xdg-open".into());
    let mut command = Command::new(&program);
    command.arg(address).stdin(Stdio::null());
    let trouble = match command.stdout(Stdio::null()).stderr(Stdio::null()).status() {
        Ok(status) if status.success() => return,
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    trtools_cli::warn(format_args!(
        "no browser was opened ({}: {trouble}); open the address yourself, or set BROWSER",
        program.display()
    ));
}
